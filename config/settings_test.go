package config_test

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/penstock-go/penstock/config"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

type settings struct {
	Text    string
	Y       int
	On      bool
	Ratio   float64 `default:"0.5"`
	MaxWait time.Duration
	TLSHost netip.Addr
	List    []int `default:"[1, 2]"`
	Labels  map[string]string
	Maybe   *struct{ Size uint8 }
}

func decoded(t *testing.T, text string, opts ...config.Option) (got settings) {
	t.Helper()
	probe := config.Sink("probe", "", func(c settings) (pipeline.Sink[int], error) {
		got = c
		return stage.Discard[int](), nil
	})
	_, err := config.NewRegistry(probe).Parse("p.yaml", []byte(text), opts...)
	require.NoError(t, err)
	return got
}

func TestAFileAsPeopleSaveItMeansTheSame(t *testing.T) {
	const clean = "sink:\n  probe:\n    y: 3\n    on: true\n    text: |\n      a\n      b\n    max_wait: 2s\n    tls_host: 10.0.0.1\n    labels: {n: no}\n    maybe: {size: 7}\n"
	want := settings{"a\nb\n", 3, true, 0.5, 2 * time.Second, netip.MustParseAddr("10.0.0.1"), []int{1, 2}, map[string]string{"n": "no"}, &struct{ Size uint8 }{7}}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"clean":           clean,
		"byte-order mark": "\uFEFF" + clean,
		"UTF-16":          utf16,
		"Windows":         "\uFEFF---\r\n" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"old Mac":         strings.ReplaceAll(clean, "\n", "\r"),
		"markers":         "%YAML 1.2\n---\n" + clean + "...\n",
		"trailing ---":    "# first\n---\n" + clean + "---\n",
		"comments":        "# caf\xe9 ${UNSET}\n\n" + strings.ReplaceAll(clean, "3\n", "3  # three\n\n"),
		"no last newline": strings.TrimSpace(clean),
		"quoted":          strings.NewReplacer("y: 3", `"y": "3"`, "true", "Yes").Replace(clean),
		"merge key":       strings.Replace(clean, "y: 3", "<<: {y: 3, on: false}", 1),
		"empty stages":    clean + "stages:\ngpu:\n",
		"JSON":            `{"sink":{"probe":{"y":3.0,"on":true,"text":"a\nb\n","max_wait":"2s","tls_host":"10.0.0.1","labels":{"n":"no"},"maybe":{"size":7}}}}`,
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, want, decoded(t, text, config.Option{})) })
	}
}

func TestTextStaysAsItWasTyped(t *testing.T) {
	for _, text := range []string{"007", "1.10", "1e3", "0x1F", "true", "no", "2024-01-02", "12:30", `C:\in\new`, "rtsp://a:b@c:554/d?e=f&g", "cuda:0", "a#b", "it's", "$5", "猫 1.jpg"} {
		assert.Equal(t, text, decoded(t, "sink:\n  probe:\n    text: "+text).Text)
		assert.Equal(t, text, decoded(t, "sink: {probe: {text: "+text+", y: 1}}").Text)
	}
	assert.Equal(t, "-", decoded(t, "sink: {probe: {text: -}}").Text)
	assert.Equal(t, 10, decoded(t, "sink: {probe: {y: 010}}").Y)
}

func TestVariablesAreReplacedInsideValuesOnly(t *testing.T) {
	env := variables(map[string]string{"N": "42", "EMPTY": "", "ODD": "a, y: 9}\n- ${N} # \"b\""})
	for text, want := range map[string]string{
		"${N}":                 "42",
		`"a${N}b${N}"`:         "a42b42",
		"'${UNSET:-x, y}'":     "x, y",
		"${EMPTY:-x}":          "x",
		"${EMPTY}":             "",
		"${UNSET:-}":           "",
		"${UNSET:-nats://a:1}": "nats://a:1",
		"$${N}":                "${N}",
		"${ODD}":               "a, y: 9}\n- ${N} # \"b\"",
	} {
		got := decoded(t, "sink: {probe: {text: "+text+", y: ${N}}}", env)
		assert.Equal(t, want, got.Text, text)
		assert.Equal(t, 42, got.Y, text)
	}
}

func TestABadComponentIsAnErrorThatNamesIt(t *testing.T) {
	type tree struct{ Next *tree }
	type badDefault struct {
		N int `default:"many"`
	}
	for want, components := range map[string][]config.Component{
		"must be a struct":       {sinkWith[int]("mine")},
		"cannot be a chan int":   {sinkWith[struct{ C chan int }]("mine")},
		"contains itself":        {sinkWith[tree]("mine")},
		"must be a whole number": {sinkWith[badDefault]("mine")},
		"lower-case":             {sinkWith[struct{}]("mine too")},
		"given twice":            {sinkWith[struct{}]("mine"), sinkWith[struct{}]("mine")},
		"function is nil":        {config.Sink[struct{}, int]("mine", "", nil)},
	} {
		_, err := config.NewRegistry(components...).Parse("p.yaml", []byte("name: a"))
		assert.ErrorContains(t, err, `sink "mine`)
		assert.ErrorContains(t, err, want)
	}
}

func sinkWith[C any](name string) config.Component {
	return config.Sink(name, "", func(C) (pipeline.Sink[int], error) { return stage.Discard[int](), nil })
}

func TestRegistriesShareNothing(t *testing.T) {
	text := []byte("sink: {file: {n: 1}}")
	_, err := config.NewRegistry(sinkWith[struct{ N int }]("file")).Parse("p.yaml", text)
	require.NoError(t, err, "one's own component replaces a built-in")
	_, err = config.NewRegistry().Parse("p.yaml", text)
	assert.ErrorContains(t, err, `unknown key "n"`)
}
