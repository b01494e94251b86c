package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

var changeUnread = analyzer{
	ID: "change-unread", Severity: report.Warning,
	Summary: "A resource changes whose content is not in the input.",
	Description: "That is a nested stack whose template is missing, a macro, a manifest that is known only at deployment, or a " +
		"file in a directory that cannot be read.",
	Run: runChangeUnread,
}

func runChangeUnread(pass *report.Pass, a *analysis) {
	u := a.Update
	for _, unread := range u.OpaqueChanges {
		a.report(pass, unread.Source, impact{effect: unknownEffect}, report.Finding{Variant: unread.Cause, Message: unread.Message, Fix: unread.Fix})
	}
	for _, problem := range slices.Concat(u.Old.Model.InputErrors, u.Next.Model.InputErrors) {
		if !problem.MayAffectKarpenter {
			pass.Skipf("%s.", problem.Err)
			continue
		}
		a.report(pass, problem.Source, impact{effect: unknownEffect}, report.Finding{
			Variant: problem.Err.Error(),
			Message: fmt.Sprintf("a part of the input cannot be read, so it was not compared: %s.", problem.Err),
			Fix:     cmp.Or(problem.Fix, "Correct that part, or remove it from the input."),
		})
	}
}
