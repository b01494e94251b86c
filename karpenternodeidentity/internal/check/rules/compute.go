package rules

import (
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// compute is the capacity on which a workload can be scheduled, excluding Karpenter's own nodes.
type compute struct {
	profiles []*model.FargateProfile
	groups   []*model.NodeGroup
	// exclusions state why each other node group cannot run the workload, and excludedIDs are their logical IDs.
	exclusions, excludedIDs []string
}

func (c compute) isEmpty() bool { return len(c.profiles)+len(c.groups) == 0 }

// hasCompleteCompute reports whether the input has the release and all of the cluster's node groups and
// Fargate profiles. A template that defines only the cluster often has its nodes in another template.
func (in *installation) hasCompleteCompute() bool {
	if !in.hasHelmValues() || in.Cluster == nil || in.Cluster.Live || in.Cluster.AutoMode || len(in.Model.OpaqueSections) > 0 {
		return false
	}
	matchAll := func(*model.FargateProfile) bool { return true }
	hasCompute := len(in.Model.FindNodeGroups(in.HostClusterName, in.Source))+len(in.Model.FindFargateProfiles(in.HostClusterName, in.Source, matchAll)) > 0
	return hasCompute || in.Release.DeployedBy != nil && in.Metadata != nil
}

func (in *installation) controllerPods() karpenter.Pods {
	if in.Release == nil {
		return karpenter.Pods{Namespace: "kube-system"}
	}
	return karpenter.Pods{Namespace: in.Release.Namespace, Release: symbolic.KeepLiteral(in.Release.Name), Values: in.Release.Values}
}

func (in *installation) findCompute(pods karpenter.Pods) compute {
	if symbolic.ContainsSymbol(pods.Namespace) {
		pods.Namespace = "kube-system"
	}
	maySelectPods := func(profile *model.FargateProfile) bool {
		return pods.SelectedBy(profile.Selectors) || symbolic.ContainsSymbol(document.EncodeJSON(profile.Selectors))
	}
	result := compute{profiles: in.Model.FindFargateProfiles(in.HostClusterName, in.Source, maySelectPods)}
	for _, group := range in.Model.FindNodeGroups(in.HostClusterName, in.Source) {
		if group.Cluster == "" && in.Metadata != nil && in.Cluster != nil && group.Stack != in.Cluster.Stack {
			continue // In a CDK app, instances that name no cluster count only in the cluster's own stack.
		}
		if conflict := findSchedulingConflict(group, pods); conflict != "" {
			result.exclusions = append(result.exclusions, group.Address()+" "+conflict)
			result.excludedIDs = append(result.excludedIDs, group.LogicalID)
		} else {
			result.groups = append(result.groups, group)
		}
	}
	return result
}

// findSchedulingConflict returns why group cannot run pods, as the predicate of a sentence, or "".
func findSchedulingConflict(group *model.NodeGroup, pods karpenter.Pods) string {
	taintIndex := slices.IndexFunc(group.Taints, func(taint karpenter.Taint) bool { return !pods.Tolerate(taint) })
	switch {
	case group.Windows:
		return "runs Windows"
	case group.Size == "0":
		return "has no nodes"
	case taintIndex >= 0:
		return "has the taint " + group.Taints[taintIndex].Key
	case group.Labels != nil && pods.FindMissingLabel(group.Labels) != "":
		return "lacks the label " + pods.FindMissingLabel(group.Labels)
	}
	return ""
}

// FindControllerHosts returns the node groups and Fargate profiles on which the controller of discovered can run.
func FindControllerHosts(m *model.Model, discovered *discovery.Installation) []model.Source {
	in := &installation{Installation: discovered, Model: m}
	available := in.findCompute(in.controllerPods())
	var hosts []model.Source
	for _, profile := range available.profiles {
		hosts = append(hosts, profile.Source)
	}
	for _, group := range available.groups {
		if group.Cluster != "" { // A group that names no cluster may be unrelated instances.
			hosts = append(hosts, group.Source)
		}
	}
	return hosts
}
