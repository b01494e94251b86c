package test

import (
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/interfaces/interfacesawseks"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
)

const (
	accessEntryType = "AWS::EKS::AccessEntry"
	manifestType    = "Custom::AWSCDK-EKS-KubernetesResource"
)

func TestAccessEntryOnEveryKindOfCluster(t *testing.T) {
	for name, cluster := range map[string]func(awscdk.Stack) interfacesawseks.IClusterRef{
		"awseks": func(s awscdk.Stack) interfacesawseks.IClusterRef {
			return newV1Cluster(s, awseks.AuthenticationMode_API_AND_CONFIG_MAP)
		},
		"awseksv2":   func(s awscdk.Stack) interfacesawseks.IClusterRef { return newV2Cluster(s) },
		"CfnCluster": func(s awscdk.Stack) interfacesawseks.IClusterRef { return newCfnCluster(s, "API") },
		"imported":   func(s awscdk.Stack) interfacesawseks.IClusterRef { return importCluster(s) },
		"by name": func(s awscdk.Stack) interfacesawseks.IClusterRef {
			return awseks.CfnCluster_FromClusterName(s, new("C"), new("demo"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			c := cluster(f.stack)
			f.newNodeIdentity("Linux", nodeProps{Cluster: c, Path: new("/team/")})
			acknowledgeWarnings(f.newNodeIdentity("Windows", nodeProps{Cluster: c, OS: k.OSWindows}), "windows-cluster-role", "windows-ipam")
			f.newNodeIdentity("None", nodeProps{Cluster: c, ClusterAccess: k.ClusterAccessNone})
			kinds := object{}
			for _, entry := range f.listResources(accessEntryType) {
				kinds[marshalJSON(entry.Properties["PrincipalArn"])] = entry.Properties["Type"]
			}
			assertEqualJSON(t, kinds[marshalJSON(f.findResource("AWS::IAM::Role", "Linux").ARN)], "EC2_LINUX")
			assertEqualJSON(t, kinds[marshalJSON(f.findResource("AWS::IAM::Role", "Windows").ARN)], "EC2_WINDOWS")
			assertEqualJSON(t, kinds[marshalJSON(f.findResource("AWS::IAM::Role", "None").ARN)], nil)
			f.assertWarnings()
		})
	}
}

type roleMapping struct {
	RoleARN, Username string
	Groups            []string
}

func (f *fixture) readRoleMappings() []roleMapping {
	type configMap struct{ Data struct{ MapRoles string } }
	manifest := decodeJSON[[]configMap](f.T, f.findResource(manifestType, "ClusterAwsAuth").Properties["Manifest"])
	return decodeJSON[[]roleMapping](f.T, manifest[0].Data.MapRoles)
}

func TestAWSAuthOnAConfigMapCluster(t *testing.T) {
	f := newFixture(t)
	cluster := newV1Cluster(f.stack, "")
	linux := f.newNodeIdentity("Linux", nodeProps{Cluster: cluster, RoleName: new("linux"), Path: new("/team/")})
	f.newNodeIdentity("Again", nodeProps{Cluster: cluster, Role: linux.Role()})
	f.newNodeIdentity("Windows", nodeProps{Cluster: cluster, Role: importRole(f.stack, "W", "role/a/b/windows"), OS: k.OSWindows})
	acknowledgeWarnings(f.stack, "windows-cluster-role", "windows-ipam")
	const username = "system:node:{{EC2PrivateDNSName}}"
	assertEqualJSON(t, f.readRoleMappings(), []roleMapping{
		{iamARN + "role/linux", username, stringSlice("system:bootstrappers", "system:nodes")},
		{iamARN + "role/windows", username, stringSlice("system:bootstrappers", "system:nodes", "eks:kube-proxy-windows")},
	})
	f.assertResourceCount(accessEntryType, 0)
	f.assertWarnings()
}

func TestAccessEntryIDDependsOnlyOnClusterAndRole(t *testing.T) {
	for name, roles := range map[string]func(*fixture) [2]awsiam.IRole{
		"defined": func(f *fixture) [2]awsiam.IRole {
			role := newWorkerRole(f.stack, "R", "/")
			return [2]awsiam.IRole{role, awsiam.Role_FromRoleArn(f.stack, new("Again"), role.RoleArn(), nil)}
		},
		"imported": func(f *fixture) [2]awsiam.IRole {
			return [2]awsiam.IRole{importRole(f.stack, "R", "role/own"), awsiam.Role_FromRoleName(f.stack, new("Again"), new("own"), nil)}
		},
	} {
		ids := map[string]bool{}
		for _, order := range [][]int{{0, 1}, {1, 0}, {1}} {
			f := newFixture(t)
			cluster, both := newV2Cluster(f.stack), roles(f)
			for _, i := range order {
				f.newNodeIdentity(stringSlice("First", "Second")[i], nodeProps{Cluster: cluster, Role: both[i]})
			}
			ids[f.findResource(accessEntryType, "").LogicalID] = true
			f.assertWarnings()
		}
		if len(ids) != 1 {
			t.Errorf("%s: expected one access entry logical id, got %v", name, ids)
		}
	}
}

func TestAccessEntryIsCreatedPerClusterAndStage(t *testing.T) {
	f := newFixture(t)
	for _, stage := range stringSlice("Dev", "Prod") {
		f.stack = newStack(awscdk.NewStage(f.app, &stage, nil), "Nodes", "")
		role := newWorkerRole(f.stack, "R", "/")
		for _, name := range stringSlice("blue", "green") {
			f.newNodeIdentity(name, nodeProps{Role: role, Cluster: awseks.CfnCluster_FromClusterName(f.stack, new("C"+name), &name)})
		}
	}
	assertEqualJSON(t, len(f.listResources(accessEntryType)), 4)
}

func TestRoleWithClusterAccessGetsNoEntry(t *testing.T) {
	for name, add := range map[string]func(awseksv2.Cluster, awsiam.IRole){
		"node group": func(c awseksv2.Cluster, role awsiam.IRole) {
			c.AddNodegroupCapacity(new("Group"), &awseksv2.NodegroupOptions{NodeRole: role})
		},
		"node group in another stack": func(c awseksv2.Cluster, role awsiam.IRole) {
			awseksv2.NewNodegroup(newStack(awscdk.App_Of(c), "Other", region), new("Group"), &awseksv2.NodegroupProps{Cluster: c, NodeRole: role})
		},
		"own entry": func(c awseksv2.Cluster, role awsiam.IRole) {
			c.GrantAccess(new("Own"), role.RoleArn(), &[]awseksv2.IAccessPolicy{}, &awseksv2.GrantAccessOptions{AccessEntryType: awseksv2.AccessEntryType_EC2_LINUX})
		},
	} {
		for _, before := range []bool{true, false} {
			f := newFixture(t)
			cluster, role := newV2Cluster(f.stack), newWorkerRole(f.stack, "R", "/")
			if before {
				add(cluster, role)
			}
			nodes := f.newNodeIdentity("Nodes", nodeProps{Cluster: cluster, Role: role})
			awscdk.NewCfnWaitConditionHandle(f.stack, new("After"), nil).Node().AddDependency(nodes)
			if !before {
				add(cluster, role)
			}
			if text := marshalJSON(f.synthTemplate().ToJSON()); strings.Contains(text, "KarpenterNodeAccess") {
				t.Errorf("%s, added before: %v: the template still has a KarpenterNodeAccess entry", name, before)
			}
		}
	}

	f := newFixture(t)
	cluster, role := newV1Cluster(f.stack, ""), newWorkerRole(f.stack, "R", "/")
	f.newNodeIdentity("Nodes", nodeProps{Cluster: cluster, Role: role})
	cluster.AddNodegroupCapacity(new("Group"), &awseks.NodegroupOptions{NodeRole: role})
	assertEqualJSON(t, len(f.readRoleMappings()), 1)
}

func TestClusterAccessRejectsInvalidProps(t *testing.T) {
	runRejectionCases(t, map[string]rejectionCase{
		"aws-auth from another stack": {func(f *fixture) {
			cluster := newV1Cluster(f.stack, "")
			f.stack = newStack(f.app, "Other", region)
			f.newNodeIdentity("Nodes", nodeProps{Cluster: cluster})
		}, stringSlice("API_AND_CONFIG_MAP", "stack Main")},
		"entry on CONFIG_MAP": {func(f *fixture) {
			f.newNodeIdentity("Nodes", nodeProps{Cluster: newV1Cluster(f.stack, ""), ClusterAccess: k.ClusterAccessEntry})
		}, stringSlice("API_AND_CONFIG_MAP")},
		"aws-auth on API": {func(f *fixture) {
			f.newNodeIdentity("Nodes", nodeProps{Cluster: newV2Cluster(f.stack), ClusterAccess: k.ClusterAccessAWSAuth})
		}, stringSlice("ignores aws-auth")},
		"aws-auth on an import": {func(f *fixture) {
			f.newNodeIdentity("Nodes", nodeProps{Cluster: importCluster(f.stack), ClusterAccess: k.ClusterAccessAWSAuth})
		}, stringSlice("only an awseks.Cluster")},
		"CfnCluster at its default mode": {func(f *fixture) {
			f.newNodeIdentity("Nodes", nodeProps{Cluster: newCfnCluster(f.stack, "")})
			f.app.Synth(nil)
		}, stringSlice("API_AND_CONFIG_MAP")},
		"CfnCluster that never gets a mode": {func(f *fixture) {
			f.newNodeIdentity("Nodes", nodeProps{Cluster: newCfnCluster(f.stack, ""), ClusterAccess: k.ClusterAccessEntry})
			f.app.Synth(nil)
		}, stringSlice("node-cluster-access", "API_AND_CONFIG_MAP")},
		"no cluster": {func(f *fixture) { f.newNodeIdentity("Nodes", nodeProps{ClusterAccess: k.ClusterAccessEntry}) }, stringSlice("set Cluster")},
		"cluster in another region": {func(f *fixture) {
			f.newNodeIdentity("Nodes", nodeProps{Cluster: newCfnCluster(newStack(f.app, "Far", "us-east-1"), "API")})
		}, stringSlice("us-east-1")},
		"ARN of another region": {func(f *fixture) {
			f.newNodeIdentity("Nodes", nodeProps{Cluster: awseks.CfnCluster_FromClusterArn(f.stack, new("C"), new("arn:aws:eks:us-east-1:"+account+":cluster/c"))})
		}, stringSlice("us-east-1")},
		"one role for Linux and Windows": {func(f *fixture) {
			cluster := importCluster(f.stack)
			f.newNodeIdentity("Windows", nodeProps{Cluster: cluster, Role: f.newNodeIdentity("Linux", nodeProps{Cluster: cluster}).Role(), OS: k.OSWindows})
		}, stringSlice("Main/Linux", "another for Windows")},
	})
}

func TestSharedEntryStackIsIndependentOfOrder(t *testing.T) {
	for _, order := range []string{"B C", "C B"} {
		f := newFixture(t)
		cluster, role, controller := newV2Cluster(f.stack), newWorkerRole(f.stack, "R", "/"), f.ensureControllerRole()
		for id := range strings.FieldsSeq(order) {
			f.stack = newStack(f.app, id, region)
			f.newNodeIdentity("Nodes", nodeProps{Cluster: cluster, Role: role, ControllerRole: controller})
		}
		assertContains(t, f.findResource(accessEntryType, "").File, "/B.template.json")
	}
}

func TestCfnClusterAcceptsUnresolvedAuthenticationMode(t *testing.T) {
	for name, config := range map[string]func(*fixture) any{
		"token": func(f *fixture) any {
			return &awseks.CfnCluster_AccessConfigProperty{AuthenticationMode: awscdk.NewCfnParameter(f.stack, new("Mode"), nil).ValueAsString()}
		},
		"resolvable": func(*fixture) any { return awscdk.Token_AsAny(object{"authenticationMode": "API"}) },
		"condition": func(*fixture) any {
			return awscdk.Fn_ConditionIf(new("Modern"), object{"AuthenticationMode": "API"}, object{"AuthenticationMode": "API_AND_CONFIG_MAP"})
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			cluster := newCfnCluster(f.stack, "")
			cluster.SetAccessConfig(config(f))
			f.newNodeIdentity("Nodes", nodeProps{Cluster: cluster})
			f.assertResourceCount(accessEntryType, 1)
		})
	}
}
