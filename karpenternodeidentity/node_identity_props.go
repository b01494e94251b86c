package karpenternodeidentity

import (
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awskms"
	"github.com/aws/aws-cdk-go/awscdk/v2/interfaces/interfacesawseks"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
)

// KarpenterNodeIdentityProps configures a [KarpenterNodeIdentity].
type KarpenterNodeIdentityProps struct {
	// ControllerRole is granted iam:PassRole for the node role. Required, except with AutoMode on a cluster that the
	// app defines, where the default is the cluster's IAM role.
	ControllerRole awsiam.IRole
	// Cluster is the EKS cluster that the node role is granted access to. Default: none, and no access is granted.
	Cluster interfacesawseks.IClusterRef

	// InstanceProfile is an existing instance profile, whose role becomes the node role. An imported profile that does
	// not expose its role also requires Role. Default: a profile is created.
	InstanceProfile awsiam.IInstanceProfile
	// Role is an existing node role, which is not modified. Import a role that has an IAM path by its ARN. Default:
	// the role of InstanceProfile, or a role is created.
	Role awsiam.IRole

	// ManagedPolicyNames adds AWS managed policies, by name, to the created role.
	// Default: only the worker, registry and CNI policies.
	ManagedPolicyNames []string
	// ManagedPolicies adds any managed policies to the created role. Default: none.
	ManagedPolicies []awsiam.IManagedPolicy
	// InlinePolicies adds inline policies to the created role. Default: none.
	InlinePolicies map[string]awsiam.PolicyDocument
	// PermissionsBoundary is the permissions boundary of the created role. Default: the stack's boundary, if any.
	PermissionsBoundary awsiam.IManagedPolicy
	// RoleName is the name of the created role. Default: CloudFormation generates a name.
	RoleName *string
	// InstanceProfileName is the name of the created instance profile. Default: CloudFormation generates a name.
	InstanceProfileName *string
	// Path is the IAM path of the created role and instance profile. Default: "/".
	Path *string
	// OmitCNIPolicy is for clusters whose VPC CNI has its own role. It omits the CNI's IPv4 and IPv6 permissions from
	// the created role, and the audit does not require them of an existing role. Default: they are included, and
	// required.
	OmitCNIPolicy bool
	// OmitSSMPolicy omits the inline policy for the SSM agent, which has the actions of AmazonSSMManagedInstanceCore
	// except its parameter reads. Default: it is included, unless ManagedPolicyNames has that managed policy.
	OmitSSMPolicy bool
	// IPFamily selects whether the created role gets the CNI's IPv6 permissions. Default: the cluster's IP family, or IPv4.
	IPFamily IPFamily

	// EBSKeys are the customer managed KMS keys that encrypt these nodes' volumes or AMIs. Aliases are not supported.
	// They are granted to ControllerRole in the same policy as iam:PassRole. Default: none.
	EBSKeys []awskms.IKey
	// AMIParameters are the names or ARNs of the SSM parameters in these nodes' ssmParameter selector terms, granted
	// like EBSKeys. A token must be an ARN. They require Karpenter 1.4. Default: none.
	AMIParameters []string

	// OS selects the access entry type or the aws-auth groups. Default: [OSLinux].
	OS OS
	// ClusterAccess selects how the role is granted access to Cluster. Default: an access entry, or aws-auth if the
	// cluster's authentication mode does not support access entries.
	ClusterAccess ClusterAccess

	// LogicalIDs is the logical id scheme. Use [LogicalIDsStable] for a new identity: the ids then depend on the
	// cluster and this construct's id, but not on its path in the stack. Changing it on a deployed identity replaces
	// the role. Default: [LogicalIDsByPath], or [LogicalIDsStable] with AutoMode.
	LogicalIDs LogicalIDs

	// AutoMode configures the identity for nodes that EKS Auto Mode launches, for use with [NewNodeClass]. It requires
	// Cluster. A created role gets only Auto Mode's minimal policies. Default: the identity is for self-managed
	// Karpenter.
	AutoMode bool
}

// IPFamily is the IP address family of a cluster's pods. The zero value selects the cluster's IP family.
type IPFamily int

// The address families.
const (
	IPFamilyV4 IPFamily = iota + 1
	IPFamilyV6
)

// OS is the operating system of nodes.
type OS int

// The operating systems. Bottlerocket is Linux.
const (
	OSLinux OS = iota
	OSWindows
)

// String returns "linux" or "windows", as Kubernetes names them.
func (os OS) String() string {
	if os == OSWindows {
		return launch.Windows
	}
	return launch.Linux
}

// ClusterAccess selects how a node role is granted access to a cluster. The zero value selects the method that the
// cluster's authentication mode supports.
type ClusterAccess int

// The cluster access methods.
const (
	// ClusterAccessEntry creates an EKS access entry, unless a managed node group uses the role.
	ClusterAccessEntry ClusterAccess = iota + 1
	// ClusterAccessAWSAuth maps the role in the aws-auth ConfigMap of an awseks.Cluster in the same stack.
	ClusterAccessAWSAuth
	// ClusterAccessNone grants no access; you manage it yourself.
	ClusterAccessNone
	// ClusterAccessOwnEntry creates an EKS access entry even if a managed node group uses the role, and makes that
	// node group depend on the entry. Use it when the identity was deployed before the node group.
	ClusterAccessOwnEntry
	// ClusterAccessNodeGroup relies on the access entry that EKS created for a managed node group with the same role.
	// Use it when the node group was deployed before the identity had an access entry.
	ClusterAccessNodeGroup
)

// isManaged reports whether this library, rather than the user, manages cluster access.
func (a ClusterAccess) isManaged() bool { return a != 0 && a != ClusterAccessNone }

func (props *KarpenterNodeIdentityProps) hasStableIDs() bool {
	return props.LogicalIDs == LogicalIDsStable || props.AutoMode
}
