package rules

import (
	"fmt"
	"math"
	"strconv"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

var noCompute = installationRule{
	ID: "no-compute", Severity: report.Warning,
	Summary: "The controller's pods cannot be scheduled.",
	Description: "The chart's affinity excludes Karpenter's own nodes, so the controller needs a Fargate profile that selects it, or one node for each " +
		"replica in node groups whose taints it tolerates and whose labels it selects. It is a warning, because nodes may be defined elsewhere.",
	Run: checkControllerCompute,
}

func checkControllerCompute(pass *report.Pass, in *installation) {
	if !in.hasHelmValues() {
		return
	}
	pods := in.controllerPods()
	replicas, isKnown := pods.Replicas()
	finding := report.Finding{Source: in.Release.Source}
	switch available := in.findCompute(pods); {
	case isKnown && replicas == 0:
		finding.Message = "The Helm value replicas is 0."
		finding.Symptom, finding.Fix = "No controller runs, so no node launches.", "Remove the value, or increase it."
	case !in.hasCompleteCompute() || in.Release.Partial:
		return
	case available.isEmpty():
		finding.Cluster, finding.Resources = in.HostClusterName, available.excludedIDs
		finding.Message = fmt.Sprintf("Cluster %s has no node group or Fargate profile for the controller to run on.", in.HostClusterName)
		if len(available.exclusions) > 0 {
			finding.Message += " " + textfmt.Capitalize(textfmt.FormatList(available.exclusions)) + "."
		}
		finding.Symptom = "Its pods stay Pending, and Helm times out if it waits for them."
		finding.Fix = "Add a node group of two small nodes, or change the chart's tolerations and nodeSelector to match an existing one."
		if in.Metadata != nil {
			finding.Fix = "Add a node group of two small nodes with AddNodegroupCapacity, or set tolerations and nodeSelector in HelmValues to match one."
		}
	case len(available.profiles) == 0 && isKnown && countNodes(available.groups) < replicas && document.Get(pods.Values, "affinity") == nil:
		finding.Subject.Part = "replicas"
		finding.Message = fmt.Sprintf("The controller has %d replicas, which require separate nodes, but its node groups have %s.",
			replicas, textfmt.FormatCount(countNodes(available.groups), "node"))
		finding.Symptom = "A pod stays Pending, and Helm times out if it waits for it."
		finding.Fix = "Add a node, or decrease the Helm value replicas."
	default:
		return
	}
	pass.Report(finding)
}

// countNodes returns the total size of groups, or math.MaxInt if a size is unknown.
func countNodes(groups []*model.NodeGroup) (count int) {
	for _, group := range groups {
		size, err := strconv.Atoi(group.Size)
		if err != nil {
			return math.MaxInt
		}
		count += size
	}
	return count
}
