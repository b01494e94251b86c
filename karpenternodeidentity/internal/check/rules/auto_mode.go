package rules

import (
	"fmt"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

var autoMode = inputRule{
	ID: "auto-mode", Severity: report.Error,
	Summary: "A chart, a node class or a node pool conflicts with the cluster's EKS Auto Mode configuration.",
	Description: "Auto Mode owns the CRDs `nodepools.karpenter.sh` and `nodeclaims.karpenter.sh`, and the EKS User Guide says not to " +
		"modify them, so Karpenter's CRD chart cannot be installed. Auto Mode is the default of `awseksv2.Cluster`. It also reserves " +
		"the names of its built-in node pools, and its `NodeClass` kind exists only while it is enabled.",
	Run: func(pass *report.Pass, input *AuditInput) {
		checkAutoModeEnabled(pass, input)
		checkBuiltInPoolNames(pass, input)
		checkCRDChart(pass, input)
	},
}

func checkCRDChart(pass *report.Pass, input *AuditInput) {
	for _, chart := range input.Model.Charts {
		if chart.ChartName != karpenter.CRDChartName {
			continue
		}
		cluster := input.Model.FindCluster(chart.Cluster, chart.Source)
		isOnCluster := func(controller *model.ControllerMetadata) bool { return controller.Cluster == chart.Cluster }
		if cluster == nil || !cluster.AutoMode || input.Flags.ConstructsOnly && !slices.ContainsFunc(input.Model.ControllerMetadata, isOnCluster) {
			continue
		}
		terms := chart.Terms()
		pass.Report(report.Finding{
			Source: chart.Source, Related: cluster.Child("Properties", "ComputeConfig"), Subject: newResourceSubject(cluster.Name),
			Message: fmt.Sprintf("Cluster %s runs EKS Auto Mode, which owns two of the CRDs that release %s installs.", cluster.Name, chart.Name),
			Symptom: fmt.Sprintf(`Helm reports "invalid ownership metadata". %s%s.`, terms.DeploymentFails, terms.AndRollsBack),
			Fix: fmt.Sprintf("Disable Auto Mode: %s. Adding a node group is not enough. To keep Auto Mode, remove Karpenter's charts, "+
				"and set AutoMode: true on the KarpenterNodeIdentity; see docs/auto-mode.md.", terms.DisableAutoMode),
		})
	}
}

func checkAutoModeEnabled(pass *report.Pass, input *AuditInput) {
	mayRunAutoMode := func(cluster *model.Cluster) bool { return cluster.AutoMode || cluster.AutoModeUnknown }
	for _, class := range input.Model.Classes {
		clusters := findCandidateClusters(input.Model, class.Object)
		if !class.AutoMode || class.Live || input.Flags.ConstructsOnly || len(clusters) == 0 || slices.ContainsFunc(clusters, mayRunAutoMode) {
			continue
		}
		pass.Report(report.Finding{
			Severity: chooseClusterSeverity(class.Object), Source: class.Source, Related: clusters[0].Source, Subject: newObjectSubject(class.Object, ""),
			Message: fmt.Sprintf("Node class %s is an EKS Auto Mode NodeClass, but cluster %s does not run Auto Mode.", class.Name, clusters[0].Name),
			Symptom: class.Terms().DeploymentFails + ` with "no matches for kind".`,
			Fix:     "Enable Auto Mode or, for self-managed Karpenter, use an EC2NodeClass.",
		})
	}
}

func checkBuiltInPoolNames(pass *report.Pass, input *AuditInput) {
	hasConstructs := findConstructStacks(input.Model)
	for _, pool := range input.Model.Pools {
		reservesName := func(cluster *model.Cluster) bool {
			return cluster.AutoMode && slices.Contains(cluster.BuiltInPools, pool.Name)
		}
		isOutOfScope := pool.Live || input.Flags.ConstructsOnly && !hasConstructs[pool.Stack]
		if isOutOfScope || !slices.ContainsFunc(findCandidateClusters(input.Model, pool.Object), reservesName) {
			continue
		}
		pass.Report(report.Finding{
			Severity: chooseClusterSeverity(pool.Object), Source: pool.Source, Subject: newObjectSubject(pool.Object, ""),
			Message: fmt.Sprintf("Node pool %s has the same name as a built-in node pool that is enabled on the cluster.", pool.Name),
			Symptom: pool.Terms().DeploymentFails + ` with "AlreadyExists", or EKS overwrites the node pool.`,
			Fix:     "Rename the node pool.",
		})
	}
}

// findCandidateClusters returns the clusters in m to which object may be applied.
func findCandidateClusters(m *model.Model, object *model.Object) []*model.Cluster {
	if object.Cluster == "" {
		return m.Clusters
	}
	return m.FindClusters(object.Cluster, object.Source)
}

// chooseClusterSeverity returns the severity of a conflict between object and a cluster.
// An object that names no cluster may be for one that is not in the input.
func chooseClusterSeverity(object *model.Object) report.Severity {
	return chooseSeverity(object.Cluster != "")
}
