package rules

import (
	"fmt"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

var danglingReference = inputRule{
	ID: "dangling-reference", Severity: report.Warning,
	Summary: "A template references a resource or parameter that it does not define.",
	Description: "CloudFormation rejects such a template, and the audit cannot resolve the value. Only the properties that the audit " +
		"reads are covered and, at synth, only the stacks that contain this library's constructs.",
	Run: checkDanglingReferences,
}

func checkDanglingReferences(pass *report.Pass, input *AuditInput) {
	hasConstructs := findConstructStacks(input.Model)
	for _, reference := range input.Model.UndefinedReferences {
		if input.Flags.ConstructsOnly && !hasConstructs[reference.Stack] {
			continue
		}
		pass.Report(report.Finding{
			Source: reference.Source, Subject: report.Subject{Kind: report.InputSubject, Name: reference.Name},
			Message: fmt.Sprintf("The template references %s, but defines no resource or parameter with that name.", reference.Name),
			Symptom: `The deployment fails with "Template format error" or "Template error".`,
			Fix:     "Correct the name, which is case-sensitive, or define it.",
		})
	}
}
