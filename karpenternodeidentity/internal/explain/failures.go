package explain

import (
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

// A Failure is a known error that a program reports with fixed text. The AWS message
// "is not authorized to perform" is parsed as a [Denial] instead.
//
// Patterns are literal strings. Only their letters and digits are compared, ignoring
// case, so quoting, escaping and line wrapping do not affect a match.
type Failure struct {
	// ID is the rule id of the failure's findings. It never changes.
	ID string
	// An entry matches if it contains one of Patterns, one of With if that is set, and none of Without.
	Patterns, With, Without []string
	// Summary describes the failure.
	Summary string
	// Causes are sorted by descending probability.
	Causes []Cause
	// Calls are the requests whose denial produces this failure.
	Calls []permissions.CallID
	// Action is the IAM action that failed, if it is certain.
	Action string
	// CausedBy lists the ids of the failures that explain this one, at any position in the evidence.
	CausedBy []string

	// IsDenial is true if only the denial of one of Calls produces the failure.
	IsDenial bool
	// IsWarning is true if nodes still launch and join, or if healthy clusters also report the failure.
	IsWarning bool
	// Fallback is true if the failure applies only to an entry that matches no earlier failure or denial.
	Fallback bool
	// IsGeneric is true if the message reports a failure without identifying its cause.
	IsGeneric bool
	// HasRoleARN is true if the first ARN in the entry is the misconfigured role.
	HasRoleARN bool
	// OnlyInLastEntry is true if the failure applies only to the last entry of a log.
	OnlyInLastEntry bool
	// UnlessNodesJoin is true if the failure applies only when the evidence contains no node registration.
	UnlessNodesJoin bool
}

// A Cause is one possible reason for a failure. Text and Fix are complete sentences.
type Cause struct {
	Text string
	// Command is the shell command that distinguishes this cause from the others.
	Command string
	Fix     string
	// Rules are the audit's rules that can confirm the cause.
	Rules []string
	// Settings confirm the cause if an audit finding is about one of them.
	Settings []report.Subject
}

// ListFailures returns every known failure. Within one program, the more specific failures come first.
func ListFailures() []Failure {
	return slices.Concat(
		credentialFailures, controllerFailures, nodeFailures, deploymentFailures, launchFailures, autoModeFailures, chartFailures, generalFailures,
	)
}

// Patterns that are not failures, but affect how other matches are interpreted.
var (
	// nodeJoinPatterns are logged by the controller for each node that joins.
	nodeJoinPatterns = newList("registered nodeclaim", "registered machine", "initialized nodeclaim")
	// expectedErrors are the errors that a healthy controller causes.
	expectedErrors = newList(
		"DryRunOperation", "InvalidLaunchTemplateName.NotFoundException", "GetInstanceProfile NoSuchEntity",
		"NoSuchEntityException errorMessage Instance Profile",
	)
	// denialCodes are the AWS error codes and messages for a denied request.
	denialCodes = newList(
		"UnauthorizedOperation", "AccessDenied", "You are not authorized to perform this operation",
		"Encoded authorization failure message", "Access to the resource https",
	)
)

// An operationHint maps the context that the controller adds to an error to an IAM action. It
// identifies the request for errors of AWS SDK v1, which omit the operation.
type operationHint struct {
	Action   string
	Patterns []string
}

// operationHints lists the prefixes with which the controller wraps AWS errors.
var operationHints = []operationHint{
	{"ec2:CreateFleet", newList("creating fleet", "with fleet error(s)")},
	{"ec2:CreateLaunchTemplate", newList("creating launch template")},
	{"ec2:DescribeLaunchTemplates", newList("describing launch templates", "hydrate the AWS launch template cache",
		"listing launch templates", "fetching launch templates")},
	{"ec2:DeleteLaunchTemplate", newList("deleting launch template", "delete launch template")},
	{"ec2:CreateTags", newList("tagging instance", "tagging nodeclaim", "linking tags")},
	{"ec2:TerminateInstances", newList("terminating instance", "terminating cloudprovider instance")},
	{"ec2:DescribeInstances", newList("describing ec2 instances", "listing instances", "describe ec2 instances")},
	{"ec2:DescribeInstanceTypes", newList("describing instance types", "ec2.DescribeInstanceTypes", "ec2 api connectivity")},
	{"ec2:DescribeInstanceTypeOfferings", newList("describing instance type zone offerings")},
	{"ec2:DescribeImages", newList("describing images")},
	{"ec2:DescribeSubnets", newList("describing subnets")},
	{"ec2:DescribeSecurityGroups", newList("describing security groups")},
	{"ec2:DescribeCapacityReservations", newList("listing capacity reservations")},
	{"ec2:DescribeSpotPriceHistory", newList("spot pricing")},
	{"pricing:GetProducts", newList("on-demand pricing")},
	{"ssm:GetParameter", newList("getting ssm parameter")},
	{"eks:DescribeCluster", newList("resolve cluster endpoint")},
	{"iam:ListInstanceProfiles", newList("listing instance profiles")},
	{"iam:GetInstanceProfile", newList("getting instance profile")},
	{"iam:CreateInstanceProfile", newList("creating instance profile")},
	{"iam:AddRoleToInstanceProfile", newList("adding role")},
	{"iam:RemoveRoleFromInstanceProfile", newList("removing role")},
	{"iam:DeleteInstanceProfile", newList("deleting instance profile")},
	{"sqs:GetQueueUrl", newList("fetching queue url")},
	{"sqs:ReceiveMessage", newList("receiving sqs messages", "getting messages from queue")},
	{"sqs:DeleteMessage", newList("deleting messages from sqs queue", "deleting sqs message")},
}

// Commands that several causes share.
const (
	controllerLogCommand = "kubectl logs -n kube-system -l app.kubernetes.io/name=karpenter --tail -1 | karpenter-identity explain -"
	nodeClassCommand     = "kubectl get ec2nodeclasses -o yaml"
	controllerPodCommand = "kubectl describe pods -n kube-system -l app.kubernetes.io/name=karpenter"
	trustPolicyCommand   = "aws iam get-role --role-name ROLE --query Role.AssumeRolePolicyDocument"
	boundaryCommand      = "aws iam get-role --role-name CONTROLLER_ROLE --query Role.PermissionsBoundary"
	accessEntryCommand   = "aws eks describe-access-entry --cluster-name CLUSTER --principal-arn NODE_ROLE_ARN"
	awsAuthCommand       = "kubectl get configmap aws-auth -n kube-system -o yaml"
	nodePolicyCommand    = "aws iam list-attached-role-policies --role-name NODE_ROLE"
	consoleOutputCommand = "aws ec2 get-console-output --latest --output text --instance-id ID"
)

// decodeCommand explains an encoded authorization message.
const decodeCommand = "aws sts decode-authorization-message --encoded-message MESSAGE | karpenter-identity explain -"

// formatCloudTrailCommand returns the command that explains the CloudTrail events named event.
func formatCloudTrailCommand(event string) string {
	return "aws cloudtrail lookup-events --lookup-attributes AttributeKey=EventName,AttributeValue=" + event +
		" --max-items 50 | karpenter-identity explain -"
}

// notIdentityID is the id for errors unrelated to IAM, which EC2 Fleet often lists together with a denial.
const notIdentityID = "not-identity"

// generalFailures are not specific to one program.
var generalFailures = []Failure{
	{
		ID: "endpoint-unreachable", Patterns: networkErrorPatterns, With: newList("amazonaws.com", "operation error", "RequestError"),
		Fallback: true,
		Summary:  "A request never reached AWS, so IAM is not the cause.",
		Causes: []Cause{
			{
				Text:    "The pod has no route to that service's endpoint.",
				Command: "aws ec2 describe-vpc-endpoints --query 'VpcEndpoints[].ServiceName'",
				Fix:     "Add a NAT gateway, or a VPC endpoint for the service.",
			},
			dnsNotReady,
		},
	},
	{
		ID: notIdentityID, Fallback: true, IsWarning: true,
		Patterns: newList(
			"InsufficientInstanceCapacity", "InsufficientCapacityError", "UnfulfillableCapacity", "VcpuLimitExceeded",
			"MaxSpotInstanceCountExceeded", "MaxFleetCountExceeded", "InsufficientFreeAddressesInSubnet", "RequestLimitExceeded",
			"UnsupportedAlias", "PlacementGroupNotFound",
		),
		Summary: "Karpenter failed for a reason unrelated to IAM.",
		Causes: []Cause{{
			Text: "The message is about capacity, a quota, scheduling or a selector of the node class.",
			Fix:  "Follow the quoted message; changing IAM will not help.",
		}},
	},
	{
		ID: "pod-not-scheduled", Patterns: newList("could not schedule pod"), Fallback: true, IsGeneric: true, IsWarning: true,
		Summary: "No NodePool can schedule a pod, for a reason unrelated to IAM.",
		Causes: []Cause{{
			Text:    "The pod's selector or tolerations match no NodePool that is Ready. A NodePool with spec.replicas launches no nodes for pending pods.",
			Command: nodePoolCommand,
			Fix:     "See the reason for each NodePool in the message.", Rules: newList("feature-gate-off", "pool-unsatisfiable", "node-class-missing"),
		}},
	},
	{
		ID: "denial-without-request", Patterns: denialCodes, Fallback: true, IsGeneric: true, Calls: permissions.LaunchCalls,
		Summary: "AWS denied a request, but the message is truncated or does not identify it.",
		Causes: []Cause{
			{
				Text:    "If it was a launch, the controller often lacks iam:PassRole on the node role; the controller's log has the whole message.",
				Command: controllerLogCommand, Fix: "Run explain on the whole message.", Rules: newList("role-not-passable"),
			},
			{
				Text:    "EC2 may have put the action and the policy into an encoded message, which only AWS can read.",
				Command: decodeCommand, Fix: "Run explain on the decoded message.",
			},
		},
	},
	{
		ID: "not-ready", IsGeneric: true, IsWarning: true,
		Patterns: newList(
			"UnhealthyDependents", "ReconcilingDependents", "DependenciesNotReady", "AwaitingReconciliation", "NodeClassNotReady",
			"object is awaiting reconciliation", "ValidationSucceeded=False", "NodeClassReady=False", "nodeclass is not ready",
			"ignoring nodepool, not ready", "failed resolving nodeclass",
		),
		// These are Unknown on healthy objects.
		Without: newList("type: NodeRegistrationHealthy", "type: Consolidatable", "type: Drifted"),
		Summary: "An EC2NodeClass, NodePool or NodeClaim is not Ready, and the message has no reason.",
		Causes: []Cause{{
			Text: "If this persists, a reconciliation step is failing repeatedly. " +
				"AMIsReady=Unknown is often a denied ssm:GetParameter, and InstanceProfileReady=Unknown a denied iam:PassRole or instance profile action.",
			Command: controllerLogCommand, Fix: "Run explain on the controller's log and on the output of: " + nodeClassCommand,
			Rules: newList("role-not-passable", "request-denied"),
		}},
	},
	{
		ID: "listed-not-ready", IsGeneric: true, IsWarning: true,
		Patterns: newList("NAME READY AGE", "NODE READY AGE", "NODES READY AGE", "ROLE READY AGE"), With: newList("False", "Unknown"),
		Summary: "kubectl lists an object that is not Ready, and the table has no reason.",
		Causes: []Cause{{
			Text: "The reason is in the object's conditions.",
			Fix:  "Run: kubectl get ec2nodeclasses,nodepools,nodeclaims -o yaml | karpenter-identity explain -",
		}},
	},
}

var (
	networkErrorPatterns = newList("send request failed", "request send failed", "i/o timeout", "no such host", "connection refused")
	dnsNotReady          = Cause{
		Text:    "The pod cannot resolve DNS names, because CoreDNS waits for a node from Karpenter.",
		Command: "kubectl get pods -n kube-system -l k8s-app=kube-dns", Fix: "Set the Helm value dnsPolicy to Default.",
	}
)

func newList(texts ...string) []string { return texts }
