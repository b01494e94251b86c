package rules

import (
	"fmt"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

var exportInUse = analyzer{
	ID: "export-in-use", Severity: report.Error,
	Summary: "An export changes or is removed while another stack imports it.",
	Description: "CloudFormation rolls back the exporting stack for as long as a deployed stack has an `Fn::ImportValue` of that export, " +
		"which is CDK's strong reference.",
	Run: runExportInUse,
}

func runExportInUse(pass *report.Pass, a *analysis) {
	u := a.Update
	for _, reference := range selectRequiredReferences(u, u.ExportsInUse) {
		verb := "changes"
		if reference.IsRemoved {
			verb = "removes"
		}
		a.report(pass, reference.Consumer, failedDeployment, report.Finding{
			Subject: newSubject(reference.Name, reference.ProducerStack),
			Message: fmt.Sprintf("%s %s the export %s, which the deployed %s imports.", reference.ProducerStack, verb, reference.Name, reference.ConsumerStack),
			Fix: "First deploy all stacks without this edit, so that the export stays and nothing imports it. In CDK, set the context " +
				"@aws-cdk/core:defaultCrossStackReferences=both for that deployment and for this one.",
		})
	}
}

var referenceStale = analyzer{
	ID: "reference-stale", Severity: report.Warning,
	Summary: "An output changes, and a stack that reads it is not updated.",
	Description: "`Fn::GetStackOutput`, which is CDK's weak reference, is resolved only when its stack is deployed, and the CDK CLI skips a " +
		"stack whose template is unchanged. The other rules use the old value for that stack, and report what it breaks.",
	Run: runReferenceStale,
}

func runReferenceStale(pass *report.Pass, a *analysis) {
	u := a.Update
	for _, reference := range selectRequiredReferences(u, u.StaleReferences) {
		a.report(pass, reference.Consumer, impact{}, report.Finding{
			Subject: newSubject(reference.Name, reference.ProducerStack),
			Message: fmt.Sprintf("the output %s of %s changes, but the template of %s does not, so %s keeps the old value.",
				reference.Name, reference.ProducerStack, reference.ConsumerStack, reference.Consumer.LogicalID),
			Symptom: "The CDK CLI skips that stack, with no error.",
			Fix:     "Change that stack's template in the same deployment, for example the Metadata of that resource, and deploy all stacks.",
		})
	}
}

// selectRequiredReferences returns one reference for each stack and name that Karpenter or its nodes depend on.
func selectRequiredReferences(u *changeset.Update, references []changeset.Reference) []changeset.Reference {
	var required []changeset.Reference
	seen := map[[2]string]bool{}
	for _, reference := range references {
		key := [2]string{reference.ConsumerStack, reference.Name}
		if r := u.Old.FindResource(reference.Consumer); r != nil && r.Usage.IsRequired && !seen[key] {
			seen[key], required = true, append(required, reference)
		}
	}
	return required
}
