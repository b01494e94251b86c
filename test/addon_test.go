package test

import (
	"cmp"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsec2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awskms"
	"github.com/aws/jsii-runtime-go"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
)

const chartType = "Custom::AWSCDK-EKS-HelmChart"

// importKubectlCluster imports a cluster with a kubectl provider, the fastest cluster to synthesize that supports Helm charts.
func importKubectlCluster(f *fixture, withNetwork bool) awseksv2.ICluster {
	attributes := &awseksv2.ClusterAttributes{
		ClusterName: new("demo"),
		KubectlProvider: awseksv2.KubectlProvider_FromKubectlProviderAttributes(f.stack, new("Kubectl"),
			&awseksv2.KubectlProviderAttributes{ServiceToken: new("arn:aws:lambda:" + region + ":" + account + ":function:kubectl")}),
	}
	if withNetwork {
		attributes.ClusterSecurityGroupId = new("sg-1")
		attributes.Vpc = awsec2.Vpc_FromVpcAttributes(f.stack, new("Vpc"), &awsec2.VpcAttributes{
			VpcId: new("vpc-1"), AvailabilityZones: jsii.Strings("a"),
			PrivateSubnetIds: jsii.Strings("subnet-1"), PrivateSubnetRouteTableIds: jsii.Strings("rtb-1"),
			PublicSubnetIds: jsii.Strings("subnet-2"), PublicSubnetRouteTableIds: jsii.Strings("rtb-2"),
		})
	}
	return awseksv2.Cluster_FromClusterAttributes(f.stack, new("Cluster"), attributes)
}

func withKubectl(f *fixture) func(*awseksv2.ClusterProps) {
	return func(p *awseksv2.ClusterProps) {
		p.KubectlProviderOptions = &awseksv2.KubectlProviderOptions{KubectlLayer: importKubectlLayer(f.stack)}
	}
}

// An addOnFixture is a fixture with an add-on, its controller identity and a Linux node identity.
type addOnFixture struct {
	*fixture
	*k.KarpenterAddOn
	controller *k.KarpenterControllerIdentity
	identity   *k.KarpenterNodeIdentity
}

func (f *fixture) installAddOn(controller controllerProps, props k.KarpenterAddOnProps) addOnFixture {
	if controller.Cluster == nil {
		controller.Cluster = importKubectlCluster(f, true)
	}
	props.Controller = f.newControllerIdentity(controller)
	props.LogicalIDs = cmp.Or(props.LogicalIDs, k.LogicalIDsByPath)
	identity := f.newNodeIdentity("Nodes", nodeProps{Cluster: controller.Cluster, ControllerRole: props.Controller.Role(), InstanceProfileName: new("profile")})
	return addOnFixture{f, k.NewKarpenterAddOn(f.stack, "AddOn", &props), props.Controller, identity}
}

func (f *fixture) installDefaultAddOn() addOnFixture {
	return f.installAddOn(controllerProps{}, k.KarpenterAddOnProps{})
}

func newAMIAliasSpec(name string) object {
	return object{"amiSelectorTerms": []any{object{"alias": name}}}
}

// addDefaultClass adds the EC2NodeClass "default". It sets amiSelectorTerms if spec has none.
func (i addOnFixture) addDefaultClass(spec object) *k.NodeClass {
	if spec["amiSelectorTerms"] == nil {
		spec["amiSelectorTerms"] = newAMIAliasSpec("al2023@latest")["amiSelectorTerms"]
	}
	return i.AddNodeClass("default", &k.NodeClassProps{Identity: i.identity, Spec: spec})
}

func decodeJSON[T any](t *testing.T, property any) (value T) {
	t.Helper()
	text, _ := property.(string)
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err, text)
	}
	return value
}

type manifest struct {
	APIVersion, Kind string
	Metadata, Spec   object
}

func (f *fixture) findManifest(prefix string) manifest {
	return decodeJSON[[]manifest](f.T, f.findResource(manifestType, prefix).Properties["Manifest"])[0]
}

func TestAddOnInstallsBothCharts(t *testing.T) {
	f := newFixture(t)
	f.installAddOn(controllerProps{KarpenterVersion: " v1.14.1"}, k.KarpenterAddOnProps{})
	for _, name := range stringSlice("karpenter", "karpenter-crd") {
		f.assertHasResource(chartType, object{
			"Release": name, "Repository": "oci://public.ecr.aws/karpenter/" + name, "Version": "1.14.1", "Namespace": "kube-system", "Wait": true, "Timeout": "600s",
		})
	}
	assertEqualJSON(t, f.findResource(chartType, "AddOnChart").Properties["CreateNamespace"], nil)
	f.assertWarnings()

	f = newFixture(t)
	f.installAddOn(controllerProps{KarpenterVersion: "1.0.8", Namespace: "ns"}, k.KarpenterAddOnProps{Repository: new("oci://mirror.example/charts/"), Timeout: 3 * time.Minute, ReleaseName: "old"})
	f.assertHasResource(chartType, object{"Release": "old", "Repository": "oci://mirror.example/charts/karpenter", "Timeout": "180s", "CreateNamespace": true})
	f.assertHasResource(chartType, object{"Release": "old-crd", "CreateNamespace": true, "Values": `{"webhook":{"serviceName":"old-karpenter","serviceNamespace":"ns"}}`})
}

func TestAddOnSupportsImportedAwseksCluster(t *testing.T) {
	f := newFixture(t)
	f.installAddOn(controllerProps{Cluster: awseks.Cluster_FromClusterAttributes(f.stack, new("C"), &awseks.ClusterAttributes{
		ClusterName: new("demo"), KubectlRoleArn: new(iamARN + "role/kubectl"), KubectlLayer: importKubectlLayer(f.stack),
	})}, k.KarpenterAddOnProps{})
	f.assertResourceCount(chartType, 2)
	f.assertWarnings()
}

func TestHelmValuesMergeDeeply(t *testing.T) {
	f := newFixture(t)
	values := object{
		"replicas": 1, "affinity": nil, "tolerations": []map[string]any{{"key": "a"}},
		"settings":       map[string]string{"batchIdleDuration": "2s", "clusterName": "demo"},
		"serviceAccount": &object{"annotations": object{"a": new("b")}},
	}
	before := marshalJSON(values)
	f.installAddOn(controllerProps{OmitInterruptionQueue: true}, k.KarpenterAddOnProps{HelmValues: values})
	assertEqualJSON(t, decodeJSON[object](t, f.findResource(chartType, "AddOnChart").Properties["Values"]), object{
		"replicas": 1, "affinity": nil, "tolerations": []any{object{"key": "a"}},
		"settings":       object{"batchIdleDuration": "2s", "clusterName": "demo"},
		"serviceAccount": object{"name": "karpenter", "annotations": object{"a": "b"}},
		"podAnnotations": object{"karpenter-identity/credentials": "pod-identity " + iamARN + "role/controller"},
	})
	assertEqualJSON(t, marshalJSON(values), before)
}

func TestNodeClassPassesFieldsThrough(t *testing.T) {
	i := newFixture(t).installAddOn(controllerProps{KarpenterVersion: "1.99.0"}, k.KarpenterAddOnProps{}) // A newer release may have unknown fields.
	size := awscdk.NewCfnParameter(i.stack, new("Size"), &awscdk.CfnParameterProps{Type: new("Number"), Default: 42})
	name := awscdk.NewCfnParameter(i.stack, new("Name"), &awscdk.CfnParameterProps{Default: "n"})
	const userData = "#!/bin/sh\necho \"${HOME}\" <&> \\"
	i.AddNodeClass("default", &k.NodeClassProps{
		Identity: i.identity, Labels: map[string]string{"l": "1"}, Annotations: map[string]string{"a": "2"},
		Spec: object{
			"amiSelectorTerms": []object{{"alias": "al2023@latest"}}, "instanceStorePolicy": "RAID0", "userData": userData,
			"role": nil, "subnetSelectorTerms": nil,
			"future": object{"text": name.ValueAsString(), "number": size.ValueAsNumber(), "any": awscdk.Token_AsAny("x"), "gone": nil},
		},
	})
	assertEqualJSON(t, i.findManifest("AddOnNodeClass"), manifest{
		"karpenter.k8s.aws/v1", "EC2NodeClass", object{"name": "default", "labels": object{"l": "1"}, "annotations": object{"a": "2"}},
		object{
			"amiSelectorTerms": []object{{"alias": "al2023@latest"}}, "instanceStorePolicy": "RAID0", "userData": userData,
			"future": object{"text": "n", "number": 42, "any": "x"}, "instanceProfile": "profile",
			"subnetSelectorTerms": []object{{"id": "subnet-1"}}, "securityGroupSelectorTerms": []object{{"id": "sg-1"}},
		},
	})
}

func TestDefaultSubnetsAreClusterSubnets(t *testing.T) {
	f := newFixture(t)
	subnets := func(name string, kind awsec2.SubnetType) *awsec2.SubnetConfiguration {
		return &awsec2.SubnetConfiguration{Name: &name, SubnetType: kind}
	}
	vpc := awsec2.NewVpc(f.stack, new("Vpc"), &awsec2.VpcProps{MaxAzs: new(2.0), SubnetConfiguration: &[]*awsec2.SubnetConfiguration{
		subnets("Public", awsec2.SubnetType_PUBLIC), subnets("Data", awsec2.SubnetType_PRIVATE_WITH_EGRESS), subnets("Nodes", awsec2.SubnetType_PRIVATE_WITH_EGRESS),
	}})
	cluster := newV2Cluster(f.stack, withKubectl(f), func(p *awseksv2.ClusterProps) {
		p.Vpc, p.VpcSubnets = vpc, &[]*awsec2.SubnetSelection{{SubnetGroupName: new("Public")}, {SubnetGroupName: new("Nodes")}}
	})
	f.installAddOn(controllerProps{Cluster: cluster}, k.KarpenterAddOnProps{}).addDefaultClass(object{})
	spec := f.findManifest("AddOnNodeClass").Spec
	ids := marshalJSON(spec["subnetSelectorTerms"])
	assertEqualJSON(t, []int{strings.Count(ids, "VpcNodesSubnet"), strings.Count(ids, `"id"`)}, []int{2, 2})
	assertContains(t, marshalJSON(spec["securityGroupSelectorTerms"]), "ClusterSecurityGroupId")
}

func TestAddNodePoolBuildsManifest(t *testing.T) {
	i := newFixture(t).installDefaultAddOn()
	windows := i.AddNodeClass("windows", &k.NodeClassProps{
		Identity: i.newNodeIdentity("Windows", nodeProps{ControllerRole: i.controller.Role(), OS: k.OSWindows}), Spec: newAMIAliasSpec("windows2022@latest"),
	})
	type template struct {
		Spec object `json:"spec"`
	}
	i.AddNodePool("plain", &k.NodePoolProps{NodeClass: windows})
	i.AddNodePool("typed", &k.NodePoolProps{NodeClass: windows, Spec: &struct {
		Template template `json:"template"`
		Weight   *int     `json:"weight"`
	}{Template: template{object{"nodeClassRef": nil, "requirements": []any{object{"key": "karpenter.sh/capacity-type", "operator": "Exists"}}}}}})

	ref := object{"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "windows"}
	in := func(key, value string) object {
		return object{"key": key, "operator": "In", "values": stringSlice(value)}
	}
	assertEqualJSON(t, i.findManifest("AddOnNodePoolplain"), manifest{"karpenter.sh/v1", "NodePool", object{"name": "plain"}, object{"template": object{"spec": object{
		"nodeClassRef": ref,
		"requirements": []any{
			in("karpenter.sh/capacity-type", "on-demand"), in("kubernetes.io/arch", "amd64"), in("kubernetes.io/os", "windows"),
			object{"key": "karpenter.k8s.aws/instance-memory", "operator": "Gt", "values": stringSlice("2047")},
		},
	}}}})
	assertEqualJSON(t, i.findManifest("AddOnNodePooltyped").Spec, object{"template": object{"spec": object{
		"nodeClassRef": ref, "requirements": []any{object{"key": "karpenter.sh/capacity-type", "operator": "Exists"}},
	}}})
}

func TestAdoptExistingSetsOverwrite(t *testing.T) {
	f := newFixture(t)
	f.installAddOn(controllerProps{}, k.KarpenterAddOnProps{AdoptExisting: true}).addDefaultClass(object{})
	f.assertHasResource(manifestType, object{"Overwrite": true})
}

func TestAuditReportsUngrantedKeysAndParameters(t *testing.T) {
	spec := func(parameter string, keys ...*string) object {
		var volumes []any
		for _, key := range keys {
			volumes = append(volumes, object{"ebs": object{"kmsKeyID": key, "volumeSize": "20Gi"}})
		}
		return object{"amiFamily": "AL2023", "amiSelectorTerms": []any{object{"ssmParameter": parameter}}, "blockDeviceMappings": volumes}
	}
	f := newFixture(t)
	key := awskms.NewKey(f.stack, new("Key"), nil)
	f.installAddOn(controllerProps{EBSKeys: []awskms.IKey{key, importKey(f, "K", keyARN)}, AMIParameters: stringSlice("amis/a")}, k.KarpenterAddOnProps{}).
		addDefaultClass(spec("/amis/a", key.KeyArn(), key.KeyId(), new("1234"), new("alias/aws/ebs")))
	f.assertWarnings()
	f.assertFinding("ebs-key-unreachable")
	f.assertFinding("ami-parameter-unreachable")

	f = newFixtureWithContext(t, false, object{"@aws-cdk/core:failSynthOnValidationErrors": false})
	f.installDefaultAddOn().addDefaultClass(spec("/amis/b", new(keyARN)))
	f.assertFindingsContain("EBSKeys", keyARN, "AMIParameters", "/amis/b")
}

func TestAddOnRejectsInvalidProps(t *testing.T) {
	addOn := func(controller controllerProps, props k.KarpenterAddOnProps) func(*fixture) {
		return func(f *fixture) { f.installAddOn(controller, props) }
	}
	values := func(v object) func(*fixture) { return addOn(controllerProps{}, k.KarpenterAddOnProps{HelmValues: v}) }
	class := func(spec object) func(*fixture) {
		return func(f *fixture) { f.installDefaultAddOn().addDefaultClass(spec) }
	}
	pool := func(name string, spec any) func(*fixture) {
		return func(f *fixture) {
			i := f.installDefaultAddOn()
			i.AddNodePool(name, &k.NodePoolProps{NodeClass: i.addDefaultClass(object{}), Spec: spec})
		}
	}
	identity := func(props func(addOnFixture) nodeProps) func(*fixture) {
		return func(f *fixture) {
			i := f.installDefaultAddOn()
			i.AddNodeClass("c", &k.NodeClassProps{Identity: f.newNodeIdentity("Other", props(i)), Spec: newAMIAliasSpec("bottlerocket@latest")})
		}
	}
	runRejectionCases(t, map[string]rejectionCase{
		"nil props": {func(f *fixture) { k.NewKarpenterAddOn(f.stack, "A", nil) }, stringSlice("Main/A", "Controller")},
		"props": {
			addOn(controllerProps{KarpenterVersion: "1.14"}, k.KarpenterAddOnProps{Timeout: time.Hour, Repository: new("mirror"), ReleaseName: "A"}),
			stringSlice("full version", "Timeout:", "Repository:", "ReleaseName:"),
		},
		"awseksv2 without kubectl": {func(f *fixture) {
			f.installAddOn(controllerProps{Cluster: newV2Cluster(f.stack)}, k.KarpenterAddOnProps{})
		}, stringSlice("KubectlProviderOptions")},
		"import without kubectl": {func(f *fixture) {
			f.installAddOn(controllerProps{Cluster: importCluster(f.stack)}, k.KarpenterAddOnProps{})
		}, stringSlice("KubectlRoleArn")},
		"CfnCluster": {func(f *fixture) {
			f.installAddOn(controllerProps{Cluster: newCfnCluster(f.stack, "API")}, k.KarpenterAddOnProps{})
		}, stringSlice("kubectl", "HelmValues()")},
		"conflicting Helm values": {
			values(object{
				"settings":       object{"clusterName": "other", "interruptionQueue": "", "enableZonalShift": true},
				"serviceAccount": object{"name": "sa", "annotations": object{"eks.amazonaws.com/role-arn": "x"}},
				"controller":     object{"env": []any{object{"name": "CLUSTER_NAME"}}},
			}),
			stringSlice("settings.clusterName", "set Cluster", "settings.interruptionQueue", "OmitInterruptionQueue", "serviceAccount.name", "ServiceAccountName", "role-arn", "ZonalShift", "CLUSTER_NAME"),
		},
		"settings as a string":       {values(object{"settings": "x"}), stringSlice("settings is not an object")},
		"a CDK object":               {func(f *fixture) { values(object{"a": awscdk.Duration_Days(new(1.0))})(f) }, stringSlice("Duration")},
		"role in the spec":           {class(object{"role": "r", "instanceProfile": "p"}), stringSlice(`role is "r"`, `instanceProfile is "p"`)},
		"reserved tags":              {class(object{"tags": object{"kubernetes.io/cluster/x": "", "karpenter.sh/nodepool": ""}}), stringSlice("kubernetes.io/cluster/x", "karpenter.sh/nodepool")},
		"Windows AMI":                {class(newAMIAliasSpec("windows2022@latest")), stringSlice("OSWindows")},
		"Windows family":             {class(object{"amiFamily": "Windows2019", "amiSelectorTerms": []any{object{"id": "ami-1"}}}), stringSlice("OSWindows")},
		"invalid name and nil props": {func(f *fixture) { f.installDefaultAddOn().AddNodeClass("Bad_Name", nil) }, stringSlice("name:", "Identity: missing", "amiSelectorTerms", "al2023@latest")},
		"duplicate class": {func(f *fixture) {
			i := f.installDefaultAddOn()
			i.addDefaultClass(object{})
			i.addDefaultClass(object{})
		}, stringSlice("duplicate")},
		"Linux AMI":          {identity(func(i addOnFixture) nodeProps { return nodeProps{ControllerRole: i.controller.Role(), OS: k.OSWindows} }), stringSlice("OSLinux")},
		"another controller": {identity(func(i addOnFixture) nodeProps { return nodeProps{ControllerRole: newPodIdentityRole(i.stack, "R")} }), stringSlice("not this add-on's controller")},
		"another cluster": {identity(func(i addOnFixture) nodeProps {
			return nodeProps{ControllerRole: i.controller.Role(), Cluster: awseks.CfnCluster_FromClusterName(i.stack, new("C"), new("far"))}
		}), stringSlice("cluster far")},
		"unknown network": {func(f *fixture) {
			f.installAddOn(controllerProps{Cluster: importKubectlCluster(f, false)}, k.KarpenterAddOnProps{}).addDefaultClass(object{})
		}, stringSlice("subnetSelectorTerms", "securityGroupSelectorTerms")},
		"subnets in a list token": {func(f *fixture) {
			list := awscdk.Fn_Split(new(","), awscdk.NewCfnParameter(f.stack, new("List"), nil).ValueAsString(), nil)
			f.installAddOn(controllerProps{Cluster: awseks.Cluster_FromClusterAttributes(f.stack, new("C"), &awseks.ClusterAttributes{
				ClusterName: new("demo"), KubectlRoleArn: new(iamARN + "role/kubectl"),
				Vpc: awsec2.Vpc_FromVpcAttributes(f.stack, new("Vpc"), &awsec2.VpcAttributes{VpcId: new("vpc-1"), AvailabilityZones: list, PrivateSubnetIds: list}),
			})}, k.KarpenterAddOnProps{}).addDefaultClass(object{})
		}, stringSlice("subnetSelectorTerms is missing")},
		"pool without class": {func(f *fixture) { f.installDefaultAddOn().AddNodePool("p", nil) }, stringSlice("NodeClass: missing")},
		"pool as a list":     {pool("p", stringSlice("a")), stringSlice("not a JSON object")},
		"pool as a manifest": {pool("p", object{"apiVersion": "karpenter.sh/v1"}), stringSlice("complete manifest")},
		"long pool name":     {pool(strings.Repeat("p", 64), nil), stringSlice("63")},
		"another class":      {pool("p", object{"template": object{"spec": object{"nodeClassRef": object{"name": "x"}}}}), stringSlice("nodeClassRef")},
	})
}

func TestAddOnAcceptsConsistentHelmValues(t *testing.T) {
	f := newFixture(t)
	f.installAddOn(controllerProps{
		Credentials: k.CredentialsIRSA, Path: awscdk.NewCfnParameter(f.stack, new("Path"), nil).ValueAsString(),
		OIDCProvider:      awsiam.OpenIdConnectProvider_FromOpenIdConnectProviderArn(f.stack, new("O"), new(iamARN+"oidc-provider/a")),
		InterruptionQueue: newEncryptedQueue(f.stack, "own", nil),
	}, k.KarpenterAddOnProps{HelmValues: object{"settings": object{"interruptionQueue": "own"}}})
	assertEqualJSON(t, f.listFindingSeverities(), nil)
}
