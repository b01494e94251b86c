package model

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// A RoleOrigin describes where a role's definition comes from, and therefore how complete it is.
type RoleOrigin int

// The role origins.
const (
	Imported  RoleOrigin = iota // Referenced but not defined, so it may have additional policies.
	Planned                     // Defined in a template or a Terraform plan.
	Deployed                    // Read from an account snapshot.
	Synthetic                   // Placeholder for the role that will get the unattached controller policies.
	Absent                      // Placeholder for a controller role that is missing from the input.
)

// A Role is an IAM role.
type Role struct {
	Source
	Origin RoleOrigin
	// ARN is empty if only the name is known.
	Name, ARN string
	// GeneratedNameSymbol is the symbol for the CloudFormation-generated part of the name, or "".
	GeneratedNameSymbol string

	// Tags is nil if unknown.
	Tags map[string]string

	// Trust is the trust policy, or nil if unknown.
	Trust       *Policy
	Inline      Policies
	ManagedARNs []string
	BoundaryARN string
	// ExternalGrants contains the policies that a construct requires its user to attach outside the app.
	ExternalGrants []iam.Policy
	// UnknownPolicySources names the resources that may attach additional, unknown policies to the role.
	UnknownPolicySources []string

	// Managed and Boundary are the documents of ManagedARNs and BoundaryARN. [Builder.Finish] sets them.
	Managed  Policies
	Boundary *Policy

	isLabelAmbiguous bool
}

// Label returns the role's display name, which distinguishes it from roles in other stacks.
func (r *Role) Label() string {
	switch {
	case r.isLabelAmbiguous:
		return r.Path()
	case r.Origin == Planned && symbolic.ContainsSymbol(r.Name):
		return cmp.Or(r.LogicalID, r.Name)
	}
	return r.Name
}

// Path returns the role's construct path or, without one, its stack and logical id. It is empty unless a stack defines the role.
func (r *Role) Path() string {
	if r.Origin != Planned || r.Stack == nil {
		return ""
	}
	return cmp.Or(strings.TrimSuffix(r.ConstructPath, "/Resource"), r.Stack.Label()+"/"+r.LogicalID)
}

// String returns the role's description for use in messages.
func (r *Role) String() string {
	if r.Origin == Synthetic || r.Origin == Absent {
		return "the controller role"
	}
	return "role " + r.Label()
}

// Policies returns the role's inline and managed policies.
func (r *Role) Policies() Policies { return slices.Concat(r.Inline, r.Managed) }

// IsNameOnly reports whether r is an imported role with no known policies.
func (r *Role) IsNameOnly() bool {
	return r.Origin == Imported && len(r.Policies()) == 0 && len(r.ExternalGrants) == 0
}

// HasAWSPolicy reports whether the AWS managed policy called name is attached to r.
func (r *Role) HasAWSPolicy(name string) bool {
	return slices.ContainsFunc(r.Managed, func(p *Policy) bool { return p.IsAWSManaged() && iam.BaseName(p.ARN) == name })
}

// FindParseError returns the first parse error in r's policies, permissions boundary or trust policy, or nil.
func (r *Role) FindParseError() error {
	return append(r.Policies(), r.Boundary, r.Trust).FindParseError()
}

// A InstanceProfile is an IAM instance profile.
type InstanceProfile struct {
	Source
	Name string
	// GeneratedNameSymbol is the symbol for the CloudFormation-generated part of the name, or "".
	GeneratedNameSymbol string
	// RoleName and Role identify the profile's role; Role is nil if it has none. [Builder.Finish] resolves Role from RoleName.
	RoleName string
	Role     *Role
}

// A Policy is an IAM policy document of any type.
type Policy struct {
	Source
	iam.Policy
	// ARN is set only for a managed policy.
	ARN string
	// InlineName is the name of an inline policy on its role, if the defining resource specifies one.
	InlineName string
	// Body is the original JSON document.
	Body any
	// Err is the parse error. If it is set, the policy is marked unreadable.
	Err error
	// Attached is set if a role uses this managed policy, including as its permissions boundary.
	Attached bool
	// Deployed is set for a template's policy that also appears in an account snapshot.
	Deployed bool
}

// IsAWSManaged reports whether p is an AWS managed policy.
func (p *Policy) IsAWSManaged() bool { return isAWSManaged(p.ARN) }

func isAWSManaged(arn string) bool { return strings.Contains(arn, ":iam::aws:policy/") }

// AllowsExplicitly reports whether p allows any of actions with a pattern narrower than a service wildcard such as "ec2:*".
func (p *Policy) AllowsExplicitly(actions ...string) bool {
	return slices.ContainsFunc(p.Statements, func(s iam.Statement) bool { return slices.ContainsFunc(actions, s.AllowsByName) })
}

// Policies is a list of policies.
type Policies []*Policy

// FindParseError returns the first parse error among the policies, or nil.
func (policies Policies) FindParseError() error {
	for _, p := range policies {
		if p != nil && p.Err != nil {
			return p.Err
		}
	}
	return nil
}

// CustomerAllowStatements returns the Allow statements of all policies except AWS managed ones.
func (policies Policies) CustomerAllowStatements() []iam.Statement {
	var statements []iam.Statement
	for _, p := range policies {
		for _, s := range p.Statements {
			if !s.Deny && !p.IsAWSManaged() {
				statements = append(statements, s)
			}
		}
	}
	return statements
}

// FindAllowedResources returns the Resource values of the customer Allow statements that list action explicitly.
func (policies Policies) FindAllowedResources(action string) []string {
	var resources []string
	for _, s := range policies.CustomerAllowStatements() {
		if s.AllowsByName(action) && !s.Resources.Not {
			resources = append(resources, s.Resources.Values...)
		}
	}
	return resources
}

// PassRole is the IAM action that the controller needs to launch instances with a role.
const PassRole = "iam:PassRole"

// IsPattern reports whether value contains an IAM wildcard or a policy variable.
func IsPattern(value string) bool { return strings.ContainsAny(value, "*?$") }
