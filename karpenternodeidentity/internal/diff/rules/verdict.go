package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

// poolEffects has the start of the verdict's sentence for each effect on the nodes of pools, worst first.
var poolEffects = []struct {
	effect effect
	start  string
}{
	{nodesLost, "Nodes are lost"},
	{nodesLostInRollback, "Nodes are lost if the deployment is rolled back"},
	{nodesDrained, "Nodes are drained"},
	{allReplaced, "Nodes are replaced"},
	{someReplaced, "Some nodes may be replaced"},
}

// formatVerdict summarizes the impact on nodes in one line. It contains "Nodes are lost" if and only if a finding loses nodes.
func formatVerdict(results []result, reported []report.Finding) string {
	pools, hasEffect := map[effect][]*model.NodePool{}, map[effect]bool{}
	for _, r := range results {
		hasEffect[r.impact.effect] = true
		pools[r.impact.effect] = append(pools[r.impact.effect], r.impact.pools...)
	}
	var sentences []string
	named := map[string]bool{}
	for _, row := range poolEffects {
		rest := model.Filter(pools[row.effect], func(pool *model.NodePool) bool { return !named[pool.Name] })
		if hasEffect[row.effect] && (len(rest) > 0 || len(sentences) == 0) {
			sentences = append(sentences, fmt.Sprintf("%s: those of %s.", row.start, formatPools(rest)))
		}
		for _, pool := range rest {
			named[pool.Name] = true
		}
	}
	effects := strings.Join(sentences, " ")
	hasOtherError := slices.ContainsFunc(reported, func(f report.Finding) bool { return f.Severity == report.Error && f.Rule != guardRejects.ID })
	switch {
	case hasEffect[updateRejected] && (effects != "" || hasOtherError):
		return strings.TrimSpace("The update guard rejects the deployment, but other stacks can change first. " + effects)
	case hasEffect[updateRejected]:
		return "The deployment is rejected before anything changes that nodes depend on."
	case hasEffect[deploymentFails] && hasEffect[nodesLostInRollback]:
		return "The deployment fails. " + effects
	case hasEffect[deploymentFails] && effects != "":
		return "The deployment fails. If it is forced through: " + effects
	case hasEffect[deploymentFails]:
		return "The deployment fails."
	case effects != "":
		return effects
	case hasEffect[unknownEffect]:
		return "Whether nodes stay is not known: a change is not judged."
	case hasOtherError:
		return "Running nodes are not replaced, but Karpenter or its nodes stop working."
	}
	return "Nodes stay."
}
