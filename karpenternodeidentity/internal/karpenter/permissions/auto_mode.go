package permissions

import (
	"cmp"
	"strings"
	"sync"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
)

// sessionClusterVariable is the IAM policy variable for the cluster name in the caller's session tags.
const sessionClusterVariable = "${aws:PrincipalTag/" + launch.AutoModeSessionTag + "}"

// policyValueEscaper escapes the wildcard and variable characters in an IAM condition value.
var policyValueEscaper = strings.NewReplacer("*", "${*}", "?", "${?}", "$", "${$}")

// BuildAutoModeLaunchStatement returns a statement that allows launches with Auto Mode's tags and tagKeys, and no other tags. If cluster is empty,
// the statement uses the cluster name in the caller's session tags.
func BuildAutoModeLaunchStatement(cluster string, tagKeys []string) Statement {
	keys := []string{launch.ClusterNameTag, launch.AutoModeClassTag, launch.AutoModePoolTag, launch.ClusterTagPrefix + "*"}
	for _, key := range tagKeys {
		keys = append(keys, policyValueEscaper.Replace(key))
	}
	return Statement{
		Actions: []string{"ec2:CreateFleet", "ec2:CreateLaunchTemplate", "ec2:RunInstances"}, Resources: allResources,
		Conditions: []Condition{
			newEqualsCondition("aws:RequestTag/"+launch.ClusterNameTag, cmp.Or(cluster, sessionClusterVariable)),
			newTagExistsCondition("aws:RequestTag/" + launch.AutoModeClassTag),
			newTagExistsCondition("aws:RequestTag/" + launch.AutoModePoolTag),
			{"ForAllValues:StringLike", "aws:TagKeys", keys},
		},
	}
}

// buildComputePolicyStatements returns the statements of version 7 of [launch.ComputePolicy].
func buildComputePolicyStatements() []Statement {
	launchActions := []string{"ec2:CreateFleet", "ec2:RunInstances"}
	allowIf := func(condition Condition, resource string, actions ...string) Statement {
		return Statement{Actions: actions, Resources: []string{resource}, Conditions: []Condition{condition}}
	}
	return []Statement{
		BuildAutoModeLaunchStatement("", nil),
		{Actions: launchActions, Resources: []string{
			"arn:*:ec2:*::image/*", "arn:*:ec2:*:*:subnet/*", "arn:*:ec2:*:*:security-group/*",
			"arn:*:ec2:*:*:capacity-reservation/*", "arn:*:ec2:*:*:placement-group/*",
		}},
		{Actions: []string{"ec2:DescribeCapacityReservations"}, Resources: allResources},
		{Actions: []string{"iam:AddRoleToInstanceProfile"}, Resources: []string{"arn:*:iam::*:instance-profile/eks*"}},
		allowIf(newEqualsCondition("aws:ResourceTag/"+launch.ClusterNameTag, sessionClusterVariable), "arn:*:ec2:*:*:launch-template/*", launchActions...),
		allowIf(newEqualsCondition("ec2:CreateAction", "CreateFleet", "CreateLaunchTemplate", "RunInstances"), Wildcard, "ec2:CreateTags"),
		allowIf(newEqualsCondition("iam:PassedToService", "ec2.amazonaws.com", "ec2.amazonaws.com.cn"), Wildcard, "iam:PassRole"),
		allowIf(newEqualsCondition("iam:AWSServiceName", "spot.amazonaws.com"), Wildcard, "iam:CreateServiceLinkedRole"),
	}
}

// autoModeSymptoms maps each call that the cluster role sends to the symptom of its denial. The EKS service-linked role, which no user
// policy restricts, sends the other calls. This division is inferred from the policies of the two roles.
var autoModeSymptoms = func() map[CallID]string {
	const (
		templateError = `No node launches, and NodeClaims report "Error getting launch template configs".`
		fleetError    = `No node launches, and NodeClaims report "Error creating fleet".`
		unchanged     = ""
	)
	return map[CallID]string{
		"create-template": templateError, "tag-new-template": templateError,
		"fleet-new-resources": fleetError, "tag-fleet-resources": fleetError, "fleet-template": fleetError, "fleet-inputs": fleetError,
		"run-new-resources": fleetError, "tag-run-resources": fleetError, "run-template": fleetError, "run-inputs": fleetError,
		"pass-role": fleetError, "pass-role-china": fleetError, "run-reservation": fleetError,
		"run-spot-request": fleetError, "tag-spot-request": fleetError, "launch-placement-group": fleetError,
		"describe-reservations": unchanged, "use-ebs-key": unchanged, "grant-ebs-key": unchanged,
	}
}()

// AutoModeProfileCall is the ID of the only call that Auto Mode sends and Karpenter does not.
const AutoModeProfileCall = "fill-auto-mode-profile"

// autoModeCalls returns the AWS calls that Auto Mode sends with the cluster role.
var autoModeCalls = sync.OnceValue(func() []call {
	rows := []call{{
		id: AutoModeProfileCall, actions: []string{"iam:AddRoleToInstanceProfile"},
		resources: []string{profileARNPrefix + "eks-{id}"}, purpose: RoleMode,
		effect: Effect{true, `The node class reports "InstanceProfileCreationFailed", and no node launches.`},
	}}
	for _, c := range calls {
		if symptom, sent := autoModeSymptoms[c.id]; sent {
			c.since, c.effect.Symptom = 0, cmp.Or(symptom, c.effect.Symptom)
			rows = append(rows, c)
		}
	}
	return rows
})

// The tasks of an Auto Mode node, whose system components pull no images from ECR.
var (
	AutoModeRegistryTask    = Task{"registry", `Pods with images in ECR stay in "ImagePullBackOff".`, RegistryPolicy, RegistryTask.requests}
	AutoModePodIdentityTask = Task{"Pod Identity", PodIdentityTask.Symptom, launch.AutoModeWorkerPolicy, PodIdentityTask.requests}
)
