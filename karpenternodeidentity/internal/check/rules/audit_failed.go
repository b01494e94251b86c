package rules

import "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"

var auditFailed = inputRule{
	ID: "audit-failed", Severity: report.Warning,
	Summary: "At synth, a stack that contains this library's constructs could not be audited completely.",
	Description: "One of its resources is malformed. The rest of the stack is still audited. Synth also uses this id when the " +
		"audit could not run at all.",
	Run: checkConstructStacks,
}

func checkConstructStacks(pass *report.Pass, input *AuditInput) {
	hasConstructs := findConstructStacks(input.Model)
	for _, problem := range input.Model.InputErrors {
		if hasConstructs[problem.Stack] {
			reportUnreadable(pass, problem)
		}
	}
}
