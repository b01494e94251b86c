// Package render writes a report in each of the output formats.
package render

import (
	"fmt"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// JSON formats report as JSON.
func JSON(report *audit.Report) (string, error) { return document.EncodeIndentedJSON(report) }

// A labeledField is one field of a finding, with its label in the output.
type labeledField struct{ label, text string }

// listFields returns the non-empty ones of the cause, symptom, fix and acceptance reason of f.
func listFields(f audit.Finding) []labeledField {
	var all []labeledField
	for _, p := range []labeledField{
		{"Cause", strings.TrimSpace(strings.TrimSuffix(f.Message, f.Symptom))},
		{"Symptom", f.Symptom},
		{"Fix", f.Fix},
		{"Accepted", f.Accepted},
	} {
		if p.text != "" {
			all = append(all, labeledField{p.label, breakNumberedList(p.text)})
		}
	}
	return all
}

// breakNumberedList puts each item of a list "(1) ... (2) ..." on a separate line.
func breakNumberedList(text string) string {
	if !strings.Contains(text, "(1) ") || !strings.Contains(text, " (2) ") {
		return text
	}
	var lines []string
	for number := 1; ; number++ {
		marker := fmt.Sprintf("(%d) ", number)
		index := strings.Index(text, marker)
		if index < 0 {
			return strings.Join(append(lines, text), "\n")
		}
		if index > 0 {
			lines = append(lines, strings.TrimSpace(text[:index]))
		}
		text = text[index:]
	}
}

// formatAnnotation formats f for a tool that displays it next to the code.
func formatAnnotation(f audit.Finding) string {
	lines := []string{"At " + f.Location}
	for _, p := range listFields(f) {
		lines = append(lines, p.label+": "+p.text)
	}
	return strings.Join(lines, "\n")
}

// A fileLine is a file and, unless it is 0, a line in it.
type fileLine struct {
	file string
	line int
}

func (p fileLine) String() string {
	if p.line == 0 {
		return p.file
	}
	return fmt.Sprintf("%s:%d", p.file, p.line)
}

// listLocations returns the locations of f. The app's source code comes first, as a pull request has no cdk.out.
func listLocations(f audit.Finding) []fileLine {
	var all []fileLine
	for _, p := range []fileLine{{f.SourceFile, f.SourceLine}, {f.File, f.Line}, {f.RelatedFile, f.RelatedLine}} {
		if p.file != "" {
			all = append(all, p)
		}
	}
	return all
}

// formatTotals returns the numbers of errors, warnings and accepted findings as a sentence.
func formatTotals(report *audit.Report) string {
	text := textfmt.FormatCount(report.Count(audit.SeverityError), "error") + ", " +
		textfmt.FormatCount(report.Count(audit.SeverityWarning), "warning")
	acceptedCount := 0
	for _, f := range report.Findings {
		if f.Accepted != "" {
			acceptedCount++
		}
	}
	if acceptedCount > 0 {
		text += fmt.Sprintf(", %d accepted", acceptedCount)
	}
	return text + "."
}
