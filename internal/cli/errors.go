package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/tenure/tenure/internal/lease/leaseconfig"
)

// These are Tenure's own exit codes. The last two mean what they mean in a shell.
const (
	exitFailed        = 1
	exitUsage         = 2
	exitIncomplete    = 3
	exitFindings      = 4
	exitNoTerm        = 75
	exitTermEnded     = 76
	exitCannotExecute = 126
	exitNotFound      = 127
)

// exitError chooses the exit code. Without err, nothing is printed.
type exitError struct {
	code  int
	err   error
	usage bool
}

func (e exitError) Error() string {
	if e.err == nil {
		return fmt.Sprintf("exit code %d", e.code)
	}
	return e.err.Error()
}

func usageError(err error) error { return exitError{code: exitUsage, err: err, usage: true} }

func usageErrorf(format string, args ...any) error { return usageError(fmt.Errorf(format, args...)) }

// inTermsOfFlags rewords a library's complaints about its config's fields.
func inTermsOfFlags(err error, flagFor map[string]string) error {
	var problems leaseconfig.Problems
	if !errors.As(err, &problems) {
		return err
	}
	lines := make([]string, len(problems))
	for i, problem := range problems {
		lines[i] = "--" + cmp.Or(flagFor[problem.Field], problem.Field) + " " + problem.Text
	}
	return usageError(errors.New(strings.Join(lines, "\nerror: ")))
}
