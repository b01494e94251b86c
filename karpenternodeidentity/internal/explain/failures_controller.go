package explain

import (
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/rules"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

// passRoleDenied is the most likely cause of a denied launch.
var passRoleDenied = Cause{
	Text:    "The controller is denied iam:PassRole on the node role, or on the role inside the instance profile.",
	Command: formatCloudTrailCommand("RunInstances"),
	Fix:     "Allow iam:PassRole on that role's ARN, including its IAM path. A KarpenterNodeIdentity grants this.", Rules: newList("role-not-passable"),
}

var (
	clusterNameMismatch = Cause{
		Text:    "A tag condition in the controller's policy does not match: settings.clusterName differs, or the policy predates Karpenter 1.0.",
		Command: controllerPodCommand + " | grep CLUSTER_NAME",
		Fix:     "Use one cluster name in both, and compare the policy with: karpenter-identity policy", Settings: []report.Subject{rules.ClusterNameSetting},
	}
	guardrailDenied = Cause{
		Text:    "A service control policy (SCP) or the permissions boundary denies the request, often because a tag or encryption is missing.",
		Command: controllerLogCommand, Fix: "Set what that policy requires in the node class, or exempt the controller's role.",
	}
	staleValidation = Cause{
		Text:    "The validation is stale: the cause is already fixed, and the result of the dry run is still cached.",
		Command: "kubectl rollout restart deployment -n kube-system karpenter",
		Fix:     "Wait up to 30 minutes, or restart the controller.",
	}
)

// findRelatedSettings returns the Helm settings whose mismatch can cause a denial of action.
func findRelatedSettings(action string) []report.Subject {
	switch service, name, _ := strings.Cut(action, ":"); {
	case service == "sqs":
		return []report.Subject{rules.QueueSetting}
	case service == "eks", service == "iam", service == "ec2" && !strings.HasPrefix(name, "Describe"):
		return []report.Subject{rules.ClusterNameSetting}
	}
	return nil
}

// otherRoleInUse is the cause of a denial whose caller is not the controller role in the input.
var otherRoleInUse = Cause{
	Text:    "Another role is in use, not the controller role in the input.",
	Command: "aws eks list-pod-identity-associations --cluster-name CLUSTER; " + controllerPodCommand + " | grep AWS_ROLE_ARN",
	Fix:     "Bind the controller's service account to the role in the input, and restart the controller.",
}

// listExternalCauses returns the possible causes of a denial that the input allows. If isValidation is true, the result
// may be stale. If isLayerUnknown is true, AWS reported no policy type, so an SCP may be the cause.
func listExternalCauses(isValidation, isLayerUnknown, autoMode bool) []Cause {
	var causes []Cause
	command := controllerLogCommand
	if autoMode { // Auto Mode has no controller pod or log.
		command = formatCloudTrailCommand("RunInstances")
	}

	if isLayerUnknown {
		causes = append(causes, Cause{
			Text:    "A service control policy (SCP) or a VPC endpoint policy that is not in the input denies it.",
			Command: command, Fix: "Add the account's SCPs with --scp.",
		})
	}
	if isValidation && !autoMode {
		causes = append(causes, staleValidation)
	}
	if !autoMode {
		causes = append(causes, otherRoleInUse)
	}
	return append(causes, Cause{
		Text:    "The deployed configuration differs from the input, or the evidence is older than the last deployment.",
		Command: "aws iam get-account-authorization-details", Fix: "Deploy the input, or run explain with that snapshot instead.",
	})
}

// controllerFailures are in the controller's log, and in the conditions and events of its objects.
var controllerFailures = []Failure{
	{
		ID: "run-instances-check-failed", Calls: permissions.ValidationCalls["RunInstancesAuthCheckFailed"], IsDenial: true,
		Patterns: newList("RunInstancesAuthCheckFailed", "authorized to call ec2:RunInstances", "authorized to call RunInstances"),
		Summary: "The node class's dry run of ec2:RunInstances was denied (RunInstancesAuthCheckFailed). " +
			"The reason identifies the API call, not the missing permission.",
		Causes: []Cause{passRoleDenied, guardrailDenied, clusterNameMismatch, staleValidation},
	},
	{
		ID: "create-fleet-check-failed", Calls: permissions.ValidationCalls["CreateFleetAuthCheckFailed"], IsDenial: true,
		Patterns: newList("CreateFleetAuthCheckFailed", "authorized to call ec2:CreateFleet", "authorized to call CreateFleet"),
		Summary:  "The node class's dry run of ec2:CreateFleet was denied (CreateFleetAuthCheckFailed). That call also requires ec2:CreateTags.",
		Causes:   []Cause{clusterNameMismatch, guardrailDenied, staleValidation},
	},
	{
		ID: "launch-template-check-failed", Calls: permissions.ValidationCalls["CreateLaunchTemplateAuthCheckFailed"], IsDenial: true,
		Patterns: newList(
			"CreateLaunchTemplateAuthCheckFailed", "authorized to call ec2:CreateLaunchTemplate",
			"authorized to call CreateLaunchTemplate",
		),
		Summary: "The node class's ec2:CreateLaunchTemplate was denied (CreateLaunchTemplateAuthCheckFailed). That call also requires ec2:CreateTags.",
		Causes:  []Cause{clusterNameMismatch, guardrailDenied, staleValidation},
	},
	{
		ID: "launch-denied-by-scp", Calls: permissions.LaunchCalls, Patterns: newList("this operation due to a service control policy"),
		Summary: "A service control policy (SCP) denied a launch; the NodeClaim does not specify the action.",
		Causes: []Cause{{Text: "The launch lacks something that the SCP requires, such as a tag.", Command: controllerLogCommand,
			Fix: guardrailDenied.Fix}},
	},
	{
		ID: "launch-denied-by-boundary", Calls: permissions.LaunchCalls, Patterns: newList("this operation due to a permission boundary"),
		Summary: "The controller's permissions boundary denied a launch; the NodeClaim does not specify the action.",
		Causes: []Cause{{
			Text: "The boundary has a Deny for a part of the launch, such as iam:PassRole.", Command: controllerLogCommand,
			Fix: "Ask the boundary's owner to remove it. To print the required statements, run: karpenter-identity policy --boundary",
		}},
	},
	{
		ID: "launch-denied", Calls: permissions.LaunchCalls, IsDenial: true,
		Patterns: newList("this operation because no identity-based policy allows it"),
		Summary:  `A launch was denied. Karpenter reports "no identity-based policy allows it" for nearly every denial, so the policy type may differ.`,
		Causes: []Cause{
			passRoleDenied, clusterNameMismatch,
			{
				Text: "The permissions boundary omits the action.", Command: boundaryCommand,
				Fix: "Compare the boundary with: karpenter-identity policy --boundary",
			},
			autoModeTagsDenied,
		},
	},
	{
		ID: "spot-role-missing", Calls: []permissions.CallID{"create-spot-role"}, Action: "iam:CreateServiceLinkedRole",
		Patterns: newList(
			"ServiceLinkedRoleCreationNotPermitted", "SpotSLRCreationFailed", "create the Spot ServiceLinkedRole",
			"create the service-linked role for EC2 Spot",
		),
		Summary: "Spot launches fail: the account lacks the role AWSServiceRoleForEC2Spot, and the controller is denied iam:CreateServiceLinkedRole.",
		Causes: []Cause{{
			Text:    "EC2 creates that role at an account's first Spot launch, with the caller's permissions.",
			Command: "aws iam get-role --role-name AWSServiceRoleForEC2Spot",
			Fix:     "Set AllowSpotRoleCreation, or run once: aws iam create-service-linked-role --aws-service-name spot.amazonaws.com",
		}},
	},
	{
		ID: "alias-unresolved", Calls: permissions.AliasCalls,
		Patterns: newList("failed to discover AMIs for alias", "failed to discover any AMIs for alias"),
		Summary:  "The controller found no AMI for an alias. It does not log the underlying error.",
		Causes: []Cause{
			{
				Text:    "The controller is denied ssm:GetParameter on AWS's public parameters, often by a permissions boundary.",
				Command: formatCloudTrailCommand("GetParameter"),
				Fix:     "Allow ssm:GetParameter on arn:PARTITION:ssm:REGION::parameter/aws/service/*, in the policy and in the boundary.",
			},
			{
				Text:    "No AMI of that version exists for the cluster's Kubernetes version.",
				Command: "aws ssm get-parameters-by-path --recursive --path /aws/service/eks/optimized-ami/KUBERNETES_VERSION",
				Fix:     "Choose an alias version that exists.", Rules: newList("image-unavailable"),
			},
			{Text: "The subnets have no route to SSM.", Command: "aws ec2 describe-vpc-endpoints", Fix: "Add a VPC endpoint for SSM."},
		},
		CausedBy: newList("irsa-refused", "no-credentials", "credentials-rejected", "pod-identity-refused"),
	},
	{
		ID: "ami-unusable",
		Patterns: newList(
			"Not authorized for images", "AMIAuthorizationFailure", "not authorized for AMI used", "AMINotFound",
			"InvalidAMIID.NotFound",
			"AMISelector did not match any AMIs", "no amis exist given constraints",
		),
		Summary: "The node class's AMI does not exist, or this account is not authorized to use it.",
		Causes: []Cause{{
			Text:    "The selector matches nothing in this region, or the AMI is deregistered or not shared with the account.",
			Command: "aws ec2 describe-images --image-ids ID",
			Fix:     "Correct amiSelectorTerms, or ask the AMI's owner to share it.", Rules: newList("image-unavailable"),
		}},
	},
	{
		ID: "cluster-undescribed", Calls: []permissions.CallID{"describe-cluster"},
		Patterns: newList(
			"Failed to detect the cluster CIDR", "ClusterCIDRResolutionFailed", "failed detecting cluster endpoint",
			"unable to detect the cluster endpoint",
		),
		Summary: "The controller's eks:DescribeCluster failed.",
		Causes: []Cause{
			{
				Text: "The controller is denied eks:DescribeCluster on the cluster.", Command: formatCloudTrailCommand("DescribeCluster"),
				Fix: "Allow it on the cluster's ARN, and restart the controller.",
			},
			{
				Text:    "The Helm value settings.clusterName is not the cluster's name.",
				Command: clusterNameMismatch.Command, Fix: "Correct settings.clusterName.",
				Settings: []report.Subject{rules.ClusterNameSetting},
			},
		},
		CausedBy: newList("irsa-refused", "no-credentials", "credentials-rejected", "pod-identity-refused"),
	},
	{
		ID: "status-checks-denied", Calls: []permissions.CallID{"describe-instance-status"}, Action: "ec2:DescribeInstanceStatus", IsWarning: true,
		Patterns: newList("ec2:DescribeInstanceStatus permission is not allowed"),
		Summary:  "The controller is denied ec2:DescribeInstanceStatus, and has disabled its instance status checks.",
		Causes: []Cause{{
			Text: "Karpenter calls this action since 1.12, and the policy is older.",
			Fix:  `Allow ec2:DescribeInstanceStatus on "*", and then restart the controller.`,
		}},
	},
	{
		ID: "root-volume-replacement-denied", IsWarning: true, IsDenial: true, Fallback: true,
		Calls: []permissions.CallID{
			"describe-root-volume-tasks", "replace-root-volume", "create-root-volume", "create-root-volume-task", "tag-root-volume-task",
		},
		Patterns: newList(
			"ReplaceRootVolumeTaskUnauthorized", "ReplaceRootVolumeTasksUnauthorized", "replacing root volume, CreateTagsUnauthorized",
			"authorized to call ec2:CreateReplaceRootVolumeTask", "authorized to call ec2:DescribeReplaceRootVolumeTasks",
			"authorized to call ec2:DescribeSnapshots", "not authorized to describe replace root volume tasks",
		),
		Summary: "The controller is not allowed to replace root volumes, so AMI drift replaces whole nodes.",
		Causes: []Cause{{
			Text: "The feature gates are on, but the policy lacks their statements.",
			Fix:  "Set AllowRootVolumeReplacement, or attach what `policy --allow-root-volume-replacement` prints.",
		}},
	},
	{
		ID: "reservation-migration-denied", IsWarning: true, IsDenial: true, Action: "ec2:ModifyInstanceCapacityReservationAttributes",
		Calls:    []permissions.CallID{"migrate-instance", "migrate-into-reservation"},
		Patterns: newList("Missing permission ec2:ModifyInstanceCapacityReservationAttributes"),
		Summary:  "The controller is not allowed to move running nodes into capacity reservations.",
		Causes: []Cause{{
			Text: "The feature gate reservedCapacityMigration is enabled, but the policy lacks its statements.",
			Fix:  "Set AllowReservationMigration, or attach what `policy --allow-reservation-migration` prints.",
		}},
	},
	{
		ID: "zonal-shift-failed", Calls: []permissions.CallID{"read-zonal-shift"},
		Patterns: newList("cluster is enabled for Zonal Shift", "Cluster not found in Zonal Shift",
			"cluster not registered to Zonal Shift"),
		Summary: "The controller exits, because it cannot read the cluster's zonal shift.",
		Causes: []Cause{
			{
				Text:    "Zonal shift is not enabled on the cluster.",
				Command: "aws eks describe-cluster --name CLUSTER --query cluster.zonalShiftConfig",
				Fix:     "Enable it on the cluster, or disable it in Karpenter.",
			},
			{
				Text: "The controller is denied arc-zonal-shift:GetManagedResource.", Command: controllerLogCommand,
				Fix: "Set ZonalShift, which grants it.",
			},
		},
	},
	{
		ID: "queue-not-found", Calls: permissions.FindCallIDs("sqs:GetQueueUrl"),
		Patterns: newList("NonExistentQueue", "QueueDoesNotExist", "The specified queue does not exist"),
		Summary:  "The controller cannot find its interruption queue.",
		Causes: []Cause{
			{
				Text:     "The Helm value settings.interruptionQueue is not the name of a queue in this account and region.",
				Command:  "aws sqs get-queue-url --queue-name NAME",
				Fix:      "Set it to the queue's name, not its ARN or URL, or create the queue.",
				Settings: []report.Subject{rules.QueueSetting},
			},
			{
				Text:    "The controller is denied sqs:GetQueueUrl, which SQS can report with the same error.",
				Command: formatCloudTrailCommand("GetQueueUrl"),
				Fix:     "Allow sqs:GetQueueUrl, sqs:ReceiveMessage and sqs:DeleteMessage on the queue.",
			},
		},
	},
	{
		ID: "queue-key-denied", Calls: []permissions.CallID{"decrypt-message"}, Action: "kms:Decrypt", IsWarning: true,
		Patterns: newList("KMS.AccessDeniedException", "KmsAccessDenied", "The ciphertext refers to a customer master key"),
		With:     newList("sqs", "queue"),
		Summary:  "SQS cannot decrypt interruption messages for the controller, so nodes are interrupted without being drained.",
		Causes: []Cause{{
			Text: "The controller is denied kms:Decrypt on the queue's key.", Command: "aws kms get-key-policy --key-id KEY",
			Fix: "Allow kms:Decrypt on the key, in the controller's policy and in the key policy.",
		}},
	},
	{
		ID: "profile-not-found",
		Patterns: newList(
			"Invalid IAM Instance Profile", "iamInstanceProfile.name is invalid", "InstanceProfileNameInvalid",
			"Instance profile name used from EC2NodeClass status does not exist",
			"specified value for instanceProfileName is invalid",
			"has no associated IAM Roles", "InstanceProfileNotFound",
		),
		Summary: "EC2 cannot find or use the node class's instance profile.",
		Causes: []Cause{
			{
				Text:    "spec.instanceProfile is an ARN, a role's name, or a profile that is deleted or empty.",
				Command: "aws iam get-instance-profile --instance-profile-name NAME",
				Fix:     "Set spec.instanceProfile to the name of an instance profile that contains the node role.", Rules: newList("node-class-identity"),
			},
			{Text: "The profile is new, and has not propagated to EC2 yet.", Command: controllerLogCommand, Fix: "Wait a minute."},
		},
	},
	{
		ID: "role-name-invalid", Patterns: newList("The specified value for roleName is invalid", "The role with name"),
		With:    newList("invalid", "cannot be found"),
		Summary: "IAM cannot find a role with the specified name.",
		Causes: []Cause{{
			Text:    "The node class's spec.role is an ARN, has a path, or names a role that does not exist.",
			Command: "aws iam get-role --role-name NAME",
			Fix:     "Set spec.role to the name of an existing role, without its path.", Rules: newList("node-class-identity", "role-missing"),
		}},
	},
	{
		ID: "profile-quota", Patterns: newList("Cannot exceed quota for InstanceProfilesPerAccount"),
		Summary: "The account has reached its quota of instance profiles.",
		Causes: []Cause{{
			Text:    "Instance profiles created for spec.role have leaked: from 1.7, deleting them requires iam:ListInstanceProfiles and iam:DeleteInstanceProfile.",
			Command: "aws iam list-instance-profiles --path-prefix /karpenter/",
			Fix:     "Delete the unused profiles and allow both actions, or use spec.instanceProfile, which creates none.",
		}},
	},
	{
		ID: "iam-unreachable", Patterns: networkErrorPatterns, Fallback: true,
		With:    newList("iam.amazonaws.com", "iam.us-gov.amazonaws.com", "iam.cn-north-1.amazonaws.com", "operation error IAM"),
		Summary: "The controller has no route to IAM. IAM is not the cause.",
		Causes: []Cause{{
			Text: "The VPC is private. The controller calls IAM for spec.role and, from 1.7, to garbage-collect instance profiles.",
			Fix:  "Use spec.instanceProfile, and set IsolatedVPC (settings.isolatedVPC) with 1.8.3 or later; or add a route to IAM.",
		}},
	},
	{
		ID: "tag-reserved", Patterns: newList("TagValidationFailed", "tag contains a restricted tag", "does not pass tag validation"),
		Summary: "The node class sets a tag that Karpenter reserves.",
		Causes: []Cause{{
			Text: "spec.tags has eks:eks-cluster-name, a kubernetes.io/cluster key or one of Karpenter's own keys.",
			Fix:  "Remove that tag.",
		}},
	},
	{
		ID: "identity-field-refused",
		Patterns: newList(
			"changing from 'instanceProfile' to 'role' is not supported", "must specify exactly one of ['role', 'instanceProfile']",
			"spec.role: Invalid value",
		),
		Summary: "The API server rejects the node class's spec.role or spec.instanceProfile.",
		Causes: []Cause{{
			Text:  "A node class must have exactly one of the two. Older CRDs also forbid changing the role, or switching in either direction.",
			Fix:   "Create a node class with a new name and only one of the fields, and update nodeClassRef in the NodePools.",
			Rules: newList("node-class-identity"),
		}},
	},
}
