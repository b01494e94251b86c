package rules

import (
	"fmt"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

var controllerIsNodeRole = installationRule{
	ID: "controller-is-node-role", Severity: report.Warning,
	Summary:     "The controller role is also a node role.",
	Description: "It works, but every node, and every pod that can reach its instance metadata, can launch and terminate instances.",
	Run:         checkControllerIsNodeRole,
}

func checkControllerIsNodeRole(pass *report.Pass, in *installation) {
	for _, node := range in.Nodes {
		if node.Role == in.Role {
			fix := "Create a separate controller role, and bind it with Pod Identity or IRSA."
			if node.Metadata != nil {
				fix = "Use different roles for ControllerRole and for Role or InstanceProfile of the KarpenterNodeIdentity."
			}
			pass.Report(report.Finding{
				Source: node.Source, Principal: in.Role.Label(),
				Message: fmt.Sprintf("%s is both the controller role and a node role, so every node can launch and terminate instances.", in.Role),
				Fix:     fix,
			})
		}
	}
}
