package spec

import (
	"fmt"
	"strings"
)

// Advise says what to write instead of an unknown word.
func Advise(word string, known []string) string {
	near := Nearest(word, known)
	switch {
	case near != "" && strings.HasPrefix(word, near+":"):
		return "put a space after the colon"
	case near != "":
		return fmt.Sprintf("did you mean %q?", near)
	case len(known) == 0:
		return "there are none here"
	}
	return "choose from " + strings.Join(known, ", ")
}

// Nearest returns the known word that word is likely a slip for, or "".
func Nearest(word string, known []string) string {
	word, _, _ = strings.Cut(strings.ToLower(word), ":")
	best, least := "", min(3, (len(word)+1)/3)+1
	if len(word) > 64 {
		return ""
	}
	for _, k := range known {
		d := distance(word, k)
		if d > 1 && min(len(word), len(k)) >= 3 && (strings.HasPrefix(word, k) || strings.HasPrefix(k, word)) {
			d = 1 // "grayscale", "gauss"
		}
		if d < least {
			best, least = k, d
		}
	}
	return best
}

// distance counts the insertions, deletions, changes and swaps of neighbours that turn a into b.
func distance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			default:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-1][j-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					d[i][j] = min(d[i][j], 1+d[i-2][j-2])
				}
			}
		}
	}
	return d[len(a)][len(b)]
}
