package explain

import (
	"fmt"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
)

// The rule ids that do not belong to a [Failure].
const (
	DeniedRule       = "aws-denied"
	UnrecognizedRule = "unrecognized-error"
)

// A Diagnosis describes one failure, based only on the logs and events.
type Diagnosis struct {
	Occurrence
	Rule string
	// IsWarning is true if nodes may still launch and join.
	IsWarning bool
	// Summary describes the failure. Effect describes its symptom, if the log entry is not itself the symptom.
	Summary, Effect string
	// Causes are sorted by descending probability.
	Causes []Cause
	// Action is the IAM action, if it is certain.
	Action string
	// Calls are the controller's requests, one of which may have been denied.
	Calls []permissions.CallID
	// Consequences are other occurrences that this failure explains.
	Consequences []Occurrence
}

// Diagnose returns a diagnosis for each failure that is not a consequence of another, in order of
// first occurrence. The cluster name may be empty.
func (e *Evidence) Diagnose(cluster string) []Diagnosis {
	var all []*Diagnosis
	for _, occurrence := range e.occurrences {
		switch failure := occurrence.Failure; {
		case occurrence.Denial != nil:
			all = append(all, diagnoseDenial(*occurrence, cluster))
		case failure == nil:
			all = append(all, diagnoseUnrecognized(*occurrence))
		case !failure.UnlessNodesJoin || !e.hasNodeJoined:
			all = append(all, diagnoseFailure(*occurrence))
		}
	}
	var roots []Diagnosis
	for _, d := range all {
		if root := findRootDiagnosis(d, all); root != d {
			root.Consequences = append(root.Consequences, d.Occurrence)
		}
	}
	for _, d := range all {
		if findRootDiagnosis(d, all) == d {
			roots = append(roots, *d)
		}
	}
	return roots
}

// findRootDiagnosis returns the root cause of d. The recursion terminates, because each step moves to
// a more specific diagnosis or to an earlier entry of ListFailures.
func findRootDiagnosis(d *Diagnosis, all []*Diagnosis) *Diagnosis {
	for _, other := range all {
		if other.isCauseOf(d) {
			return findRootDiagnosis(other, all)
		}
	}
	return d
}

// The specificity levels of a diagnosis: what it identifies about the denied request.
const (
	identifiesNothing = iota
	identifiesSymptom
	identifiesCall
	identifiesAction
	identifiesLayer
)

func (d *Diagnosis) rankSpecificity() int {
	switch {
	case d.Denial == nil && (d.Failure == nil || d.Failure.IsGeneric):
		return identifiesNothing
	case d.Denial == nil:
		return identifiesSymptom
	case d.Denial.IsAPIOnly && !d.Denial.Explicit:
		return identifiesCall
	case d.Denial.Layer == "" && d.Denial.Statement == "":
		return identifiesAction
	}
	return identifiesLayer
}

func (d *Diagnosis) isCauseOf(other *Diagnosis) bool {
	switch {
	case other.Rule == UnrecognizedRule:
		return false
	case other.Failure != nil && slices.Contains(other.Failure.CausedBy, d.Rule):
		return true
	case d.rankSpecificity() <= other.rankSpecificity():
		return false
	case other.Failure != nil && other.Failure.IsGeneric && other.Calls == nil:
		return !d.IsWarning
	case other.Denial != nil && (d.Denial == nil || !d.Denial.matchesTruncated(other.Denial)):
		return false
	case other.Failure != nil && other.Failure.Action != "" && d.IsWarning && !other.IsWarning:
		return false // The denial alone is only a warning, so the error that it caused must be reported separately.
	}
	return slices.ContainsFunc(d.Calls, func(call permissions.CallID) bool { return slices.Contains(other.Calls, call) })
}

// matchesTruncated reports whether truncated may be an incomplete copy of d.
func (d *Denial) matchesTruncated(truncated *Denial) bool {
	sameCaller := d.Caller == "" || truncated.Caller == "" || d.Caller == truncated.Caller
	return sameCaller && (truncated.IsAPIOnly || len(truncated.Resource) <= len(d.Resource) && d.Resource[:len(truncated.Resource)] == truncated.Resource)
}

func diagnoseFailure(occurrence Occurrence) *Diagnosis {
	d := &Diagnosis{
		Occurrence: occurrence, Rule: occurrence.Failure.ID, IsWarning: occurrence.Failure.IsWarning, Summary: occurrence.Failure.Summary, Causes: occurrence.Failure.Causes,
		Action: occurrence.Failure.Action, Calls: occurrence.Failure.Calls,
	}
	if occurrence.Role != "" {
		d.Summary += fmt.Sprintf(" The role is %s.", occurrence.Role)
	}
	return d
}

const unrecognizedSummary = "This error is unrecognized: it matches no known Karpenter failure."

func diagnoseUnrecognized(occurrence Occurrence) *Diagnosis {
	return &Diagnosis{Occurrence: occurrence, Rule: UnrecognizedRule, IsWarning: true, Summary: unrecognizedSummary, Causes: []Cause{{
		Fix: "Read the full message in the log. To rule out IAM, run check on the templates or on an account snapshot.",
	}}}
}
