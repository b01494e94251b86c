package report

import "slices"

// A Report is the result of an audit.
type Report struct {
	// Verdict states in one line whether nodes are kept, replaced, drained or lost, or whether the deployment fails.
	// Only diff sets it. It contains "Nodes are lost" if and only if a finding has LosesNodes.
	Verdict string `json:"verdict,omitempty"`
	// Findings are sorted by severity, highest first.
	Findings []Finding `json:"findings"`
	// Checked and NotChecked describe the coverage of the audit, one sentence an element.
	Checked    []string `json:"checked"`
	NotChecked []string `json:"notChecked"`
	// Limits are the elements of NotChecked without which a count of 0 errors would mislead, such as that the input has no IAM policy.
	Limits []string `json:"limits,omitempty"`
}

// Sort orders the findings by severity, highest first, and keeps the order within a severity.
func (r *Report) Sort() {
	slices.SortStableFunc(r.Findings, func(a, b Finding) int { return b.Severity.Compare(a.Severity) })
}
