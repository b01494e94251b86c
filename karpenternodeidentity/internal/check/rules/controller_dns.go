package rules

import (
	"cmp"
	"fmt"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

var controllerDNS = installationRule{
	ID: "controller-dns", Severity: report.Warning,
	Summary: "The controller depends on CoreDNS, which cannot be scheduled until Karpenter launches a node.",
	Description: "By default the controller resolves AWS endpoints through CoreDNS. Reported when the controller has a Fargate profile " +
		"or a node group to run on, and CoreDNS with its default tolerations has none.",
	Run: checkControllerDNS,
}

func checkControllerDNS(pass *report.Pass, in *installation) {
	if !in.hasCompleteCompute() || in.Release.Partial || in.Release.Values == nil {
		return
	}
	policy := cmp.Or(document.GetString(in.Release.Values, "dnsPolicy"), "ClusterFirst")
	// With hostNetwork, ClusterFirst falls back to the node's resolver.
	usesCoreDNS := policy == "ClusterFirstWithHostNet" || policy == "ClusterFirst" && !document.GetBool(in.Release.Values, "hostNetwork")
	if usesCoreDNS && !in.findCompute(in.controllerPods()).isEmpty() && in.findCompute(karpenter.CoreDNS).isEmpty() {
		pass.Report(report.Finding{
			Source: in.Release.Source, Subject: newSettingSubject("dnsPolicy"), Cluster: in.HostClusterName,
			Message: fmt.Sprintf("The controller resolves names through CoreDNS, which cannot be scheduled on cluster %s until Karpenter "+
				"launches a node.", in.HostClusterName),
			Symptom: `The controller exits with "lookup sts" and "i/o timeout" or "connection refused", and no node launches.`,
			Fix:     "Set the Helm value dnsPolicy to Default, or add a Fargate profile or a node group for CoreDNS.",
		})
	}
}
