package audit

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// acknowledgementPrefix is the prefix of the IDs that an app acknowledges.
const acknowledgementPrefix = "KarpenterIdentity::"

// listAcknowledgementIDs returns the IDs by which a CDK app can acknowledge f.
func listAcknowledgementIDs(f *Finding) []string {
	ids := []string{acknowledgementPrefix + f.Rule}
	if f.Rule == "request-denied" {
		ids = append(ids, fmt.Sprintf("%s[%s]", ids[0], f.Action))
	}
	if f.Severity == SeverityWarning { // At synth, a construct warning with the same ID replaces it.
		ids = append(ids, "Annotation::KarpenterIdentity:"+f.Rule)
	}
	return ids
}

// acceptFinding sets f.Accepted to reason, unless f.LosesNodes: that verdict always has an error.
func acceptFinding(f *Finding, reason string) {
	if !f.LosesNodes {
		f.Accepted = textfmt.Sanitize(reason)
	}
}

var ignorePattern = regexp.MustCompile(`(?i)^\s*(?:` + acknowledgementPrefix + `)?([\w-]+)\s*(?:\[\s*([\w-]+:\w+)\s*\])?\s*$`)

// Ignore accepts the findings of a rule, written as "RULE", or those about one IAM action,
// written as "RULE[action]". They remain in the report. A finding with LosesNodes is never accepted.
// It returns an error if no rule has that id.
func (r *Report) Ignore(pattern string) error {
	match := ignorePattern.FindStringSubmatch(pattern)
	if match == nil {
		return inputError{fmt.Errorf("--ignore %q: write it as RULE or RULE[action], such as request-denied[ssm:GetParameter]",
			pattern)}
	}
	id, action := strings.ToLower(match[1]), match[2]
	rules := AllRules()
	if !slices.ContainsFunc(rules, func(rule Rule) bool { return rule.ID == id }) {
		nearest := slices.MinFunc(rules, func(a, b Rule) int {
			return levenshtein.ComputeDistance(id, a.ID) - levenshtein.ComputeDistance(id, b.ID)
		})
		return inputError{fmt.Errorf("--ignore %q: there is no such rule; the nearest is %q", pattern, nearest.ID)}
	}
	isMatched, losesNodes := false, false
	for i := range r.Findings {
		f := &r.Findings[i]
		if f.Rule != id || action != "" && !strings.EqualFold(f.Action, action) {
			continue
		}
		isMatched = true
		if f.Accepted == "" {
			acceptFinding(f, "Ignored with --ignore "+strings.TrimSpace(pattern))
		}
		losesNodes = losesNodes || f.LosesNodes
	}
	if losesNodes {
		r.NotChecked = append(r.NotChecked, textfmt.Sanitize(fmt.Sprintf("--ignore %s does not apply to a finding that loses nodes.", strings.TrimSpace(pattern))))
	}
	if !isMatched {
		r.NotChecked = append(r.NotChecked, textfmt.Sanitize(fmt.Sprintf("--ignore %s matches no finding.", strings.TrimSpace(pattern))))
	}
	return nil
}

// AllRules returns the rules of every kind of report.
func AllRules() []Rule {
	return slices.Concat(Rules(), DiffRules(), ExplainRules())
}
