package rules

import (
	"fmt"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

var declaredTwice = analyzer{
	ID: "declared-twice", Severity: report.Warning,
	Summary: "A stack adopts a release, class or pool that another stack still declares.",
	Description: "Removing it from the other stack later would delete it. It is information when that stack retains it, as in a " +
		"[migration](migrating.md).",
	Run: runDeclaredTwice,
}

func runDeclaredTwice(pass *report.Pass, a *analysis) {
	u := a.Update
	var unretained []*changeset.Resource
	for _, transfer := range u.StartedTransfers {
		if !transfer.Other.Retained {
			unretained = append(unretained, transfer.Resource)
		}
	}
	for _, transfer := range u.StartedTransfers {
		f := report.Finding{
			Severity: report.Info, Message: fmt.Sprintf("%s adopts %s from %s.", transfer.Adopter.StackLabel, transfer.Entity.Label, transfer.StackLabel),
			Fix: "Do not change it in the old stack, and remove it from that stack once the nodes have been replaced.",
		}
		if !transfer.Other.Retained {
			f.Severity, f.Fix = report.Warning, textfmt.Capitalize(u.Remediation.DescribeRetention(unretained...))+"."
			f.Symptom = "Removing it from the old stack will delete it. " + getDeletionImpact(u, transfer.Entity).symptom
		}
		a.reportEntity(pass, transfer.Source, transfer.Entity, impact{}, f)
	}
}
