package rules

import (
	"cmp"
	"fmt"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

var inputUnreadable = inputRule{
	ID: "input-unreadable", Severity: report.Warning,
	Summary: "A file or resource that may relate to Karpenter could not be read.",
	Description: "At synth, a malformed resource does not stop the audit of the others, and neither does a malformed file " +
		"in a directory. One that does not appear to relate to Karpenter is only listed as not checked. The rule also reports the " +
		"Kustomize, Argo CD and Flux patches that cannot be applied.",
	Run: checkUnreadableInput,
}

func checkUnreadableInput(pass *report.Pass, input *AuditInput) {
	hasConstructs := findConstructStacks(input.Model)
	for _, problem := range input.InstallationErrors {
		reportUnreadable(pass, problem)
	}
	for _, problem := range input.Model.InputErrors {
		switch {
		case hasConstructs[problem.Stack]: // audit-failed reports this.
		case problem.MayAffectKarpenter:
			reportUnreadable(pass, problem)
		default:
			pass.Skipf("Input that could not be read: %s.", problem.Err)
		}
	}
}

func reportUnreadable(pass *report.Pass, problem *model.InputError) {
	pass.Report(report.Finding{
		Source: problem.Source, Subject: report.Subject{Kind: report.InputSubject, Name: problem.Address()}, Variant: problem.Err.Error(),
		Message: fmt.Sprintf("Skipped input that could not be read: %s.", problem.Err),
		Fix:     cmp.Or(problem.Fix, "Correct the input, so that it can be checked."),
	})
}
