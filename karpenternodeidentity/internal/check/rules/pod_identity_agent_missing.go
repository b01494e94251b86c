package rules

import (
	"fmt"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

var podIdentityAgentMissing = installationRule{
	ID: "pod-identity-agent-missing", Severity: report.Warning,
	Summary: "The controller uses Pod Identity, but its cluster has no Pod Identity agent.",
	Description: "Checked for a cluster that a template or eksctl defines, and when the input lists a cluster's add-ons. The " +
		"add-on, its chart, its DaemonSet and Auto Mode all count. It is a warning, because the agent may be installed by other means.",
	Run: checkPodIdentityAgent,
}

func checkPodIdentityAgent(pass *report.Pass, in *installation) {
	binding := in.findPodIdentityBinding()
	if binding == nil || in.IsPassRoleOnly() || mayHavePodIdentityAgent(in) {
		return
	}
	if !in.hasCompleteList(model.AddonInventory) {
		pass.Skipf("Whether cluster %s has the Pod Identity agent: add the output of `aws eks list-addons`.", in.HostClusterName)
		return
	}
	pass.Report(report.Finding{
		Source: binding.Source, Cluster: in.HostClusterName,
		Message: fmt.Sprintf("Service account %s uses Pod Identity, but cluster %s has no add-on %s.", binding, in.HostClusterName, permissions.PodIdentityAgent),
		Symptom: "Unless the agent is installed by other means, the controller cannot reach 169.254.170.23 for credentials, and exits.",
		Fix:     "Add the EKS add-on " + permissions.PodIdentityAgent + " to the cluster.",
	})
}

func mayHavePodIdentityAgent(in *installation) bool {
	isAutoMode := func(cluster *model.Cluster) bool { return cluster.AutoMode }
	return len(in.Model.FindAddons(in.HostClusterName, permissions.PodIdentityAgent, in.Source)) > 0 ||
		slices.ContainsFunc(in.Model.FindClusters(in.HostClusterName, in.Source), isAutoMode) ||
		in.Model.FindOpaqueSection(model.ClusterResources, in.HostClusterName) != nil
}
