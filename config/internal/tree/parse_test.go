package tree

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnyRunOfTokensGivesATreeOrAFinding(t *testing.T) {
	pieces := []string{
		"a", "b: ", "- ", "\n", "\n  ", " ", "{", "}", "[", "]", ", ", ":", "? ", "&x ", "*x", "&", "*", "<<: ", "!!str ", "!!map ", "!", "|", ">-",
		"'", `"`, `\`, "#", "---", "...", "%YAML 1.2", "%", "${V}", "$", "~", "\t", "1",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		var text strings.Builder
		for range 1 + random.IntN(9) {
			text.WriteString(pieces[random.IntN(len(pieces))])
		}
		var report Report
		require.NotPanics(t, func() {
			if root := Parse("f", []byte(text.String()), &report); root != nil {
				root.Expand(func(string) (string, bool) { return "", false }, &report)
			} else {
				require.NotEmpty(t, report, "%q", text.String())
			}
		}, "%q", text.String())
		for _, p := range report {
			require.Positive(t, p.Line, "%q", text.String())
		}
	}
}
