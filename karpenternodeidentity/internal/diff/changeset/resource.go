package changeset

import (
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

// A Resource is a CloudFormation or Terraform resource in the old or the next state.
type Resource struct {
	model.Source
	// Key identifies the resource in both states. Group identifies its unit of deployment, such as a top-level stack.
	Key, Group string
	// StackLabel is the display name of the enclosing stack or Terraform plan.
	StackLabel string
	Type       *Type
	// Properties returns the resolved properties.
	Properties func() document.Object
	// Other is the resource with the same Key in the other state, or nil.
	Other *Resource
	// ReplacedBy lists, in both states, the changed properties that require replacement.
	ReplacedBy []string
	// Attachment describes the policy attachment that the resource creates, if any.
	// Deleting the resource detaches the policy even if another resource attaches it too.
	Attachment string
	// Assumed is set if the resource is missing from the input of this state, and is copied from the other state.
	Assumed bool
	// Retained is set if the deletion policy retains the resource both on removal and on rollback of its creation.
	Retained bool
	// Preserved is set for an EKS add-on with PreserveOnDelete: its software keeps running, and it can be created again.
	Preserved bool
	// OIDCIssuer is the URL of an IAM OIDC provider, and "" for other types.
	OIDCIssuer string

	Removal Removal
	Apply   Apply
	Usage   Usage

	// names are the values by which other resources can refer to this one.
	names []string
}

// Removal describes what happens to an old resource that is removed or replaced. Adapters set it when they link the two states.
type Removal struct {
	// Deletes is set if the physical resource is deleted instead of retained.
	Deletes bool
	// PrecedesCreation is set if the resource is deleted before its replacement is created.
	PrecedesCreation bool
	// IsGuarded is set if an update guard checks for running nodes before it lets the resource's group delete a node identity.
	IsGuarded bool
	// Cause is a clause that explains the removal. Deleter is the display name of the operation that deletes the resource.
	Cause, Deleter string
}

// Apply describes how the deployment tool creates or updates a next resource. Adapters set it.
type Apply struct {
	// Overwrites is set if creation adopts an existing object of the same name instead of failing.
	Overwrites bool
	// ImmutableProperty is a changed property that the tool cannot update, or "".
	ImmutableProperty string
	// UnresolvedCondition is the name of a new or changed condition that cannot be evaluated, or "".
	UnresolvedCondition string
	// HasOpaqueManifest is set if the resource's Kubernetes objects are unknown until deployment.
	HasOpaqueManifest bool
	// Prunes reports whether an object that is removed from the manifest is deleted. It may be nil.
	Prunes func(*model.Object) bool
	// WaitsFor reports whether the resource is deployed only after earlier.
	WaitsFor func(earlier *Resource) bool
}

// Usage is the result of dependency analysis. It is zero until [Update.Resolve] has run.
type Usage struct {
	// IsRequired is set if Karpenter or its nodes depend on the resource, directly or transitively.
	IsRequired bool
	// IsAudited is set if the rules read the resource.
	IsAudited bool
	// References are the resources that a required resource refers to.
	References []*Resource
	// isRoot is set for a direct dependency.
	isRoot bool
}

// IsRemoved reports whether an old resource is removed or replaced.
func (r *Resource) IsRemoved() bool { return r.Other == nil || r.IsReplaced() }

// IsCreated reports whether a next resource is new or a replacement.
func (r *Resource) IsCreated() bool { return r.IsRemoved() }

// IsReplaced reports whether the resource is created anew under the same key.
func (r *Resource) IsReplaced() bool { return len(r.ReplacedBy) > 0 }

// ForcedReplacement is the element of ReplacedBy if no property causes the replacement.
const ForcedReplacement = "a taint, -replace or replace_triggered_by"

// DescribeReplacement returns a clause that names the cause of the resource's replacement.
func (r *Resource) DescribeReplacement() string {
	if r.ReplacedBy[0] == ForcedReplacement {
		return ForcedReplacement + " replaces " + r.LogicalID
	}
	return "the change of " + r.ReplacedBy[0] + " replaces " + r.LogicalID
}

// FormatRelativeLabel returns the logical ID, followed by StackLabel if other is in a different stack.
func (r *Resource) FormatRelativeLabel(other *Resource) string {
	if other == nil || strings.TrimSuffix(r.Key, r.LogicalID) == strings.TrimSuffix(other.Key, other.LogicalID) {
		return r.LogicalID
	}
	return r.LogicalID + " in " + r.StackLabel
}
