package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// An analysis is the subject of every rule: the update, and the state that the rules share.
type analysis struct {
	Update *changeset.Update
	// Results has an element for each finding of the collector, at the same index.
	// Findings of check that lose nodes are appended after the last rule has run.
	Results []result
	// Suppressed contains the IDs of rules of check, and keys from formatSuppressionKey, whose new findings
	// are omitted because their cause is already reported or the missing resource is retained.
	Suppressed map[string]bool
}

// A result is the data of a finding that only diff needs.
type result struct {
	source model.Source
	impact impact
	// entity is set if the finding can be merged with others that have the same fix.
	entity *changeset.Entity
}

// newSubject returns the subject of a finding about the named resource. The parts distinguish several findings about it.
func newSubject(name string, parts ...string) report.Subject {
	return report.Subject{Kind: report.ResourceSubject, Name: name, Part: changeset.JoinKey(parts...)}
}

// report adds f at source, unless it is a duplicate. A finding that loses nodes is always an error.
func (a *analysis) report(pass *report.Pass, source model.Source, nodeImpact impact, f report.Finding) {
	a.addResult(pass, result{source: source, impact: nodeImpact}, f)
}

// reportEntity is like report, but f is merged with findings about other entities that have the same fix. Its subject defaults to entity.
func (a *analysis) reportEntity(pass *report.Pass, source model.Source, entity *changeset.Entity, nodeImpact impact, f report.Finding) {
	f.Subject = cmp.Or(f.Subject, newSubject(entity.Label))
	a.addResult(pass, result{source: source, impact: nodeImpact, entity: entity}, f)
}

func (a *analysis) addResult(pass *report.Pass, r result, f report.Finding) {
	f.Source, f.LosesNodes = r.source, r.impact.effect.losesNodes()
	if f.LosesNodes {
		f.Severity = report.Error
	}
	f.Symptom = cmp.Or(f.Symptom, r.impact.symptom)
	if f.Symptom == "" && r.impact.effect == deploymentFails {
		f.Symptom = formatRollbackSymptom(r.source, "")
	}
	if index := pass.Report(f); index == len(a.Results) {
		a.Results = append(a.Results, r)
	}
}

// mergeByFix merges the findings about entities that have the same rule, severity, file and fix
// into the one with the highest impact. results[i] belongs to findings[i].
func mergeByFix(findings []report.Finding, results []result) []report.Finding {
	var groups [][]int
	groupByKey := map[string]int{}
	for i, f := range findings {
		key := changeset.JoinKey(f.Rule, string(f.Severity), f.Source.File, f.Fix)
		if group, found := groupByKey[key]; found && results[i].entity != nil {
			groups[group] = append(groups[group], i)
			continue
		}
		groupByKey[key], groups = len(groups), append(groups, []int{i})
	}
	var merged []report.Finding
	for _, group := range groups {
		slices.SortStableFunc(group, func(i, j int) int {
			a, b := results[i].impact, results[j].impact
			return cmp.Or(cmp.Compare(b.effect, a.effect), cmp.Compare(len(b.pools), len(a.pools)))
		})
		first := findings[group[0]]
		var otherLabels []string
		for _, i := range group[1:] {
			otherLabels = append(otherLabels, results[i].entity.Label)
		}
		if len(otherLabels) > 0 {
			first.Message += fmt.Sprintf(" The same applies to %s.", textfmt.FormatList(otherLabels))
		}
		merged = append(merged, first)
	}
	return merged
}
