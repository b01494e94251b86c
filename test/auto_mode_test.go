package test

import (
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awskms"
	"github.com/aws/constructs-go/constructs/v10"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/spec"
)

func newAutoModeCluster(scope constructs.Construct, changes ...func(*awseksv2.ClusterProps)) awseksv2.Cluster {
	return newV2Cluster(scope, append(changes, func(props *awseksv2.ClusterProps) {
		props.DefaultCapacityType, props.DefaultCapacity = "", nil
		props.KubectlProviderOptions = &awseksv2.KubectlProviderOptions{KubectlLayer: importKubectlLayer(scope)}
	})...)
}

// addAutoModeTeam adds an identity, a class and a pool of Auto Mode.
func addAutoModeTeam(scope constructs.Construct, props nodeProps, classSpec any) *k.NodePool {
	props.AutoMode = true
	class := k.NewNodeClass(scope, "web", &k.NodeClassProps{Identity: k.NewKarpenterNodeIdentity(scope, "Web", &props), Spec: classSpec})
	return k.NewNodePool(scope, "web", &k.NodePoolProps{NodeClass: class})
}

func (f *fixture) listFindingMessages() (found []string) {
	for _, finding := range must(f.loadModel().Check()).Findings {
		if finding.Severity != audit.SeverityInfo {
			found = append(found, finding.Rule+": "+finding.Message)
		}
	}
	return found
}

func TestAutoModeGrantsOnlyDeclaredTagsAndKey(t *testing.T) {
	f := newFixture(t)
	key := awskms.NewKey(f.stack, new("Key"), nil)
	pool := addAutoModeTeam(f.stack, nodeProps{Cluster: newAutoModeCluster(f.stack), EBSKeys: []awskms.IKey{key}}, spec.AutoModeNodeClass{
		Tags: map[string]string{"team": "web", "a*": "b"}, EphemeralStorage: spec.EphemeralStorage{KMSKeyID: *key.KeyArn()},
	})
	assertEqualJSON(t, f.listFindingMessages(), nil)
	f.assertWarnings()
	if manifest := marshalJSON(pool.Manifest()); strings.Contains(manifest, "kubernetes.io/os") || !strings.Contains(manifest, `"group":"eks.amazonaws.com"`) {
		t.Errorf("expected a NodePool of group eks.amazonaws.com without kubernetes.io/os, got %s", manifest)
	}
	for key, expected := range map[string]audit.Outcome{"team": audit.Allowed, "a*": audit.Allowed, "admin": audit.Denied} {
		f.assertDecision(expected, "ClusterRoleFA261979", "ec2:RunInstances", "arn:aws:ec2:"+region+":"+account+":instance/*",
			"aws:PrincipalTag/eks:eks-cluster-name", "demo", "aws:RequestTag/eks:eks-cluster-name", "demo", "aws:TagKeys", key,
			"aws:RequestTag/eks:kubernetes-node-class-name", "web", "aws:RequestTag/eks:kubernetes-node-pool-name", "web")
	}
	f.assertDecision(audit.Allowed, "Main/Web", "ecr:BatchGetImage", "*")
	f.assertDecision(audit.Denied, "Main/Web", "ec2:AssignPrivateIpAddresses", "*")
}

func TestAutoModeAcceptsClusterRoleFromAnotherStack(t *testing.T) {
	f := newFixture(t)
	cluster := newAutoModeCluster(f.stack)
	addAutoModeTeam(newStack(f.app, "Team", region), nodeProps{Cluster: cluster, ControllerRole: cluster.Role()}, nil)
	assertEqualJSON(t, f.listFindingSeverities(), nil)
}

func TestAutoModeCreatesNoEntryForBuiltInRole(t *testing.T) {
	for isBuiltIn, entries := range map[bool]float64{true: 0, false: 1} {
		f := newFixture(t)
		role := newWorkerRole(f.stack, "Nodes", "/")
		cluster := newAutoModeCluster(f.stack, func(props *awseksv2.ClusterProps) {
			if isBuiltIn {
				props.Compute = &awseksv2.ComputeConfig{NodeRole: role}
			}
		})
		addAutoModeTeam(f.stack, nodeProps{Cluster: cluster, Role: role}, nil)
		f.synthTemplate().ResourcePropertiesCountIs(new("AWS::EKS::AccessEntry"), object{"Type": "EC2"}, &entries)
		assertEqualJSON(t, f.listFindingMessages(), nil)
	}
}

func TestAutoModeWarnsOfGrantsMissingFromImmutableRole(t *testing.T) {
	f := newFixture(t)
	cluster := newAutoModeCluster(f.stack)
	role := cluster.Role().(awsiam.Role).WithoutPolicyUpdates(nil)
	addAutoModeTeam(f.stack, nodeProps{Cluster: cluster, ControllerRole: role}, spec.AutoModeNodeClass{Tags: map[string]string{"team": "web"}})
	f.assertWarnings("tags-not-granted", `"team"`, "pass-role-not-granted")
	assertEqualJSON(t, f.listFindingMessages(), nil)
}

func TestWrappingAutoModeConstructsChangesNoResource(t *testing.T) {
	var paths []string
	for _, wraps := range []bool{false, true} {
		f := newFixture(t)
		cluster, scope := newAutoModeCluster(f.stack), constructs.Construct(f.stack)
		if wraps {
			scope = constructs.NewConstruct(f.stack, new("Wrapper"))
		}
		addAutoModeTeam(scope, nodeProps{Cluster: cluster}, spec.AutoModeNodeClass{Tags: map[string]string{"team": "web"}})
		paths = append(paths, *f.app.Synth(nil).Directory())
		if !wraps {
			continue
		}
		report := must(audit.Diff(audit.Input{Paths: paths[:1]}, audit.Input{Paths: paths[1:]}))
		assertEqualJSON(t, report.Findings, []audit.Finding{})
		old := must(audit.Load(audit.Input{Paths: paths[:1]}))
		for _, kind := range stringSlice("AWS::IAM::Role", "AWS::IAM::InstanceProfile", "AWS::IAM::Policy", "AWS::EKS::AccessEntry") {
			for i, before := range must(old.Resources(kind)) {
				after := f.listResources(kind)[i]
				assertEqualJSON(t, []any{after.LogicalID, after.Properties}, []any{before.LogicalID, before.Properties})
			}
		}
	}
}

func TestAutoModeRejectsInvalidProps(t *testing.T) {
	identity := func(f *fixture, id string, props nodeProps) *k.KarpenterNodeIdentity {
		props.AutoMode = true
		return k.NewKarpenterNodeIdentity(f.stack, id, &props)
	}
	runRejectionCases(t, map[string]rejectionCase{
		"Windows":    {func(f *fixture) { identity(f, "N", nodeProps{Cluster: newAutoModeCluster(f.stack), OS: k.OSWindows}) }, stringSlice("no Windows", "NewKarpenter")},
		"no cluster": {func(f *fixture) { identity(f, "N", nodeProps{}) }, stringSlice("Cluster", "missing")},
		"imported cluster without ControllerRole": {func(f *fixture) { identity(f, "N", nodeProps{Cluster: importCluster(f.stack)}) }, stringSlice("ControllerRole", "cluster's own IAM role")},
		"not in Auto Mode": {func(f *fixture) {
			identity(f, "N", nodeProps{Cluster: newV2Cluster(f.stack)})
			f.app.Synth(nil)
		}, stringSlice("does not run EKS Auto Mode")},
		"another role than the cluster's": {func(f *fixture) {
			identity(f, "N", nodeProps{Cluster: newAutoModeCluster(f.stack), ControllerRole: newWorkerRole(f.stack, "Other", "/")})
			f.app.Synth(nil)
		}, stringSlice("not the cluster's own IAM role")},
		"role shared with a self-managed identity": {func(f *fixture) {
			cluster, role := newAutoModeCluster(f.stack), newWorkerRole(f.stack, "Nodes", "/")
			f.newNodeIdentity("Own", nodeProps{Cluster: cluster, Role: role})
			identity(f, "N", nodeProps{Cluster: cluster, Role: role})
		}, stringSlice("one access entry type")},
		"duplicate id": {func(f *fixture) {
			cluster := newAutoModeCluster(f.stack)
			identity(f, "N", nodeProps{Cluster: cluster})
			k.NewKarpenterNodeIdentity(constructs.NewConstruct(f.stack, new("Team")), "N", &nodeProps{Cluster: cluster, AutoMode: true})
		}, stringSlice("choose another id")},
		"a class of the add-on": {func(f *fixture) {
			cluster := newAutoModeCluster(f.stack)
			own := k.NewKarpenter(f.stack, "Karpenter", &k.KarpenterProps{Cluster: cluster, KarpenterVersion: "1.14.1"})
			own.AddNodeClass("web", &k.NodeClassProps{Identity: identity(f, "N", nodeProps{Cluster: cluster})})
		}, stringSlice("use NewNodeClass")},
		"an EC2NodeClass's spec": {func(f *fixture) {
			addAutoModeTeam(f.stack, nodeProps{Cluster: newAutoModeCluster(f.stack)}, spec.NodeClass{AMISelectorTerms: spec.AMIAlias("al2023@latest")})
		}, stringSlice("spec.AutoModeNodeClass")},
		"expireAfter above the limit": {func(f *fixture) {
			class := k.NewNodeClass(f.stack, "web", &k.NodeClassProps{Identity: identity(f, "N", nodeProps{Cluster: newAutoModeCluster(f.stack)})})
			k.NewNodePool(f.stack, "web", &k.NodePoolProps{NodeClass: class, Spec: object{"template": object{"spec": object{"expireAfter": "720h"}}}})
		}, stringSlice("21 days")},
	})
}
