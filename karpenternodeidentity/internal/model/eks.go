package model

import (
	"cmp"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// A Cluster is an EKS cluster defined in the input.
type Cluster struct {
	Source
	Name, Issuer       string
	AuthenticationMode string
	// Version is the Kubernetes version, or "" if unknown.
	Version        string
	IPv6, AutoMode bool
	// AutoModeUnknown is set if an unresolved value determines whether Auto Mode is enabled.
	AutoModeUnknown bool
	// BuiltInPools are the names of the enabled built-in node pools of Auto Mode.
	BuiltInPools []string

	// Role is the cluster IAM role, which Auto Mode uses to launch nodes. It is nil if unknown or if Auto Mode is disabled.
	Role *Role
}

// An Addon is an EKS add-on, or the same software installed by other means.
type Addon struct {
	Source
	Cluster, Name string
	// MayHaveRole is false only if the input proves that the add-on has no IAM role.
	MayHaveRole bool
	// Managed is set for an EKS managed add-on.
	Managed bool
}

// A NodeGroup is a group of nodes that Karpenter does not manage. Its cluster name is empty for instances that may
// join any cluster.
type NodeGroup struct {
	Source
	Cluster string
	// Size is the desired node count as a string, or "" if unknown.
	Size    string
	Windows bool
	Taints  []karpenter.Taint
	// Labels is nil if any label is unknown.
	Labels document.Object
}

// ParseTaints parses a node group's taints in CloudFormation, EKS API or eksctl syntax.
func ParseTaints(list any) []karpenter.Taint {
	effects := map[string]string{"NO_SCHEDULE": "NoSchedule", "NO_EXECUTE": "NoExecute", "PREFER_NO_SCHEDULE": "PreferNoSchedule"}
	var taints []karpenter.Taint
	for _, taint := range document.GetList(list) {
		getField := func(name string) string {
			return cmp.Or(document.GetString(taint, name), document.GetString(taint, strings.ToLower(name)))
		}
		if getField("Key") != "" {
			effect := cmp.Or(effects[getField("Effect")], getField("Effect"))
			taints = append(taints, karpenter.Taint{Key: getField("Key"), Value: getField("Value"), Effect: effect})
		}
	}
	return taints
}

// IsWindows reports whether amiType, a node group's AMI type or AMI family, is a Windows one.
func IsWindows(amiType string) bool {
	return strings.HasPrefix(strings.ToLower(amiType), launch.Windows)
}

// A Inventory records that the input contains all of a cluster's resources of one kind, so a missing one does not exist.
type Inventory struct {
	Source
	Cluster string
	Kind    InventoryKind
}

// InventoryKind is the kind of resource that a [Inventory] covers.
type InventoryKind int

// The values of [InventoryKind]. An aws-auth ConfigMap is a complete list of role mappings.
const (
	AccessEntryInventory InventoryKind = iota
	AWSAuthInventory
	AddonInventory
)

// GetNodeGroupEntryType returns the type of the access entry that EKS creates for a node group with amiType.
func GetNodeGroupEntryType(amiType string) string {
	if IsWindows(amiType) {
		return permissions.SelectAccessEntryType(launch.Windows)
	}
	return permissions.SelectAccessEntryType(launch.Linux)
}

// A FargateProfile runs the pods that it selects on Fargate.
type FargateProfile struct {
	Source
	Cluster   string
	Selectors any
}

// An ClusterAccess grants an IAM role access to a cluster. Its cluster name is empty if the source does not specify one.
type ClusterAccess struct {
	Source
	Cluster, RoleARN string
	Method           AccessMethod
	// Type is the access entry type, such as "EC2_LINUX".
	Type string
	// Policies are the ARNs of the access entry's access policies, or nil if unknown.
	Policies []string
	// Username and Groups are set for an aws-auth mapping.
	Username string
	Groups   []string
}

// An AccessMethod is the mechanism that grants a role cluster access.
type AccessMethod string

// The access methods. EKS grants access automatically to the node role of a managed node group or of Auto Mode.
const (
	ViaAccessEntry AccessMethod = "access entry"
	ViaAWSAuth     AccessMethod = "aws-auth mapping"
	ViaEKS         AccessMethod = "EKS-managed access entry"
)

// A ServiceAccountBinding associates a service account with an IAM role, through Pod Identity or IRSA.
type ServiceAccountBinding struct {
	Source
	Cluster, Namespace, ServiceAccount string
	// Role is nil for an add-on's binding, and for a binding that chains to a target role.
	Role          *Role
	PodIdentity   bool
	NoSessionTags bool
}

// CNIServiceAccount is the service account of the VPC CNI.
const CNIServiceAccount = "aws-node"

// String returns the service account as "namespace/name".
func (b *ServiceAccountBinding) String() string { return b.Namespace + "/" + b.ServiceAccount }

// Subject returns the "sub" claim of the service account's token.
func (b *ServiceAccountBinding) Subject() string {
	return "system:serviceaccount:" + b.Namespace + ":" + b.ServiceAccount
}

// AddCluster adds c. roleARN is the cluster role, and is used only if Auto Mode is enabled. nodeRoleARN, if not empty,
// is the node role of the built-in pools, for which EKS creates an access entry.
func (b *Builder) AddCluster(c *Cluster, roleARN, nodeRoleARN string) {
	b.Clusters = append(b.Clusters, c)
	if c.AutoMode && roleARN != "" {
		b.clusterRoleARNs[c] = roleARN
	}
	if nodeRoleARN != "" {
		b.ClusterAccesses = append(b.ClusterAccesses, &ClusterAccess{
			Source: c.Source, Cluster: c.Name, RoleARN: nodeRoleARN, Method: ViaEKS, Type: launch.AutoModeEntryType,
		})
	}
}

// IsForBuiltInPools reports whether EKS created this access entry for the node role of Auto Mode's built-in pools.
func (a *ClusterAccess) IsForBuiltInPools() bool {
	return a.Method == ViaEKS && a.Type == launch.AutoModeEntryType
}

// ParseAccessPolicyARNs returns the ARN at arnKey of each element of accessPolicies, or nil if the list is unresolved. It skips
// namespace-scoped policies.
func ParseAccessPolicyARNs(accessPolicies any, arnKey string) []string {
	if symbolic.IsUnresolved(accessPolicies) {
		return nil
	}
	arns := []string{}
	for _, policy := range document.GetList(accessPolicies) {
		if scope := cmp.Or(document.GetString(policy, "AccessScope", "Type"), document.GetString(policy, "accessScope", "type")); scope != "namespace" {
			arns = append(arns, cmp.Or(document.GetString(policy, arnKey), document.GetString(policy)))
		}
	}
	return arns
}
