package authz

import (
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// PassRoleScope describes the scope of the controller's iam:PassRole permission, independent of its node roles.
type PassRoleScope struct {
	// UnknownRoleVerdict is the verdict for an unknown role and service. It is a denial only if no role can be passed.
	UnknownRoleVerdict iam.Verdict
	// AnyRoleReasons contains the statement, if any, that allows passing every role to EC2.
	AnyRoleReasons []iam.Reason
	// AnyServiceReasons contains the statements that allow passing a role to every service.
	AnyServiceReasons []iam.Reason
}

func (a authorizer) decidePassRoleScope() PassRoleScope {
	unknownRoleRequest := newPassRoleRequest(symbolic.NewOpaque("role", ""), symbolic.NewOpaque("service", ""))
	scope := PassRoleScope{UnknownRoleVerdict: a.newRoleCaller(a.Role, a.Source).Decide(unknownRoleRequest)}

	// Only policies in the input can be too permissive, so exclude the grants that are assumed to be attached externally.
	declaredRole := *a.WithAssignedPolicies(a.Role)
	declaredRole.ExternalGrants = nil
	caller := NewCaller(a.model, &declaredRole, a.Env).withoutUnreadablePolicies()
	findAllowReasons := func(roleARN, service string) []iam.Reason {
		if verdict := caller.Decide(newPassRoleRequest(roleARN, service)); verdict.Outcome == iam.Allowed {
			return verdict.Reasons[:1]
		}
		return nil
	}

	unrelatedRoleARN := a.ClusterEnvironment().RoleARN(symbolic.NewGenerated("any", ""))
	scope.AnyRoleReasons = findAllowReasons(unrelatedRoleARN, "ec2.amazonaws.com")
	arns := a.Policies().FindAllowedResources(model.PassRole)
	for _, n := range a.Nodes {
		arns = append(arns, n.ARN)
	}
	unrelatedService := symbolic.NewGenerated("service", "") + ".amazonaws.com"
	for _, arn := range textfmt.Deduplicate(append(arns, unrelatedRoleARN)) {
		scope.AnyServiceReasons = append(scope.AnyServiceReasons, findAllowReasons(arn, unrelatedService)...)
	}
	return scope
}

func newPassRoleRequest(roleARN, service string) iam.Request {
	return iam.Request{Action: model.PassRole, Resource: roleARN, Context: iam.Context{
		Values:   map[string][]string{"iam:PassedToService": {service}},
		IsAbsent: isRequestTag,
	}}
}

func isRequestTag(key string) bool { return strings.HasPrefix(key, "aws:requesttag/") }
