package test

import (
	"slices"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/assertions"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/spec"
)

var discountOverlayProps = &k.NodeOverlayProps{Spec: spec.NodeOverlay{
	Requirements: []spec.Requirement{spec.In(spec.LabelNodePool, "default")}, PriceAdjustment: "-10%",
}}

// readFeatureGates returns the feature gates of the chart that is deployed.
func (f *fixture) readFeatureGates() any {
	return decodeJSON[object](f.T, f.findMainChart().Properties["Values"])["settings"].(object)["featureGates"]
}

func (f *fixture) findMainChart() audit.Resource {
	charts := f.listResources("Custom::AWSCDK-EKS-HelmChart")
	return charts[slices.IndexFunc(charts, func(r audit.Resource) bool { return r.Properties["Chart"] == "karpenter" })]
}

func TestOverlayEnablesFeatureGateAndDependsOnChart(t *testing.T) {
	f := newFixture(t)
	values := object{"settings": object{"featureGates": object{"nodeRepair": true}}}
	karpenter := f.newKarpenter(k.KarpenterProps{AddOn: &k.KarpenterAddOnProps{HelmValues: values, RemovalPolicy: awscdk.RemovalPolicy_RETAIN}})
	karpenter.AddNodeOverlay("cheap", discountOverlayProps)
	assertEqualJSON(t, f.readFeatureGates(), object{"nodeOverlay": true, "nodeRepair": true})
	chart := f.findMainChart().LogicalID
	f.synthTemplate().HasResource(new("Custom::AWSCDK-EKS-KubernetesResource"), object{
		"DeletionPolicy": "Retain", "DependsOn": assertions.Match_ArrayWith(&[]any{chart}),
	})
	f.assertWarnings()
}

func TestRemovedOverlayDoesNotEnableFeatureGate(t *testing.T) {
	f := newFixture(t)
	karpenter := f.newKarpenter(k.KarpenterProps{})
	karpenter.AddOn().Node().TryRemoveChild(karpenter.AddNodeOverlay("cheap", discountOverlayProps).Node().Id())
	assertEqualJSON(t, f.readFeatureGates(), nil)
}

func TestOverlayRejectsInvalidProps(t *testing.T) {
	withProps := func(props k.KarpenterProps, overlay any) func(*fixture) {
		return func(f *fixture) { f.newKarpenter(props).AddNodeOverlay("o", &k.NodeOverlayProps{Spec: overlay}) }
	}
	gateOff := &k.KarpenterAddOnProps{HelmValues: object{"settings": object{"featureGates": object{"nodeOverlay": false}}}}
	runRejectionCases(t, map[string]rejectionCase{
		"unsupported version":   {withProps(k.KarpenterProps{KarpenterVersion: "1.6.2"}, discountOverlayProps.Spec), stringSlice("1.7 or later")},
		"feature gate disabled": {withProps(k.KarpenterProps{AddOn: gateOff}, discountOverlayProps.Spec), stringSlice("settings.featureGates.nodeOverlay", "ignore")},
		"invalid spec": {
			withProps(k.KarpenterProps{}, spec.NodeOverlay{Price: "1", PriceAdjustment: "10%", Capacity: map[string]string{"cpu": "1"}, Weight: 10001}),
			stringSlice("cannot be combined", "with its sign", "only extended resources", "at most 10000"),
		},
	})
}
