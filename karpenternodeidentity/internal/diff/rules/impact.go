package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// An effect is the consequence of a change for running nodes.
type effect int

// The effects, in ascending severity.
const (
	noEffect effect = iota
	unknownEffect
	deploymentFails
	updateRejected
	someReplaced
	allReplaced
	// nodesDrained is the graceful termination of the nodes of a pool that is removed on purpose.
	nodesDrained
	nodesLostInRollback
	nodesLost
)

func (e effect) losesNodes() bool { return e >= nodesLostInRollback }

// An impact is an effect on the nodes of pools. symptom is a sentence that describes what the user would observe.
type impact struct {
	effect  effect
	pools   []*model.NodePool
	symptom string
}

const lockoutSymptom = `Its nodes are locked out: they turn NotReady, and the kubelet logs "Unauthorized".`

var failedDeployment = impact{effect: deploymentFails}

// formatRollbackSymptom returns the symptom of a failed deployment of source. The detail follows "fails", and may be empty.
func formatRollbackSymptom(source model.Source, detail string) string {
	return source.Terms().DeploymentFails + detail + source.Terms().AndRollsBack + "."
}

func newFullReplacement(pools []*model.NodePool) impact {
	return impact{allReplaced, pools, fmt.Sprintf("Karpenter replaces every node of %s.", formatPools(pools))}
}

func newPartialReplacement(pools []*model.NodePool) impact {
	return impact{someReplaced, pools, fmt.Sprintf("Karpenter replaces those nodes of %s that no longer match.", formatPools(pools))}
}

// withoutEffect returns only the symptom of an impact that may not occur, so that it does not affect the verdict.
func withoutEffect(nodeImpact impact) impact { return impact{symptom: nodeImpact.symptom} }

// withLossAs returns a copy of the impact in which the effect nodesLost is changed to replacement.
func (i impact) withLossAs(replacement effect) impact {
	if i.effect == nodesLost {
		i.effect = replacement
	}
	return i
}

// getDeletionImpact returns the impact of deleting e on Karpenter and its nodes.
func getDeletionImpact(u *changeset.Update, e *changeset.Entity) impact {
	all := func() []*model.NodePool { return u.FilterPoolsByCluster(e.ClusterRef(), u.Old.Model.Pools) }
	switch {
	case e.OwnsCRDs():
		return impact{nodesLost, all(), fmt.Sprintf(
			"Karpenter's CRDs are deleted, and with them every node class and node pool: the nodes of %s are terminated.", formatPools(all()))}
	case e.IsController():
		return impact{symptom: fmt.Sprintf("The controller stops: no node of %s is launched, replaced or drained any more.", formatPools(all()))}
	case e.IsPool():
		return impact{nodesLost, []*model.NodePool{{Object: e.Object}}, fmt.Sprintf("Every node of pool %s is drained and terminated.", e.Object.Name)}
	case e.IsClass():
		return impact{symptom: fmt.Sprintf("The class launches no more nodes, and stays in Terminating until the nodes that it launched for %s are gone.",
			formatPools(u.ListPools(e.Object)))}
	case e.IsAWSAuth():
		return impact{nodesLost, all(), lockoutSymptom}
	case e.Kind == changeset.Addon && slices.Contains(changeset.NodeAddons, e.Name):
		return impact{nodesLost, all(), "Pods lose their network or their DNS."}
	case e.Kind == changeset.Entry:
		return getIdentityDeletionImpact(u, e, lockoutSymptom)
	case e.Kind == changeset.Profile:
		return getIdentityDeletionImpact(u, e, "Nodes that have the profile lose their credentials, and node classes that name it launch no more.")
	case e.Kind == changeset.Role, e.Kind == changeset.Association:
		return getIdentityDeletionImpact(u, e, "Every pod or node that uses it loses its credentials.")
	case e.Kind == changeset.Queue:
		return impact{symptom: "Nodes are interrupted without being drained."}
	case e.Kind == changeset.Cluster:
		pools := u.FilterPoolsByCluster(changeset.ClusterRef{Cluster: e.Name, At: e.Source}, u.Old.Model.Pools)
		return impact{nodesLost, pools, fmt.Sprintf("Every workload on it is lost, with the nodes of %s.", formatPools(pools))}
	}
	return impact{}
}

// getIdentityDeletionImpact returns the impact on the nodes that use e as their role, instance profile or access entry.
func getIdentityDeletionImpact(u *changeset.Update, e *changeset.Entity, symptom string) impact {
	nodeImpact := impact{symptom: symptom}
	for _, class := range u.Old.Model.Classes {
		if hasProfile(class, e) || e.Kind != changeset.Profile && class.Role != nil && strings.EqualFold(class.Role.Name, e.Name) {
			nodeImpact.effect, nodeImpact.pools = nodesLost, append(nodeImpact.pools, u.ListPools(class.Object)...)
		}
	}
	if !mayHaveNodes(u, nodeImpact.pools) {
		nodeImpact.effect = noEffect
	}
	return nodeImpact
}

// mayHaveNodes reports false if pools is empty although the input defines the cluster's node pools.
func mayHaveNodes(u *changeset.Update, pools []*model.NodePool) bool {
	return len(pools) > 0 || len(u.Old.Model.Pools) == 0
}

func hasProfile(class *model.NodeClass, e *changeset.Entity) bool {
	return e.Kind == changeset.Profile && class.Field("instanceProfile") == e.Name
}

// formatPools returns a noun phrase for pools. If pools is empty, the cluster may still have pools that are not in the input.
func formatPools(pools []*model.NodePool) string {
	var names []string
	for _, pool := range pools {
		names = append(names, pool.Name)
	}
	switch names = textfmt.Deduplicate(names); len(names) {
	case 0:
		return "any pool that is deployed by other means"
	case 1:
		return "pool " + names[0]
	}
	return "pools " + textfmt.FormatList(slices.Sorted(slices.Values(names)))
}
