package rules

import (
	"fmt"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

var boundaryUnreadable = inputRule{
	ID: "boundary-unreadable", Severity: report.Warning,
	Summary: "A role has a permissions boundary whose document is not in the input.",
	Description: "Permissions boundaries are a common cause of denials that Karpenter's logs do not explain, so an unreadable one " +
		"is never ignored. It is reported once, regardless of how many roles have it.",
	Run: checkBoundaryDocuments,
}

func checkBoundaryDocuments(pass *report.Pass, input *AuditInput) {
	reportedARNs := map[string]bool{}
	for _, in := range input.Installations {
		for _, node := range listRoles(in) {
			boundary := node.Role.Boundary
			if boundary == nil || !boundary.Unreadable || len(boundary.Statements) > 0 || reportedARNs[boundary.ARN] {
				continue
			}
			reportedARNs[boundary.ARN] = true
			fix := fmt.Sprintf("Pass its document with --policy '%s=FILE', or add an account snapshot.", boundary.ARN)
			if symbolic.IsSymbol(boundary.ARN) {
				fix = fmt.Sprintf("Its ARN is known only %s. Run karpenter-identity check with --parameter KEY=VALUE to resolve it, "+
					"and --policy ARN=FILE for its document.", node.Terms().AtDeployment)
			} else if input.Flags.ConstructsOnly {
				fix = fmt.Sprintf(`Pass its document to AuditOf(app).AddPolicy("%s", document), `+
					`or to karpenter-identity check with --policy ARN=FILE.`, boundary.ARN)
			}
			pass.Report(report.Finding{
				Source: node.Source, Subject: report.Subject{Kind: report.PolicySubject, Name: boundary.ARN}, Resources: listRoleIDs(node),
				Message: fmt.Sprintf("%s has the permissions boundary %s, whose document is not in the input. "+
					"Any action that it does not allow will be denied.", node.Role, boundary.ARN),
				Fix: fix,
			})
		}
	}
}
