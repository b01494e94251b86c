package karpenternodeidentity

import (
	"github.com/aws/aws-cdk-go/awscdk/v2/awsec2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awskms"
	"github.com/aws/aws-cdk-go/awscdk/v2/awssqs"
	"github.com/aws/aws-cdk-go/awscdk/v2/interfaces/interfacesawseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/interfaces/interfacesawsiam"
)

// KarpenterControllerIdentityProps configures a [KarpenterControllerIdentity].
type KarpenterControllerIdentityProps struct {
	// Cluster is the cluster that Karpenter runs on. Required.
	Cluster interfacesawseks.IClusterRef
	// KarpenterVersion is the Karpenter version that will run, such as "1.14.6". Required.
	KarpenterVersion string
	// OtherKarpenterVersion is a second version that the policies allow: the version that is still running during a
	// downgrade, or the next version before an upgrade. Default: none.
	OtherKarpenterVersion string

	// Role is an existing IAM role for the controller. The policies and the service account binding are added to it;
	// its trust policy is not modified. Default: a role is created.
	Role awsiam.IRole
	// RoleName is the name of the created role. Default: CloudFormation generates a name.
	RoleName *string
	// Path is the IAM path of the created role. Default: "/".
	Path *string
	// PermissionsBoundary is the permissions boundary of the created role. Default: the stack's boundary, if any.
	PermissionsBoundary awsiam.IManagedPolicy
	// PolicyPath is the IAM path of the managed policies. Default: "/".
	PolicyPath *string

	// Credentials selects how the controller's pods assume the role. Default: [CredentialsPodIdentity].
	Credentials Credentials
	// OIDCProvider is the cluster's IAM OIDC provider, for IRSA. Default: the provider that the cluster construct has
	// or creates.
	OIDCProvider interfacesawsiam.IOIDCProviderRef
	// Namespace is the Kubernetes namespace of the Helm release. Default: "kube-system".
	Namespace string
	// ServiceAccountName is the Kubernetes service account of the controller's pods. Default: "karpenter".
	ServiceAccountName string

	// InterruptionQueue is an existing standard SQS queue. The EventBridge rules and grants are added for it. Default:
	// a queue is created.
	InterruptionQueue awssqs.IQueue
	// InterruptionQueueName is the name of the created queue. Default: CloudFormation generates a name.
	InterruptionQueueName *string
	// OmitInterruptionQueue disables interruption handling. Default: it is enabled.
	OmitInterruptionQueue bool

	// ManageInstanceProfiles allows the controller to create instance profiles, for node classes that use spec.role.
	// Default: it can use only existing instance profiles.
	ManageInstanceProfiles bool
	// IsolatedVPC is for a controller that can reach only VPC endpoints. It removes the permissions for the Pricing
	// API and, from Karpenter 1.8.3, for reading instance profiles. Default: false.
	IsolatedVPC bool
	// ZonalShift stops launches in an Availability Zone during an ARC zonal shift. It requires Karpenter 1.12, and
	// zonal shift enabled on the cluster. Default: false.
	ZonalShift bool
	// AllowSpotRoleCreation allows the account's first Spot launch to create the EC2 Spot service-linked role.
	// Default: that role must already exist.
	AllowSpotRoleCreation bool
	// AllowNodeReboot allows node repair to reboot a node. It requires Karpenter 1.15, and the Helm values
	// settings.featureGates.nodeRepair and settings.awsFeatureGates.rebootForRepair. Default: reboots are denied.
	AllowNodeReboot bool
	// AllowRootVolumeReplacement allows AMI drift to replace the root volume of a node whose class has amiDriftAction
	// ReplaceRootVolume. It requires Karpenter 1.16, and the Helm values settings.featureGates.inPlaceDrift and
	// settings.awsFeatureGates.replaceRootVolume. Default: AMI drift replaces the node.
	AllowRootVolumeReplacement bool
	// AllowReservationMigration allows moving a running on-demand node into a capacity reservation that its class
	// selects. It requires Karpenter 1.16, and the Helm value settings.awsFeatureGates.reservedCapacityMigration.
	// Default: no node is moved.
	AllowReservationMigration bool
	// EBSKeys are the customer managed KMS keys that encrypt volumes or AMIs. Aliases are not supported. Default: none.
	EBSKeys []awskms.IKey
	// AMIParameters are the names or ARNs of the SSM parameters in ssmParameter selector terms. A token must be an
	// ARN. They require Karpenter 1.4. Default: only the public AWS parameters.
	AMIParameters []string

	// LaunchVpc restricts launches to the subnets and security groups of this VPC. Default: any VPC in the region.
	LaunchVpc awsec2.IVpc
	// AMIOwners restricts launches to the AMIs and snapshots of these owners: account ids, "self", "aws-marketplace"
	// or "amazon". An AMI alias requires "amazon", which also covers AWS verified providers. Default: any owner.
	AMIOwners []string

	// LogicalIDs is the logical id scheme. Use [LogicalIDsStable] for a new identity: the ids then depend only on the
	// cluster. Changing it on a deployed identity replaces the role. Default: [LogicalIDsByPath].
	LogicalIDs LogicalIDs
}

// Credentials selects how the controller's pods assume their IAM role.
type Credentials int

// The credential providers.
const (
	// CredentialsPodIdentity creates an EKS Pod Identity association. It does not work on Fargate.
	CredentialsPodIdentity Credentials = iota
	// CredentialsIRSA trusts the cluster's OIDC provider, and annotates the service account.
	CredentialsIRSA
	// CredentialsNone creates no service account binding. A created role trusts Pod Identity, so that an association
	// that you create separately works.
	CredentialsNone
)
