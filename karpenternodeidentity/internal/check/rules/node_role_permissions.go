package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/authz"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

var nodeRolePermissions = installationRule{
	ID: "node-role-permissions", Severity: report.Error,
	Summary: "A node role lacks the worker, registry, CNI or Pod Identity permissions.",
	Description: "The rule evaluates requests rather than policy names, so custom policies, permissions boundaries and SCPs all count. The VPC " +
		"CNI's calls are checked unless it has a separate role (`OmitCNIPolicy`, or a binding for `aws-node` in the input). They " +
		"are a warning for IPv4, as the CNI may get a role elsewhere, and so is the Pod Identity agent's call. AL2023 nodes do not need " +
		"`eks:DescribeCluster`.",
	Run: checkNodePermissions,
}

func checkNodePermissions(pass *report.Pass, in *installation) {
	for _, d := range groupNodeDenials(in.Decisions.NodeTasks) {
		node, task := d.nodes[0], d.tasks[0]
		roles := node.String()
		if len(d.nodes) > 1 {
			roles += fmt.Sprintf(", like %s,", textfmt.FormatList(listRoleLabels(d.nodes[1:])))
		}
		finding := report.Finding{
			Source: node.Source, Subject: newRoleSubject(node.Role, ""), Resources: listRoleIDs(d.nodes...),
			Message: fmt.Sprintf("%s is denied %s, of the %s permissions: %s",
				roles, textfmt.FormatFullList(d.allActions()), textfmt.FormatList(listTaskNames(d.tasks)), d.formatReason()),
		}
		if d.severity() == report.Warning && strings.HasPrefix(task.Name, "IPv") && node.Metadata != nil {
			finding.Fix = "If the VPC CNI has a separate role, set OmitCNIPolicy. Otherwise: "
		}
		reportDenial(pass, in, d.denial, node.Role, buildTaskFix(task, node.Terms()), finding)
	}
}

// A nodeDenial is a denial with the node roles and tasks that it affects.
type nodeDenial struct {
	*denial
	nodes []*discovery.Node
	tasks []permissions.Task
}

// groupNodeDenials returns one denial for each policy that a role lacks, and for each
// Deny statement, boundary or SCP, regardless of how many roles and tasks that affects.
func groupNodeDenials(tasks []authz.TaskDecisions) []*nodeDenial {
	type nodeDenialKey struct {
		denialKey
		node *discovery.Node
	}
	var denials []*nodeDenial
	byKey := map[nodeDenialKey]*nodeDenial{}
	for _, task := range tasks {
		for _, decision := range task.Decisions {
			if decision.Outcome != iam.Denied {
				continue
			}
			for _, reason := range decision.Reasons {
				key := nodeDenialKey{denialKey: newDenialKey("", decision, reason)}
				if reason.Layer != iam.SCP {
					key.node = task.Node
				}
				if reason.Layer == iam.Identity && !reason.IsExplicitDeny() {
					key.group = task.Task.Policy
				}
				if byKey[key] == nil {
					byKey[key] = &nodeDenial{denial: &denial{Decision: decision, reason: reason}}
					denials = append(denials, byKey[key])
				}
				byKey[key].addRequest(decision, reason)
				byKey[key].addTask(task)
			}
		}
	}
	return denials
}

func (d *nodeDenial) addTask(task authz.TaskDecisions) {
	if len(d.nodes) == 0 || d.nodes[len(d.nodes)-1] != task.Node {
		d.nodes = append(d.nodes, task.Node)
	}
	if !slices.Contains(listTaskNames(d.tasks), task.Task.Name) {
		d.tasks = append(d.tasks, task.Task)
	}
}

func listTaskNames(tasks []permissions.Task) (names []string) {
	for _, task := range tasks {
		names = append(names, task.Name)
	}
	return names
}

func buildTaskFix(task permissions.Task, terms *model.Terms) identityFix {
	if task.Policy != "" {
		return newStatementFix("%s the AWS managed policy %s to the role, or add a statement.", terms.Attach, task.Policy)
	}
	fix := newStatementFix("Add %s with the VPC CNI's IPv6 permissions to the role.", terms.RolePolicy)
	if terms.SuggestsConstructs {
		fix.instruction += " KarpenterNodeIdentity adds it to a role that it creates."
	}
	return fix
}
