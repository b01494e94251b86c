package rules

import (
	"fmt"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

var nodeRoleTrust = installationRule{
	ID: "node-role-trust", Severity: report.Error,
	Summary: "A node role does not trust EC2.",
	Description: "Instances get credentials only from a role whose trust policy allows `sts:AssumeRole` to `ec2.amazonaws.com`, " +
		"or to the partition's EC2 service principal.",
	Run: checkNodeRoleTrust,
}

func checkNodeRoleTrust(pass *report.Pass, in *installation) {
	for _, node := range in.Nodes {
		if !in.Decisions.Trust.AllowsEC2[node.Role] {
			pass.Report(report.Finding{
				Source: node.Source, Related: in.FindTrustPolicy(node.Role).Source, Subject: newRoleSubject(node.Role, ""), LocksOutNodes: true,
				Message: fmt.Sprintf(`The trust policy of %s does not allow sts:AssumeRole to EC2.`, node),
				Symptom: `Instances start without credentials, and node claims show "Node not registered with cluster".`,
				Fix:     formatTrustFix(node.Source, "sts:AssumeRole to the service principal ec2.amazonaws.com"),
			})
		}
	}
}
