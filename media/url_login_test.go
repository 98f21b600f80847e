package media_test

import (
	"crypto/md5"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/icholy/digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/internal/testkit/clips"
	"github.com/penstock-go/penstock/internal/testkit/testenv"
	"github.com/penstock-go/penstock/media"
)

const (
	md5Challenge    = `Digest realm="a, b", nonce="n", qop="auth"`
	sha256Challenge = `Digest realm="a, b", nonce="n", qop="auth", algorithm=SHA-256`
)

func withLogin(url string) string { return strings.Replace(url, "://", "://me:s3cret@", 1) }

// requireDigest guards a handler. It offers the challenges, but accepts only one algorithm.
func requireDigest(algorithm string, challenges []string, next http.HandlerFunc) http.HandlerFunc {
	sum := func(parts ...string) string {
		if strings.HasPrefix(algorithm, "SHA-256") {
			return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(parts, ":"))))
		}
		return fmt.Sprintf("%x", md5.Sum([]byte(strings.Join(parts, ":"))))
	}
	return func(w http.ResponseWriter, r *http.Request) {
		if c, err := digest.ParseCredentials(r.Header.Get("Authorization")); err == nil && c.Algorithm == algorithm {
			secret := sum("me", "a, b", "s3cret")
			if strings.HasSuffix(algorithm, "-sess") {
				secret = sum(secret, "n", c.Cnonce)
			}
			if c.Response == sum(secret, "n", fmt.Sprintf("%08x", c.Nc), c.Cnonce, "auth", sum("GET", r.RequestURI)) {
				next(w, r)
				return
			}
		}
		w.Header()["Www-Authenticate"] = challenges
		w.WriteHeader(http.StatusUnauthorized)
	}
}

func TestAnMJPEGCameraWithDigestKeepsItsOwnTimes(t *testing.T) {
	t.Parallel()
	const pause = 100 * time.Millisecond // With made-up times, the frames would be 40 ms apart.
	picture, second := jpegOf(t, flat(16, 16, red)), make(chan struct{})
	w := watch(t, withLogin(serve(t, requireDigest("", []string{md5Challenge}, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", multipart)
		sendPart(w, "--frame\r\n\r\n", picture)
		select {
		case <-second:
			sendPart(w, "--frame\r\n\r\n", picture)
			<-r.Context().Done()
		case <-r.Context().Done():
		}
	}))), media.Silence(time.Hour))
	w.await(t, 1)
	time.Sleep(pause)
	close(second)
	w.await(t, 2)
	frames := w.stop(t)
	assert.GreaterOrEqual(t, frames[1].Time-frames[0].Time, pause)
}

func TestAnyChallengeOfAServerServes(t *testing.T) {
	t.Parallel()
	picture := serveFile(pngOf(t, flat(4, 4, red)))
	for about, c := range map[string]struct {
		algorithm  string
		challenges []string
	}{
		"after Basic":               {"", []string{`Basic realm="x"`, md5Challenge}},
		"before Basic":              {"", []string{md5Challenge, `Basic realm="x"`}},
		"two in one header":         {"", []string{`Negotiate abc==, Basic realm="Digest, \"x\"", ` + md5Challenge + ", NTLM"}},
		"after an unknown hash":     {"", []string{md5Challenge + ", algorithm=MD4", md5Challenge}},
		"only the second works":     {"", []string{sha256Challenge, md5Challenge}},
		"SHA-256":                   {"SHA-256", []string{md5Challenge + ", " + sha256Challenge}},
		"a session algorithm":       {"MD5-sess", []string{md5Challenge + ", algorithm=MD5-sess"}},
		"spelled in a careless way": {"", []string{`digest Realm = "a, b" nonce=n,qop="auth-int, auth",`}},
	} {
		o := gather(t, media.Open(withLogin(serve(t, requireDigest(c.algorithm, c.challenges, picture)))+"/a.png?x=1"))
		require.NoError(t, o.err, about)
		assert.Len(t, o.frames, 1, about)
	}
}

func TestALoginThatCannotWorkEndsTheRun(t *testing.T) {
	t.Parallel()
	var requests atomic.Int32
	guard := requireDigest("none", []string{md5Challenge, `Basic realm="x"`}, nil)
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		guard(w, r)
	})
	require.ErrorContains(t, gather(t, media.Open(withLogin(url), media.Patience(0))).err, "401 Unauthorized")
	assert.EqualValues(t, 2, requests.Load(), "each method is tried once, since cameras lock an account after a few failures")

	url = serve(t, requireDigest("none", []string{"Negotiate", "NTLM"}, nil))
	assert.ErrorContains(t, gather(t, media.Open(withLogin(url))).err, `a login by "negotiate or ntlm"`)
}

func TestAPasswordDoesNotFollowARedirectToAnotherServer(t *testing.T) {
	t.Parallel()
	picture := serveFile(pngOf(t, flat(4, 4, red)))
	other := serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Empty(t, r.Header.Get("Authorization"))
		picture(w, r)
	})
	url := serve(t, requireDigest("", []string{md5Challenge}, http.RedirectHandler(other, http.StatusFound).ServeHTTP))
	assert.Len(t, open(t, withLogin(url)), 1)
}

func TestFFmpegGetsAVideoFromBehindAnyLogin(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "ffmpeg")
	c := clips.Get(t, "h264.mp4")
	url := serve(t, requireDigest("SHA-256", []string{"Negotiate, " + sha256Challenge}, serveFile(content(t, c.Path))))
	d := describe(t, media.Open(withLogin(url), media.CPUCodecs()))
	require.NoError(t, d.err)
	assertFrames(t, c.Frames, d.frames)
	assert.NotContains(t, d.notes(), "downloaded", "the server has ranges")
}
