// Package guard holds the handler of the update guard, and the format of the properties that it reads.
//
// The guard is a custom resource that runs before the constructs' other resources. CloudFormation passes it the
// deployed and the new [Properties], and it fails an update whose clean-up or rollback would lose nodes.
// A newer handler reads the properties that an older release wrote, so their format can only grow.
package guard

import _ "embed"

// Handler is the Python source of the guard's function.
//
//go:embed handler.py
var Handler string

// The types of the custom resources that the handler serves.
const (
	// ResourceType is the type of the guard. A top-level stack has one, which covers its nested stacks too.
	ResourceType = "Custom::KarpenterUpdateGuard"
	// ReleaseCheckType is the type of an add-on's check for a release that another owner installed.
	// It is a separate resource because it must wait for kubectl access, and the guard waits for nothing.
	ReleaseCheckType = "Custom::KarpenterReleaseCheck"
)

// LogicalIDPrefix starts the logical id of each resource that belongs to the guard.
const LogicalIDPrefix = "KarpenterUpdateGuard"

// The context keys.
const (
	// EnabledKey omits the guard when it is false.
	EnabledKey = "karpenter-identity:updateGuard"
	// AllowedKey lists kinds of resource, separated by commas, whose changes the guard accepts.
	AllowedKey = "karpenter-identity:allowUpdate"
)

// Properties are the properties of both custom resources.
type Properties struct {
	Resources []Resource
	// Declared lists what the app declares outside Resources, for each cluster of the stack.
	Declared []Declared `json:",omitempty"`
	// Allowed is the value of [AllowedKey].
	Allowed []Kind `json:",omitempty"`
}

// Declared lists what other stacks, a GitOps tool or a node group are to provide in one cluster.
type Declared struct {
	Cluster string
	// Items are "Kind/Name" pairs, separated by spaces.
	Items string
}

// A Resource is something in the stack that nodes depend on. A change to Kind, Name, Cluster,
// LogicalID, Replacing or Principal removes one Resource and creates another.
//
// A Ref to a resource of the stack would run the guard after that resource. So Cluster, ClusterName, Profile and
// Principal have one of three forms: the value itself, "<LogicalID>" for the physical id of such a resource,
// or "?" followed by a description that serves only for comparison.
type Resource struct {
	Kind Kind
	// Name is the name of the chart or the Kubernetes object, or identifies the role of a cluster access.
	Name    string `json:",omitempty"`
	Cluster string `json:",omitempty"`
	// LogicalID starts with the logical ids of the nested stacks around the resource, each followed by "/".
	LogicalID string `json:"LogicalId,omitempty"`
	// Replacing has the values of the other properties whose change replaces the resource.
	Replacing string `json:",omitempty"`
	Policy    Policy `json:",omitempty"`
	// Profile is the instance profile of the nodes that depend on the resource.
	Profile string `json:",omitempty"`
	// Principal and ClusterName are those of an access entry.
	Principal   string `json:",omitempty"`
	ClusterName string `json:",omitempty"`
	// AutoMode marks the nodes as EKS Auto Mode's, which EC2 lists only on request.
	AutoMode bool `json:",omitzero"`
	// Required marks an OIDC provider that the controller uses.
	Required bool `json:",omitzero"`
	// Revisions, in a release check, has the names of the Secrets of the release's deployed revisions.
	Revisions string `json:",omitempty"`
}

// Kind is the kind of a [Resource].
type Kind string

// The kinds of resource.
const (
	Release         Kind = "Release"
	NodeClass       Kind = "NodeClass"
	NodePool        Kind = "NodePool"
	NodeOverlay     Kind = "NodeOverlay"
	InstanceProfile Kind = "InstanceProfile"
	AccessEntry     Kind = "AccessEntry"
	AWSAuthMapping  Kind = "AwsAuthMapping"
	OIDCProvider    Kind = "OIDCProvider"
	// ControllerRole is listed only while node identities in other stacks grant it iam:PassRole.
	ControllerRole Kind = "ControllerRole"
)

// Kinds lists every [Kind].
var Kinds = []Kind{Release, NodeClass, NodePool, NodeOverlay, InstanceProfile, AccessEntry, AWSAuthMapping, OIDCProvider, ControllerRole}

// Policy is what happens to a [Resource] that leaves the template. The zero value deletes it.
type Policy string

// The policies that keep a resource.
const (
	Retain Policy = "Retain"
	// Adopt also takes over an existing object, and keeps it in a rollback.
	Adopt Policy = "Adopt"
)
