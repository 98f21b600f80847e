// Package redact keeps the passwords in URLs out of messages.
package redact

import (
	"net/url"
	"regexp"
	"strings"
)

const mask = "xxxxx"

// Cameras also take passwords in the query, and some even in the path.
var parameter = regexp.MustCompile(`(?i)([?&;/_-](?:\w*pass\w*|\w*pw[ds]?|\w*token|\w*secret|\w*key|auth|sig|signature)=)([^&;\s]+)`)

// URL returns raw with its secrets masked. It also works on a URL that does not parse.
func URL(raw string) string {
	if from, to := password(raw); from < to {
		raw = raw[:from] + mask + raw[to:]
	}
	return parameter.ReplaceAllString(raw, "${1}"+mask)
}

// Text masks the secrets of the URL raw in text that others wrote, such as a program's complaint.
func Text(text, raw string) string {
	text = strings.ReplaceAll(text, raw, URL(raw))
	if from, to := password(raw); from < to {
		plain, _ := url.PathUnescape(raw[from:to])
		for _, secret := range []string{raw[from:to], plain} {
			if secret != "" {
				text = strings.ReplaceAll(text, ":"+secret+"@", ":"+mask+"@")
			}
		}
	}
	return parameter.ReplaceAllString(text, "${1}"+mask)
}

// password returns where raw has the password of its user.
func password(raw string) (from, to int) {
	_, rest, ok := strings.Cut(raw, "://")
	if !ok {
		return 0, 0
	}
	start := len(raw) - len(rest)
	// Only in a URL that parses does the host end at the first slash; otherwise that may be in the password.
	if _, err := url.Parse(raw); err == nil {
		if end := strings.IndexAny(rest, "/?#"); end >= 0 {
			rest = rest[:end]
		}
	}
	colon, at := strings.IndexByte(rest, ':'), strings.LastIndexByte(rest, '@')
	if colon < 0 || at < colon {
		return 0, 0
	}
	return start + colon + 1, start + at
}
