package render

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/mitchellh/go-wordwrap"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

// A Terminal describes the output device.
type Terminal struct {
	Colour bool
	// Width is the number of columns. With 0, nothing is wrapped.
	Width int
}

var colours = map[audit.Severity]string{audit.SeverityError: "1;31", audit.SeverityWarning: "1;33", audit.SeverityInfo: "1;36"}

// Text formats report as human-readable text.
func Text(report *audit.Report, terminal Terminal) string {
	w := &textWriter{Terminal: terminal}
	if report.Verdict != "" {
		w.WriteString(w.wrapText("", "", report.Verdict) + "\n")
	}
	if w.writeSection("Not checked at all", report.Limits); len(report.Limits) > 0 {
		w.WriteString("\n")
	}
	for _, f := range report.Findings {
		w.writeFinding(report.WithConstructPaths(f))
	}
	w.WriteString(formatTotals(report) + "\n")
	w.writeSection("Checked", report.Checked)
	w.writeSection("Not checked", slices.DeleteFunc(slices.Clone(report.NotChecked), func(line string) bool { return slices.Contains(report.Limits, line) }))
	return w.String()
}

type textWriter struct {
	strings.Builder
	Terminal
}

func (w *textWriter) writeFinding(f audit.Finding) {
	status := string(f.Severity)
	if f.Accepted != "" {
		status = "accepted " + status
	}
	heading := w.wrapText("", "    ", fmt.Sprintf("%s %s at %s", status, f.Rule, f.Location))
	if w.Colour && f.Accepted == "" {
		heading = "\x1b[" + colours[f.Severity] + "m" + status + "\x1b[0m" + heading[len(status):]
	}
	w.WriteString(heading)

	var lines []string
	for _, p := range listLocations(f) {
		if p.line > 0 {
			lines = append(lines, p.String())
		}
	}
	if len(lines) > 0 {
		w.writeField(labeledField{"Line", strings.Join(lines, "\n")})
	}
	for _, p := range listFields(f) {
		w.writeField(p)
	}
	w.WriteString("\n")
}

func (w *textWriter) writeField(p labeledField) {
	label := fmt.Sprintf("  %-10s", p.label+":")
	w.WriteString(w.wrapText(label, strings.Repeat(" ", len(label)), p.text))
}

func (w *textWriter) writeSection(title string, lines []string) {
	if len(lines) > 0 {
		w.WriteString(title + ":\n")
	}
	for _, line := range lines {
		w.WriteString(w.wrapText("  ", "    ", line))
	}
}

// wrapText wraps text, with the prefix first on its first line and rest on the others. It never splits a word, so that an ARN can be copied.
func (w *textWriter) wrapText(first, rest, text string) string {
	const minimumWidth = 20
	width := math.MaxInt32
	if w.Width > 0 {
		width = max(minimumWidth, w.Width-len(rest))
	}
	return first + strings.ReplaceAll(wordwrap.WrapString(text, uint(width)), "\n", "\n"+rest) + "\n"
}
