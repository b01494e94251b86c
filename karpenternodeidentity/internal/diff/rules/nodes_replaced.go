package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

var nodesReplaced = analyzer{
	ID: "nodes-replaced", Severity: report.Warning,
	Summary: "Running nodes drift, so Karpenter replaces them.",
	Description: "Most fields of a class and of a pool's template replace every node. A change of AMIs or security groups, " +
		"fewer subnets and narrower requirements replace the nodes that no longer match; so does a selected subnet that is replaced or " +
		"loses its tag. An AMI alias follows the cluster's Kubernetes version. Limits, weights and disruption settings replace nothing.",
	Run: runNodesReplaced,
}

func runNodesReplaced(pass *report.Pass, a *analysis) {
	u := a.Update
	for old, next := range pairClasses(u) {
		pools := u.ListKeptPools(old)
		if isRoleChangeRejected(u, old, next) || len(pools) == 0 && len(u.ListPools(old.Object)) > 0 {
			continue
		}
		if drift := launch.DetectClassDrift(old.Spec, launch.NodeClassSpec(getSpec(next))); len(drift.Certain)+len(drift.Possible) > 0 {
			reportDrift(pass, a, next, "node class "+old.Name, drift, pools)
		} else {
			checkNetworkSelectors(pass, a, old, &model.NodeClass{Object: next, Spec: getSpec(next)}, pools)
		}
	}
	for old, next := range pairPools(u) {
		if describeImmutablePoolChange(old, next) == "" {
			reportDrift(pass, a, next, "node pool "+old.Name, launch.DetectPoolDrift(old.Spec, getSpec(next)), []*model.NodePool{old})
		}
	}
	for old, next := range pairClusters(u) {
		checkKubernetesVersion(pass, a, old, next)
	}
}

const driftFix = "If that is intended, first check the disruption budgets of the pools and of their pods, which limit the replacement rate. " +
	"To postpone the replacement, deploy the pools with the budget {nodes: \"0\", reasons: [Drifted]} first, and remove that budget later."

func reportDrift(pass *report.Pass, a *analysis, next *model.Object, label string, drift launch.Drift, pools []*model.NodePool) {
	fields := slices.Concat(drift.Certain, drift.Possible)
	if len(fields) == 0 {
		return
	}
	nodeImpact := newFullReplacement(pools)
	if len(drift.Certain) == 0 {
		nodeImpact = newPartialReplacement(pools)
	}
	field, _, _ := strings.Cut(strings.TrimPrefix(fields[0], "spec."), ".")
	changed := textfmt.FormatFullList(fields)
	if launch.IsAutoModePool(document.GetObject(next.Body, "spec")) {
		changed = launch.WithAutoModeLabels(changed)
	}
	a.report(pass, next.Source, nodeImpact, report.Finding{
		Subject: newSubject(label, fields...),
		Message: fmt.Sprintf("%s changes in %s.", label, changed), Fix: driftFix, Related: next.Child("spec", field),
	})
}

// checkNetworkSelectors reports changes to the subnets and security groups that a node class selects.
func checkNetworkSelectors(pass *report.Pass, a *analysis, old, next *model.NodeClass, pools []*model.NodePool) {
	u := a.Update
	lostSubnets, _ := describeSelectionChanges(u, u.Old.Model.FindSubnets(old), u.Next.Model.FindSubnets(next))
	lostGroups, newGroups := describeSelectionChanges(u, u.Old.Model.FindSecurityGroups(old), u.Next.Model.FindSecurityGroups(next))
	if len(lostSubnets) > 0 {
		nodeImpact, fix := newPartialReplacement(pools), "To move nodes, add the new subnet first, and delete the old one once it is empty. "+driftFix
		if len(u.Next.Model.FindSubnets(next)) == 0 {
			nodeImpact.symptom += " The input shows no other subnet that the class selects, and without one no node launches."
			fix = "Keep the tags that the class selects, or change its subnetSelectorTerms with them."
		}
		a.report(pass, next.Source, nodeImpact, report.Finding{
			Subject: newSubject(old.Name, "subnetSelectorTerms"),
			Message: fmt.Sprintf("node class %s loses a subnet: %s.", old.Name, textfmt.FormatList(lostSubnets)), Fix: fix,
		})
	}
	if changes := slices.Concat(lostGroups, newGroups); len(changes) > 0 {
		a.report(pass, next.Source, newFullReplacement(pools), report.Finding{
			Subject: newSubject(old.Name, "securityGroupSelectorTerms"),
			Message: fmt.Sprintf("node class %s gets other security groups: %s.", old.Name, textfmt.FormatList(changes)), Fix: driftFix,
		})
	}
}

// describeSelectionChanges describes the subnets or security groups that a selector no longer matches, and those that it newly matches.
func describeSelectionChanges(u *changeset.Update, old, next []*model.NetworkResource) (losses, gains []string) {
	_, lost, gained := changeset.PairBy(old, next, func(n *model.NetworkResource) string { return n.ID })
	for _, n := range lost {
		switch r := u.Old.FindResource(n.Source); {
		case r == nil || !r.IsRemoved():
			losses = append(losses, n.Address()+" no longer matches the node class's selector")
		case r.Removal.Deletes:
			losses = append(losses, r.Removal.Cause)
		}
	}
	for _, n := range gained {
		if r := u.Next.FindResource(n.Source); r == nil || !r.IsReplaced() {
			gains = append(gains, n.Address()+" is selected too")
		}
	}
	return losses, gains
}

// checkKubernetesVersion reports a cluster upgrade, which changes the AMI that an alias resolves to.
func checkKubernetesVersion(pass *report.Pass, a *analysis, old, next *model.Cluster) {
	u := a.Update
	if old.Version == "" || next.Version == "" || symbolic.MayEqual(old.Version, next.Version) {
		return
	}
	var pools []*model.NodePool
	for _, class := range u.Old.Model.Classes {
		if (class.AutoMode || len(class.Spec.Aliases()) > 0) && u.MayBeSameCluster(changeset.GetObjectCluster(class.Object), changeset.ClusterRef{Cluster: old.Name, At: old.Source}) {
			pools = append(pools, u.ListKeptPools(class)...)
		}
	}
	if len(pools) > 0 {
		a.report(pass, next.Source, newFullReplacement(pools), report.Finding{
			Subject: newSubject(old.Name, "version"),
			Message: fmt.Sprintf("cluster %s goes from Kubernetes %s to %s, and the AMI of a node class follows it.", old.Name, old.Version, next.Version),
			Fix:     driftFix,
		})
	}
}
