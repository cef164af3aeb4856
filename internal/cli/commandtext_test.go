package cli

import (
	"fmt"
	"testing"

	"github.com/tenure/tenure/internal/test/expect"
)

func TestACommandIsSplitAsAShellWould(t *testing.T) {
	for text, want := range map[string][]string{
		"  ./demote  --now\n":                    {"./demote", "--now"},
		"./demote \\\r\n  --now\r\n":             {"./demote", "--now"},
		`psql -c 'select 1; select 2'`:           {"psql", "-c", "select 1; select 2"},
		`sh -c "a \"b\" $TENURE_HOLDER && c"`:    {"sh", "-c", `a "b" $TENURE_HOLDER && c`},
		"sh -c 'a\nb'":                           {"sh", "-c", "a\nb"},
		`find . -name * -exec rm {} \; '' # and`: {"find", ".", "-name", "*", "-exec", "rm", "{}", ";", "", "#", "and"},
	} {
		expect.Equal(t, text, expect.Must(splitCommand("on-demote", text))(t), want)
	}
}

func TestWhatOnlyAShellCouldDoIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"echo demoting; ./demote":          `";"`,
		"echo demoting\n./demote":          `"\n"`,
		"true&&./demote":                   `"&&"`,
		`echo "it's" | ./demote 'x'`:       `"|"`,
		"./demote >/dev/null":              `">"`,
		"./demote `hostname`":              "\"`\"",
		"./demote $(POD_NAME)":             `"$"`,
		`./demote "--host=$TENURE_HOLDER"`: `"--host=$TENURE_HOLDER"`,
	} {
		_, err := splitCommand("on-demote", text)
		expect.Contains(t, fmt.Sprint(err), "--on-demote is run with no shell, so "+want)
	}
}
