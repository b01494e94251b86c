package karpenternodeidentity

import (
	"slices"

	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
)

// reconcile runs at synth, after all user code and aspects. It indexes the stage's final construct tree, and makes
// every decision that depends on it: deduplication, dependencies, logical ids, validation and metadata.
func (s *stageState) reconcile() {
	inventory := s.app.cdk.BuildInventory(s.scope, s.app.provisionalResources)
	s.pruneRemovedConstructs(inventory)

	s.deduplicateAgents(inventory)
	for _, identities := range s.groupIdentitiesByAccess() {
		if identities[0].access == ClusterAccessAWSAuth {
			reconcileAWSAuthMapping(identities, inventory)
		} else {
			s.deduplicateAccessEntries(identities, inventory)
		}
	}
	for _, node := range s.nodeIdentities {
		node.reconcileIPFamily()
	}

	s.reconcileServiceAccounts(inventory)
	for _, addOn := range s.addOns {
		addOn.resolveIDs()
		addOn.controller.prerequisites.addAsDependencies(addOn.chart, inventory)
		addOn.addComputeDependencies(inventory)
	}
	for _, class := range s.classes {
		class.finalizeSpec()
		class.grantTags()
		s.addClassDependencies(class, inventory)
	}
	for _, overlay := range s.overlays {
		overlay.enableFeatureGate()
		s.addChartDependency(overlay.object, inventory)
	}
	for _, o := range s.listObjects() {
		o.resolveID()
	}
	s.resolveStableIDs()
	s.finalizeGitOps()
	s.retainSharedEntries()
	s.finalizeGuards(inventory)

	s.checkFinalTree(inventory)
	for stack := range s.stacks {
		stack.FlushWarnings()
	}
	s.writeMetadata()
}

// pruneRemovedConstructs drops the constructs that the user removed from the tree.
func (s *stageState) pruneRemovedConstructs(inventory *cdkutil.Inventory) {
	s.controllers = filterPresent(inventory, s.controllers)
	s.nodeIdentities = filterPresent(inventory, s.nodeIdentities)
	s.addOns = filterPresent(inventory, s.addOns)
	s.gitOps = filterPresent(inventory, s.gitOps)
	s.classes = filterPresent(inventory, s.classes)
	s.pools = filterPresent(inventory, s.pools)
	s.overlays = filterPresent(inventory, s.overlays)
	s.karpenters = filterPresent(inventory, s.karpenters)
}

func filterPresent[T constructs.IConstruct](inventory *cdkutil.Inventory, all []T) []T {
	return slices.DeleteFunc(all, func(c T) bool { return !inventory.Has(c) })
}

// groupByCluster groups items by their cluster and a key, and keeps their order.
func groupByCluster[T any](items []T, getGroupKey func(T) (cluster *cdkutil.Cluster, key string)) [][]T {
	var groups [][]T
	var clusters []*cdkutil.Cluster
	candidates := map[[2]string][]int{} // Clusters with the same name differ if their environments differ.
	for _, item := range items {
		cluster, key := getGroupKey(item)
		names := [2]string{cluster.Key(), key}
		if index := slices.IndexFunc(candidates[names], func(group int) bool { return clusters[group].Equal(cluster) }); index >= 0 {
			group := candidates[names][index]
			groups[group] = append(groups[group], item)
			continue
		}
		candidates[names] = append(candidates[names], len(groups))
		groups = append(groups, []T{item})
		clusters = append(clusters, cluster)
	}
	return groups
}
