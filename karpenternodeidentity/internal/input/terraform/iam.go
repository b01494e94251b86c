package terraform

import (
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/policy"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/terraform/tf"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

const (
	inlineType      = "aws_iam_role_policy"
	attachmentTypes = "aws_iam_role_policy_attachment aws_iam_policy_attachment "
)

func (u *Unit) newPolicy(r *tf.Resource, name string, body any) *model.Policy {
	if body == nil || body == "" { // A failed apply can leave the attribute empty.
		body = symbolic.NewOpaque(symbolic.AfterApply, r.Address)
	}
	u.recordIfUnknown(r, body)
	return policy.New(name, body, u.FindSource(r))
}

func (u *Unit) readRole(r *tf.Resource, source model.Source) {
	u.roles[r] = u.b.AddRole(&model.Role{
		Source: source, Origin: model.Planned, Name: r.StringValue("name"), ARN: r.StringValue("arn"),
		BoundaryARN: r.StringValue("permissions_boundary"), Tags: collectTags(r),
		Trust: u.newPolicy(r, "assume_role_policy", r.Value("assume_role_policy")),
	})
}

// readRolePolicyAttributes reads a role's managed_policy_arns and inline_policy. If separate resources manage those
// policies, the attributes are stale copies.
func (u *Unit) readRolePolicyAttributes(r *tf.Resource, _ model.Source) {
	role := u.roles[r]
	if role == nil {
		return
	}
	if r.IsConfigured("managed_policy_arns") || !u.hasSeparateResource(attachmentTypes, role) {
		role.ManagedARNs = append(role.ManagedARNs, document.GetStrings(r.Value("managed_policy_arns"))...)
	}
	if !r.IsConfigured("inline_policy") && u.hasSeparateResource(inlineType, role) {
		return
	}
	for _, block := range document.GetList(r.Value("inline_policy")) {
		if body := tf.GetNested(block, "policy"); document.GetString(body) != "" {
			p := u.newPolicy(r, "inline_policy "+document.GetString(block, "name"), body)
			p.InlineName = document.GetString(block, "name")
			role.Inline = append(role.Inline, p)
		}
	}
}

func (u *Unit) hasSeparateResource(types string, role *model.Role) bool {
	if u.separateResources == nil {
		u.separateResources = map[[2]string]bool{}
		for _, c := range u.File.Changes {
			for _, group := range []string{inlineType, attachmentTypes} {
				if slices.Contains(strings.Fields(group), c.Type) {
					u.separateResources[[2]string{group, c.PriorValue("role")}] = true
				}
			}
		}
	}
	return u.separateResources[[2]string{types, role.Name}]
}

func (u *Unit) readManagedPolicy(r *tf.Resource, _ model.Source) {
	u.b.AddPolicy(r.StringValue("arn"), u.newPolicy(r, r.Address, r.Value("policy")))
}

// findTargetRoles returns the roles that r attaches a policy to. An unknown role name may be any role that the plan creates.
func (u *Unit) findTargetRoles(r *tf.Resource, source model.Source) []*model.Role {
	var roles []*model.Role
	for _, name := range slices.Concat(document.GetStrings(r.Value("role")), document.GetStrings(r.Value("role_name")), document.GetStrings(r.Value("roles"))) {
		if !symbolic.IsSymbol(name) || !symbolic.ContainsOpaque(name) {
			roles = append(roles, u.b.FindOrImportRole(name, "", source))
			continue
		}
		if u.recordIfUnknown(r, name); u.hasUnknownTargetRole {
			continue
		}
		u.hasUnknownTargetRole = true
		for resource, role := range u.roles {
			if resource.IsUnknown("id") || symbolic.ParseLabel(name) != symbolic.AfterApply {
				role.UnknownPolicySources = append(role.UnknownPolicySources, r.Address)
			}
		}
	}
	return roles
}

func (u *Unit) readInlinePolicy(r *tf.Resource, source model.Source) {
	p := u.newPolicy(r, r.Address, r.Value("policy"))
	p.InlineName = r.StringValue("name")
	for _, role := range u.findTargetRoles(r, source) {
		// The policy replaces the live policy of the same name.
		role.Inline = append(slices.DeleteFunc(role.Inline, func(existing *model.Policy) bool { return existing.Live && existing.Name == p.InlineName }), p)
	}
}

func (u *Unit) readAttachment(r *tf.Resource, source model.Source) {
	for _, role := range u.findTargetRoles(r, source) {
		role.ManagedARNs = append(role.ManagedARNs, document.GetStrings(r.Value("policy_arn"))...)
	}
}

// readExclusiveAttachments reads a list of managed policies that detaches all others.
func (u *Unit) readExclusiveAttachments(r *tf.Resource, source model.Source) {
	for _, role := range u.findTargetRoles(r, source) {
		role.ManagedARNs = document.GetStrings(r.Value("policy_arns"))
	}
}

// readExclusiveInlinePolicies reads a list of inline policies that deletes all others.
func (u *Unit) readExclusiveInlinePolicies(r *tf.Resource, source model.Source) {
	for _, role := range u.findTargetRoles(r, source) {
		role.Inline = model.Filter(role.Inline, func(p *model.Policy) bool {
			return slices.ContainsFunc(document.GetStrings(r.Value("policy_names")), func(name string) bool { return symbolic.MayEqual(name, p.InlineName) })
		})
	}
}

func (u *Unit) readInstanceProfile(r *tf.Resource, source model.Source) {
	u.b.AddProfile(&model.InstanceProfile{Source: source, Name: r.StringValue("name"), RoleName: r.StringValue("role")})
}
