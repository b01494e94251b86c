package rules_test

import (
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/audittest"
)

func TestAutoModeRejectsCRDChart(t *testing.T) {
	const crds = "CRDs: {Type: Custom::AWSCDK-EKS-HelmChart, Properties: {ClusterName: !Ref Cluster, Chart: karpenter-crd, Release: crds}}"
	audittest.AssertFindings(t, audittest.NewInput(audittest.EditTemplate(t, moreResources, crds)))
	autoMode := audittest.EditTemplate(t, moreResources, crds, "      Name: !Ref Name", "      Name: !Ref Name\n      ComputeConfig: {Enabled: true}")
	audittest.AssertFindings(t, audittest.NewInput(autoMode), audittest.Error("auto-mode", "release crds"))
}

func TestClusterRenamed(t *testing.T) {
	in := newSynthInput(addConstructMetadata(t, `{"Ref": "Nodes"}`, "      Name: !Ref Name", "      Name: later",
		"credentials: pod-identity,", "credentials: pod-identity, finalCluster: {text: later},",
		"ClusterName: !Ref Cluster", "ClusterName: !Ref Name", "ClusterName: !Ref Cluster", "ClusterName: !Ref Name"))
	in.Parameters = map[string]string{"Name": "first"}
	audittest.AssertFindings(t, in, audittest.Error("cluster-renamed", "first", "later"))
}
