package rules

import (
	"fmt"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

var clusterRenamed = installationRule{
	ID: "cluster-renamed", Severity: report.Error,
	Summary: "The cluster name was changed after the controller identity had read it.",
	Description: "A literal name is copied into the policies, the trust policy and the Helm values. An override, a setter or " +
		"an aspect that changes it later affects only the cluster resource.",
	Run: checkClusterRenamed,
}

func checkClusterRenamed(pass *report.Pass, in *installation) {
	identity := in.Metadata
	if identity == nil || identity.FinalCluster == "" || identity.FinalCluster == identity.Cluster {
		return
	}
	if in.Model.FindCluster(identity.FinalCluster, identity.Source) == nil {
		return
	}
	mayBeEqual := symbolic.ContainsOpaque(identity.FinalCluster) && symbolic.MayEqual(identity.FinalCluster, identity.Cluster)
	pass.Report(report.Finding{
		Severity: chooseSeverity(!mayBeEqual), Source: identity.Source, Subject: newResourceSubject(identity.FinalCluster),
		Message: fmt.Sprintf("The policies, the trust policy and the Helm values use the cluster name %s, "+
			"but the template sets it to %s.", identity.Cluster, identity.FinalCluster),
		Symptom: "The controller gets no credentials, or looks up a cluster that does not exist.",
		Fix:     "Set the cluster's ClusterName prop to the final name, or omit ClusterName so that every use references the cluster resource.",
	})
}
