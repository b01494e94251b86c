package test

import (
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2/awsec2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
)

// Each test builds a misconfigured cluster, and then applies the suggested fix.

func TestAddOnOnAutoModeFailsSynth(t *testing.T) {
	build := func(capacity awseksv2.DefaultCapacityType) (*fixture, awseksv2.Cluster) {
		f := newFixture(t)
		cluster := newV2Cluster(f.stack, withKubectl(f), func(p *awseksv2.ClusterProps) {
			p.DefaultCapacityType = capacity
			p.DefaultCapacity = nil
		})
		cluster.AddNodegroupCapacity(new("System"), nil)
		f.installAddOn(controllerProps{Cluster: cluster}, k.KarpenterAddOnProps{})
		return f, cluster
	}
	f, _ := build("")
	assertPanicsWith(t, func() { f.app.Synth(nil) }, "auto-mode", "Main/AddOn", "DefaultCapacityType_NODEGROUP")

	f, _ = build(awseksv2.DefaultCapacityType_NODEGROUP)
	assertEqualJSON(t, f.listFindingSeverities(), nil)
	f.assertWarnings()

	f, cluster := build("")
	getCfnCluster(cluster).AddPropertyOverride(new("ComputeConfig.Enabled"), false)
	assertEqualJSON(t, f.listFindingSeverities(), nil)

	// The identities alone install no CRD.
	f = newFixture(t)
	f.newControllerIdentity(controllerProps{Cluster: awseksv2.NewCluster(f.stack, new("Auto"), &awseksv2.ClusterProps{Version: awseksv2.KubernetesVersion_V1_34()})})
	assertEqualJSON(t, f.listFindingSeverities(), nil)
}

func TestIsolatedVPCRequiresPrivateRegistry(t *testing.T) {
	const mirror = account + ".dkr.ecr." + region + ".amazonaws.com/karpenter"
	image := object{"controller": object{"image": object{"repository": mirror + "/controller"}}}
	for name, c := range map[string]struct {
		props   k.KarpenterAddOnProps
		warning []string
	}{
		"public chart": {k.KarpenterAddOnProps{HelmValues: image}, stringSlice("isolated-vpc-chart", "set Repository")},
		"public image": {k.KarpenterAddOnProps{Repository: new("oci://" + mirror)}, stringSlice("isolated-vpc-image", "controller.image.repository")},
		"mirrored":     {k.KarpenterAddOnProps{Repository: new("oci://" + mirror), HelmValues: image}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.installAddOn(controllerProps{IsolatedVPC: true}, c.props)
			f.assertWarnings(c.warning...)
		})
	}
}

func TestIsolatedSubnetsNeedIsolatedVPC(t *testing.T) {
	isolated := &awsec2.SubnetSelection{SubnetType: awsec2.SubnetType_PRIVATE_ISOLATED}
	public := &awsec2.SubnetSelection{SubnetType: awsec2.SubnetType_PUBLIC}
	for name, c := range map[string]struct {
		subnets     []*awsec2.SubnetSelection
		isolatedVPC bool
		warning     []string
	}{
		"only isolated":   {[]*awsec2.SubnetSelection{isolated}, false, stringSlice("isolated-subnets", "IsolatedVPC: true")},
		"with the prop":   {[]*awsec2.SubnetSelection{isolated}, true, nil},
		"public ones too": {[]*awsec2.SubnetSelection{isolated, public}, false, nil},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			vpc := awsec2.NewVpc(f.stack, new("Vpc"), &awsec2.VpcProps{MaxAzs: new(2.0), NatGateways: new(0.0)})
			cluster := newV2Cluster(f.stack, func(p *awseksv2.ClusterProps) {
				p.Vpc, p.VpcSubnets, p.EndpointAccess = vpc, &c.subnets, awseksv2.EndpointAccess_PUBLIC()
			})
			f.newControllerIdentity(controllerProps{Cluster: cluster, IsolatedVPC: c.isolatedVPC})
			f.assertWarnings(c.warning...)
		})
	}
}

func TestWindowsRequiresClusterPolicyAndIPAM(t *testing.T) {
	addPolicy := func(c awseksv2.Cluster) {
		c.Role().AddManagedPolicy(awsiam.ManagedPolicy_FromAwsManagedPolicyName(new("AmazonEKSVPCResourceController")))
	}
	configMap := func(value string) func(awseksv2.Cluster) {
		return func(c awseksv2.Cluster) {
			c.AddManifest(new("CNI"), &object{
				"apiVersion": "v1", "kind": "ConfigMap", "metadata": object{"name": "amazon-vpc-cni", "namespace": "kube-system"},
				"data": object{"enable-windows-ipam": value},
			})
		}
	}
	addOn := func(c awseksv2.Cluster) {
		awseksv2.NewAddon(c, new("CNI"), &awseksv2.AddonProps{Cluster: c, AddonName: new("vpc-cni"), ConfigurationValues: &object{"enableWindowsIpam": "true"}})
	}
	for name, c := range map[string]struct {
		steps   []func(awseksv2.Cluster)
		warning []string
	}{
		"no configuration": {nil, stringSlice("windows-cluster-role", "AmazonEKSVPCResourceController", "windows-ipam", "enableWindowsIpam")},
		"IPAM is off":      {[]func(awseksv2.Cluster){addPolicy, configMap("false")}, stringSlice("windows-ipam")},
		"the ConfigMap":    {[]func(awseksv2.Cluster){addPolicy, configMap("true")}, nil},
		"the add-on":       {[]func(awseksv2.Cluster){addPolicy, addOn}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			cluster := newV2Cluster(f.stack, withKubectl(f))
			f.newNodeIdentity("Windows", nodeProps{Cluster: cluster, OS: k.OSWindows})
			for _, step := range c.steps {
				step(cluster)
			}
			f.assertWarnings(c.warning...)
		})
	}

	f := newFixture(t)
	f.newNodeIdentity("Windows", nodeProps{Cluster: newV1Cluster(f.stack, awseks.AuthenticationMode_API), OS: k.OSWindows})
	f.assertWarnings("windows-cluster-role")

	f = newFixture(t)
	f.newNodeIdentity("Windows", nodeProps{Cluster: importCluster(f.stack), OS: k.OSWindows})
	f.assertWarnings()
}
