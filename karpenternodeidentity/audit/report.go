package audit

import (
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// Severity is the impact of a finding: "error", "warning" or "info".
type Severity = report.Severity

// The severities, highest first.
const (
	// SeverityError marks a problem that certainly prevents start-up, launching, joining or deletion.
	SeverityError = report.Error
	// SeverityWarning marks a problem that degrades Karpenter, is a security risk, or blocks a feature that may be unused.
	SeverityWarning = report.Warning
	// SeverityInfo marks a check that the input is insufficient to decide.
	SeverityInfo = report.Info
)

// Finding is one problem in the input, or one check that could not be decided. Its strings
// contain no control characters. [report.Finding] documents each field:
//
//   - Rule and Severity classify it. Rule is the ID of one of [AllRules].
//   - Message, Symptom and Fix describe it; Action and Statements are the IAM action and the policy statements to add.
//   - Location, File, Line, LogicalID, ConstructPath, RelatedFile, RelatedLine, SourceFile and SourceLine locate it.
//   - Count is the number of occurrences that [Explain] found, and Accepted the reason why it is not counted.
//   - LosesNodes is set for an error that causes the verdict "Nodes are lost". It is never accepted.
type Finding = report.Finding

// Report is the result of an audit. [report.Report] documents each field:
//
//   - Findings, sorted by severity, highest first.
//   - Checked, NotChecked and Limits: the coverage of the audit, one sentence an element.
//   - Verdict: whether nodes are kept, replaced, drained or lost, or the deployment fails. Only [Diff] sets it.
type Report report.Report

// Count returns the number of findings of a severity, without the accepted ones.
func (r *Report) Count(severity Severity) int {
	count := 0
	for _, f := range r.Findings {
		if f.Severity == severity && f.Accepted == "" {
			count++
		}
	}
	return count
}

// newReport returns the output form of a report. Its slices are never nil, so that JSON encodes them as [].
func newReport(source *report.Report) *Report {
	result := &Report{
		Verdict:    textfmt.Sanitize(source.Verdict),
		Findings:   []Finding{},
		Limits:     source.Limits,
		Checked:    append([]string{}, source.Checked...),
		NotChecked: append([]string{}, source.NotChecked...),
	}
	for _, f := range source.Findings {
		result.Findings = append(result.Findings, f.Render())
	}
	return result
}
