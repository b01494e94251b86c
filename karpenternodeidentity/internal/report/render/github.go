package render

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

// The escapes of GitHub's workflow commands.
var (
	messageEscapes  = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	propertyEscapes = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A", ":", "%3A", ",", "%2C")
)

// GitHub writes a report as workflow commands, which GitHub Actions shows as annotations.
func GitHub(report *audit.Report) string {
	var out strings.Builder
	for _, f := range report.Findings {
		f = report.WithConstructPaths(f)
		level, title := string(f.Severity), f.Rule
		if f.Accepted != "" {
			title += " (accepted)"
		}
		if f.Severity == audit.SeverityInfo || f.Accepted != "" {
			level = "notice"
		}
		var properties []string
		message := formatAnnotation(f)
		for i, p := range listLocations(f) {
			if i > 0 {
				message += "\nSee " + p.String()
				continue
			}
			properties = append(properties, "file="+propertyEscapes.Replace(filepath.ToSlash(filepath.Clean(p.file))))
			if p.line > 0 {
				properties = append(properties, fmt.Sprint("line=", p.line))
			}
		}
		properties = append(properties, "title="+propertyEscapes.Replace(title))
		fmt.Fprintf(&out, "::%s %s::%s\n", level, strings.Join(properties, ","), messageEscapes.Replace(message))
	}
	if report.Verdict != "" {
		out.WriteString(strings.ReplaceAll(report.Verdict, "##[", "## [") + "\n")
	}
	out.WriteString(formatTotals(report) + "\n")
	for _, line := range report.NotChecked {
		// The runner interprets "##[" anywhere in a line that is not already a command.
		out.WriteString("Not checked: " + strings.ReplaceAll(line, "##[", "## [") + "\n")
	}
	return out.String()
}
