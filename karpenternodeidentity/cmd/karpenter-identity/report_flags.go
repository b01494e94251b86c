package main

import (
	"errors"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v3"
	"golang.org/x/term"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report/render"
)

// reportOptions contains the settings of the commands that print findings.
type reportOptions struct {
	terminal       render.Terminal
	format         string
	strict         bool
	ignorePatterns []string
}

func (o *reportOptions) newFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{
			Name: "format", Destination: &o.format, Usage: "the output `FORMAT`: text, json, sarif or github",
			Value: "text", Config: cli.StringConfig{TrimSpace: true}, Validator: validateFormat,
		},
		&cli.BoolFlag{Name: "strict", Destination: &o.strict, Usage: "exit 1 on warnings too"},
		&cli.StringSliceFlag{Name: "ignore", Destination: &o.ignorePatterns, Usage: "accept the findings of a `RULE`, or of RULE[action]"},
	}
}

func validateFormat(format string) error {
	if !slices.Contains([]string{"text", "json", "sarif", "github"}, strings.ToLower(format)) {
		return errors.New("expected text or json, or sarif or github for a pull request")
	}
	return nil
}

// writeReport applies --ignore to report and writes it to w. It returns errFindings
// if report contains an error or, with --strict, a warning.
func (o *reportOptions) writeReport(w io.Writer, report *audit.Report) error {
	for _, pattern := range o.ignorePatterns {
		if err := report.Ignore(pattern); err != nil {
			return err
		}
	}
	output, err := o.renderReport(report)
	if err != nil {
		return err
	}
	if _, err := io.WriteString(w, output); err != nil {
		return err
	}
	if report.Count(audit.SeverityError) > 0 || o.strict && report.Count(audit.SeverityWarning) > 0 {
		return errFindings
	}
	return nil
}

func (o *reportOptions) renderReport(report *audit.Report) (string, error) {
	switch strings.ToLower(o.format) {
	case "json":
		return render.JSON(report)
	case "sarif":
		return render.SARIF(report, readBuildVersion())
	case "github":
		return render.GitHub(report), nil
	default:
		return render.Text(report, o.terminal), nil
	}
}

// describeTerminal returns the color and width settings of stdout. The width is $COLUMNS, or else that of
// the terminal. It is 0 for a pipe, which disables wrapping, so that grep matches whole messages.
func (c console) describeTerminal() render.Terminal {
	terminal := render.Terminal{Colour: c.useColor}
	if columns, err := strconv.Atoi(strings.TrimSpace(os.Getenv("COLUMNS"))); err == nil {
		terminal.Width = columns
	} else if file, ok := c.stdout.(*os.File); ok {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil {
			terminal.Width = width
		}
	}
	return terminal
}
