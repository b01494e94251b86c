// Package model is the format-independent representation of the input: IAM, EKS and Kubernetes entities, each with its
// source location. A [Builder] constructs a [Model], which is read-only afterwards; lookups never add entities.
package model

import "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"

// A Model contains all entities in the input.
type Model struct {
	Inputs []*Input
	// Parameters are the names of the template parameters that the user set.
	Parameters []string
	// Overrides supplies the region and account of entities that belong to no stack.
	Overrides      partition.Overrides
	Stacks         []*Stack
	OpaqueSections []*OpaqueSection
	// InputErrors are the errors in malformed parts of the input.
	InputErrors         []*InputError
	UndefinedReferences []*UndefinedReference

	Roles    []*Role
	Profiles []*InstanceProfile
	// Policies are the managed policies and the standalone policy documents.
	Policies []*Policy
	SCPs     []*Policy
	// TrustPolicies are the standalone trust policy documents.
	TrustPolicies []*Policy
	// SCPScopes maps an SCP's file name to the stage or stack that it is limited to.
	SCPScopes map[string]string
	// UsedPolicyOverrides is the set of ARNs whose user-provided policy document is attached to a role.
	UsedPolicyOverrides map[string]bool
	// SupersededFiles lists the files whose content is replaced by newer data in another file.
	SupersededFiles []string
	Snapshots       []*Snapshot

	Clusters        []*Cluster
	NodeGroups      []*NodeGroup
	FargateProfiles []*FargateProfile
	ClusterAccesses []*ClusterAccess
	Bindings        []*ServiceAccountBinding
	Addons          []*Addon
	Inventories     []*Inventory

	// Charts are all Helm releases in the stacks. Releases are the releases of the Karpenter chart, from any source.
	Charts   []*Chart
	Releases []*Release
	// Objects are all Kubernetes objects, unpatched. Classes and Pools have their patches applied.
	Objects  []*Object
	Classes  []*NodeClass
	Pools    []*NodePool
	Overlays []*Object
	// Patches are the patches that stack resources apply to objects that Karpenter depends on.
	Patches []*Patch

	// Subnets and SecurityGroups contain only resources defined in templates.
	Subnets, SecurityGroups []*NetworkResource

	Queues     []*Queue
	EventRules []*EventRule
	Keys       []*KMSKey
	// KeyAliases maps a KMS alias to the id or ARN of its key.
	KeyAliases map[string]string

	ControllerMetadata []*ControllerMetadata
	NodeMetadata       []*NodeMetadata

	indexes
}
