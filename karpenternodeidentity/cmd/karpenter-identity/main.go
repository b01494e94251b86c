// Command karpenter-identity checks Karpenter's IAM configuration offline.
// Run it with --help for usage.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/export"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

const programName = "karpenter-identity"

// The exit codes.
const (
	exitSuccess  = 0
	exitFindings = 1
	exitError    = 2
)

// errFindings is returned by a command whose report is complete and requires exitFindings.
var errFindings = errors.New("the report contains findings")

// A console contains the standard streams of the process, and whether stdout accepts ANSI colors.
type console struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	useColor       bool
}

func main() {
	manageMemory(func(err error) { os.Exit(reportError(os.Stderr, err)) })
	info, err := os.Stdout.Stat()
	isTerminal := err == nil && info.Mode()&os.ModeCharDevice != 0
	useColor := isTerminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	os.Exit(run(os.Args[1:], console{os.Stdin, os.Stdout, os.Stderr, useColor}))
}

// run executes the command line args, which excludes the program name, and returns the exit code.
func run(args []string, c console) int {
	var output strings.Builder // Buffered, so that a command that fails writes nothing to stdout.
	root := newRootCommand(c.describeTerminal())
	root.Reader, root.Writer, root.ErrWriter = c.stdin, &output, c.stderr

	exitCode := exitSuccess
	err := root.Run(context.Background(), append([]string{programName}, moveCommandFirst(root, args)...))
	if errors.Is(err, errFindings) {
		exitCode, err = exitFindings, nil
	}
	if err == nil {
		_, err = io.WriteString(c.stdout, output.String())
	}
	if err != nil {
		return reportError(c.stderr, err)
	}
	return exitCode
}

// reportError prints err to stderr and returns exitError.
func reportError(stderr io.Writer, err error) int {
	message := document.EscapeNonPrintable(err.Error())
	if aborted, ok := errors.AsType[*export.AbortedError](err); ok {
		message = aborted.Summary
		for _, reason := range aborted.Reasons {
			message += "\n  - " + textfmt.Sanitize(reason)
		}
	}
	printDiagnostic(stderr, message)
	return exitError
}

func printDiagnostic(stderr io.Writer, message string) {
	_, _ = fmt.Fprintf(stderr, "%s: %s\n", programName, message) // A failed write to stderr cannot be reported.
}
