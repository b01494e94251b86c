package iam

import (
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// ResourcePolicies contains the policies of a KMS key or an SQS queue, and the role that calls it.
type ResourcePolicies struct {
	Policies []Policy
	// Role is the caller's ARN. Partition and Account are those of the role.
	Role, Partition, Account string
	// IsKMSKey is true for a KMS key. Identity policies then apply only if the key policy allows the role's account.
	IsKMSKey bool
	// IsCrossAccount is true for a resource in another account. Both the identity and the resource policy must then allow the request.
	IsCrossAccount bool
}

// evaluateWithIdentity combines the resource policies with identity, the result of the identity policies, and records the
// reasons in e. It reports whether the resource policy grants access that no permissions boundary limits.
func (p *ResourcePolicies) evaluateWithIdentity(e *evaluation, identity layerResult, hasBoundary bool) (bypassesBoundary bool) {
	roleOrAccount := e.evaluateLayerWith(Resource, p.Policies, func(s *Statement) statementMatch {
		return s.matchRequestAs(e.request, p.matchRoleOrAccount(s, hasBoundary))
	})
	if p.IsCrossAccount {
		e.requireAllow(identity)
		e.requireAllow(roleOrAccount)
		return false
	}
	// A statement whose principal is only the account delegates the decision to the identity policies.
	var unused evaluation
	direct := unused.evaluateLayerWith(Resource, p.Policies, func(s *Statement) statementMatch {
		return s.matchRequestAs(e.request, s.Principals.match(s.Principals.Values, "AWS:"+p.Role, matchPrincipal))
	})
	viaIdentity := identity.allows
	if p.IsKMSKey {
		viaIdentity = min(viaIdentity, roleOrAccount.allows)
	}
	if direct.allows > viaIdentity {
		e.requireAllow(direct)
		return direct.allows == symbolic.Yes && direct.reason.Statement.usesPrincipalARNCondition()
	}
	e.requireAllow(identity)
	if p.IsKMSKey {
		e.requireAllow(roleOrAccount)
	}
	return false
}

// applyPublicGrant changes boundaryResult, an implicit deny, to unknown if a statement allows r for every principal. AWS does not
// document whether that is a grant to the role, which a boundary limits, or to its session, which it does not.
func (p *ResourcePolicies) applyPublicGrant(r Request, boundaryResult layerResult) layerResult {
	var unused evaluation
	public := unused.evaluateLayerWith(Resource, p.Policies, func(s *Statement) statementMatch {
		if !s.hasWildcardPrincipal() {
			return statementMatch{}
		}
		return s.matchRequestAs(r, symbolic.Yes)
	})
	if p.IsCrossAccount || public.allows == symbolic.No || public.reason.Statement == nil {
		return boundaryResult
	}
	return layerResult{allows: symbolic.Maybe, reason: public.reason}
}

func (s *Statement) hasWildcardPrincipal() bool {
	return !s.Principals.Not && (slices.Contains(s.Principals.Values, "*") || slices.Contains(s.Principals.Values, "AWS:*"))
}

// matchRoleOrAccount reports whether the principal of s matches the role or its account.
func (p *ResourcePolicies) matchRoleOrAccount(s *Statement, hasBoundary bool) symbolic.Truth {
	names := []string{p.Role, p.Account, ARN{p.Partition, "iam", "", p.Account, "root"}.String()}
	listed := symbolic.Any(names, func(name string) symbolic.Truth {
		return symbolic.Any(s.Principals.Values, func(pattern string) symbolic.Truth { return matchPrincipal(pattern, "AWS:"+name) })
	})
	switch {
	case !s.Principals.IsSet:
		return symbolic.Yes
	case !s.Principals.Not:
		return listed
	case !s.Deny:
		return listed.Not()
	case hasBoundary: // IAM applies such a Deny to every role that has a boundary.
		return symbolic.Yes
	}
	// NotPrincipal exempts the role only if it also lists the role's session, whose name is unknown.
	return max(listed.Not(), symbolic.Maybe)
}

// usesPrincipalARNCondition reports whether s selects callers by aws:PrincipalArn instead of by
// Principal. IAM then grants access directly to the session.
func (s *Statement) usesPrincipalARNCondition() bool {
	return s.hasWildcardPrincipal() && slices.ContainsFunc(s.Conditions, func(c Condition) bool { return strings.EqualFold(c.Key, "aws:PrincipalArn") })
}
