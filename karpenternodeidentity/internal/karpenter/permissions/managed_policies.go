package permissions

import (
	"slices"
	"strings"
	"sync"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/managedpolicy"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
)

var (
	imagePullActions = RegistryTask.Actions()

	// managedPolicyExcerpts maps common AWS managed policies of node and cluster roles to the statements that a controller or a node
	// requires. None of these policies has a Deny statement.
	managedPolicyExcerpts = map[string][]Statement{
		WorkerPolicy: allowOnAllResources(
			"ec2:DescribeInstances", "ec2:DescribeInstanceTypes", "ec2:DescribeSecurityGroups", "ec2:DescribeSubnets",
			"eks:DescribeCluster", "eks-auth:AssumeRoleForPodIdentity"),
		launch.AutoModeWorkerPolicy: allowOnAllResources("eks-auth:AssumeRoleForPodIdentity"),
		CNIPolicy: append(
			allowOnAllResources(slices.Concat(IPv4Actions, cniReadActions)...), allowInterfaceTagging(Wildcard, Wildcard)),
		RegistryPolicy:                                 allowOnAllResources(imagePullActions...),
		"AmazonEC2ContainerRegistryReadOnly":           allowOnAllResources(imagePullActions...),
		"AmazonEC2ContainerRegistryPowerUser":          allowOnAllResources(imagePullActions...),
		"AmazonEC2ContainerRegistryFullAccess":         allowOnAllResources("ecr:*"),
		"AmazonElasticContainerRegistryPublicReadOnly": allowOnAllResources("ecr-public:GetAuthorizationToken"),
		SSMPolicy: allowOnAllResources(SSMParameterActions...),
		"CloudWatchAgentServerPolicy": append(allowOnAllResources("ec2:DescribeTags"),
			Statement{Actions: []string{"ssm:GetParameter"}, Resources: []string{"arn:*:ssm:*:*:parameter/AmazonCloudWatch-*"}}),
		"AWSXrayWriteOnlyAccess":   allowOnAllResources("xray:PutTraceSegments"),
		"AWSXRayDaemonWriteAccess": allowOnAllResources("xray:PutTraceSegments"),
		"AdministratorAccess":      allowOnAllResources("*"),

		launch.ComputePolicy: buildComputePolicyStatements(),
		"AmazonEKSClusterPolicy": allowOnAllResources(
			"ec2:CreateTags", "ec2:DescribeInstances", "ec2:DescribeNetworkInterfaces", "ec2:DescribeSecurityGroups",
			"ec2:DescribeSubnets", "kms:DescribeKey"),
	}
)

func allowOnAllResources(actions ...string) []Statement {
	return []Statement{{Actions: actions, Resources: allResources}}
}

// loadRequiredActions returns the set of all controller and node actions, in lowercase.
var loadRequiredActions = sync.OnceValue(func() map[string]bool {
	required := map[string]bool{}
	add := func(actions []string) {
		for _, action := range actions {
			required[strings.ToLower(action)] = true
		}
	}
	for _, c := range calls {
		add(c.actions)
	}
	for _, task := range tasks {
		add(task.Actions())
	}
	add(slices.Concat(IPv6Actions, cniReadActions, SSMParameterActions, []string{GetParametersByPath}))
	return required
})

// ListRequiredActions returns every action that a controller or a node calls, in lowercase and sorted.
func ListRequiredActions() []string { return document.SortedKeys(loadRequiredActions()) }

// ApproximateManagedPolicy returns an approximation of a managed policy whose document is not in the input. For a policy in
// managedPolicyExcerpts, it is that excerpt. For another AWS managed policy, it records only which required actions the policy cannot
// allow. Any other policy is marked Unreadable.
func ApproximateManagedPolicy(arn string) iam.Policy {
	name := iam.BaseName(arn)
	path, exists := managedpolicy.LookupPath(name)
	if !exists || !strings.HasSuffix(arn, ":iam::aws:policy/"+path+name) || managedpolicy.HasDeny(name) {
		return iam.Policy{Name: arn, Unreadable: true}
	}
	statements, hasExcerpt := managedPolicyExcerpts[name]
	if !hasExcerpt {
		return iam.Policy{Name: arn, IsCompleteFor: func(action string) bool { return !managedpolicy.MayAllow(name, action) }}
	}
	policy, _ := iam.Parse(name, BuildDocument(statements)) // The excerpts are always valid.
	policy.IsCompleteFor = func(action string) bool { return loadRequiredActions()[action] }
	return policy
}
