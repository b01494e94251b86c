package rules

import (
	"fmt"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

var launchesChanged = analyzer{
	ID: "launches-changed", Severity: report.Info,
	Summary: "A pool may launch other nodes, or replace them sooner.",
	Description: "It may now launch Spot or another architecture, its disruption settings change, or an overlay is added, changed or removed. " +
		"The deployment itself replaces no node, but consolidation may.",
	Run: runLaunchesChanged,
}

func runLaunchesChanged(pass *report.Pass, a *analysis) {
	u := a.Update
	reportChange := func(source model.Source, subject report.Subject, message, fix string) {
		a.report(pass, source, impact{}, report.Finding{Subject: subject, Message: message, Fix: fix, Symptom: "Consolidation may then replace running nodes."})
	}
	for old, next := range pairPools(u) {
		if gained := launch.ParseRequirements(getSpec(next)).FindNewlyAllowedValues(launch.ParseRequirements(old.Spec)); len(gained) > 0 {
			reportChange(next.Source, newSubject(old.Name, gained...),
				fmt.Sprintf("node pool %s may now launch %s nodes.", old.Name, textfmt.FormatFullList(gained)), "Make sure that the pool's pods can run on such nodes.")
		}
		if paths := changeset.FindChangedPaths(getDisruption(old.Spec), getDisruption(getSpec(next)), nil); len(paths) > 0 {
			reportChange(next.Source, newSubject(old.Name, paths...),
				fmt.Sprintf("the disruption settings of node pool %s change in %s.", old.Name, textfmt.FormatFullList(paths)),
				"Make sure that its pods have disruption budgets.")
		}
	}
	_, removedEntities, added := changeset.PairBy(u.Old.Model.Overlays, u.Next.Model.Overlays, func(o *model.Object) string { return o.Name + document.EncodeJSON(getSpec(o)) })
	if changed := slices.Concat(added, removedEntities); len(changed) > 0 && len(u.Old.Model.Pools) > 0 {
		reportChange(changed[0].Source, newSubject(changed[0].Name),
			fmt.Sprintf("overlay %s is added, changed or removed, which changes prices or capacity.", changed[0].Name),
			"Make sure that the pools' disruption budgets allow only the intended disruption.")
	}
}

func getDisruption(pool document.Object) any { return launch.WithDefaults(true, pool)["disruption"] }
