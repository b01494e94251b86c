package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// A grant is one action on one resource that a statement allows or denies. An AWS managed
// or unreadable policy, and a permissions boundary, are each one grant with no resource.
type grant struct {
	deny bool
	// action has the letter case of the policy.
	action, resource string
	// conditions contains one condition per line.
	conditions string
	// isPattern is set if action and resource are IAM patterns, not descriptions.
	isPattern bool
}

// grants lists the grants of a role, in policy order.
type grants []grant

// listGrants returns the grants of role, which may be nil.
func listGrants(role *model.Role) grants {
	if role == nil {
		return nil
	}
	var all grants
	for _, p := range role.Policies() {
		switch {
		case p.IsAWSManaged():
			all = append(all, grant{action: "the AWS managed policy " + iam.BaseName(p.ARN)})
			continue
		case p.Unreadable:
			all = append(all, grant{action: fmt.Sprintf("the policy %s, which cannot be read in full", cmp.Or(p.ARN, p.Name))})
		}
		spellings := indexActionSpellings(p)
		for _, statement := range p.Statements {
			all = append(all, listStatementGrants(statement, spellings)...)
		}
	}
	if role.BoundaryARN != "" {
		all = append(all, grant{action: "the permissions boundary " + role.BoundaryARN})
	}
	return all
}

// indexActionSpellings maps each lowercase action of p to its original spelling.
func indexActionSpellings(p *model.Policy) map[string]string {
	spellings := map[string]string{}
	for _, statement := range document.GetList(p.Body, "Statement") {
		for _, action := range append(document.GetStrings(statement, "Action"), document.GetStrings(statement, "NotAction")...) {
			spellings[strings.ToLower(action)] = action
		}
	}
	return spellings
}

func listStatementGrants(s iam.Statement, spellings map[string]string) grants {
	var actions, conditions []string
	for _, action := range s.Actions.Values {
		actions = append(actions, cmp.Or(spellings[action], action))
	}
	for _, condition := range s.Conditions {
		condition.Values = slices.Sorted(slices.Values(condition.Values))
		conditions = append(conditions, condition.String())
	}
	resources := s.Resources.Values
	if s.Actions.Not {
		actions = []string{"every action but " + strings.Join(slices.Sorted(slices.Values(actions)), ", ")}
	}
	if s.Resources.Not {
		resources = []string{"everything but " + strings.Join(slices.Sorted(slices.Values(resources)), ", ")}
	}
	joined := changeset.JoinKey(conditions...)
	isPattern := !s.Actions.Not && !s.Resources.Not
	var all grants
	for _, action := range actions {
		for _, resource := range resources {
			all = append(all, grant{deny: s.Deny, action: action, resource: resource, conditions: joined, isPattern: isPattern})
		}
	}
	return all
}

func (g grant) withLowercaseAction() grant {
	g.action = strings.ToLower(g.action)
	return g
}

// subtract returns the grants that the others do not cover.
func (list grants) subtract(others grants) []grant {
	covered := map[grant]bool{}
	var broadGrants grants
	for _, other := range others {
		covered[other.withLowercaseAction()] = true
		if other.isPattern && (other.conditions == "" || model.IsPattern(other.action+other.resource)) {
			broadGrants = append(broadGrants, other.withLowercaseAction())
		}
	}
	return model.Filter(list, func(g grant) bool {
		g = g.withLowercaseAction()
		isCovered := covered[g] || slices.ContainsFunc(broadGrants, func(other grant) bool { return other.covers(g) })
		covered[g] = true // Omit later duplicates.
		return !isCovered
	})
}

func (g grant) covers(other grant) bool {
	// A pattern with "?" cannot be assumed to cover another pattern.
	matches := func(pattern, value string) bool {
		return pattern == value || !strings.Contains(pattern, "?") && symbolic.Match(pattern, value) == symbolic.Yes
	}
	return other.isPattern && g.deny == other.deny && (g.conditions == "" || g.conditions == other.conditions) &&
		matches(g.action, other.action) && matches(g.resource, other.resource)
}

// describeChange describes the added, removed and rescoped grants of a role. For a grant whose conditions
// are the only change, it describes just the conditions that differ.
func describeChange(before, after grants) (gains, losses, rescoped string) {
	target := func(g grant) string {
		return fmt.Sprint(g.deny, changeset.JoinKey(strings.ToLower(g.action), g.resource))
	}
	pairs, lost, gained := changeset.PairBy(before.subtract(after), after.subtract(before), target)
	// A grant that gets its first condition is covered by its old version, so it is not in gained.
	_, _, nextOnly := changeset.PairBy(before, after, func(g grant) string { return changeset.JoinKey(target(g), g.conditions) })
	narrowed, lost, _ := changeset.PairBy(lost, model.Filter(nextOnly, func(g grant) bool { return g.conditions != "" }), target)
	pairs = append(pairs, narrowed...)
	var changes []string
	actions := map[string][]string{}
	for _, g := range pairs {
		change := describeConditions(g.Old, g.Next)
		changes, actions[change] = append(changes, change), append(actions[change], g.Next.action)
	}
	changes = textfmt.Deduplicate(changes)
	for i, change := range changes {
		changes[i] = fmt.Sprintf("for %s, %s", textfmt.FormatFullList(textfmt.Deduplicate(actions[change])), change)
	}
	return describeGrants(gained), describeGrants(lost), strings.Join(changes, "; ")
}

func describeConditions(old, next grant) string {
	onlyIn := func(g, other grant) string {
		others := strings.Split(other.conditions, "\n")
		own := model.Filter(strings.Split(g.conditions, "\n"), func(condition string) bool { return !slices.Contains(others, condition) })
		return strings.Join(own, " and ")
	}
	added, dropped := onlyIn(next, old), onlyIn(old, next)
	var text string
	switch {
	case dropped == "":
		text = "also " + added
	case added == "":
		text = "no longer " + dropped
	default:
		text = added + " in place of " + dropped
	}
	if next.deny {
		text += " (in a Deny)"
	}
	return text
}

// describeGrants formats grants, and groups the actions that have the same resources and conditions.
func describeGrants(all []grant) string {
	var order []grant
	resources := map[grant][]string{}
	for _, g := range all {
		resource := g.resource
		g.resource = ""
		if resources[g] == nil {
			order = append(order, g)
		}
		resources[g] = append(resources[g], resource)
	}
	var scopes []grant
	actions := map[grant][]string{}
	for _, g := range order {
		scope := grant{deny: g.deny, resource: strings.Join(resources[g], ", "), conditions: g.conditions}
		if actions[scope] == nil {
			scopes = append(scopes, scope)
		}
		actions[scope] = append(actions[scope], g.action)
	}
	var parts []string
	for _, scope := range scopes {
		part := textfmt.FormatFullList(actions[scope])
		if scope.deny {
			part = "a Deny of " + part
		}
		if scope.resource != "" {
			part += " on " + scope.resource
		}
		if scope.conditions != "" {
			part += " if " + strings.ReplaceAll(scope.conditions, "\n", " and ")
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "; ")
}
