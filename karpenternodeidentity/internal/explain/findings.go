package explain

import (
	"fmt"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/rules"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// ListRules returns the rules for the findings that come from evidence alone.
func ListRules() []report.Rule {
	all := []report.Rule{{
		ID: DeniedRule, Severity: report.Error, Summary: "AWS denied a request.",
		Description: "Reports the action, the policy type, why and since which version Karpenter calls it, and the fix.",
	}}
	for _, failure := range ListFailures() {
		description := fmt.Sprintf("%s It is recognized by messages such as `%s`.", formatCauses(failure.Causes), failure.Patterns[0])
		all = append(all, report.Rule{ID: failure.ID, Severity: selectSeverity(failure.IsWarning), Summary: failure.Summary, Description: description})
	}
	return append(all, report.Rule{
		ID: UnrecognizedRule, Severity: report.Warning, Summary: unrecognizedSummary,
		Description: "It is reported so that a log with errors never produces a clean result.",
	})
}

func selectSeverity(isWarning bool) report.Severity {
	if isWarning {
		return report.Warning
	}
	return report.Error
}

// Explain returns a report with a finding for each failure. The subject is the audit result for the
// rest of the input, or nil. The cluster name may be empty.
func (e *Evidence) Explain(subject *rules.AuditInput, cluster string) *report.Report {
	result := &report.Report{}
	for _, file := range e.Files {
		result.Checked = append(result.Checked,
			textfmt.Sanitize(fmt.Sprintf("%s: %s, read as evidence.", file.Name, textfmt.FormatCount(file.Lines, "line"))))
	}
	diagnoses := e.Diagnose(strings.TrimSpace(cluster))
	if subject != nil {
		correlateWithAudit(result, diagnoses, subject)
	} else {
		for _, d := range diagnoses {
			result.Findings = append(result.Findings, d.newFinding())
		}
		result.NotChecked = append(result.NotChecked,
			"IAM policies: add cdk.out, the templates or an account snapshot to identify the policy statement that causes a failure.")
	}
	if e.Dropped > 0 {
		result.Findings = append(result.Findings, report.Finding{
			Rule: UnrecognizedRule, Severity: report.Warning, Source: model.Source{File: e.Files[len(e.Files)-1].Name},
			Count: e.Dropped,
			Message: fmt.Sprintf("The evidence has %s beyond the first %d recognized and %d unrecognized kinds.",
				textfmt.FormatCount(e.Dropped, "more error"), MaxRecognized, MaxUnrecognized),
			Fix: "Fix the reported errors, or pass a shorter part of the log.",
		})
	}
	result.Sort()
	return result
}

func (d *Diagnosis) newFinding() report.Finding {
	return report.Finding{
		Rule: d.Rule, Severity: selectSeverity(d.IsWarning), Source: model.Source{File: d.File}, Line: d.Line, Count: d.Count,
		Action:  d.Action,
		Message: strings.TrimSpace(d.Summary + " " + formatCauses(d.Causes)),
		Symptom: strings.TrimSpace(d.Effect + " " + d.describeOccurrences()),
		Fix:     formatFixes(d.Causes),
	}
}

// describeOccurrences describes where the failure occurs, and its consequences.
func (d *Diagnosis) describeOccurrences() string {
	const maxConsequences = 3
	text := "Seen " + d.String()
	if d.Denial == nil { // The message already describes a denial in full.
		text += fmt.Sprintf(`: "%s"`, d.Excerpt)
	}
	text += "."
	for _, s := range d.Consequences[:min(len(d.Consequences), maxConsequences)] {
		text += fmt.Sprintf(` It also explains "%s", seen %s.`, s.Excerpt, s)
	}
	return text
}

// String formats the count and the first location.
func (s Occurrence) String() string {
	if s.Count == 1 {
		return fmt.Sprintf("once, at %s:%d", s.File, s.Line)
	}
	return fmt.Sprintf("%d times, first at %s:%d", s.Count, s.File, s.Line)
}

func formatCauses(all []Cause) string {
	text := formatNumberedList(all, func(cause Cause) string { return cause.Text })
	if len(all) > 1 {
		return "Possible causes, most likely first: " + text
	}
	return text
}

func formatFixes(all []Cause) string {
	return formatNumberedList(all, func(cause Cause) string {
		if cause.Command == "" {
			return cause.Fix
		}
		return fmt.Sprintf("Check with `%s`. %s", cause.Command, cause.Fix)
	})
}

func formatNumberedList(all []Cause, format func(Cause) string) string {
	var items []string
	for i, cause := range all {
		item := format(cause)
		if len(all) > 1 {
			item = fmt.Sprintf("(%d) %s", i+1, item)
		}
		items = append(items, item)
	}
	return strings.Join(items, " ")
}
