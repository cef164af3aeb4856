package device

import (
	"cmp"
	"encoding/base64"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/printable"
)

const (
	redacted = "[redacted]"
	// telling is the shortest piece of a secret that gives it away.
	telling      = 5
	longestError = 400
	lastLines    = 3
)

// timestamp starts an agent's log lines. It would make each failure look new.
var timestamp = regexp.MustCompile(`^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d+ `)

// secrets are values that no message may contain.
type secrets []string

// scrub makes an error fit for a status: free of secrets, on one line, and short. An agent may have quoted
// or escaped a secret, so a line that still has a piece of one is dropped whole.
func (s secrets) scrub(err error) error {
	if err == nil {
		return nil
	}
	text := err.Error()
	for _, secret := range slices.SortedFunc(slices.Values(s), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		text = strings.NewReplacer(secret, redacted, base64.RawStdEncoding.EncodeToString([]byte(secret)), redacted).Replace(text)
	}
	var lines []string
	for line := range strings.Lines(text) {
		if line = timestamp.ReplaceAllString(strings.TrimSpace(line), ""); s.betrayedBy(line) {
			lines = append(lines, redacted)
		} else if line != "" {
			lines = append(lines, line)
		}
	}
	if len(lines) > 1+lastLines {
		lines = slices.Delete(lines, 1, len(lines)-lastLines)
	}
	text = printable.Text(strings.Join(lines, " "))
	if len(text) > longestError {
		text = strings.ToValidUTF8(text[:longestError], "") + "…"
	}
	return errors.New(text)
}

func (s secrets) betrayedBy(line string) bool {
	for _, secret := range s {
		for i := 0; i+telling <= len(secret); i++ {
			if strings.Contains(line, secret[i:i+telling]) {
				return true
			}
		}
	}
	return false
}
