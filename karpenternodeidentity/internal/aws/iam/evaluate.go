package iam

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// Request is one action on one resource.
type Request struct {
	Action   string
	Resource string
	// Principal is "Type:value", such as "Service:ec2.amazonaws.com". It affects only statements with Principal or NotPrincipal.
	Principal string
	Context   Context
}

// Permissions contains the policies that apply to a caller.
type Permissions struct {
	// Policies are the identity policies of the caller, or a trust policy or other resource policy.
	Policies []Policy
	// Boundary is the permissions boundary, or nil.
	Boundary *Policy
	// SCPs are service control policies. Each counts as one level of the organization. A level with only
	// Deny statements is assumed to have FullAWSAccess too.
	SCPs []Policy
	// Resource is the KMS key policy or SQS queue policy of the requested resource, or nil.
	Resource *ResourcePolicies

	index *statementIndex
}

// Outcome is the result of policy evaluation.
type Outcome string

// The outcomes.
const (
	Allowed Outcome = "allowed"
	Denied  Outcome = "denied"
	Unknown Outcome = "unknown"
)

// Layer is a group of policies that must allow a request.
type Layer int

// The layers.
const (
	Identity Layer = iota
	Boundary
	SCP
	Resource
)

// Verdict is an outcome with its reasons: for Allowed the matching statement of each layer, for Denied every
// explicit or implicit deny, and for Unknown everything that could not be evaluated.
type Verdict struct {
	Outcome Outcome
	Reasons []Reason
}

// Reason identifies a statement that determined a verdict. For an implicit deny, Statement is the
// closest Allow that matches the action, or nil.
type Reason struct {
	Layer     Layer
	Policy    string
	Statement *Statement
	// Condition is the condition that is false or unknown. If it is nil, the closest Allow did not match the resource or the principal.
	Condition *Condition
	// Unreadable is true if the outcome is unknown because the policy's content is not available.
	Unreadable bool
	// IsPartial is true, with Unreadable, if the policy's content is available only for other actions.
	IsPartial bool
}

// IsExplicitDeny reports whether the reason is a Deny statement.
func (r Reason) IsExplicitDeny() bool { return r.Statement != nil && r.Statement.Deny }

// Evaluate decides a request: no Deny may match, and each layer must allow it.
func Evaluate(p Permissions, r Request) Verdict {
	r.Action = strings.ToLower(r.Action)
	e := evaluation{request: r}
	identity := e.evaluateLayer(Identity, p.selectPolicies(r))
	var limits []layerResult
	if p.Boundary != nil {
		limits = append(limits, e.evaluateLayer(Boundary, []Policy{*p.Boundary}))
	}
	switch {
	case p.Resource == nil:
		e.requireAllow(identity)
	case p.Resource.evaluateWithIdentity(&e, identity, p.Boundary != nil):
		limits = nil
	case len(limits) > 0 && limits[0].allows == symbolic.No:
		limits[0] = p.Resource.applyPublicGrant(r, limits[0])
	}
	for i, scp := range p.SCPs {
		level := e.evaluateLayer(SCP, p.SCPs[i:i+1])
		if slices.ContainsFunc(scp.Statements, func(s Statement) bool { return !s.Deny }) {
			limits = append(limits, level)
		}
	}
	for _, limit := range limits {
		e.requireAllow(limit)
	}
	switch {
	case len(e.denyReasons) > 0:
		return Verdict{Denied, sortByLayer(e.denyReasons)}
	case len(e.unknownReasons) > 0:
		return Verdict{Unknown, sortByLayer(e.unknownReasons)}
	}
	return Verdict{Allowed, e.allowReasons}
}

func sortByLayer(reasons []Reason) []Reason {
	slices.SortStableFunc(reasons, func(a, b Reason) int { return cmp.Compare(a.Layer, b.Layer) })
	return reasons
}

type evaluation struct {
	request                                   Request
	allowReasons, denyReasons, unknownReasons []Reason
}

// A layerResult is the result of the Allow statements of one layer for a request.
type layerResult struct {
	allows symbolic.Truth
	// reason is the Allow statement that matches most closely.
	reason Reason
	// isRecorded is true if the evaluation already has a reason for this layer: a Deny or an unreadable policy.
	isRecorded bool
}

// evaluateLayer records the Deny statements of policies that may apply, and returns the result of the closest Allow.
func (e *evaluation) evaluateLayer(layer Layer, policies []Policy) layerResult {
	return e.evaluateLayerWith(layer, policies, func(s *Statement) statementMatch { return s.matchRequest(e.request) })
}

func (e *evaluation) evaluateLayerWith(layer Layer, policies []Policy, matchStatement func(*Statement) statementMatch) layerResult {
	best, bestMatch := Reason{Layer: layer}, statementMatch{}
	if layer != Identity && len(policies) > 0 {
		best.Policy = policies[0].Name
	}
	var excerpt *Policy
	unreadable, denied := false, false
	for p, policy := range policies {
		if policy.Unreadable {
			unreadable = true
			e.unknownReasons = append(e.unknownReasons, Reason{Layer: layer, Policy: policy.Name, Unreadable: true})
		}
		if excerpt == nil && policy.IsCompleteFor != nil && !policy.IsCompleteFor(e.request.Action) {
			excerpt = &policies[p]
		}
		for i := range policy.Statements {
			statement := &policy.Statements[i]
			match := matchStatement(statement)
			if policy.Conditional {
				match.applies = min(match.applies, symbolic.Maybe)
			}
			reason := Reason{Layer: layer, Policy: policy.Name, Statement: statement, Condition: match.condition}
			switch {
			case !statement.Deny:
				if match.applies > bestMatch.applies || match.applies == bestMatch.applies && match.score > bestMatch.score {
					best, bestMatch = reason, match
				}
			case match.applies == symbolic.Yes:
				e.denyReasons, denied = append(e.denyReasons, reason), true
			case match.applies == symbolic.Maybe:
				e.unknownReasons = append(e.unknownReasons, reason)
			}
		}
	}
	switch {
	case bestMatch.applies != symbolic.No:
	case unreadable:
		return layerResult{allows: symbolic.Maybe, isRecorded: true}
	case excerpt != nil:
		return layerResult{symbolic.Maybe, Reason{Layer: layer, Policy: excerpt.Name, Unreadable: true, IsPartial: true}, denied}
	}
	return layerResult{bestMatch.applies, best, denied}
}

// requireAllow records result as the reason for an allow, an unknown outcome or an implicit deny.
func (e *evaluation) requireAllow(result layerResult) {
	switch {
	case result.isRecorded:
	case result.allows == symbolic.Yes:
		e.allowReasons = append(e.allowReasons, result.reason)
	case result.allows == symbolic.Maybe:
		e.unknownReasons = append(e.unknownReasons, result.reason)
	default:
		e.denyReasons = append(e.denyReasons, result.reason)
	}
}

// A statementMatch records whether a statement applies to a request and, if not, how closely it matches.
type statementMatch struct {
	applies   symbolic.Truth
	score     int // Zero when the action does not match.
	condition *Condition
}

// resourceMatchScore is the base score of a statement whose resource matches. It exceeds the score of any other statement.
const resourceMatchScore = 1 << 30

func (s *Statement) matchRequest(r Request) statementMatch {
	return s.matchRequestAs(r, s.Principals.match(s.Principals.Values, r.Principal, matchPrincipal))
}

// matchRequestAs is matchRequest with the result of the principal match provided.
func (s *Statement) matchRequestAs(r Request, principal symbolic.Truth) statementMatch {
	applies := s.Actions.match(s.Actions.Values, r.Action, symbolic.Match)
	if applies == symbolic.No {
		return statementMatch{}
	}
	resources := r.Context.buildPatterns(s.findResourcePatterns(r.Resource), s.hasVariables, true)
	applies = min(applies, principal, s.Resources.match(resources, r.Resource, func(pattern, resource string) symbolic.Truth {
		result := matchResource(pattern, resource)
		if result == symbolic.Maybe && s.Deny && r.Context.ExpandSymbols != nil {
			return matchResource(pattern, r.Context.ExpandSymbols(resource, pattern))
		}
		return result
	}))
	if applies == symbolic.No {
		return statementMatch{score: 1 + countTrueConditions(s, r)}
	}
	match := statementMatch{applies: applies, score: resourceMatchScore}
	for i := range s.Conditions {
		conditionResult := s.Conditions[i].evaluate(r.Context, s.hasVariables)
		if conditionResult < match.applies {
			match.applies, match.condition = conditionResult, &s.Conditions[i]
		}
		if _, present := r.Context.Lookup(s.Conditions[i].Key); present != symbolic.Yes && conditionResult != symbolic.Yes {
			match.score-- // A statement with keys that the request lacks is probably intended for a different request.
		}
	}
	return match
}

// countTrueConditions counts the conditions of s that r satisfies.
func countTrueConditions(s *Statement, r Request) int {
	count := 0
	for _, c := range s.Conditions {
		if c.evaluate(r.Context, s.hasVariables) == symbolic.Yes {
			count++
		}
	}
	return count
}

func (p Patterns) match(patterns []string, value string, compare comparison) symbolic.Truth {
	if !p.IsSet {
		return symbolic.Yes
	}
	found := symbolic.Any(patterns, func(pattern string) symbolic.Truth { return compare(pattern, value) })
	if p.Not {
		return found.Not()
	}
	return found
}

func matchPrincipal(pattern, principal string) symbolic.Truth {
	if pattern == "*" || pattern == "AWS:*" {
		return symbolic.Yes
	}
	return symbolic.Equal(pattern, principal)
}
