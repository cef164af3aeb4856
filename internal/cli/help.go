package cli

import "strings"

// withoutGlobalFlags keeps kubectl's twenty connection flags from burying each command's own.
func withoutGlobalFlags(usageTemplate string) string {
	return strings.Replace(usageTemplate, "Global Flags:\n{{.InheritedFlags.FlagUsages | trimTrailingWhitespaces}}",
		"kubectl's connection flags apply too, such as -n, --context and --kubeconfig: see '{{.Root.CommandPath}} --help'.", 1)
}
