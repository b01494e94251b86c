package permissions

import (
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
)

// The controller's managed policies. The names are part of logical IDs. A statement never moves between them, because it would be
// missing temporarily during an upgrade.
const (
	NodesPolicy   = "Nodes"
	ClusterPolicy = "Cluster"
	ImagesPolicy  = "Images"
)

// Policies lists the controller's managed policies.
var Policies = []string{NodesPolicy, ClusterPolicy, ImagesPolicy}

// Statement is one Allow statement of the controller's policy. Placeholders in braces are expanded from [Settings].
type Statement struct {
	Sid    string
	Policy string
	// Since is the first minor release that requires the statement.
	Since      int
	When       InclusionRule
	Reason     string
	Actions    []string
	Resources  []string
	Conditions []Condition
}

// Condition is one IAM condition of a statement.
type Condition struct {
	Operator, Key string
	Values        []string
}

// InclusionRule determines whether a policy includes a statement. The zero value means always.
type InclusionRule struct {
	// Text describes the rule in Markdown.
	Text string
	// Flag is the flag of the policy command that includes the statement, if there is one.
	Flag string
	// Feature is the feature that the statement belongs to, or nil.
	Feature   *Feature
	predicate func(Settings) bool
}

func includeIf(description string, predicate func(Settings) bool) InclusionRule {
	return InclusionRule{Text: description, predicate: predicate}
}

func (f *Feature) newInclusionRule() InclusionRule {
	return InclusionRule{Text: "`" + f.Prop + "`", Flag: f.Flag, Feature: f, predicate: func(s Settings) bool { return s.Has(f) }}
}

var (
	ifManagingProfiles     = ManageInstanceProfiles.newInclusionRule()
	ifReplacingRootVolumes = AllowRootVolumeReplacement.newInclusionRule()
	ifEBSKeys              = includeIf("`EBSKeys`", func(s Settings) bool { return len(s.EBSKeys) > 0 })
	ifLaunchRestricted     = includeIf("`LaunchVpc` or `AMIOwners`", Settings.restrictsLaunch)

	networkARNs         = buildEC2ARNs("security-group", "subnet")
	imageARNs           = []string{"arn:{partition}:ec2:{region}::image/*", "arn:{partition}:ec2:{region}::snapshot/*"}
	launchActions       = []string{"ec2:CreateFleet", "ec2:RunInstances"}
	rootVolumeActions   = []string{"ec2:CreateReplaceRootVolumeTask"}
	migrationActions    = []string{"ec2:ModifyInstanceCapacityReservationAttributes"}
	createdResourceARNs = buildEC2ARNs("fleet", "instance", "volume", "network-interface", "launch-template", "spot-instances-request")
	allResources        = []string{"*"}
	profileARNs         = []string{
		"arn:{partition}:iam::{account}:instance-profile/{cluster}_*",
		"arn:{partition}:iam::{account}:instance-profile/karpenter/{region}/{cluster}/*",
	}

	inRegion = []Condition{newEqualsCondition("aws:RequestedRegion", "{region}")}
	viaEC2   = newEqualsCondition("kms:ViaService", "ec2.{region}.amazonaws.com") // The suffix is the same in every partition.

	// The NodePool tag is matched with "*", not "?*", because the dry run sends an empty value.
	taggedAsNode = []Condition{
		newEqualsCondition("aws:RequestTag/kubernetes.io/cluster/{cluster}", "owned"),
		newEqualsCondition("aws:RequestTag/eks:eks-cluster-name", "{cluster}"),
		newTagExistsCondition("aws:RequestTag/karpenter.sh/nodepool"),
	}
	ownedNode = []Condition{
		newEqualsCondition("aws:ResourceTag/kubernetes.io/cluster/{cluster}", "owned"),
		newTagExistsCondition("aws:ResourceTag/karpenter.sh/nodepool"),
	}
	taggedAsProfile = []Condition{
		newEqualsCondition("aws:RequestTag/kubernetes.io/cluster/{cluster}", "owned"),
		newEqualsCondition("aws:RequestTag/eks:eks-cluster-name", "{cluster}"),
		newEqualsCondition("aws:RequestTag/topology.kubernetes.io/region", "{region}"),
		newTagExistsCondition("aws:RequestTag/karpenter.k8s.aws/ec2nodeclass"),
	}
	ownedProfile = []Condition{
		newEqualsCondition("aws:ResourceTag/kubernetes.io/cluster/{cluster}", "owned"),
		newEqualsCondition("aws:ResourceTag/topology.kubernetes.io/region", "{region}"),
		newTagExistsCondition("aws:ResourceTag/karpenter.k8s.aws/ec2nodeclass"),
	}
)

// Statements is the controller's policy, except for iam:PassRole, which each node identity grants for its own role.
var Statements = []Statement{
	{
		Sid: "UseLaunchInputs", Policy: NodesPolicy,
		When:    includeIf("unless `LaunchVpc` or `AMIOwners`", func(s Settings) bool { return !s.restrictsLaunch() }),
		Reason:  "A launch references an image, its snapshots, subnets and security groups, which other accounts may own.",
		Actions: launchActions, Resources: slices.Concat(networkARNs, imageARNs),
	},
	{
		Sid: "UseNetworks", Policy: NodesPolicy, When: ifLaunchRestricted,
		Reason:  "A launch references subnets and security groups. `LaunchVpc` adds the condition.",
		Actions: launchActions, Resources: networkARNs,
		Conditions: []Condition{{"ArnLike", "ec2:Vpc", []string{"{launchVpc}"}}},
	},
	{
		Sid: "ValidateWithoutSubnets", Policy: NodesPolicy, Since: 3,
		When: InclusionRule{
			Text: "`LaunchVpc` on 1.3.1–1.3.4, 1.4.0, 1.5.0–1.5.4 and 1.6.0–1.6.3", Flag: "launch-vpc",
			predicate: func(s Settings) bool { return s.LaunchVPC != "" && s.Version.ValidatesWithMocks() },
		},
		Reason:  "These releases validate a node class with subnets that do not exist, and so have no VPC.",
		Actions: []string{"ec2:CreateFleet"}, Resources: buildEC2ARNs("subnet"),
		Conditions: []Condition{{"Null", "ec2:Vpc", []string{"true"}}},
	},
	{
		Sid: "UseImages", Policy: NodesPolicy, When: ifLaunchRestricted,
		Reason:  "A launch references an image and snapshots. `AMIOwners` adds the condition.",
		Actions: launchActions, Resources: imageARNs,
		Conditions: []Condition{newEqualsCondition("ec2:Owner", "{amiOwners}")},
	},
	{
		Sid: "UseCapacityReservations", Policy: NodesPolicy, Since: 3,
		Reason:  "A reserved launch references its reservation.",
		Actions: launchActions, Resources: buildEC2ARNs("capacity-reservation"),
	},
	{
		Sid: "UsePlacementGroups", Policy: NodesPolicy, Since: 11,
		Reason:  "A node class may select a placement group.",
		Actions: launchActions, Resources: buildEC2ARNs("placement-group"),
	},
	{
		Sid: "UseOwnLaunchTemplates", Policy: NodesPolicy,
		Reason:  "Nodes launch from launch templates that this controller created.",
		Actions: launchActions, Resources: buildEC2ARNs("launch-template"), Conditions: ownedNode,
	},
	{
		Sid: "CreateTaggedResources", Policy: NodesPolicy,
		Reason:    "Every resource that a launch creates has the cluster's tags.",
		Actions:   []string{"ec2:CreateFleet", "ec2:CreateLaunchTemplate", "ec2:RunInstances"},
		Resources: createdResourceARNs, Conditions: taggedAsNode,
	},
	{
		Sid: "TagOnCreation", Policy: NodesPolicy,
		Reason:  "Those tags are set only at creation, so the controller cannot add them to an existing resource.",
		Actions: []string{"ec2:CreateTags"}, Resources: createdResourceARNs,
		Conditions: appendConditions(taggedAsNode, newEqualsCondition("ec2:CreateAction", "CreateFleet", "CreateLaunchTemplate", "RunInstances")),
	},
	{
		Sid: "NameOwnInstances", Policy: NodesPolicy,
		Reason:  "An instance gets its Name and NodeClaim tags after its node has registered.",
		Actions: []string{"ec2:CreateTags"}, Resources: buildEC2ARNs("instance"),
		Conditions: appendConditions(ownedNode,
			Condition{"StringEqualsIfExists", "aws:RequestTag/eks:eks-cluster-name", []string{"{cluster}"}},
			Condition{"ForAllValues:StringEquals", "aws:TagKeys", []string{"Name", "eks:eks-cluster-name", "karpenter.sh/nodeclaim"}}),
	},
	{
		Sid: "DeleteOwnResources", Policy: NodesPolicy,
		Reason:    "Nodes and launch templates are removed when no longer needed.",
		Actions:   []string{"ec2:DeleteLaunchTemplate", "ec2:TerminateInstances"},
		Resources: buildEC2ARNs("instance", "launch-template"), Conditions: ownedNode,
	},
	{
		Sid: "RebootOwnInstances", Policy: NodesPolicy, Since: AllowNodeReboot.Since, When: AllowNodeReboot.newInclusionRule(),
		Reason:  "Node repair reboots a node, once the NodeRepair and RebootForRepair gates are on.",
		Actions: []string{"ec2:RebootInstances"}, Resources: buildEC2ARNs("instance"), Conditions: ownedNode,
	},
	{
		Sid: "MigrateOwnInstances", Policy: NodesPolicy,
		Since: AllowReservationMigration.Since, When: AllowReservationMigration.newInclusionRule(),
		Reason:  "A running node moves into a capacity reservation, once the ReservedCapacityMigration gate is on.",
		Actions: migrationActions, Resources: buildEC2ARNs("instance"), Conditions: ownedNode,
	},
	{
		Sid: "MigrateIntoReservations", Policy: NodesPolicy,
		Since: AllowReservationMigration.Since, When: AllowReservationMigration.newInclusionRule(),
		Reason:  "That request references the target reservation.",
		Actions: migrationActions, Resources: buildEC2ARNs("capacity-reservation"),
	},
	{
		Sid: "CreateSpotRole", Policy: NodesPolicy, When: AllowSpotRoleCreation.newInclusionRule(),
		Reason:     "An account's first Spot launch creates EC2's service-linked role.",
		Actions:    []string{"iam:CreateServiceLinkedRole"},
		Resources:  []string{"arn:{partition}:iam::{account}:role/aws-service-role/spot.amazonaws.com/AWSServiceRoleForEC2Spot"},
		Conditions: []Condition{newEqualsCondition("iam:AWSServiceName", "spot.amazonaws.com")},
	},
	{
		Sid: "ReadZonalShift", Policy: NodesPolicy, Since: ZonalShift.Since, When: ZonalShift.newInclusionRule(),
		Reason:  "No nodes are launched into a zone that traffic is shifted away from.",
		Actions: []string{"arc-zonal-shift:GetManagedResource"}, Resources: allResources,
		Conditions: []Condition{newEqualsCondition("arc-zonal-shift:ResourceIdentifier", ClusterARN)},
	},
	{
		Sid: "DescribeEC2", Policy: ClusterPolicy,
		Reason: "Discovery of instance types, prices, images, networks and its own resources.",
		Actions: []string{
			"ec2:DescribeImages", "ec2:DescribeInstanceTypeOfferings", "ec2:DescribeInstanceTypes", "ec2:DescribeInstances",
			"ec2:DescribeLaunchTemplates", "ec2:DescribeSecurityGroups", "ec2:DescribeSpotPriceHistory", "ec2:DescribeSubnets",
		},
		Resources: allResources, Conditions: inRegion,
	},
	{
		Sid: "DescribeCapacityReservations", Policy: ClusterPolicy, Since: 3,
		Reason:  "A node class may select capacity reservations.",
		Actions: []string{"ec2:DescribeCapacityReservations"}, Resources: allResources, Conditions: inRegion,
	},
	{
		Sid: "DescribePlacementGroups", Policy: ClusterPolicy, Since: 11,
		Reason:  "A node class may select a placement group.",
		Actions: []string{"ec2:DescribePlacementGroups"}, Resources: allResources, Conditions: inRegion,
	},
	{
		Sid: "DescribeInstanceStatus", Policy: ClusterPolicy, Since: 12,
		Reason:  "Status checks are polled each minute, with or without a queue.",
		Actions: []string{"ec2:DescribeInstanceStatus"}, Resources: allResources, Conditions: inRegion,
	},
	{
		Sid: "DescribeCluster", Policy: ClusterPolicy,
		Reason:  "The endpoint and the service CIDR are written to the nodes' user data.",
		Actions: []string{"eks:DescribeCluster"}, Resources: []string{ClusterARN},
	},
	{
		Sid: "ReadPublicAMIParameters", Policy: ClusterPolicy,
		Reason:  "An AMI alias is looked up in AWS's public parameters.",
		Actions: []string{"ssm:GetParameter"}, Resources: []string{"arn:{partition}:ssm:{region}::parameter/aws/service/*"},
	},
	{
		Sid: "ReadPrices", Policy: ClusterPolicy,
		When:    includeIf("unless `IsolatedVPC`", func(s Settings) bool { return !s.Has(IsolatedVPC) }),
		Reason:  "On-demand prices, which come from another region.",
		Actions: []string{"pricing:GetProducts"}, Resources: allResources,
	},
	{
		Sid: "ListProfiles", Policy: ClusterPolicy, Since: 7,
		When:    includeIf("unless `IsolatedVPC` on 1.8.3 or later", Settings.cleansUpProfiles),
		Reason:  "Deleting a node class lists profiles to clean up, and hangs if that is denied. The action has no resource-level permissions.",
		Actions: []string{"iam:ListInstanceProfiles"}, Resources: allResources,
	},
	{
		Sid: "ReadOwnProfiles", Policy: ClusterPolicy,
		When:    includeIf("with `ListProfiles` or `ManageInstanceProfiles`, unless with `ReadAnyProfile`", Settings.readsOwnProfiles),
		Reason:  "The controller checks whether a profile with its generated name exists.",
		Actions: []string{"iam:GetInstanceProfile"}, Resources: profileARNs,
	},
	{
		Sid: "ReadAnyProfile", Policy: ClusterPolicy, Since: karpenter.ClassRoleChangesSince, When: ifManagingProfiles,
		Reason:  "When a node class changes from spec.instanceProfile to spec.role, the controller reads the previous profile, which can have any name.",
		Actions: []string{"iam:GetInstanceProfile"}, Resources: []string{"arn:{partition}:iam::{account}:instance-profile/*"},
	},
	{
		Sid: "CreateTaggedProfiles", Policy: ClusterPolicy, When: ifManagingProfiles,
		Reason:  "For spec.role, the controller creates a profile for each node class.",
		Actions: []string{"iam:CreateInstanceProfile"}, Resources: profileARNs, Conditions: taggedAsProfile,
	},
	{
		Sid: "TagOwnProfiles", Policy: ClusterPolicy, When: ifManagingProfiles,
		Reason:  "IAM checks this when a profile is created with tags.",
		Actions: []string{"iam:TagInstanceProfile"}, Resources: profileARNs, Conditions: appendConditions(taggedAsProfile, ownedProfile...),
	},
	{
		Sid: "ChangeOwnProfiles", Policy: ClusterPolicy, When: ifManagingProfiles,
		Reason:    "The controller adds the role to its profile, and later removes the role and deletes the profile.",
		Actions:   []string{"iam:AddRoleToInstanceProfile", "iam:DeleteInstanceProfile", "iam:RemoveRoleFromInstanceProfile"},
		Resources: profileARNs, Conditions: ownedProfile,
	},
	{
		Sid: "ReadInterruptions", Policy: ClusterPolicy,
		When:    includeIf("unless `OmitInterruptionQueue`", func(s Settings) bool { return s.Queue != "" }),
		Reason:  "Nodes are drained ahead of an interruption.",
		Actions: []string{"sqs:DeleteMessage", "sqs:GetQueueUrl", "sqs:ReceiveMessage"}, Resources: []string{"{queue}"},
	},
	{
		Sid: "DecryptInterruptions", Policy: ClusterPolicy,
		When:    includeIf("the queue has a customer managed key", func(s Settings) bool { return s.QueueKey != "" }),
		Reason:  "SQS decrypts messages with the receiver's permissions.",
		Actions: []string{"kms:Decrypt"}, Resources: []string{"{queueKey}"},
		Conditions: []Condition{newEqualsCondition("kms:ViaService", "sqs.{region}.amazonaws.com")},
	},
	{
		Sid: "UseEBSKeys", Policy: ImagesPolicy, When: ifEBSKeys,
		Reason: "EC2 encrypts volumes with the permissions of the launching principal, not of the node role.",
		Actions: []string{
			"kms:Decrypt", "kms:DescribeKey", "kms:GenerateDataKeyWithoutPlaintext", "kms:ReEncryptFrom", "kms:ReEncryptTo",
		},
		Resources: []string{"{ebsKeys}"}, Conditions: []Condition{viaEC2},
	},
	{
		Sid: "GrantEBSKeys", Policy: ImagesPolicy, When: ifEBSKeys,
		Reason:  "EC2 needs a grant to attach an encrypted volume.",
		Actions: []string{"kms:CreateGrant"}, Resources: []string{"{ebsKeys}"},
		Conditions: []Condition{viaEC2, {"Bool", "kms:GrantIsForAWSResource", []string{"true"}}},
	},
	{
		Sid: "ReadOwnAMIParameters", Policy: ImagesPolicy, Since: karpenter.CustomParametersSince,
		When:    InclusionRule{Text: "`AMIParameters`", Flag: "ami-parameter", predicate: func(s Settings) bool { return len(s.AMIParameters) > 0 }},
		Reason:  "An ssmParameter term references a custom SSM parameter.",
		Actions: []string{"ssm:GetParameter"}, Resources: []string{"{amiParameters}"},
	},
	{
		Sid: "ReplaceOwnRootVolumes", Policy: ImagesPolicy, Since: AllowRootVolumeReplacement.Since, When: ifReplacingRootVolumes,
		Reason:  "AMI drift replaces a node's root volume, once the InPlaceDrift and ReplaceRootVolume gates are on.",
		Actions: rootVolumeActions, Resources: buildEC2ARNs("instance"), Conditions: ownedNode,
	},
	{
		Sid: "UseRootVolumeImages", Policy: ImagesPolicy, Since: AllowRootVolumeReplacement.Since, When: ifReplacingRootVolumes,
		Reason:  "That request references the new image. `AMIOwners` adds the condition.",
		Actions: rootVolumeActions, Resources: []string{"arn:{partition}:ec2:{region}::image/*"},
		Conditions: []Condition{newEqualsCondition("ec2:Owner", "{amiOwners}")},
	},
	{
		Sid: "CreateRootVolumes", Policy: ImagesPolicy, Since: AllowRootVolumeReplacement.Since, When: ifReplacingRootVolumes,
		Reason:  "It creates a volume. As in Karpenter's own policy, no tag is required for this resource.",
		Actions: rootVolumeActions, Resources: buildEC2ARNs("volume"),
	},
	{
		Sid: "CreateTaggedRootVolumeTasks", Policy: ImagesPolicy, Since: AllowRootVolumeReplacement.Since, When: ifReplacingRootVolumes,
		Reason:  "It creates a task with the cluster's tags.",
		Actions: rootVolumeActions, Resources: buildEC2ARNs("replace-root-volume-task"), Conditions: taggedAsNode,
	},
	{
		Sid: "TagRootVolumesOnCreation", Policy: ImagesPolicy, Since: AllowRootVolumeReplacement.Since, When: ifReplacingRootVolumes,
		Reason:  "The task and the volume are tagged only at creation.",
		Actions: []string{"ec2:CreateTags"}, Resources: buildEC2ARNs("replace-root-volume-task", "volume"),
		Conditions: appendConditions(taggedAsNode, newEqualsCondition("ec2:CreateAction", "CreateReplaceRootVolumeTask")),
	},
	{
		Sid: "DescribeRootVolumeTasks", Policy: ImagesPolicy, Since: AllowRootVolumeReplacement.Since, When: ifReplacingRootVolumes,
		Reason:  "The controller checks that the image's snapshot is readable, and polls the task.",
		Actions: []string{"ec2:DescribeReplaceRootVolumeTasks", "ec2:DescribeSnapshots"}, Resources: allResources, Conditions: inRegion,
	},
}
