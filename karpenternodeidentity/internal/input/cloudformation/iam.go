package cloudformation

import (
	"cmp"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation/cfn"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/policy"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

func readRole(b *model.Builder, r *cfn.Resource, source model.Source) {
	role := b.AddRole(&model.Role{
		Source: source, Origin: model.Planned, Name: ResolveAttribute(r, ""), ARN: ResolveAttribute(r, "Arn"), GeneratedNameSymbol: r.GeneratedName(),
		ManagedARNs: document.GetStrings(r.Property("ManagedPolicyArns")),
		BoundaryARN: r.StringProperty("PermissionsBoundary"),
		Tags:        collectTags(r),
	})
	if body := r.Property("AssumeRolePolicyDocument"); body != nil {
		role.Trust = policy.New("AssumeRolePolicyDocument", body, source.Child("Properties", "AssumeRolePolicyDocument"))
	}
	for i, inline := range document.GetList(r.Property("Policies")) {
		body := document.Get(inline, "PolicyDocument")
		if unresolved, ok := inline.(string); ok {
			body = unresolved
		}
		name := cmp.Or(document.GetString(inline, "PolicyName"), "Policies")
		p := policy.New(name, body, source.Child("Properties", "Policies", i, "PolicyDocument"))
		p.InlineName = document.GetString(inline, "PolicyName")
		role.Inline = append(role.Inline, p)
	}
}

func newPolicy(r *cfn.Resource, source model.Source) *model.Policy {
	name := r.LogicalID
	if physicalName := symbolic.KeepLiteral(r.StringProperty("ManagedPolicyName")); physicalName != "" && physicalName != name {
		name = physicalName + " (" + name + ")"
	}
	p := policy.New(name, r.Property("PolicyDocument"), source.Child("Properties", "PolicyDocument"))
	p.Conditional = source.DeployedBy.Conditional
	return p
}

func readManagedPolicy(b *model.Builder, r *cfn.Resource, source model.Source) {
	b.AddPolicy(ResolveAttribute(r, ""), newPolicy(r, source))
}

func readAttachments(b *model.Builder, r *cfn.Resource, source model.Source) {
	for _, name := range document.GetStrings(r.Property("Roles")) {
		role := b.FindOrImportRole(name, "", source)
		role.ManagedARNs = append(role.ManagedARNs, ResolveAttribute(r, ""))
	}
}

func readInlinePolicy(b *model.Builder, r *cfn.Resource, source model.Source) {
	p := newPolicy(r, source)
	p.InlineName = r.StringProperty("PolicyName")
	for _, name := range append(document.GetStrings(r.Property("Roles")), document.GetStrings(r.Property("RoleName"))...) {
		role := b.FindOrImportRole(name, "", source)
		if role.Origin == model.Deployed {
			// The template's policy replaces the live policy of the same name.
			role.Inline = slices.DeleteFunc(role.Inline, func(existing *model.Policy) bool {
				return existing.Live && symbolic.MayEqual(existing.Name, r.StringProperty("PolicyName"))
			})
		}
		role.Inline = append(role.Inline, p)
	}
}

func readInstanceProfile(b *model.Builder, r *cfn.Resource, source model.Source) {
	profile := &model.InstanceProfile{Source: source, Name: ResolveAttribute(r, ""), GeneratedNameSymbol: r.GeneratedName()}
	if names := document.GetStrings(r.Property("Roles")); len(names) > 0 {
		profile.RoleName = names[0]
	}
	b.AddProfile(profile)
}
