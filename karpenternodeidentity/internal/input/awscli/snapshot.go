// Package awscli reads AWS CLI output that describes a live account.
package awscli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/format"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/policy"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// Snapshot is the output of `aws iam get-account-authorization-details`.
var Snapshot = format.Format{
	Name: "an account snapshot", Matches: isSnapshot, Read: format.ReadEach(readSnapshot), ProvidesDefinitions: true, IsCommandOutput: true,
}

func isSnapshot(d format.Document) (bool, error) {
	body := d.Body
	hasDocuments := func(detail any) bool { return document.Get(detail, "PolicyVersionList") != nil }
	if document.Get(body, "RoleDetailList") == nil && !slices.ContainsFunc(document.GetList(body, "Policies"), hasDocuments) {
		return false, nil
	}
	if document.GetBool(body, "IsTruncated") || document.GetString(body, "NextToken") != "" {
		return true, errors.New("is one page of an account snapshot; fetch it again without --max-items or --no-paginate")
	}
	if len(document.GetList(body, "Policies"))+len(document.GetList(body, "RoleDetailList")) > document.MaxResources {
		return true, fmt.Errorf("has more than %w of %d roles and policies", document.ErrLimit, document.MaxResources)
	}
	return true, nil
}

func readSnapshot(b *model.Builder, body any, source model.Source) {
	source.Live = true
	b.Snapshots = append(b.Snapshots, &model.Snapshot{
		Source: source, HasRoles: len(document.GetList(body, "RoleDetailList")) > 0, HasPolicies: len(document.GetList(body, "Policies")) > 0,
	})
	for i, detail := range document.GetList(body, "Policies") {
		readManagedPolicy(b, detail, source.Child("Policies", i))
	}
	for i, detail := range document.GetList(body, "RoleDetailList") {
		readRole(b, detail, source.Child("RoleDetailList", i))
	}
}

func readManagedPolicy(b *model.Builder, detail any, source model.Source) {
	arn := document.GetString(detail, "Arn")
	source = source.WithDisplayName("policy " + iam.BaseName(arn)).WithAccountFromARN(arn)
	if existing := b.FindPolicy(arn, source); existing != nil { // A definition in a template takes precedence.
		existing.Deployed = true
		return
	}
	for i, version := range document.GetList(detail, "PolicyVersionList") {
		isDefault := document.GetString(version, "VersionId") == document.GetString(detail, "DefaultVersionId")
		if isDefault || document.GetBool(version, "IsDefaultVersion") {
			body := document.Get(version, "Document")
			b.AddPolicy(arn, policy.New(iam.BaseName(arn), body, source.Child("PolicyVersionList", i, "Document")))
			return
		}
	}
}

func readRole(b *model.Builder, detail any, source model.Source) {
	name, arn := document.GetString(detail, "RoleName"), document.GetString(detail, "Arn")
	parsed, ok := iam.ParseARN(arn)
	if !ok || name == "" {
		b.AddInputError(source.WithDisplayName("RoleDetailList"), errors.New(`a role lacks "RoleName" or "Arn"; pass the complete AWS CLI output`))
		return
	}
	source = source.WithDisplayName("role " + name).WithAccountFromARN(arn)
	if symbolic.ContainsSymbol(source.Env.Partition) {
		source.Env.Partition = parsed.Partition
	}
	role := b.FindRole(name, arn, source)
	if role == nil { // A definition in a template takes precedence.
		role = b.AddRole(newRole(name, arn, detail, source))
	}
	for _, profile := range document.GetList(detail, "InstanceProfileList") {
		if name := document.GetString(profile, "InstanceProfileName"); b.FindProfile(name, source) == nil {
			b.AddProfile(&model.InstanceProfile{Source: source, Name: name, Role: role})
		}
	}
}

func newRole(name, arn string, detail any, source model.Source) *model.Role {
	role := &model.Role{
		Source: source, Origin: model.Deployed, Name: name, ARN: arn,
		BoundaryARN: document.GetString(detail, "PermissionsBoundary", "PermissionsBoundaryArn"),
		Tags:        model.ParseTags(document.Get(detail, "Tags")),
	}
	if body := document.Get(detail, "AssumeRolePolicyDocument"); body != nil {
		role.Trust = policy.New("AssumeRolePolicyDocument", body, source.Child("AssumeRolePolicyDocument"))
	}
	for i, inline := range document.GetList(detail, "RolePolicyList") {
		name, body := document.GetString(inline, "PolicyName"), document.Get(inline, "PolicyDocument")
		role.Inline = append(role.Inline, policy.New(name, body, source.Child("RolePolicyList", i, "PolicyDocument")))
	}
	for _, attached := range document.GetList(detail, "AttachedManagedPolicies") {
		role.ManagedARNs = append(role.ManagedARNs, document.GetString(attached, "PolicyArn"))
	}
	return role
}
