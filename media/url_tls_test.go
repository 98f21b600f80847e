package media_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/testkit/clips"
	"github.com/penstock-go/penstock/internal/testkit/rtsptest"
	"github.com/penstock-go/penstock/internal/testkit/testenv"
	"github.com/penstock-go/penstock/media"
	"github.com/penstock-go/penstock/stage"
)

// assertChecked reads the first frame from servers with right and wrong certificates. start starts one.
func assertChecked(t *testing.T, start func(*tls.Config) string) {
	right, elsewhere := newIdentity(t, "127.0.0.1"), newIdentity(t, "camera.invalid")
	good, misnamed := start(right.config), start(elsewhere.config)
	for about, c := range map[string]struct {
		url    string
		option media.Option
		want   string
	}{
		"a private authority":  {good, media.RootCAs(right.certFile), ""},
		"no check":             {misnamed, media.InsecureTLS(), ""},
		"an unknown authority": {good, media.Option{}, "give its authority as tls.ca"},
		"a wrong name":         {misnamed, media.RootCAs(elsewhere.certFile), "use a host name that it is valid for"},
	} {
		o := gather(t, media.Open(c.url, c.option, media.CPUCodecs(), media.Patience(0)).Via(stage.Take[*frame.Frame](1)))
		if c.want == "" {
			require.NoError(t, o.err, about)
			assert.Len(t, o.frames, 1, about)
		} else {
			require.ErrorContains(t, o.err, c.want, about)
			assert.Empty(t, o.frames, about)
		}
	}
}

func TestTheCertificateOfHTTPSIsChecked(t *testing.T) {
	t.Parallel()
	assertChecked(t, func(config *tls.Config) string { return serveTLS(t, config, serveFile(smallY4M(1))) })
}

func TestTheCertificateOfRTSPSIsChecked(t *testing.T) {
	t.Parallel()
	assertChecked(t, func(config *tls.Config) string {
		return rtspCamera(t, rtsptest.Options{TLSConfig: config}, rtsptest.Stream{Media: rtsptest.JPEGs(16, 16, 2)}).URL()
	})
}

func playlist(segments ...string) http.HandlerFunc {
	text := "#EXTM3U\n#EXT-X-TARGETDURATION:2\n"
	for _, segment := range segments {
		text += fmt.Sprintf("#EXTINF:1.6,\n%s\n", segment)
	}
	return serveFile([]byte(text + "#EXT-X-ENDLIST\n"))
}

func TestTheCertificateOfEachSegmentOfAPlaylistIsChecked(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "ffmpeg")
	c := clips.Get(t, "h264.ts")
	segment := serveFile(content(t, c.Path))
	trusted := newIdentity(t, "127.0.0.1")
	good := serveTLS(t, trusted.config, segment) + "/a.ts"
	bad := serveTLS(t, newIdentity(t, "127.0.0.1").config, func(http.ResponseWriter, *http.Request) {
		assert.Fail(t, "a request has reached a server that is not trusted")
	}) + "/a.ts"
	read := func(url string) described {
		return describe(t, media.Open(url+"/a.m3u8", media.RootCAs(trusted.certFile), media.CPUCodecs(), media.Patience(0)))
	}

	secure := serveTLS(t, trusted.config, playlist(strings.TrimPrefix(good, "https:")))
	d := read(serve(t, http.RedirectHandler(secure+"/b.m3u8", http.StatusFound).ServeHTTP))
	require.NoError(t, d.err)
	assertFrames(t, c.Frames, d.frames)
	assert.Contains(t, d.notes(), "http:// is not encrypted")

	require.ErrorContains(t, read(serve(t, playlist(good, bad, good))).err, "is refused", "ffmpeg would skip the segment")
	moved := serve(t, http.RedirectHandler(bad, http.StatusFound).ServeHTTP)
	assert.ErrorContains(t, read(serve(t, playlist(moved+"/a.ts"))).err, "is refused")
}

func TestAServerGetsTheClientsCertificate(t *testing.T) {
	t.Parallel()
	server, client := newIdentity(t, "127.0.0.1"), newIdentity(t, "client.invalid")
	server.config.ClientAuth = tls.RequireAnyClientCert
	url := serveTLS(t, server.config, serveFile(smallY4M(1)))
	assert.Len(t, open(t, url, media.RootCAs(server.certFile), media.ClientCert(client.certFile, client.keyFile)), 1)
	assert.ErrorContains(t, gather(t, media.Open(url, media.RootCAs(server.certFile))).err, "certificate required")
}

func TestSettingsForTLSThatCannotWorkAreErrors(t *testing.T) {
	t.Parallel()
	url, picture := serveTLS(t, nil, http.NotFound), folderOf(t, "a.png")
	notPEM := put(t, t.TempDir(), "ca.pem", []byte("hello"))
	for want, o := range map[string]outcome{
		"tls has no effect on this input":  gather(t, media.Open(picture, media.InsecureTLS())),
		"no effect beside tls.insecure":    gather(t, media.Open(url, media.InsecureTLS(), media.RootCAs(notPEM))),
		"holds no certificate in PEM form": gather(t, media.Open(url, media.RootCAs(notPEM))),
		"tls.ca: open ":                    gather(t, media.Open(url, media.RootCAs(notPEM+".missing"))),
		"needs both cert and key":          gather(t, media.Open(url, media.ClientCert(notPEM, ""))),
		"and not its content":              gather(t, media.Open(url, media.ClientCert(notPEM, "-----BEGIN PRIVATE KEY"))),
	} {
		assert.ErrorContains(t, o.err, want)
	}
}
