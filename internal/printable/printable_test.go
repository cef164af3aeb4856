package printable_test

import (
	"testing"

	"github.com/tenure/tenure/internal/printable"
)

func TestText(t *testing.T) {
	for text, want := range map[string]string{
		"node-1_ü ☃": "node-1_ü ☃", "a\x1b[2Jb": `a\x1b[2Jb`, "a\tb\r\n": `a\tb\r\n`, "\u202eabc": `\u202eabc`, "\x9b1m": `\x9b1m`, "\u009b": `\u009b`,
	} {
		if got := printable.Text(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
	if got := printable.Lines("a\r\nb"); got != "a\\r\nb" {
		t.Errorf("two lines became %q", got)
	}
}
