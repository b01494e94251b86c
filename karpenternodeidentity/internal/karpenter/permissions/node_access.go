package permissions

import "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"

// The AWS managed policies of a node role.
const (
	WorkerPolicy   = "AmazonEKSWorkerNodePolicy"
	RegistryPolicy = "AmazonEC2ContainerRegistryPullOnly"
	CNIPolicy      = "AmazonEKS_CNI_Policy"
	SSMPolicy      = "AmazonSSMManagedInstanceCore"
)

// The cluster authentication modes that support only aws-auth or only access entries.
const (
	ConfigMapOnly = "CONFIG_MAP"
	EntriesOnly   = "API"
)

// The username of a node in aws-auth, and the additional group of a Windows node.
const (
	NodeUsername = "system:node:{{EC2PrivateDNSName}}"
	WindowsGroup = "eks:kube-proxy-windows"
)

// ListAWSAuthGroups returns the aws-auth groups of a node.
func ListAWSAuthGroups(os string) []string {
	groups := []string{"system:bootstrappers", "system:nodes"}
	if os == launch.Windows {
		groups = append(groups, WindowsGroup)
	}
	return groups
}

// SelectAccessEntryType returns the type of a node's access entry.
func SelectAccessEntryType(os string) string {
	if os == launch.Windows {
		return "EC2_WINDOWS"
	}
	return "EC2_LINUX"
}

// PodIdentityAgent is the name of the EKS Pod Identity Agent add-on, and of its chart and DaemonSet.
const PodIdentityAgent = "eks-pod-identity-agent"

// InstanceIDUsername is a node's username in aws-auth if node names are instance IDs.
const InstanceIDUsername = "system:node:{{SessionName}}"
