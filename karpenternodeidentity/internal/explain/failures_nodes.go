package explain

import (
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
)

var (
	ebsKeyCalls  = []permissions.CallID{"use-ebs-key", "grant-ebs-key"}
	ebsKeyDenied = Cause{
		Text:    "The controller's role, not the node's, cannot use the KMS key of an EBS volume, which may be the account's default key.",
		Command: formatCloudTrailCommand("GenerateDataKeyWithoutPlaintext"),
		Fix: "Allow the controller kms:CreateGrant, kms:GenerateDataKeyWithoutPlaintext, kms:Decrypt, " +
			"kms:DescribeKey and kms:ReEncrypt*, in its policy (EBSKeys) and in the key policy.",
		Rules: newList("ebs-key-unreachable"),
	}
	noClusterAccess = Cause{
		Text: "The node role has no access entry, and is not in aws-auth.", Command: accessEntryCommand,
		Fix:   "Create an access entry of type EC2_LINUX (EC2_WINDOWS for Windows) for the role, or map it in aws-auth.",
		Rules: newList("node-cluster-access"),
	}
	mappedWithPath = Cause{
		Text: "aws-auth has the role's ARN with its path, or the instance profile's ARN.", Command: awsAuthCommand,
		Fix:   "Write the ARN in aws-auth as arn:PARTITION:iam::ACCOUNT:role/NAME, without the path.",
		Rules: newList("node-cluster-access"),
	}
	nodeWithoutCredentials = Cause{
		Text: "The node role does not trust ec2.amazonaws.com, or lacks " + permissions.WorkerPolicy + ".", Command: consoleOutputCommand,
		Fix: "Correct the trust policy, and attach the policy.", Rules: newList("node-role-trust", "node-role-permissions"),
	}
)

// nodeFailures come from EC2, nodeadm, the kubelet, the CNI and the authenticator.
var nodeFailures = []Failure{
	{
		ID: "ebs-key-refused", Calls: ebsKeyCalls,
		Patterns: newList(
			"Client.InternalError", "Client error on launch", "InvalidKMSKey.InvalidState",
			"KMS key provided is in an incorrect state",
			"KMS keys required to encrypt this volume",
		),
		Summary: "EC2 terminated the instance right after launch, as it does when it cannot encrypt a volume.",
		Causes: []Cause{
			ebsKeyDenied,
			{
				Text: "The key is disabled or about to be deleted.", Command: "aws kms describe-key --key-id KEY",
				Fix: "Enable it, or choose another.",
			},
		},
	},
	{
		ID: "terminated-after-launch", Calls: ebsKeyCalls, IsWarning: true, UnlessNodesJoin: true,
		Patterns: newList("initiating delete from interruption message"),
		With:     newList("StateChange", "instance_terminated", "instance_stopped"),
		Summary:  "An instance was terminated from outside Karpenter, and the evidence shows no node that joined.",
		Causes: []Cause{
			ebsKeyDenied,
			{
				Text: "Someone, or some automation, terminated it.", Command: formatCloudTrailCommand("TerminateInstances"),
				Fix: "IAM needs no change.",
			},
		},
		CausedBy: newList("ebs-key-refused"),
	},
	{
		ID: "role-not-mapped", HasRoleARN: true, Patterns: newList("ARN is not mapped", "identity is not mapped"),
		Summary: "The cluster's authenticator has no mapping for the role. If it is a node role, its nodes cannot join.",
		Causes:  []Cause{noClusterAccess, mappedWithPath},
	},
	{
		ID: "node-name-unresolved", Patterns: newList("failed querying private DNS from EC2 API", "renderTemplates error"),
		Summary: "The authenticator cannot look up the node's name for " + permissions.NodeUsername + ".",
		Causes: []Cause{{
			Text:    "The cluster role is denied ec2:DescribeInstances, or the instance is in another account.",
			Command: formatCloudTrailCommand("DescribeInstances"), Fix: "Attach AmazonEKSClusterPolicy to the cluster's role.",
		}},
	},
	{
		ID: "node-misnamed",
		Patterns: newList(
			"is not allowed to modify node", "can only access node lease with the same name",
			"can only access CSINode with the same name",
			"only read its own Node object", "can only create a node CSR with CN",
		),
		Summary: "The cluster accepts the node role, but under a user name that is not the node's name.",
		Causes: []Cause{
			{
				Text:    "The role's access entry has the type EC2 or FARGATE_LINUX, which name the node after its session.",
				Command: accessEntryCommand,
				Fix:     "Create the entry again with the type EC2_LINUX (EC2_WINDOWS for Windows).", Rules: newList("node-cluster-access"),
			},
			{
				Text: "aws-auth gives the role the user name system:node:{{SessionName}}.", Command: awsAuthCommand,
				Fix: "Use " + permissions.NodeUsername + ", unless nodeadm has InstanceIdNodeName.",
			},
			{
				Text:    "The VPC's DHCP options give the node a name other than EC2's private DNS name.",
				Command: "aws ec2 describe-dhcp-options",
				Fix:     "Do not override the kubelet's host name.",
			},
		},
	},
	{
		ID: "kubelet-anonymous", Patterns: newList("system:anonymous"), With: newList("kubelet", `resource "nodes"`, "csinodes", "csidrivers"), Fallback: true,
		Summary: "The kubelet sent no token, so the cluster treats it as system:anonymous.",
		Causes: []Cause{{
			Text:    "It could not obtain a token: the instance has no profile or cannot reach the metadata service, or its kubeconfig is not EKS's.",
			Command: consoleOutputCommand, Fix: "Keep the node class's metadata endpoint enabled, and use an EKS image with Karpenter's own user data.",
		}},
	},
	{
		ID: "node-not-in-groups",
		Patterns: newList(
			`cannot create resource "nodes"`, `cannot get resource "csinodes"`, `cannot list resource "csidrivers"`,
			`cannot create resource "certificatesigningrequests"`,
		),
		With:    newList("kubelet", "system:node", "assumed-role"),
		Summary: "The cluster authenticates the kubelet's role, but does not authorize it as a node.", Fallback: true,
		Causes: []Cause{
			{
				Text: "The role's access entry has the type STANDARD.", Command: accessEntryCommand,
				Fix: "Create the entry again with the type EC2_LINUX (EC2_WINDOWS for Windows).", Rules: newList("node-cluster-access"),
			},
			{
				Text: "aws-auth gives the role other groups or another user name.", Command: awsAuthCommand,
				Fix: "Map it to the groups system:bootstrappers and system:nodes, and the user name " + permissions.NodeUsername + ".",
			},
		},
		CausedBy: newList("node-misnamed"),
	},
	{
		ID: "windows-proxy-forbidden", Patterns: newList(`cannot list resource "endpointslices"`), With: newList("system:node"),
		Summary: "kube-proxy is not allowed to read endpoints as the node, so pods on Windows nodes cannot resolve DNS names.",
		Causes: []Cause{{
			Text: "The role of Windows nodes has Linux access to the cluster.", Command: accessEntryCommand,
			Fix:   "Create an access entry of type EC2_WINDOWS, or add the group " + permissions.WindowsGroup + " in aws-auth.",
			Rules: newList("node-cluster-access"),
		}},
	},
	{
		ID: "kubelet-unauthorized", Fallback: true,
		Patterns: newList(
			"CSINode publishing: Unauthorized", "v1.CSIDriver: Unauthorized", "v1.Node: Unauthorized", "v1.Service: Unauthorized",
			"v1.RuntimeClass: Unauthorized", `with API server" err="Unauthorized"`, "with API server: Unauthorized",
			`will retry" err="Unauthorized"`, "will retry in 7s, error: Unauthorized",
			"the server has asked for the client to provide credentials",
		),
		Without: newList("Kubernetes cluster unreachable", "You must be logged in to the server"), // Those are Helm's and kubectl's.

		Summary:  "The cluster does not accept the node role, so the kubelet cannot register.",
		Causes:   []Cause{noClusterAccess, mappedWithPath},
		CausedBy: newList("role-not-mapped", "node-name-unresolved"),
	},
	{
		ID: "image-pull-denied", Fallback: true,
		Patterns: newList("no basic auth credentials", "403 Forbidden", "401 Unauthorized", "pull access denied"), With: newList("dkr.ecr."),
		Summary: "The node cannot pull an image from ECR.",
		Causes: []Cause{
			{
				Text: "The node role lacks ecr:GetAuthorizationToken or ecr:BatchGetImage.", Command: nodePolicyCommand,
				Fix: "Attach " + permissions.RegistryPolicy + ".", Rules: newList("node-role-permissions"),
			},
			{
				Text:    "The repository is in another account, and its policy does not allow this account.",
				Command: "aws ecr get-repository-policy --repository-name NAME", Fix: "Ask its owner to allow the pull.",
			},
		},
	},
	{
		ID: "cni-not-ready", Fallback: true, IsWarning: true,
		Patterns: newList("cni plugin not initialized", "failed to assign an IP address to container"),
		Summary:  "The VPC CNI is not working on a node. That is normal for the node's first minute.",
		Causes: []Cause{
			{
				Text:    "The CNI's role, which may be the node role, lacks " + permissions.CNIPolicy + " or the IPv6 permissions.",
				Command: "kubectl logs -n kube-system -l k8s-app=aws-node --tail -1 | karpenter-identity explain -",
				Fix:     "Attach the policy.", Rules: newList("node-role-permissions"),
			},
			{Text: "The subnet has no free addresses.", Command: "aws ec2 describe-subnets --subnet-ids ID", Fix: "Add a subnet."},
		},
	},
	{
		ID: "nodeadm-failed", Fallback: true,
		Patterns: newList("Failed to start nodeadm", "Dependency failed for nodeadm", "nodeadm-config.service: Failed",
			"nodeadm-run.service: Failed"),
		Summary: "nodeadm failed, so the kubelet never started.",
		Causes: []Cause{
			nodeWithoutCredentials,
			{
				Text:    "The user data is invalid, or the node has no route to EC2's API.",
				Command: "journalctl -u nodeadm-config -u nodeadm-run",
				Fix:     "Follow nodeadm's message.",
			},
		},
	},
	{
		ID: "node-not-registered", Calls: ebsKeyCalls,
		Patterns: newList(
			"Node not registered with cluster", "Reason: NodeNotFound", "terminating due to registration ttl",
			"registration_timeout",
			"NodeRegistrationHealthy=False", "RegistrationFailed",
		),
		Summary: "An instance was launched, but its node has not joined the cluster. That is normal for the first two minutes.",
		Causes: []Cause{
			noClusterAccess, mappedWithPath, nodeWithoutCredentials,
			{
				Text:    "The node cannot reach the cluster's endpoint, or its user data fails; neither is related to IAM.",
				Command: "journalctl -u kubelet", Fix: "Check the security groups, routes and user data.",
			},
		},
		CausedBy: newList(
			"role-not-mapped", "node-name-unresolved", "node-misnamed", "node-not-in-groups", "kubelet-unauthorized",
			"nodeadm-failed",
			"ebs-key-refused",
		),
	},
}

// A nodeProgram is a program on a node, with the actions that it calls.
type nodeProgram struct {
	// Actions contains action names, and service prefixes that end with ":".
	Actions []string
	// Program is the subject of a sentence in messages. Policy is the policy that allows Actions.
	Program, Policy string
}

// nodePrograms lists the actions that use the node role or the CNI role, and that the controller does not call.
var nodePrograms = []nodeProgram{
	{slices.Concat(permissions.IPv4Actions, permissions.CNIOnlyReads), "The VPC CNI", permissions.CNIPolicy},
	{permissions.IPv6Actions, "The VPC CNI of an IPv6 cluster", "a policy with the CNI's IPv6 permissions"},
	{newList("ecr:"), "The kubelet, to pull images,", permissions.RegistryPolicy},
	{newList("eks-auth:AssumeRoleForPodIdentity"), "The Pod Identity agent", permissions.WorkerPolicy},
	{slices.Concat(permissions.SSMAgentActions, newList(permissions.GetParameters, "ssmmessages:", "ec2messages:")), "The SSM agent", permissions.SSMPolicy},
}

// nodeBootstrap contains the actions that a node calls at boot. The controller also calls them.
var nodeBootstrap = nodeProgram{newList("ec2:DescribeInstances"), "nodeadm, to learn the node's name,", permissions.WorkerPolicy}
