package explain

import (
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
)

const nodePoolCommand = "kubectl get nodepools -o yaml"

// launchFailures prevent a node from launching or terminating, although IAM allows it.
var launchFailures = []Failure{
	{
		ID: "subnets-not-found", Fallback: true, Patterns: newList("SubnetsNotFound", "no subnets matched"),
		Summary: "The node class selects no subnet.", Causes: []Cause{noSubnet},
	},
	{
		ID: "subnets-unresolved", Fallback: true, IsGeneric: true, UnlessNodesJoin: true, Patterns: newList("no subnets found"),
		Summary: "A node class has no subnets in its status.",
		Causes: []Cause{noSubnet, {
			Text:    "The node class is new, or is not Ready for another reason, such as its AMI.",
			Command: nodeClassCommand, Fix: "Run explain on the node class's conditions.",
		}},
	},
	{
		ID: "security-groups-not-found", Fallback: true,
		Patterns: newList("SecurityGroupsNotFound", "no security groups exist", "SecurityGroupSubnetVPCMismatch"),
		Summary:  "The node class selects no security group in its subnets' VPC.",
		Causes: []Cause{{
			Text: "No security group has the tags, the name or the id in securityGroupSelectorTerms.", Command: nodeClassCommand,
			Fix: "Tag the cluster's security group, or correct securityGroupSelectorTerms.",
		}},
	},
	{
		ID: "no-instance-type", Fallback: true,
		Patterns: newList(
			"no instance type met", "no instance type satisfied", "no instance type has", "no instance type which had", "filtered out all",
			"no instance types satisfy", "minValues requirement is not met", "NoCompatibleInstanceTypes", "all requested instance types were unavailable",
		),
		CausedBy: newList("subnets-not-found", "subnets-unresolved", "alias-unresolved", "ami-unusable"),
		Summary:  "No instance type satisfies the requirements of the NodePool, its node class and the pod.",
		Causes: []Cause{
			{
				Text: "The requirements contradict each other, the image's architecture or the pod's size.", Command: nodePoolCommand,
				Fix:   "Widen the NodePool's requirements; check identifies the conflicting requirement.",
				Rules: newList("pool-unsatisfiable", "image-unavailable"),
			},
			{
				Text: `The pod or its volume needs a zone in which the node class has no subnet. ` +
					`The message then has "zone DoesNotExist".`, Command: nodeClassCommand,
				Fix: "Add a subnet in that zone to subnetSelectorTerms, and allow the zone in the NodePool.",
			},
		},
	},
	{
		ID: "al2-retired", Patterns: newList("AL2 aliases are no longer supported"),
		Summary: "EKS publishes no AL2 image from Kubernetes 1.33.",
		Causes: []Cause{{
			Text: "The node class has an al2 alias.", Fix: "Use al2023 or bottlerocket, and rewrite any user data for it.", Rules: newList("image-unavailable"),
		}},
	},
	{
		ID: "pool-at-limit", Fallback: true, Patterns: newList("exceed limits for nodepool", "node limits have been exhausted", "resource usage of"),
		Summary: "Another node would exceed the NodePool's spec.limits.",
		Causes: []Cause{{
			Text: "The NodePool has reached a limit, or a limit is below the capacity of one node.", Command: nodePoolCommand,
			Fix: "Raise spec.limits; memory needs a unit, as in 100Gi.", Rules: newList("pool-unsatisfiable"),
		}},
	},
	{
		ID: "class-not-found", Patterns: newList("NodeClassNotFound", "NodeClass not found on cluster"),
		Summary: "A NodePool references a node class that does not exist.",
		Causes: []Cause{{
			Text: "The name, group or kind in nodeClassRef is wrong, or the class was not applied.", Command: nodeClassCommand,
			Fix: "Correct nodeClassRef, or apply the class.", Rules: newList("node-class-missing"),
		}},
	},
	{
		ID: "pool-refused", Patterns: newList("NodePoolValidationFailed"),
		Summary: "The controller rejects a NodePool that the API server accepted.",
		Causes: []Cause{{
			Text: "It repeats a taint, or has a label or a requirement that is not allowed.", Command: nodePoolCommand,
			Fix: "Correct the field in the message of the ValidationSucceeded condition.", Rules: newList("spec-refused", "pool-unsatisfiable"),
		}},
	},
	{
		ID: "kubelet-refused",
		Patterns: newList(
			"InvalidKubeletConfiguration", "UnsupportedKubeletConfiguration", "KubeletExpression",
			"NodeClassCELDisabled", "NodeClassCEL expressions are disabled", "the NodeClassCEL feature gate is disabled",
		),
		Summary: "The controller rejects the node class's kubelet settings, or an expression whose feature gate is off.",
		Causes: []Cause{{
			Text: "From 1.15 it rejects settings that the AMI family does not support, and expressions without their feature gate.", Command: nodeClassCommand,
			Fix: "Correct the field in the message of the ValidationSucceeded condition.", Rules: newList("spec-refused", "feature-gate-off"),
		}},
	},
	{
		ID:       "volume-expression-invalid",
		Patterns: newList("BlockDeviceMappingExpression", "validating volumeSize CEL expression", "evaluating CEL volumeSize expressions"),
		Summary:  "The controller cannot compile or evaluate the CEL expression in a volumeSize.",
		Causes: []Cause{{
			Text: "It has a syntax error or an unknown variable, or its result is out of range for an instance type.", Command: nodeClassCommand,
			Fix: "Correct the expression that the condition ValidationSucceeded names.",
		}},
	},
	{
		ID: "root-volume-replacement-inactive", IsWarning: true,
		Patterns: newList("InPlaceUpgradeInactive", "ReplaceRootVolume has no effect unless", "has no effect without the InPlaceDrift feature gate"),
		Summary:  "Root volume replacement is configured but inactive, so AMI drift replaces whole nodes.",
		Causes: []Cause{{
			Text: "One of its two feature gates is off.", Rules: newList("feature-gate-off"),
			Fix: "Set the Helm values settings.featureGates.inPlaceDrift and settings.awsFeatureGates.replaceRootVolume to true.",
		}},
	},
	{
		ID: "user-data-refused", Fallback: true,
		Patterns: newList(
			"invalid UserData", "parsing UserData", "UserDataSizeLimitExceeded", "User data is limited to", "InvalidUserData",
			"parsing custom user data", "merging user data", "parsing content-type header", "missing boundary",
		),
		Summary: "The node class's userData cannot be merged with Karpenter's, or is too large.",
		Causes: []Cause{{
			Text: "Bottlerocket requires TOML, and AL2023 a script, a NodeConfig or MIME. EC2 limits the merged user data to 16 KiB.",
			Fix:  "Write userData in the format of the node class's AMI family.", Rules: newList("user-data-invalid"),
		}},
	},
	{
		ID: "volume-refused", Fallback: true, Patterns: newList("InvalidBlockDeviceMapping", "InvalidParameterCombination", "InvalidSnapshot"),
		Summary: "EC2 rejects one of the node class's volumes.",
		Causes: []Cause{{
			Text: "It is smaller than its snapshot, or its type does not support its size, iops or throughput.", Command: nodeClassCommand,
			Fix: "Correct blockDeviceMappings according to the quoted message.", Rules: newList("volume-invalid"),
		}},
	},
	{
		ID: "class-panics", Patterns: newList("nil pointer dereference"), With: newList("EC2NodeClass", "launchtemplate"),
		Summary: "The controller panics on a node class.",
		Causes: []Cause{{
			Text: "One of its blockDeviceMappings lacks deviceName, or has no ebs.", Command: nodeClassCommand,
			Fix: "Set deviceName and ebs in each mapping.", Rules: newList("volume-invalid"),
		}},
	},
	{
		ID: "threshold-unparsed", Patterns: newList("quantities must match the regular expression"), With: newList("panic"),
		Summary: "The controller panics on a quantity that it cannot parse.",
		Causes: []Cause{{
			Text: "A node class has an empty threshold in kubelet.evictionHard.", Command: nodeClassCommand,
			Fix: `Set it to a percentage or a quantity, such as "5%".`, Rules: newList("spec-refused"),
		}},
	},
	{
		ID: "setting-refused", Fallback: true, With: newList("panic"),
		Patterns: newList("validating cli flags", "validating options", "parsing flags", "parsing feature gates"),
		Summary:  "The controller exits at start-up, because one of its settings is invalid.",
		Causes: []Cause{{
			Text: "A Helm value, which the controller reads from an environment variable, is missing or invalid.",
			Fix:  "Correct the value that the quoted message names.", Rules: newList("helm-value-invalid"),
		}},
	},
	{
		ID: "tags-refused", Fallback: true, Patterns: newList("TagLimitExceeded", "Tag keys starting with", "Tag key exceeds", "Tag value exceeds"),
		Summary: "EC2 rejects the node class's tags.",
		Causes: []Cause{{
			Text: "There are too many, or one is too long or starts with aws:.", Fix: "Correct spec.tags.", Rules: newList("tags-invalid"),
		}},
	},
	{
		ID: "kubernetes-unsupported", Patterns: newList("is not compatible with kubernetes version", "is not compatible with K8s version"),
		Summary: "The controller does not support the cluster's version of Kubernetes, and may exit at start-up.",
		Causes: []Cause{{
			Text: "The cluster was upgraded before Karpenter.", Command: "kubectl version",
			Fix: "Upgrade Karpenter; check reports the minimum version.", Rules: newList("kubernetes-version"),
		}, {
			Text: "Karpenter was upgraded to 1.16 or later, which needs Kubernetes 1.32.", Command: "kubectl version",
			Fix: "Upgrade the cluster, or downgrade to Karpenter 1.15.",
		}},
	},
	{
		ID: "drain-blocked", IsWarning: true,
		Patterns: newList("is blocking evictions", "can't drain node", "would violate the pod's disruption budget", "Failed to drain node"),
		Summary:  "A node cannot be drained, so it is not terminated, and deleting its NodePool or stack hangs.",
		Causes: []Cause{{
			Text:    "A pod's disruption budget allows no eviction, or the pod has karpenter.sh/do-not-disrupt.",
			Command: "kubectl get poddisruptionbudgets --all-namespaces",
			Fix:     "Add replicas or relax the PodDisruptionBudget. To limit the wait on new nodes, set terminationGracePeriod in the NodePool's template.",
		}},
	},
}

var autoModeTagsDenied = Cause{
	Text: "In EKS Auto Mode: the node class has tags, and AWS's policy allows only Auto Mode's own tag keys.", Command: "kubectl get nodeclasses -o yaml",
	Fix: "Allow the cluster's role to launch with those tag keys; check prints the statement, and NewNodeClass adds it.",
}

// autoModeFailures are those that only EKS Auto Mode reports. Their causes come from AWS's guide and from public reports.
var autoModeFailures = []Failure{
	{
		ID: "auto-mode-role-unauthorized", Patterns: newList("UnauthorizedNodeRole", "is unauthorized to join nodes to the cluster"),
		Summary: "EKS Auto Mode does not authorize the node class's role to join the cluster, so no node launches.",
		Causes: []Cause{{
			Text: "The role has no access entry, or its type is not EC2.", Command: accessEntryCommand,
			Fix: "Create an access entry of type EC2 with the access policy " + launch.AutoModeAccessPolicy +
				". A KarpenterNodeIdentity with AutoMode does that.",
			Rules: newList("node-cluster-access"),
		}},
	},
	{
		ID: "auto-mode-profile-failed", Patterns: newList("InstanceProfileCreationFailed"), Calls: []permissions.CallID{permissions.AutoModeProfileCall, "pass-role"},
		Summary: "EKS Auto Mode could not create an instance profile for the node class's role.",
		Causes: []Cause{
			{
				Text: "The cluster's role lacks " + launch.ComputePolicy + ", or does not trust EKS for sts:TagSession.", Command: trustPolicyCommand,
				Fix: "Attach that policy, and allow sts:AssumeRole and sts:TagSession to eks.amazonaws.com.", Rules: newList("controller-trust"),
			},
			{
				Text: "An SCP forbids changing instance profiles.", Command: formatCloudTrailCommand("AddRoleToInstanceProfile"),
				Fix: "Set spec.instanceProfile instead of spec.role.",
			},
		},
	},
	{
		ID: "auto-mode-template-failed", Patterns: newList("Error getting launch template configs"), Fallback: true,
		Calls:   []permissions.CallID{"create-template", "tag-new-template"},
		Summary: "No launch template could be created. In EKS Auto Mode, that is usually a denial of the cluster's role.",
		Causes:  []Cause{autoModeTagsDenied},
	},
	{
		ID: "auto-mode-fleet-failed", Patterns: newList("Error creating fleet"), Without: newList(`"logger"`, "operation error"), Fallback: true, IsGeneric: true,
		Calls:   permissions.LaunchCalls,
		Summary: "A launch failed, and the message has no reason. In EKS Auto Mode, only CloudTrail has it.",
		Causes: []Cause{{
			Text: "An SCP or a boundary may deny ec2:RunInstances to the cluster's role.", Command: formatCloudTrailCommand("RunInstances"),
			Fix: "Run explain on those events, with the templates and the SCPs.",
		}},
	},
	{
		ID: "auto-mode-off", Patterns: newList(`no matches for kind "NodeClass" in version "eks.amazonaws.com`),
		Summary: "The cluster has no CRD for the NodeClass of EKS Auto Mode.",
		Causes: []Cause{{
			Text: "The cluster does not run Auto Mode.", Command: "aws eks describe-cluster --name CLUSTER --query cluster.computeConfig",
			Fix: "Enable it or, if you run Karpenter yourself, write an EC2NodeClass.", Rules: newList("auto-mode"),
		}},
	},
	{
		ID: "label-restricted", Patterns: newList("is restricted"), With: newList("karpenter.k8s.aws"), Without: newList("tag"),
		Summary: "A NodePool uses a restricted label.",
		Causes: []Cause{{
			Text: "EKS Auto Mode has its own instance labels. Otherwise the label is misspelled, or newer than the CRDs.",
			Fix:  "In Auto Mode, write eks.amazonaws.com/ in place of karpenter.k8s.aws/.", Rules: newList("spec-invalid"),
		}},
	},
}

var noSubnet = Cause{
	Text: "No subnet has the tags or the id in subnetSelectorTerms.", Command: nodeClassCommand,
	Fix: "Tag the subnets, or correct subnetSelectorTerms. If a construct's Spec omits it, the default is the cluster's private subnets.",
}
