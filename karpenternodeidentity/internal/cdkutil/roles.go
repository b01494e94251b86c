package cdkutil

import (
	"strings"

	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
)

// A Role is an IAM role with its name, ARN and account, which may be tokens.
type Role struct {
	CDK                awsiam.IRole
	Name, ARN, Account string
}

// WrapRole reads the name, ARN and account of a user-provided role.
func WrapRole(role awsiam.IRole) *Role {
	return &Role{CDK: role, Name: *role.RoleName(), ARN: *role.RoleArn(), Account: *role.Env().Account}
}

// NewRole creates a role below a construct of s.
func (s *Stack) NewRole(scope constructs.Construct, props *awsiam.RoleProps) *Role {
	created := awsiam.NewRole(scope, new("Role"), props)
	names := created.RoleRef()
	s.RecordDefinitions(*names.RoleName, *names.RoleArn)
	return &Role{CDK: created, Name: *names.RoleName, ARN: *names.RoleArn, Account: s.Account}
}

// IsPlaceholder reports whether the ARN has no role name. This is the case under Role_CustomizeRoles for every role
// without a precreated name, as in report mode.
func (r *Role) IsPlaceholder() bool { return strings.HasSuffix(r.ARN, ":role") }

// IsDifferentRole reports whether a and b are known to be different roles; see [View.Differ].
func (v View) IsDifferentRole(a, b *Role) bool {
	return v.RolesDiffer(a.ARN, b.ARN) || LiteralsDiffer(a.Account, b.Account)
}

// IsSameRole reports whether two roles are known to be the same.
func (v View) IsSameRole(a, b *Role) bool {
	if a.IsPlaceholder() || IsLookupDummy(a.ARN) {
		return false
	}
	return v.RoleKey(a.ARN) == v.RoleKey(b.ARN) && !LiteralsDiffer(a.Account, b.Account)
}

// RolePath returns the current IAM path of r, or "" if it cannot be read from an imported role's ARN.
func (v View) RolePath(r *Role) string {
	if defined, ok := v.stack.App.FindResource(r.ARN).(awsiam.CfnRole); ok {
		path := defined.Path()
		switch {
		case path == nil:
			return "/"
		case v.isFinal:
			return v.Key(*path)
		}
		return *path
	}
	arn, _ := iam.ParseARN(r.ARN)
	return strings.TrimSuffix(strings.TrimPrefix(arn.Resource, "role"), iam.BaseName(arn.Resource))
}

// RolesAreCustomized reports whether Role_CustomizeRoles writes grants to a report instead of the template.
func RolesAreCustomized(scope constructs.IConstruct) bool {
	return scope.Node().TryGetContext(new("@aws-cdk/iam:customizeRoles")) != nil
}

// TryAttachPolicy attaches an inline policy of s to role, and reports whether that succeeded. An immutable role
// ignores the call, and policy is then removed from the tree.
func (s *Stack) TryAttachPolicy(policy awsiam.Policy, role *Role) bool {
	if !s.IsOtherAccount(role.Account) {
		role.CDK.AttachInlinePolicy(policy)
		if isAttached(policy) {
			return true
		}
	}
	RemoveConstruct(policy)
	return false
}

// CanAttachPolicies reports whether CDK allows a construct of s to add policies to role. It probes with a temporary
// inline policy, because a managed policy would attach even to an immutable role.
func (s *Stack) CanAttachPolicies(scope constructs.Construct, role *Role) bool {
	if s.IsOtherAccount(role.Account) {
		return false
	}
	if _, defined := role.CDK.(awsiam.Role); defined {
		return !RolesAreCustomized(role.CDK)
	}
	probe := awsiam.NewPolicy(scope, new("Probe"), nil)
	defer RemoveConstruct(probe)
	role.CDK.AttachInlinePolicy(probe)
	probe.AddStatements(awsiam.NewPolicyStatement(nil))
	return isAttached(probe)
}

// isAttached avoids resolving the role's name: CDK synthesizes a non-empty policy only if it is attached.
func isAttached(policy awsiam.Policy) bool {
	resource, ok := policy.Node().DefaultChild().(awsiam.CfnPolicy)
	return ok && *resource.ShouldSynthesize()
}

// DescribeAttachFailure returns why no policy of s can be attached to role, as the continuation of "Role ...".
func (s *Stack) DescribeAttachFailure(role *Role) string {
	if s.IsOtherAccount(role.Account) {
		return role.ARN + " is in account " + role.Account
	}
	return "is immutable"
}
