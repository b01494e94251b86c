package permissions

import (
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// Task is a group of requests that a node makes with its own role.
type Task struct {
	// Name completes the phrase "the ... permissions".
	Name string
	// Symptom describes the failure that the user observes if one of the requests is denied, as a sentence.
	Symptom string
	// Policy is the name of the AWS managed policy that allows the requests, or "".
	Policy string

	// requests lists the actions with their resource patterns.
	requests []taskRequest
}

type taskRequest struct{ actions, resources []string }

const (
	repositoryARN       = "arn:{partition}:ecr:{region}:{id}:repository/{name}"
	networkInterfaceARN = ec2ARNPrefix + "network-interface/eni-{id}"
	registrationSymptom = `Nodes start but never join: NodeClaims report "Node not registered with cluster".`
	cniSymptom          = "Unless the VPC CNI has its own IAM role, nodes stay NotReady and pods get no IP address."
)

// The tasks.
var (
	WorkerTask = Task{"worker", registrationSymptom, WorkerPolicy, []taskRequest{{[]string{"ec2:DescribeInstances"}, allResources}}}
	// ClusterTask does not apply to AL2023, whose nodeadm has no EKS client.
	ClusterTask  = Task{"worker", registrationSymptom, WorkerPolicy, []taskRequest{{[]string{"eks:DescribeCluster"}, []string{ClusterARN}}}}
	RegistryTask = Task{
		"registry", `Nodes stay NotReady, with aws-node and kube-proxy in "ImagePullBackOff".`, RegistryPolicy,
		[]taskRequest{
			{[]string{"ecr:GetAuthorizationToken"}, allResources},
			{[]string{"ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"}, []string{repositoryARN}},
		},
	}
	PodIdentityTask = Task{
		"Pod Identity", "Pods that use EKS Pod Identity get no credentials on these nodes.", WorkerPolicy,
		[]taskRequest{{[]string{"eks-auth:AssumeRoleForPodIdentity"}, []string{ClusterARN}}},
	}
	IPv4Task = Task{"IPv4", cniSymptom, CNIPolicy, []taskRequest{
		{[]string{"ec2:AssignPrivateIpAddresses", "ec2:UnassignPrivateIpAddresses"}, []string{networkInterfaceARN}},
		{
			[]string{"ec2:CreateNetworkInterface"},
			[]string{ec2ARNPrefix + "network-interface/*", ec2ARNPrefix + "subnet/subnet-{id}", ec2ARNPrefix + "security-group/sg-{id}"},
		},
		{[]string{"ec2:AttachNetworkInterface", "ec2:DetachNetworkInterface"}, []string{networkInterfaceARN, instanceARN}},
		{[]string{"ec2:ModifyNetworkInterfaceAttribute", "ec2:DeleteNetworkInterface", "ec2:CreateTags"}, []string{networkInterfaceARN}},
		{[]string{"ec2:DescribeNetworkInterfaces", "ec2:DescribeSubnets"}, allResources},
	}}
	IPv6Task = Task{"IPv6", cniSymptom, "", []taskRequest{
		{[]string{AssignIPv6}, []string{networkInterfaceARN}},
		{[]string{"ec2:DescribeNetworkInterfaces"}, allResources},
	}}

	tasks = []Task{WorkerTask, ClusterTask, RegistryTask, PodIdentityTask, IPv4Task, IPv6Task}
)

// Actions returns the task's actions.
func (t Task) Actions() []string {
	var actions []string
	for _, r := range t.requests {
		actions = append(actions, r.actions...)
	}
	return actions
}

// Requests returns the task's requests on a node in p. id is used for every resource ID that AWS assigns.
func (t Task) Requests(p ClusterEnvironment, id string) []Request {
	idReplacer := strings.NewReplacer("{id}", id, "{name}", symbolic.NewOpaque("image", ""))
	var requests []Request
	for _, entry := range t.requests {
		for _, action := range entry.actions {
			values := map[string][]string{"aws:RequestedRegion": {p.Region}, "aws:ViaAWSService": {"false"}}
			if strings.HasPrefix(action, "ec2:") {
				values["ec2:Region"] = []string{p.Region}
			}
			for _, pattern := range entry.resources {
				resource := p.ExpandPattern(idReplacer.Replace(pattern))
				isAbsent := func(key string) bool { return nodeLacksKey(action, resource, key) }
				requests = append(requests, Request{
					Request: iam.Request{Action: action, Resource: resource, Context: iam.Context{Values: values, IsAbsent: isAbsent}},
					Effect:  Effect{Blocks: true, Symptom: t.Symptom},
				})
			}
		}
	}
	return requests
}

func nodeLacksKey(action, resource, key string) bool {
	switch {
	case slices.Contains([]string{"ec2:roledelivery", "ec2:sourceinstancearn"}, key): // Instance credentials add these keys.
		return false
	case strings.HasPrefix(key, "aws:calledvia"):
		return true
	case strings.HasPrefix(key, "aws:requesttag/") || key == "aws:tagkeys":
		return action != "ec2:CreateTags" && action != "ec2:CreateNetworkInterface"
	case isTagKey(key):
		return resource == "*"
	}
	return lacksKey(action, ParseResourceType(resource), key)
}

// BuildNodeStatements returns statements that allow the node actions, on the same resources as the AWS managed policies.
func BuildNodeStatements(p ClusterEnvironment, actions []string) []Statement {
	const createTags = "ec2:CreateTags"
	statements := allowOnAllResources(slices.DeleteFunc(slices.Clone(actions), func(action string) bool { return action == createTags })...)
	if slices.Contains(actions, createTags) {
		statements = append(statements, allowInterfaceTagging(p.Partition, p.Region))
	}
	return statements
}
