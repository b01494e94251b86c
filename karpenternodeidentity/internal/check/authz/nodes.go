package authz

import (
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
)

// TaskDecisions contains the decisions for one task of one node role.
type TaskDecisions struct {
	Node      *discovery.Node
	Task      permissions.Task
	Decisions []Decision
	// Undecided contains the decisions with an unknown outcome whose requests the readable policies alone do not allow.
	Undecided []Decision
}

type taskNeed struct {
	task *permissions.Task
	need Need
}

func (a authorizer) decideNodeTasks() []TaskDecisions {
	var decisions []TaskDecisions
	cniHasRole := a.model.CNIHasRole(a.HostClusterName, a.Source)
	requests := map[*permissions.Task][]permissions.Request{}
	for _, n := range a.Nodes {
		caller := a.newRoleCaller(n.Role, n.Source)
		ipv4, ipv6 := a.classifyCNINeeds(n)
		if cniHasRole {
			ipv4, ipv6 = Unused, Unused
		}
		needs := []taskNeed{
			{&permissions.WorkerTask, Required},
			{&permissions.ClusterTask, classifyDescribeClusterNeed(n)},
			{&permissions.RegistryTask, Required},
			{&permissions.PodIdentityTask, possibleIf(!isWindowsOnly(n))},
			{&permissions.IPv4Task, ipv4},
			{&permissions.IPv6Task, ipv6},
		}
		if a.AutoMode {
			needs = []taskNeed{{&permissions.AutoModeRegistryTask, Possible}, {&permissions.AutoModePodIdentityTask, Possible}}
		}
		for _, entry := range needs {
			if entry.need == Unused {
				continue
			}
			if requests[entry.task] == nil {
				requests[entry.task] = entry.task.Requests(a.ClusterEnvironment(), UnknownID)
			}
			taskDecisions := TaskDecisions{Node: n, Task: *entry.task}
			taskDecisions.addDecisions(caller, requests[entry.task], entry.need)
			decisions = append(decisions, taskDecisions)
		}
	}
	return decisions
}

func (decided *TaskDecisions) addDecisions(caller Caller, requests []permissions.Request, need Need) {
	for _, r := range requests {
		r.Request = caller.addCallerContext(r.Request)
		decision := Decision{Request: r, Verdict: iam.Evaluate(caller.Permissions, r.Request), Need: need}
		decided.Decisions = append(decided.Decisions, decision)
		if decision.Outcome == iam.Unknown && iam.Evaluate(caller.withoutUnreadablePolicies().Permissions, r.Request).Outcome != iam.Allowed {
			decided.Undecided = append(decided.Undecided, decision)
		}
	}
}

// classifyDescribeClusterNeed returns the need of n for eks:DescribeCluster, which AL2023 nodes never call.
func classifyDescribeClusterNeed(n *discovery.Node) Need {
	need := possibleIf(len(n.Classes) == 0)
	for _, class := range n.Classes {
		switch {
		case class.Spec.Family() == "al2023":
		case class.Spec.OS() == "":
			need = max(need, Possible)
		default:
			need = Required
		}
	}
	return need
}

// isWindowsOnly reports whether n runs only Windows, which has neither the Pod Identity agent nor the VPC CNI daemon.
func isWindowsOnly(n *discovery.Node) bool {
	return len(n.OperatingSystems) > 0 && !slices.Contains(n.OperatingSystems, launch.Linux)
}

// classifyCNINeeds returns the need of n's role for the VPC CNI's permissions. The IPv4 need is at most [Possible],
// because the CNI may have a role outside the input or be replaced by another plugin.
func (a authorizer) classifyCNINeeds(n *discovery.Node) (ipv4, ipv6 Need) {
	switch {
	case isWindowsOnly(n) || n.Metadata != nil && n.Metadata.Raw.ExternalCNIPolicy:
		return Unused, Unused
	case a.Cluster != nil && a.Cluster.IPv6:
		return Unused, Required
	case a.Cluster == nil && n.Metadata != nil && n.Metadata.Raw.IPv6:
		return Unused, Possible // The CNI configuration of an imported cluster is unknown.
	case a.Cluster == nil && len(n.Role.Policies().FindAllowedResources(permissions.AssignIPv6)) > 0:
		return Unused, Possible
	}
	return Possible, Unused
}
