// Package metadata defines the section that the constructs write to a template's Metadata for the audit. It records the
// caller's choices that cannot be inferred from resources.
//
// Deployed templates keep their metadata, so every format version must remain readable.
package metadata

import (
	"cmp"
	"encoding/json"
	jsonv2 "encoding/json/v2"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
)

// Key is the key in the template's Metadata section.
const Key = "KarpenterIdentity"

// Format is the latest format version. Adding an optional field does not change it.
const Format = 1

// Section describes the identities of one stack.
type Section struct {
	Format      int          `json:"format"`
	Region      string       `json:"region,omitempty"`
	Account     string       `json:"account,omitempty"`
	Controllers []Controller `json:"controllers,omitempty"`
	Nodes       []Node       `json:"nodes,omitempty"`
	GitOps      []GitOps     `json:"gitOps,omitempty"`
}

// Value is a string that may be unknown until deployment. Expression is a JSON string, so that CloudFormation neither
// evaluates it nor derives dependencies from it.
type Value struct {
	Literal    string `json:"text,omitempty"`
	Expression string `json:"expression,omitempty"`
	// Template is the template file in which Expression is evaluated. Default: the template that contains this metadata.
	Template string `json:"template,omitempty"`
}

// ResourceRef identifies a resource by name and ARN.
type ResourceRef struct {
	Name Value `json:"name,omitzero"`
	ARN  Value `json:"arn,omitzero"`
}

// The values of Controller.Credentials.
const (
	PodIdentity         = "pod-identity"
	IRSA                = "irsa"
	ExternalCredentials = "elsewhere"
)

// Controller describes a KarpenterControllerIdentity.
type Controller struct {
	Path           string      `json:"path"`
	Version        string      `json:"version"`
	OtherVersion   string      `json:"otherVersion,omitempty"`
	Cluster        Value       `json:"cluster"`
	Role           ResourceRef `json:"role"`
	Credentials    string      `json:"credentials"`
	Namespace      string      `json:"namespace"`
	ServiceAccount string      `json:"serviceAccount"`

	// Conditional references one of the identity's resources if all of them have a condition and the role is not one of
	// them.
	Conditional Value `json:"conditional,omitzero"`
	// FinalCluster references the cluster resource if Cluster is a literal name. The two differ if the cluster was renamed
	// later.
	FinalCluster Value `json:"finalCluster,omitzero"`

	Queue         ResourceRef `json:"queue,omitzero"`
	QueueKey      Value       `json:"queueKey,omitzero"`
	EBSKeys       []Value     `json:"ebsKeys,omitempty"`
	AMIParameters []Value     `json:"amiParameters,omitempty"`

	LaunchVPC Value   `json:"launchVpc,omitzero"`
	AMIOwners []Value `json:"amiOwners,omitempty"`

	// Features are encoded as top-level fields, each with its metadata key and the value true.
	Features permissions.Features `json:"-"`

	// ExternalPolicies is set if the role is immutable, so that the caller attaches its policies.
	ExternalPolicies bool `json:"policiesElsewhere,omitempty"`
}

// controllerFields is Controller without its JSON methods.
type controllerFields Controller

// MarshalJSON encodes the fields and the features as one object.
func (c Controller) MarshalJSON() ([]byte, error) {
	var object document.Object
	if err := jsonv2.Unmarshal([]byte(document.EncodeJSON(controllerFields(c))), &object); err != nil {
		return nil, err
	}
	for _, feature := range c.Features {
		object[feature.MetadataKey] = true
	}
	return json.Marshal(object)
}

// UnmarshalJSON is the inverse of MarshalJSON.
func (c *Controller) UnmarshalJSON(data []byte) error {
	var object document.Object
	if err := cmp.Or(jsonv2.Unmarshal(data, (*controllerFields)(c)), jsonv2.Unmarshal(data, &object)); err != nil {
		return err
	}
	c.Features = permissions.FilterFeatures(func(f *permissions.Feature) bool { return document.GetBool(object, f.MetadataKey) })
	return nil
}

// Node describes a KarpenterNodeIdentity.
type Node struct {
	Path       string      `json:"path"`
	Controller ResourceRef `json:"controller"`
	Role       ResourceRef `json:"role"`
	Profile    Value       `json:"profile"`
	Cluster    Value       `json:"cluster,omitzero"`
	Windows    bool        `json:"windows,omitempty"`
	IPv6       bool        `json:"ipv6,omitempty"`

	AutoMode bool `json:"autoMode,omitempty"`
	// Conditional and FinalCluster have the same meaning as in [Controller].
	Conditional  Value `json:"conditional,omitzero"`
	FinalCluster Value `json:"finalCluster,omitzero"`
	// Version is the Karpenter version that a node class of this identity specifies.
	Version string `json:"version,omitempty"`

	// EBSKeys and AMIParameters are the resources that the identity grants the controller access to, in addition to
	// iam:PassRole.
	EBSKeys       []Value `json:"ebsKeys,omitempty"`
	AMIParameters []Value `json:"amiParameters,omitempty"`

	// These fields mark the grants that the caller manages outside the construct.
	ExternalPassRole  bool `json:"passRoleElsewhere,omitempty"`
	ExternalAccess    bool `json:"accessElsewhere,omitempty"`
	ExternalCNIPolicy bool `json:"cniElsewhere,omitempty"`
}
