package cli

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/tenure/tenure/internal/process/probe"
)

var (
	quotedOrEscaped = regexp.MustCompile(`(?s)'[^']*'|"(?:[^"\\]|\\.)*"|\\.`)
	shellSyntax     = regexp.MustCompile("[;&|<>$`\n]+")
	ownVariable     = regexp.MustCompile(`^\S*\$\{?TENURE_\S*$`)
	startsAsURL     = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*://`)
)

// parseCommand splits a command into words, as a shell would, and checks that its program can be run.
func parseCommand(flag, text string) ([]string, error) {
	words, err := splitCommand(flag, text)
	if err != nil {
		return nil, err
	}
	return words, checkProgram("the program of --"+flag, words[0])
}

// splitCommand refuses what only a shell could carry out. `echo demoting; demote` would otherwise succeed, and demote
// nothing.
func splitCommand(flag, text string) ([]string, error) {
	text = strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n"))
	words, err := shellquote.Split(text)
	if err != nil {
		return nil, usageErrorf("--%s cannot be split into words: %v; check its quotes and backslashes", flag, err)
	}
	if len(words) == 0 || words[0] == "" {
		return nil, usageErrorf("--%s names no program: start it with one", flag)
	}
	syntax := shellSyntax.FindString(quotedOrEscaped.ReplaceAllString(text, " "))
	if i := slices.IndexFunc(words, ownVariable.MatchString); i >= 0 {
		syntax = words[i]
	}
	if syntax != "" {
		return nil, usageErrorf(
			"--%s is run with no shell, so %.40q would not do what it does in one: write the command as sh -c '...', "+
				"or use a script", flag, syntax,
		)
	}
	return words, nil
}

func parseCheck(text string) (probe.Check, error) {
	if !startsAsURL.MatchString(text) {
		words, err := parseCommand("health-check", text)
		return probe.Command(words), err
	}
	address, err := url.Parse(text)
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, usageErrorf(
			"--health-check is not an HTTP URL: give one such as http://localhost:8080/healthz, or give a command",
		)
	}
	return probe.URL(text), nil
}
