package rules

import (
	"fmt"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/authz"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

var roleNotPassable = installationRule{
	ID: "role-not-passable", Severity: report.Error,
	Summary: "The controller is not allowed to pass a node role to EC2.",
	Description: "Every launch requires `iam:PassRole` on the role in `spec.role`, or on the role of the instance profile in " +
		"`spec.instanceProfile`, by its full ARN including the path. In China it is required for both `ec2.amazonaws.com` and " +
		"`ec2.amazonaws.com.cn`.",
	Run: checkPassRole,
}

func checkPassRole(pass *report.Pass, in *installation) {
	denialsByARN := map[string][]*denial{}
	for _, d := range groupDenialsByResource(in, func(d authz.Decision) bool { return d.Action == model.PassRole }) {
		denialsByARN[d.Resource] = append(denialsByARN[d.Resource], d)
	}
	nodesByDeny := map[*iam.Statement][]*discovery.Node{}
	for _, node := range in.Nodes {
		for _, d := range denialsByARN[node.ARN] {
			if d.reason.IsExplicitDeny() {
				nodesByDeny[d.reason.Statement] = append(nodesByDeny[d.reason.Statement], node)
			}
		}
	}
	for _, node := range in.Nodes {
		for _, d := range denialsByARN[node.ARN] {
			switch nodes := nodesByDeny[d.reason.Statement]; {
			case len(nodes) == 0:
				reportPassRoleDenial(pass, in, d, []*discovery.Node{node})
			case nodes[0] == node: // One Deny statement is one finding.
				reportPassRoleDenial(pass, in, d, nodes)
			}
		}
	}
	if len(in.Nodes) == 0 && in.Metadata == nil && !in.AutoMode {
		checkSomeRolePassable(pass, in)
	}
}

func reportPassRoleDenial(pass *report.Pass, in *installation, d *denial, nodes []*discovery.Node) {
	node := nodes[0]
	roles := node.String()
	if len(nodes) > 1 {
		roles += ", and on " + textfmt.FormatList(listRoleLabels(nodes[1:]))
	}
	finding := report.Finding{
		Severity: report.Error, Source: node.Source, Action: model.PassRole, Subject: newRoleSubject(node.Role, ""), Resources: listRoleIDs(nodes...),
		Message: fmt.Sprintf("%s is denied iam:PassRole on %s: %s", in.Role, roles, d.formatReason()),
	}
	if !in.AutoMode && node.Class != nil && node.Class.Field("role") != "" {
		finding.Symptom = `The node class never becomes Ready, and the controller logs "adding role ... AccessDenied".`
	}
	fix := newStatementFix("Allow iam:PassRole on %s, with iam:PassedToService %s, in %s of %s.",
		node.ARN, textfmt.FormatList(partition.ListEC2PrincipalsInPartition(in.Env.Partition)), node.Terms().RolePolicy, in.Role)
	if node.Metadata == nil && node.Terms().SuggestsConstructs {
		fix.instruction += " KarpenterNodeIdentity grants that for its Role or InstanceProfile prop."
	}
	reportDenial(pass, in, d, in.Role, fix, finding)
}

// checkSomeRolePassable checks that the controller can pass at least one role, for an input without a node role.
func checkSomeRolePassable(pass *report.Pass, in *installation) {
	verdict := in.Decisions.PassRoleScope.UnknownRoleVerdict
	if verdict.Outcome != iam.Denied {
		return
	}
	d := &denial{reason: verdict.Reasons[0], actions: []string{model.PassRole}}
	fix := newTextFix("Allow iam:PassRole on the node role, and specify that role with --node-role to check it.")
	reportDenial(pass, in, d, in.Role, fix, report.Finding{
		Severity: report.Error, Source: in.Source, Action: model.PassRole,
		Message: fmt.Sprintf("%s is denied iam:PassRole on every role: %s", in.Role, d.formatReason()),
		Symptom: `No node launches, and node classes show "RunInstancesAuthCheckFailed".`,
	})
}
