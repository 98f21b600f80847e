// Package redact hides the passwords of URLs that stand anywhere in a text, and makes names safe to show.
package redact

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// People do not escape what they type, so url.Parse is of no use: a password may hold @, /, # or a space. It
// runs to the last @ of its word, or, if it cannot be taken for a port, to that of a later word.
var (
	userinfo = regexp.MustCompile(`(://[^\s:/\[]*):(?:\S*|\d*[^\d\s/:"',)][^@\n]*@\S*|\d*[^\d\s/:"',)][^@\n]*)@`)
	// Cameras also take passwords in the query, and some even in the path.
	query = regexp.MustCompile(`(?i)([?&;/_-](?:\w*pass\w*|\w*pw[ds]?|\w*token|\w*secret|\w*key|auth|sig|signature)=)[^&;\s"]+`)
)

// Text returns s with xxxxx in the place of each password. In doubt it hides too much.
func Text(s string) string {
	if !strings.Contains(s, "://") {
		return s
	}
	return query.ReplaceAllString(userinfo.ReplaceAllString(s, "$1:xxxxx@"), "${1}xxxxx")
}

// Label keeps a name from breaking its message's line, or steering a terminal.
func Label(name string) string {
	if strings.ContainsFunc(name, unicode.IsControl) {
		return strconv.Quote(name)
	}
	return name
}
