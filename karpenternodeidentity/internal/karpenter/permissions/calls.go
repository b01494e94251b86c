package permissions

// Purpose is the feature or configuration for which the controller sends a request. Its value completes the phrase "needed for ...".
type Purpose string

// The purposes.
const (
	Always                Purpose = ""
	RoleMode              Purpose = "node classes with spec.role"
	Queue                 Purpose = "the interruption queue"
	QueueKey              Purpose = "a queue with a customer managed KMS key"
	Spot                  Purpose = "Spot instances"
	SpotRole              Purpose = "an account's first Spot launch"
	CapacityReservations  Purpose = "capacity reservations"
	PlacementGroups       Purpose = "placement groups"
	ZonalShifts           Purpose = "zonal shift"
	Snapshots             Purpose = "volumes created from a snapshot"
	SharedSubnets         Purpose = "subnets of another account"
	EBSKey                Purpose = "an EBS key"
	CustomParameter       Purpose = "an AMI parameter"
	AL2023Alias           Purpose = "the al2023 alias"
	AL2Alias              Purpose = "the al2 alias"
	BottlerocketAlias     Purpose = "the bottlerocket alias"
	WindowsAlias          Purpose = "the windows aliases"
	Reboot                Purpose = "reboots by node repair"
	RootVolumeReplacement Purpose = "root volume replacement"
	ReservationMigration  Purpose = "migration into capacity reservations"
	PreviousProfile       Purpose = "a node class that changes from spec.instanceProfile to spec.role"
	LegacyResources       Purpose = "resources created by an earlier release"
)

// Effect is the impact of a denied request.
type Effect struct {
	// Blocks is true if the denial prevents startup, launch, node registration or deletion.
	Blocks bool
	// Symptom describes the failure that the user observes, as a sentence.
	Symptom string
}

var (
	startupFailure   = Effect{true, "The controller exits at start-up."}
	classNotReady    = Effect{true, "Node classes never become Ready, so no node launches."}
	amiLookupFailure = Effect{true, `No node launches, and the log contains only "failed to discover AMIs for alias" (or "any AMIs").`}
	templateFailure  = Effect{
		true,
		`No node launches: the node class reports "CreateLaunchTemplateAuthCheckFailed", or the log contains "UnauthorizedOperation".`,
	}
	fleetFailure = Effect{
		true,
		`No node launches: the node class reports "CreateFleetAuthCheckFailed", or the log contains "UnauthorizedOperation".`,
	}
	runInstancesFailure = Effect{
		true,
		`No node launches: the node class reports "RunInstancesAuthCheckFailed", or the log contains "UnauthorizedOperation".`,
	}
	launchFailure        = Effect{true, `Those launches fail with "UnauthorizedOperation".`}
	profileFailure       = Effect{true, `The node class remains at InstanceProfileReady=Unknown, and the log contains "creating instance profile".`}
	classDeletionFailure = Effect{true, "A deleted node class stays in Terminating, and the deletion of its stack hangs."}
	ebsKeyFailure        = Effect{
		true,
		`Instances terminate right after launch, with "Client.InternalError" or "Client.InvalidKMSKey.InvalidState".`,
	}
	interruptionFailure = Effect{false, "Nodes are interrupted without being drained."}
	stalePrices         = Effect{false, "The controller selects instance types by its static, built-in prices."}
	taggingFailure      = Effect{false, "Instances keep running without their Name and nodeclaim tags."}

	rootVolumeFailure = Effect{false, "AMI drift replaces the whole node instead of its root volume."}
	migrationFailure  = Effect{false, `Nodes stay on-demand, and the node class has the event "CapacityReservationMigrationFailed".`}
)

// CallID identifies an entry of the call table. An ID is never changed or reused.
type CallID string

// A call is an entry of the call table. It represents one request for each pair of action and resource.
type call struct {
	id                 CallID
	actions, resources []string
	since, before      int // Minor releases; before is 0 if the newest release sends the call.
	purpose            Purpose
	unless             func(Scenario) bool
	tags               tagMode
	context            map[string]string
	effect             Effect
}

// tagMode specifies which of Karpenter's tags a request and its resource have.
type tagMode int

const (
	unknownTags        tagMode = iota // The resource's tags are unknown.
	newNode                           // The launch tags, in the request.
	newTemplate                       // The launch tags, in the request, with one additional tag in 1.0.
	mockSubnet                        // No tags: the dry run uses a nonexistent subnet.
	mockTemplate                      // The launch tags, in a dry run with a nonexistent launch template.
	existingNode                      // The launch tags, on the resource.
	registrationTags                  // The Name and NodeClaim tags, added to an existing instance.
	backfillTags                      // The cluster name tag, added to an instance launched before 1.0.
	absentProfile                     // No tags: the profile does not exist.
	newProfile                        // The profile tags, in the request.
	profileBeingTagged                // The profile tags, in the request and on the resource.
	existingProfile                   // The profile tags, on the resource.
)

// hasLaunchTags reports whether the request or its resource has the launch tags.
func (t tagMode) hasLaunchTags() bool {
	return t == newNode || t == newTemplate || t == existingNode || t.isMock()
}

// isMock reports whether the resource is a nonexistent one that the dry run uses.
func (t tagMode) isMock() bool { return t == mockTemplate || t == mockSubnet }

// isProfile reports whether the resource is an instance profile.
func (t tagMode) isProfile() bool {
	return t == absentProfile || t == newProfile || t == profileBeingTagged || t == existingProfile
}

const (
	ec2ARNPrefix             = "arn:{partition}:ec2:{region}:{account}:"
	instanceARN              = ec2ARNPrefix + "instance/i-{id}"
	launchTemplateARN        = ec2ARNPrefix + "launch-template/lt-{id}"
	imageARN                 = "arn:{partition}:ec2:{region}::image/ami-{id}"
	publicParameterARNPrefix = "arn:{partition}:ssm:{region}::parameter/aws/service/"
	profileARNPrefix         = "arn:{partition}:iam::{account}:instance-profile/"
	profilePathARNPrefix     = profileARNPrefix + "karpenter/{region}/{cluster}/"
	rootProfileARN           = profileARNPrefix + "{cluster}_{id}"
	pathProfileARN           = profilePathARNPrefix + "{id}/{cluster}_{id}"
)

func newCreateActionContext(action string) map[string]string {
	return map[string]string{"ec2:CreateAction": action}
}

func validatesWithoutMocks(s Scenario) bool { return !s.Version.ValidatesWithMocks() }

func skipsProfileCleanup(s Scenario) bool { return !s.Version.CleansUpProfiles(s.IsolatedVPC) }

// calls is the call table: the controller's AWS requests, and the authorization checks that AWS performs on its behalf. It is derived
// from the controller's source, never from [Statements]. The comments name packages under pkg/ of aws/karpenter-provider-aws.
var calls = []call{
	// operator, providers/instancetype
	{
		id: "describe-instance-types", actions: []string{"ec2:DescribeInstanceTypes", "ec2:DescribeInstanceTypeOfferings"},
		resources: []string{"*"}, effect: startupFailure,
	},
	{
		id:      "describe-cluster",
		actions: []string{"eks:DescribeCluster"}, resources: []string{"arn:{partition}:eks:{region}:{account}:cluster/{cluster}"},
		effect: Effect{
			true,
			`The controller exits at start-up or, if settings.clusterEndpoint is set, AL2023 node classes report "Failed to detect the cluster CIDR".`,
		},
	},
	{
		id:      "read-zonal-shift",
		actions: []string{"arc-zonal-shift:GetManagedResource"}, resources: []string{"*"},
		since: 12, purpose: ZonalShifts, effect: startupFailure,
		context: map[string]string{"arc-zonal-shift:ResourceIdentifier": "arn:{partition}:eks:{region}:{account}:cluster/{cluster}"},
	},

	// providers/{amifamily,subnet,securitygroup,capacityreservation,placementgroup,ssm}
	{
		id: "describe-class-inputs", actions: []string{"ec2:DescribeImages", "ec2:DescribeSubnets", "ec2:DescribeSecurityGroups"},
		resources: []string{"*"}, effect: classNotReady,
	},
	{
		id: "describe-reservations", actions: []string{"ec2:DescribeCapacityReservations"},
		resources: []string{"*"}, since: 3, purpose: CapacityReservations, effect: classNotReady,
	},
	{
		id: "describe-placement-groups", actions: []string{"ec2:DescribePlacementGroups"},
		resources: []string{"*"}, since: 11, purpose: PlacementGroups, effect: classNotReady,
	},
	{
		id: "read-al2023-alias", actions: []string{"ssm:GetParameter"},
		resources: []string{publicParameterARNPrefix + "eks/optimized-ami/{id}/amazon-linux-2023/x86_64/standard/recommended/image_id"},
		purpose:   AL2023Alias, effect: amiLookupFailure,
	},
	{
		id: "read-al2-alias", actions: []string{"ssm:GetParameter"},
		resources: []string{publicParameterARNPrefix + "eks/optimized-ami/{id}/amazon-linux-2/recommended/image_id"},
		purpose:   AL2Alias, effect: amiLookupFailure,
	},
	{
		id: "read-bottlerocket-alias", actions: []string{"ssm:GetParameter"},
		resources: []string{publicParameterARNPrefix + "bottlerocket/{id}/{id}/{id}/image_id"},
		purpose:   BottlerocketAlias, effect: amiLookupFailure,
	},
	{
		id: "read-windows-alias", actions: []string{"ssm:GetParameter"},
		resources: []string{publicParameterARNPrefix + "ami-windows-latest/{id}/image_id"}, purpose: WindowsAlias, effect: amiLookupFailure,
	},
	{
		id:      "read-ami-parameter",
		actions: []string{"ssm:GetParameter"}, resources: []string{"{amiParameters}"}, since: 4, purpose: CustomParameter,
		effect: Effect{true, "The node class finds no AMI and never becomes Ready."},
	},

	// providers/pricing
	{
		id: "read-spot-prices", actions: []string{"ec2:DescribeSpotPriceHistory"},
		resources: []string{"*"}, effect: stalePrices,
	},
	{
		id:      "read-on-demand-prices",
		actions: []string{"pricing:GetProducts"}, resources: []string{"*"}, effect: stalePrices,
		unless: func(s Scenario) bool { return s.IsolatedVPC },
	},

	// providers/launchtemplate, controllers/nodeclass
	{
		id: "describe-templates", actions: []string{"ec2:DescribeLaunchTemplates"},
		resources: []string{"*"}, before: 16, effect: Effect{true, "The controller cannot look up launch templates, so no node launches."},
	},
	// From 1.16 a launch creates its template without a lookup, and only the clean-up lists templates.
	{
		id: "list-templates", actions: []string{"ec2:DescribeLaunchTemplates"},
		resources: []string{"*"}, since: 16, effect: classDeletionFailure,
	},
	{
		id: "create-template", actions: []string{"ec2:CreateLaunchTemplate"},
		resources: []string{ec2ARNPrefix + "launch-template/*"}, tags: newTemplate, effect: templateFailure,
	},
	{
		id:      "tag-new-template",
		actions: []string{"ec2:CreateTags"}, resources: []string{ec2ARNPrefix + "launch-template/*"}, tags: newTemplate,
		context: newCreateActionContext("CreateLaunchTemplate"), effect: templateFailure,
	},
	{
		id: "delete-template", actions: []string{"ec2:DeleteLaunchTemplate"},
		resources: []string{launchTemplateARN}, tags: existingNode, effect: classDeletionFailure,
	},
	// The dry run of these releases uses a nonexistent launch template. Its tags are inferred.
	{
		id: "fleet-absent-template", actions: []string{"ec2:CreateFleet"},
		resources: []string{ec2ARNPrefix + "launch-template/*"}, since: 3, before: 7,
		tags: mockTemplate, unless: validatesWithoutMocks, effect: fleetFailure,
	},
	// It also uses nonexistent subnets. That EC2 authorizes the request against them is inferred.
	{
		id: "fleet-absent-subnet", actions: []string{"ec2:CreateFleet"},
		resources: []string{ec2ARNPrefix + "subnet/subnet-{id}"}, since: 3, before: 7,
		tags: mockSubnet, unless: validatesWithoutMocks, effect: fleetFailure,
	},

	// providers/instance. A fleet launches instances with its caller's permissions, so RunInstances is authorized too.
	{
		id: "fleet-new-resources", actions: []string{"ec2:CreateFleet"},
		resources: []string{ec2ARNPrefix + "fleet/*", ec2ARNPrefix + "instance/*", ec2ARNPrefix + "volume/*"}, tags: newNode, effect: fleetFailure,
	},
	{
		id:        "tag-fleet-resources",
		actions:   []string{"ec2:CreateTags"},
		resources: []string{ec2ARNPrefix + "fleet/*", ec2ARNPrefix + "instance/*", ec2ARNPrefix + "volume/*"}, tags: newNode,
		context: newCreateActionContext("CreateFleet"), effect: fleetFailure,
	},
	{
		id: "fleet-template", actions: []string{"ec2:CreateFleet"},
		resources: []string{launchTemplateARN}, tags: existingNode, effect: fleetFailure,
	},
	{
		id: "fleet-inputs", actions: []string{"ec2:CreateFleet"},
		resources: []string{imageARN, ec2ARNPrefix + "subnet/subnet-{id}"}, effect: fleetFailure,
	},
	{
		id:        "run-new-resources",
		actions:   []string{"ec2:RunInstances"},
		resources: []string{ec2ARNPrefix + "instance/*", ec2ARNPrefix + "volume/*", ec2ARNPrefix + "network-interface/*"},
		tags:      newNode, effect: runInstancesFailure,
	},
	{
		id:        "tag-run-resources",
		actions:   []string{"ec2:CreateTags"},
		resources: []string{ec2ARNPrefix + "instance/*", ec2ARNPrefix + "volume/*", ec2ARNPrefix + "network-interface/*"},
		tags:      newNode, context: newCreateActionContext("RunInstances"), effect: runInstancesFailure,
	},
	{
		id: "run-template", actions: []string{"ec2:RunInstances"},
		resources: []string{launchTemplateARN}, tags: existingNode, effect: runInstancesFailure,
	},
	{
		id: "run-inputs", actions: []string{"ec2:RunInstances"},
		resources: []string{imageARN, ec2ARNPrefix + "subnet/subnet-{id}", ec2ARNPrefix + "security-group/sg-{id}"}, effect: runInstancesFailure,
	},
	{
		id: "run-snapshot", actions: []string{"ec2:RunInstances"},
		resources: []string{"arn:{partition}:ec2:{region}::snapshot/snap-{id}"}, purpose: Snapshots, effect: launchFailure,
	},
	{
		id:        "launch-shared-subnet",
		actions:   []string{"ec2:CreateFleet", "ec2:RunInstances"},
		resources: []string{"arn:{partition}:ec2:{region}:{otherAccount}:subnet/subnet-{id}"},
		purpose:   SharedSubnets, effect: launchFailure,
	},
	{
		id: "run-reservation", actions: []string{"ec2:RunInstances"},
		resources: []string{ec2ARNPrefix + "capacity-reservation/cr-{id}"}, since: 3, purpose: CapacityReservations, effect: launchFailure,
	},
	{
		id: "launch-placement-group", actions: []string{"ec2:CreateFleet", "ec2:RunInstances"},
		resources: []string{ec2ARNPrefix + "placement-group/{id}"}, since: 11, purpose: PlacementGroups, effect: launchFailure,
	},
	{
		id: "run-spot-request", actions: []string{"ec2:RunInstances"},
		resources: []string{ec2ARNPrefix + "spot-instances-request/*"}, tags: newNode, purpose: Spot, effect: launchFailure,
	},
	{
		id:      "tag-spot-request",
		actions: []string{"ec2:CreateTags"}, resources: []string{ec2ARNPrefix + "spot-instances-request/*"}, tags: newNode,
		context: newCreateActionContext("RunInstances"), purpose: Spot, effect: launchFailure,
	},
	{
		id:      "create-spot-role",
		actions: []string{"iam:CreateServiceLinkedRole"}, purpose: SpotRole,
		resources: []string{"arn:{partition}:iam::{account}:role/aws-service-role/spot.amazonaws.com/AWSServiceRoleForEC2Spot"},
		context:   map[string]string{"iam:AWSServiceName": "spot.amazonaws.com"},
		effect: Effect{
			false,
			`Unless the account has the role, Spot launches fail with "AuthFailure.ServiceLinkedRoleCreationNotPermitted".`,
		},
	},
	{
		id:      "pass-role",
		actions: []string{"iam:PassRole"}, resources: []string{"{nodeRoles}"}, effect: runInstancesFailure,
		context: map[string]string{"iam:PassedToService": "ec2.amazonaws.com"},
	},
	{
		id:      "pass-role-china",
		actions: []string{"iam:PassRole"}, resources: []string{"{nodeRoles}"}, effect: runInstancesFailure,
		context: map[string]string{"iam:PassedToService": "ec2.amazonaws.com.cn"},
		unless:  func(s Scenario) bool { return s.Partition != "aws-cn" },
	},
	{
		id:        "use-ebs-key",
		actions:   []string{"kms:GenerateDataKeyWithoutPlaintext", "kms:Decrypt", "kms:DescribeKey", "kms:ReEncryptFrom", "kms:ReEncryptTo"},
		resources: []string{"{ebsKeys}"}, purpose: EBSKey, effect: ebsKeyFailure,
		context: map[string]string{"kms:ViaService": "ec2.{region}.amazonaws.com", "kms:CallerAccount": "{account}"},
	},
	{
		id:      "grant-ebs-key",
		actions: []string{"kms:CreateGrant"}, resources: []string{"{ebsKeys}"}, purpose: EBSKey, effect: ebsKeyFailure,
		context: map[string]string{
			"kms:ViaService": "ec2.{region}.amazonaws.com", "kms:CallerAccount": "{account}", "kms:GrantIsForAWSResource": "true",
		},
	},
	{
		id: "describe-instances", actions: []string{"ec2:DescribeInstances"},
		resources: []string{"*"}, effect: Effect{true, "The controller cannot track or terminate the instances that it launched."},
	},
	{
		id: "terminate-instance", actions: []string{"ec2:TerminateInstances"},
		resources: []string{instanceARN}, tags: existingNode,
		effect: Effect{true, "Deleted nodes keep running, and their NodeClaims stay in Terminating."},
	},
	{
		id: "reboot-instance", actions: []string{"ec2:RebootInstances"},
		resources: []string{instanceARN}, tags: existingNode, since: 15, purpose: Reboot,
		effect: Effect{false, "Unhealthy nodes are not rebooted."},
	},
	{
		id: "migrate-instance", actions: []string{"ec2:ModifyInstanceCapacityReservationAttributes"},
		resources: []string{instanceARN}, tags: existingNode, since: 16, purpose: ReservationMigration, effect: migrationFailure,
	},
	{
		id: "migrate-into-reservation", actions: []string{"ec2:ModifyInstanceCapacityReservationAttributes"},
		resources: []string{ec2ARNPrefix + "capacity-reservation/cr-{id}"}, since: 16,
		purpose: ReservationMigration, effect: migrationFailure,
	},

	// providers/rootvolume
	{
		id: "describe-root-volume-tasks", actions: []string{"ec2:DescribeReplaceRootVolumeTasks", "ec2:DescribeSnapshots"},
		resources: []string{"*"}, since: 16, purpose: RootVolumeReplacement, effect: rootVolumeFailure,
	},
	{
		id: "replace-root-volume", actions: []string{"ec2:CreateReplaceRootVolumeTask"},
		resources: []string{instanceARN}, tags: existingNode, since: 16, purpose: RootVolumeReplacement, effect: rootVolumeFailure,
	},
	{
		id: "create-root-volume", actions: []string{"ec2:CreateReplaceRootVolumeTask"},
		resources: []string{imageARN, ec2ARNPrefix + "volume/*"}, since: 16, purpose: RootVolumeReplacement, effect: rootVolumeFailure,
	},
	{
		id: "create-root-volume-task", actions: []string{"ec2:CreateReplaceRootVolumeTask"},
		resources: []string{ec2ARNPrefix + "replace-root-volume-task/*"}, tags: newNode,
		since: 16, purpose: RootVolumeReplacement, effect: rootVolumeFailure,
	},
	{
		id: "tag-root-volume-task", actions: []string{"ec2:CreateTags"},
		resources: []string{ec2ARNPrefix + "replace-root-volume-task/*", ec2ARNPrefix + "volume/*"},
		tags:      newNode, context: newCreateActionContext("CreateReplaceRootVolumeTask"),
		since: 16, purpose: RootVolumeReplacement, effect: rootVolumeFailure,
	},

	// controllers/nodeclaim/tagging
	{
		id: "name-instance", actions: []string{"ec2:CreateTags"},
		resources: []string{instanceARN}, tags: registrationTags, effect: taggingFailure,
	},
	{
		id: "tag-old-instance", actions: []string{"ec2:CreateTags"},
		resources: []string{instanceARN}, tags: backfillTags, purpose: LegacyResources, effect: taggingFailure,
	},

	// controllers/interruption, providers/sqs
	{
		id:      "describe-instance-status",
		actions: []string{"ec2:DescribeInstanceStatus"}, resources: []string{"*"}, since: 12,
		effect: Effect{
			false,
			`The log contains "ec2:DescribeInstanceStatus permission is not allowed" once, and status checks stay off until a restart.`,
		},
	},
	{
		id: "find-queue-at-start", actions: []string{"sqs:GetQueueUrl"},
		resources: []string{"{queue}"}, before: 4, purpose: Queue, effect: startupFailure,
	},
	{
		id: "find-queue", actions: []string{"sqs:GetQueueUrl"},
		resources: []string{"{queue}"}, since: 4, purpose: Queue, effect: interruptionFailure,
	},
	{
		id: "receive-message", actions: []string{"sqs:ReceiveMessage"},
		resources: []string{"{queue}"}, purpose: Queue, effect: interruptionFailure,
	},
	{
		id: "delete-message", actions: []string{"sqs:DeleteMessage"},
		resources: []string{"{queue}"}, purpose: Queue,
		effect: Effect{false, "Each interruption message is handled again until it expires."},
	},
	{
		id:      "decrypt-message",
		actions: []string{"kms:Decrypt"}, resources: []string{"{queueKey}"}, purpose: QueueKey, effect: interruptionFailure,
		context: map[string]string{"kms:ViaService": "sqs.{region}.amazonaws.com", "kms:CallerAccount": "{account}"},
	},

	// providers/instanceprofile, controllers/nodeclass/garbagecollection. IAM authorizes a request for a nonexistent profile against
	// the root path.
	{
		id: "list-profiles", actions: []string{"iam:ListInstanceProfiles"},
		resources: []string{profilePathARNPrefix, profilePathARNPrefix + "{id}/"}, unless: skipsProfileCleanup, effect: classDeletionFailure,
	},
	{
		id: "probe-profile", actions: []string{"iam:GetInstanceProfile"},
		resources: []string{rootProfileARN}, tags: absentProfile, unless: skipsProfileCleanup, effect: classDeletionFailure,
	},
	{
		id: "find-profile", actions: []string{"iam:GetInstanceProfile"},
		resources: []string{rootProfileARN}, tags: absentProfile, purpose: RoleMode, effect: profileFailure,
	},
	// controllers/nodeclass/instanceprofile.go first reads the role of the profile in the EC2NodeClass's status.
	{
		id: "read-former-profile", actions: []string{"iam:GetInstanceProfile"},
		resources: []string{"{formerProfile}"}, since: 7, purpose: PreviousProfile,
		effect: Effect{true, `The node class keeps its old profile, and the log contains "getting instance profile".`},
	},
	{
		id: "create-profile", actions: []string{"iam:CreateInstanceProfile"},
		resources: []string{"{profile}"}, tags: newProfile, purpose: RoleMode, effect: profileFailure,
	},
	{
		id: "tag-profile", actions: []string{"iam:TagInstanceProfile"},
		resources: []string{"{profile}"}, tags: profileBeingTagged, purpose: RoleMode, effect: profileFailure,
	},
	{
		id: "fill-profile", actions: []string{"iam:GetInstanceProfile", "iam:AddRoleToInstanceProfile"},
		resources: []string{"{profile}"}, tags: existingProfile, purpose: RoleMode, effect: profileFailure,
	},
	{
		id: "delete-profile", actions: []string{"iam:RemoveRoleFromInstanceProfile", "iam:DeleteInstanceProfile"},
		resources: []string{"{profile}"}, tags: existingProfile, purpose: RoleMode, effect: classDeletionFailure,
	},
	{
		id:        "delete-old-profile",
		actions:   []string{"iam:GetInstanceProfile", "iam:RemoveRoleFromInstanceProfile", "iam:DeleteInstanceProfile"},
		resources: []string{rootProfileARN}, tags: existingProfile, since: 7, purpose: LegacyResources, effect: classDeletionFailure,
		unless: func(s Scenario) bool { return !s.RoleMode },
	},
}
