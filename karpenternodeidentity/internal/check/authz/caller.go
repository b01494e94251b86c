package authz

import (
	"maps"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

// A Caller is an IAM role as the principal of requests.
type Caller struct {
	Permissions iam.Permissions
	role        *model.Role
	env         partition.Env
	// contextKeys are the condition keys present in all of its requests.
	contextKeys map[string][]string
	// expandName expands CloudFormation-generated role names for matching against pattern.
	expandName func(value, pattern string) string
}

// NewCaller returns a caller with the policies, permissions boundary and SCPs that apply to r.
func NewCaller(m *model.Model, r *model.Role, env partition.Env) Caller {
	return newCaller(r, env, m.FindApplicableSCPs(r.Stack))
}

func newCaller(r *model.Role, env partition.Env, scps []*model.Policy) Caller {
	c := Caller{Permissions: collectPermissions(r, scps), role: r, env: env, expandName: newNameExpander(r), contextKeys: map[string][]string{
		"aws:PrincipalAccount": {env.Account}, "aws:PrincipalType": {"AssumedRole"},
		"aws:PrincipalIsAWSService": {"false"}, "aws:SecureTransport": {"true"}, "aws:MultiFactorAuthPresent": {"false"},
	}}
	if r.ARN != "" {
		c.contextKeys["aws:PrincipalArn"] = []string{r.ARN}
	}
	for key, value := range r.Tags {
		c.contextKeys[principalTagPrefix+key] = []string{value}
	}
	return c
}

// NewControllerCaller returns the caller for the controller role of inst.
func NewControllerCaller(m *model.Model, inst *discovery.Installation) Caller {
	c := authorizer{inst, m}.newRoleCaller(inst.Role, inst.Source)
	if inst.AutoMode {
		c.contextKeys[principalTagPrefix+launch.AutoModeSessionTag] = []string{inst.ClusterName}
	}
	return c
}

// newRoleCaller returns a caller for r, a role of the installation. The SCPs of source's stack, which uses r, also apply.
func (a authorizer) newRoleCaller(r *model.Role, source model.Source) Caller {
	if r.Origin != model.Planned { // Only planned roles belong to a stack.
		return newCaller(a.WithAssignedPolicies(r), a.Env, a.model.FindApplicableSCPs(source.Stack))
	}
	return newCaller(a.WithAssignedPolicies(r), a.Env, a.model.FindApplicableSCPs(r.Stack, source.Stack))
}

func collectPermissions(r *model.Role, scps []*model.Policy) iam.Permissions {
	permissions := iam.Permissions{Policies: slices.Clone(r.ExternalGrants)}
	for _, p := range r.Policies() {
		permissions.Policies = append(permissions.Policies, p.Policy)
	}
	if r.Origin == model.Imported || r.Origin == model.Absent {
		permissions.Policies = append(permissions.Policies, iam.Policy{Unreadable: true})
	}
	for _, name := range r.UnknownPolicySources {
		permissions.Policies = append(permissions.Policies, iam.Policy{Name: name, Unreadable: true})
	}
	if r.Boundary != nil {
		permissions.Boundary = &r.Boundary.Policy
	}
	for _, scp := range scps {
		permissions.SCPs = append(permissions.SCPs, scp.Policy)
	}
	return permissions.WithIndex()
}

const principalTagPrefix = "aws:PrincipalTag/"

var (
	// absentContextKeys are set only for IAM users, human sessions and AWS services, never for a workload's role session.
	absentContextKeys = []string{
		"aws:multifactorauthage", "aws:username", "aws:assumedroot", "aws:principalservicename", "aws:principalservicenameslist",
	}
	// sessionTagKeys are the session tags that Pod Identity or Auto Mode adds to a role's tags.
	sessionTagKeys = []string{
		"eks-cluster-arn", "eks-cluster-name", "kubernetes-namespace", "kubernetes-service-account",
		"kubernetes-pod-name", "kubernetes-pod-uid", launch.AutoModeSessionTag,
	}
)

// addCallerContext returns r with the caller's condition keys added to its context.
func (c Caller) addCallerContext(r iam.Request) iam.Request {
	values := make(map[string][]string, len(c.contextKeys)+len(r.Context.Values))
	maps.Copy(values, c.contextKeys)
	maps.Copy(values, r.Context.Values)
	absent, tagsKnown := r.Context.IsAbsent, c.role.Tags != nil
	r.Context = iam.Context{Values: values, ExpandSymbols: c.expandName, IsAbsent: func(key string) bool {
		if tag, isTag := strings.CutPrefix(key, "aws:principaltag/"); isTag {
			// CloudFormation adds tags that start with "aws:".
			return tagsKnown && !slices.Contains(sessionTagKeys, tag) && !strings.HasPrefix(tag, "aws:")
		}
		return slices.Contains(absentContextKeys, key) || absent != nil && absent(key)
	}}
	return r
}

// Decide evaluates r with the caller as principal.
func (c Caller) Decide(r iam.Request) iam.Verdict {
	return iam.Evaluate(c.Permissions, c.addCallerContext(r))
}

// withoutUnreadablePolicies returns a copy of c that ignores the unknown parts of its identity policies and boundary.
func (c Caller) withoutUnreadablePolicies() Caller {
	c.Permissions.Policies = slices.Clone(c.Permissions.Policies)
	for i := range c.Permissions.Policies {
		c.Permissions.Policies[i].Unreadable = false
	}
	if boundary := c.Permissions.Boundary; boundary != nil && boundary.Unreadable {
		c.Permissions.Boundary = nil
	}
	return c
}

// findConditions returns all conditions on key in the caller's identity policies, SCPs and permissions boundary.
func (c Caller) findConditions(key string) []iam.Condition {
	policies := slices.Concat(c.Permissions.Policies, c.Permissions.SCPs)
	if c.Permissions.Boundary != nil {
		policies = append(policies, *c.Permissions.Boundary)
	}
	var found []iam.Condition
	for _, policy := range policies {
		for i := range policy.Statements {
			found = append(found, policy.Statements[i].FindConditions(key)...)
		}
	}
	return found
}
