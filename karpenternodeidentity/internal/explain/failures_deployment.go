package explain

import "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"

var (
	finalizerCalls       = []permissions.CallID{"list-profiles", "probe-profile", "delete-profile", "delete-template"}
	stuckNodeClassCauses = []Cause{
		{
			Text:    "The node class's finalizer is denied iam:ListInstanceProfiles or iam:GetInstanceProfile, which it needs from 1.7.",
			Command: controllerLogCommand, Fix: "Allow both, and keep the controller running until its node classes are deleted.",
		},
		{
			Text: "A node cannot be drained.", Command: "kubectl get nodeclaims",
			Fix: "Relax the PodDisruptionBudget, or remove the annotation that blocks eviction.",
		},
	}
)

// deploymentFailures come from CloudFormation, and from IAM and EKS as a stack deploys.
var deploymentFailures = []Failure{
	{
		ID:       "policy-too-large",
		Patterns: newList("Cannot exceed quota for PolicySize", "Maximum policy size of", "quota for PoliciesPerRole"),
		Summary:  "IAM rejects a policy, because a quota is reached.",
		Causes: []Cause{{
			Text: "The limits are 6,144 characters per managed policy and 10,240 for a role's inline policies, and attached policies per role have a quota.",
			Fix:  "Split a large policy into several managed ones, or merge small ones.", Rules: newList("iam-quota"),
		}},
	},
	{
		ID: "role-in-profile", Patterns: newList("must remove roles from instance profile first"),
		Summary: "The node role cannot be deleted while it is in an instance profile.",
		Causes: []Cause{{
			Text:    "An instance profile that Karpenter created for spec.role was not deleted with its node class.",
			Command: "aws iam list-instance-profiles-for-role --role-name ROLE",
			Fix:     "Remove the role from that profile, delete the profile, and delete the stack again.",
		}},
	},
	{
		ID: "class-terminating", Patterns: newList("deletionTimestamp"), With: newList("karpenter.k8s.aws/termination"),
		Calls: finalizerCalls, IsWarning: true, Causes: stuckNodeClassCauses,
		Summary: "A node class is being deleted. If this persists, it is stuck in Terminating.",
	},
	{
		ID: "custom-resource-timeout", Patterns: newList("did not receive a response from your Custom Resource"),
		Calls: finalizerCalls, Causes: stuckNodeClassCauses,
		Summary: "A custom resource timed out. If it deletes a node class, the class is stuck in Terminating.",
	},
	{
		ID: "name-taken", Patterns: newList("already exists", "is already exported by stack"),
		With:    newList("AWS::IAM::", "AWS::SQS::Queue", "AWS::Events::Rule", "EntityAlreadyExists", "Export with name"),
		Summary: "The explicit name of a role, an instance profile, a queue, a rule or an export is already in use.",
		Causes: []Cause{{
			Text: "An earlier deployment retained it, or another stack has it. IAM names are shared by all regions.",
			Fix:  "Omit the name so that CloudFormation generates one, or import the existing resource.",
		}},
	},
	{
		ID: "deployment-unapproved", Patterns: newList("terminal (TTY) is not attached"),
		Summary: "The CDK CLI stopped before it deployed the stack.",
		Causes: []Cause{{
			Text: "The change modifies IAM, and there was no terminal in which to ask for approval.",
			Fix:  "Review `cdk diff`, and deploy with --require-approval never.",
		}},
	},
	{
		ID: "role-name-too-long", Patterns: newList("at 'roleName' failed to satisfy constraint"),
		Summary: "IAM rejects a role name.",
		Causes:  []Cause{{Text: "A name has at most 64 characters, and no path.", Fix: "Shorten the name, or omit it."}},
	},
	{
		ID: "policy-not-attachable", Patterns: newList("does not exist or is not attachable"),
		Summary: "No attachable managed policy has that ARN.",
		Causes: []Cause{{
			Text:    "The name has a typo or lacks its path, or a customer managed policy is referenced as an AWS managed policy.",
			Command: "aws iam get-policy --policy-arn ARN", Fix: "Correct the ARN.",
		}},
	},
	{
		ID: "partition-wrong", Patterns: newList(`Partition "aws" is not valid for resource`),
		Summary: "A policy names the partition aws in China or GovCloud.",
		Causes:  []Cause{{Text: "An ARN has a hard-coded partition.", Fix: "Build it from AWS::Partition."}},
	},
	{
		ID: "pod-identity-unavailable", Patterns: newList(`Invalid principal in policy: "SERVICE":"pods.eks.amazonaws.com"`),
		Summary: "IAM does not recognize Pod Identity's service principal.",
		Causes:  []Cause{{Text: "Pod Identity is not offered in this partition.", Fix: "Use IRSA."}},
	},
	{
		ID: "entries-not-enabled", Patterns: newList("authentication mode must be set to one of"),
		Summary: "EKS rejects an access entry, because the cluster uses only aws-auth.",
		Causes: []Cause{{
			Text:    "The cluster's authentication mode is CONFIG_MAP, or the change from it has not finished.",
			Command: "aws eks describe-cluster --name CLUSTER --query cluster.accessConfig",
			Fix:     "Deploy the mode API_AND_CONFIG_MAP first, or map the role in aws-auth.", Rules: newList("node-cluster-access"),
		}},
	},
	{
		ID: "entry-exists", Patterns: newList("access entry resource is already in use"),
		Summary: "The role already has an access entry on this cluster.",
		Causes: []Cause{{
			Text: "A managed node group, another stack or a resource with an earlier logical id created it.", Command: accessEntryCommand,
			Fix: "Keep that entry, and set ClusterAccessNone on the node identity.",
		}},
	},
	{
		ID: "association-exists", Patterns: newList("Association already exists"),
		Summary: "The service account already has a Pod Identity association.",
		Causes: []Cause{{
			Text:    "Another stack or a resource with an earlier logical id created it.",
			Command: "aws eks list-pod-identity-associations --cluster-name CLUSTER",
			Fix:     "Keep one of the two.",
		}},
	},
	{
		ID: "entry-groups-refused", Patterns: newList("it cannot start with system:"),
		Summary: "EKS rejects an access entry with a system: group or user name.",
		Causes: []Cause{{
			Text:  "The groups of aws-auth were copied into an entry of type STANDARD.",
			Fix:   "Use the type EC2_LINUX (EC2_WINDOWS for Windows), with no groups and no user name.",
			Rules: newList("node-cluster-access"),
		}},
	},
	{
		ID: "token-in-key", Patterns: newList("is used as the key in a map so must resolve to a string"),
		Summary: "CDK cannot put a token, such as the cluster's name, into a condition key.",
		Causes: []Cause{{
			Text: "Karpenter's policy has the cluster's name in its tag keys.",
			Fix:  "Wrap the condition in CfnJson, or let a KarpenterControllerIdentity write the policy.",
		}},
	},
	{
		ID: "mapping-across-stacks", Patterns: newList("should be defined in the scope of the"),
		With:    newList("to prevent circular dependencies"),
		Summary: "CDK cannot map a role of another stack in aws-auth.",
		Causes: []Cause{{Text: "aws-auth belongs to the cluster's stack.",
			Fix: "Use an access entry, or move the role to that stack."}},
	},
}
