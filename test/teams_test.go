package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awskms"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/spec"
)

var al2023 = spec.NodeClass{AMISelectorTerms: spec.AMIAlias("al2023@latest")}

func newEncryptedClassSpec(key *string) spec.NodeClass {
	class := al2023
	class.BlockDeviceMappings = []spec.BlockDeviceMapping{{DeviceName: "/dev/xvda", EBS: spec.EBS{VolumeSize: "20Gi", KMSKeyID: *key}}}
	return class
}

func TestTeamStackGrantsItsKeyAndParameter(t *testing.T) {
	i := newFixture(t).installDefaultAddOn()
	team := newSiblingFixture(i.fixture)
	key := awskms.NewKey(team.stack, new("Key"), nil)
	nodes := team.newNodeIdentity("Nodes", nodeProps{
		Cluster: importCluster(team.stack), ControllerRole: i.controller.Role(), EBSKeys: []awskms.IKey{key}, AMIParameters: stringSlice("/team/ami"),
	})
	class := newEncryptedClassSpec(key.KeyArn())
	class.AMIFamily = spec.AL2023
	class.AMISelectorTerms = []spec.AMISelectorTerm{{SSMParameter: "/team/ami"}}
	i.AddNodeClass("team", &k.NodeClassProps{Identity: nodes, Spec: class})

	keyARN, viaEC2 := i.findResource("AWS::KMS::Key", "").ARN, "ec2."+region+".amazonaws.com"
	i.assertDecision(audit.Allowed, "controller", "kms:GenerateDataKeyWithoutPlaintext", keyARN, "kms:ViaService", viaEC2)
	i.assertDecision(audit.Denied, "controller", "kms:Decrypt", keyARN)
	i.assertDecision(audit.Allowed, "controller", "ssm:GetParameter", ssmARN+"team/ami")
	i.assertDecision(audit.Denied, "controller", "ssm:GetParameter", ssmARN+"team/password")
	buildDependencyGraph(i.stack, team.stack).assertDependsOn(t, "NodeClassteam", "^NodesPassRole")
	assertEqualJSON(t, len(*i.stack.Dependencies()), 0)
	i.assertWarnings()
	assertEqualJSON(t, i.listFindingSeverities(), nil)
}

func TestGrantedKeyHasNoWarning(t *testing.T) {
	for name, grant := range map[string]func(addOnFixture, awskms.IKey){
		"another identity": func(i addOnFixture, key awskms.IKey) {
			i.newNodeIdentity("Other", nodeProps{ControllerRole: i.controller.Role(), EBSKeys: []awskms.IKey{key}, ClusterAccess: k.ClusterAccessNone})
		},
		"the user's grant": func(i addOnFixture, key awskms.IKey) { key.Grant(i.controller.Role(), new("kms:*")) },
		"a policy in another stack": func(i addOnFixture, _ awskms.IKey) {
			awsiam.NewManagedPolicy(newSiblingFixture(i.fixture).stack, new("Keys"), &awsiam.ManagedPolicyProps{
				Document: newAllowDocument("kms:*"), Roles: &[]awsiam.IRole{i.controller.Role()},
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			i := newFixture(t).installDefaultAddOn()
			i.AddNodeClass("c", &k.NodeClassProps{Identity: i.identity, Spec: newEncryptedClassSpec(new(keyARN))})
			grant(i, importKey(i.fixture, "K", keyARN))
			i.assertWarnings()
			assertEqualJSON(t, i.listFindingSeverities(), nil)
		})
	}
}

func TestTooManyTeamKeysForTheInlineQuotaStopSynth(t *testing.T) {
	for teams, expected := range map[int][]string{8: nil, 20: {"iam-quota error"}} {
		f := newFixture(t)
		controller := f.newControllerIdentity(controllerProps{})
		for n := range teams {
			f.stack = newStack(f.app, fmt.Sprint("Team", n), region)
			key := importKey(f, "K", fmt.Sprintf("%s%032d", keyARN, n))
			f.newNodeIdentity("Nodes", nodeProps{ControllerRole: controller.Role(), EBSKeys: []awskms.IKey{key}, ClusterAccess: k.ClusterAccessNone})
		}
		assertEqualJSON(t, f.listFindingSeverities(), expected)
	}
}

// newTeamApp creates an app with a node identity, but no controller identity or add-on.
func newTeamApp(t *testing.T) (*fixture, *k.KarpenterNodeIdentity) {
	f := newFixture(t)
	return f, f.newNodeIdentity("Nodes", nodeProps{
		Cluster: importKubectlCluster(f, true), ControllerRole: importRole(f.stack, "Controller", "role/controller"), InstanceProfileName: new("profile"),
	})
}

func TestStandaloneClassAndPoolMatchAddOnResources(t *testing.T) {
	i := newFixture(t).installAddOn(controllerProps{}, k.KarpenterAddOnProps{LogicalIDs: k.LogicalIDsStable})
	i.AddNodePool("web", &k.NodePoolProps{NodeClass: i.AddNodeClass("web", &k.NodeClassProps{Identity: i.identity, Spec: al2023})})

	f, nodes := newTeamApp(t)
	class := k.NewNodeClass(f.stack, "web", &k.NodeClassProps{Identity: nodes, Spec: al2023, KarpenterVersion: "1.14"})
	pool := k.NewNodePool(nodes, "web", &k.NodePoolProps{NodeClass: class})
	for prefix, manifest := range map[string]object{"KarpenterNodeClass": class.Manifest(), "KarpenterNodePool": pool.Manifest()} {
		assertEqualJSON(t, f.findResource(manifestType, prefix).LogicalID, i.findResource(manifestType, prefix).LogicalID)
		assertEqualJSON(t, f.findManifest(prefix), i.findManifest(prefix))
		assertEqualJSON(t, manifest["metadata"], object{"name": "web"})
	}
	assertEqualJSON(t, pool.Manifest()["spec"], f.findManifest("KarpenterNodePool").Spec)
	assertEqualJSON(t, class.Manifest()["spec"].(object)["instanceProfile"], nodes.NodeClassSpec()["instanceProfile"])
	delete(pool.Manifest()["spec"].(object), "template")
	assertEqualJSON(t, len(pool.Manifest()["spec"].(object)), 1)

	g := buildDependencyGraph(f.stack)
	g.assertDependsOn(t, "^KarpenterNodeClass", "^NodesPassRole", "^NodesInstanceProfile", "^KarpenterNodeAccess")
	g.assertDependsOn(t, "^KarpenterNodePool", "^KarpenterNodeClass")
	f.assertWarnings()
	assertEqualJSON(t, f.listFindingSeverities(), nil)
}

func TestStandaloneClassIsAudited(t *testing.T) {
	f, nodes := newTeamApp(t)
	k.NewNodeClass(f.stack, "web", &k.NodeClassProps{Identity: nodes, Spec: al2023})
	k.AuditOf(f.app).AddSCP("no-passing", []byte(`{"Statement": {"Effect": "Deny", "Action": "iam:PassRole", "Resource": "*"}}`))
	assertEqualJSON(t, f.listFindingSeverities(), stringSlice("role-not-passable error"))

	// The controller's own policies are not in this app, so its other requests are checked only against SCPs and boundaries.
	f, nodes = newTeamApp(t)
	k.NewNodeClass(f.stack, "web", &k.NodeClassProps{Identity: nodes, Spec: al2023, KarpenterVersion: "1.14"})
	k.AuditOf(f.app).AddSCP("no-fleets", []byte(`{"Statement": {"Effect": "Deny", "Action": "ec2:CreateFleet", "Resource": "*"}}`))
	assertEqualJSON(t, f.listFindingSeverities(), stringSlice("request-denied error"))
}

func TestStandaloneClassDependsOnAddOn(t *testing.T) {
	i := newFixture(t).installAddOn(controllerProps{KarpenterVersion: "1.3.0"}, k.KarpenterAddOnProps{})
	k.NewNodeClass(i.stack, "web", &k.NodeClassProps{Identity: i.identity, Spec: al2023})
	buildDependencyGraph(i.stack).assertDependsOn(t, "^KarpenterNodeClass", "^AddOnChart", "^ControllerNodesPolicy")

	byParameter := spec.NodeClass{AMIFamily: spec.AL2023, AMISelectorTerms: []spec.AMISelectorTerm{{SSMParameter: "/a"}}}
	assertPanicsWith(t, func() { k.NewNodeClass(i.stack, "new", &k.NodeClassProps{Identity: i.identity, Spec: byParameter}) }, "ssmParameter", "1.4")
}

func TestStandaloneClassAndPoolRejectInvalidProps(t *testing.T) {
	class := func(props k.NodeClassProps, then func(*fixture, *k.NodeClass, *k.KarpenterNodeIdentity)) func(*fixture) {
		return func(f *fixture) {
			f, props.Identity = newTeamApp(f.T)
			then(f, k.NewNodeClass(f.stack, "web", &props), props.Identity)
		}
	}
	runRejectionCases(t, map[string]rejectionCase{
		"no identity": {func(f *fixture) { k.NewNodeClass(f.stack, "web", nil) }, stringSlice("Main/NodeClass-web", "Identity: missing")},
		"no class":    {func(f *fixture) { k.NewNodePool(f.stack, "web", nil) }, stringSlice("NodeClass: missing")},
		"no cluster": {func(f *fixture) {
			k.NewNodeClass(f.stack, "web", &k.NodeClassProps{Identity: f.newNodeIdentity("Nodes", nodeProps{}), Spec: al2023})
		}, stringSlice("set its Cluster")},
		"no kubectl": {func(f *fixture) {
			k.NewNodeClass(f.stack, "web", &k.NodeClassProps{Identity: f.newNodeIdentity("Nodes", nodeProps{Cluster: importCluster(f.stack)}), Spec: al2023})
		}, stringSlice("KubectlRoleArn")},
		"field unsupported by KarpenterVersion": {class(k.NodeClassProps{Spec: al2023, KarpenterVersion: "1.0"}, func(f *fixture, c *k.NodeClass, _ *k.KarpenterNodeIdentity) {
			k.NewNodePool(f.stack, "web", &k.NodePoolProps{NodeClass: c, Spec: spec.NodePool{Replicas: new(2)}})
		}), stringSlice("replicas", "1.8")},
		"duplicate name": {class(k.NodeClassProps{Spec: al2023}, func(f *fixture, _ *k.NodeClass, nodes *k.KarpenterNodeIdentity) {
			k.NewNodeClass(newSiblingFixture(f).stack, "web", &k.NodeClassProps{Identity: nodes, Spec: al2023})
			f.app.Synth(nil)
		}), stringSlice("Beside/NodeClass-web", "duplicate", "Main/NodeClass-web")},
		"another version than the add-on's": {func(f *fixture) {
			i := f.installDefaultAddOn()
			i.AddNodeClass("web", &k.NodeClassProps{Identity: i.identity, Spec: al2023, KarpenterVersion: "1.9"})
		}, stringSlice("KarpenterVersion: 1.9", "1.14.1")},
		"parameters that the controller's version lacks": {func(f *fixture) {
			f.newNodeIdentity("Nodes", nodeProps{ControllerRole: f.newControllerIdentity(controllerProps{KarpenterVersion: "1.3"}).Role(), AMIParameters: stringSlice("a")})
			f.app.Synth(nil)
		}, stringSlice("AMIParameters", "1.4 or later")},
	})
}

func TestInheritTags(t *testing.T) {
	i := newFixture(t).installDefaultAddOn()
	taggedSpec := al2023
	taggedSpec.Tags = map[string]string{"team": "own"}
	class := i.AddNodeClass("tagged", &k.NodeClassProps{Identity: i.identity, Spec: taggedSpec, InheritTags: true})
	i.AddNodeClass("plain", &k.NodeClassProps{Identity: i.identity, Spec: al2023})
	for key, value := range map[string]string{"team": "blue", "cost-centre": "42", "kubernetes.io/cluster/demo": "shared", "karpenter.sh/nodepool": "x", "gone": "x"} {
		awscdk.Tags_Of(i.app).Add(&key, &value, nil)
	}
	awscdk.Tags_Of(i.app).Add(new("roles-only"), new("x"), &awscdk.TagProps{IncludeResourceTypes: &[]*string{new("AWS::IAM::Role")}})
	awscdk.Tags_Of(class).Add(new("stage"), awscdk.NewCfnParameter(i.stack, new("Stage"), &awscdk.CfnParameterProps{Default: "prod"}).ValueAsString(), nil)
	awscdk.Tags_Of(class).Remove(new("gone"), nil)

	assertEqualJSON(t, i.findManifest("AddOnNodeClasstagged").Spec["tags"], object{"team": "own", "cost-centre": "42", "stage": "prod"})
	assertEqualJSON(t, i.findManifest("AddOnNodeClassplain").Spec["tags"], nil)
	assertEqualJSON(t, len(class.Manifest()["spec"].(object)["tags"].(object)), 3)
	assertEqualJSON(t, taggedSpec.Tags, object{"team": "own"})
}

func TestInheritedTagsSatisfyMandatoryTagSCP(t *testing.T) {
	for inherit, expectsDenial := range map[bool]bool{true: false, false: true} {
		i := newFixture(t).installDefaultAddOn()
		awscdk.Tags_Of(i.app).Add(new("team"), new("blue"), nil)
		i.AddNodeClass("c", &k.NodeClassProps{Identity: i.identity, Spec: al2023, InheritTags: inherit})
		k.AuditOf(i.app).AddSCP("tags", []byte(`{"Statement": {"Effect": "Deny", "Action": "ec2:RunInstances",
			"Resource": "arn:aws:ec2:*:*:instance/*", "Condition": {"Null": {"aws:RequestTag/team": "true"}}}}`))
		assertEqualJSON(t, strings.Contains(strings.Join(i.listFindingSeverities(), ","), "request-denied error"), expectsDenial)
	}
}

func TestControllerAppliesQueueNameAndPolicyPath(t *testing.T) {
	f := newFixture(t)
	f.newControllerIdentity(controllerProps{InterruptionQueueName: new("org-events"), PolicyPath: new("/org/")})
	f.assertDecision(audit.Allowed, "controller", "sqs:ReceiveMessage", "arn:aws:sqs:"+region+":"+account+":org-events")
	for _, policy := range f.listResources(managedPolicyType) {
		assertEqualJSON(t, policy.Properties["Path"], "/org/")
	}
	f.assertOnlyEventRulesCanSend()

	assertPanicsWith(t, func() {
		newFixture(t).newControllerIdentity(controllerProps{InterruptionQueueName: new("events.fifo"), PolicyPath: new("org")})
	}, "InterruptionQueueName:", "PolicyPath:")
	assertPanicsWith(t, func() {
		newFixture(t).newControllerIdentity(controllerProps{InterruptionQueueName: new("events"), OmitInterruptionQueue: true})
	}, "only to a queue that the construct creates")
}

func TestKarpenterTooOldForKubernetes(t *testing.T) {
	for version, warning := range map[string][]string{"1.5.0": {"1.5.0", "1.34", "1.6"}, "1.6.0": nil} {
		f := newFixture(t)
		f.newControllerIdentity(controllerProps{KarpenterVersion: version, Cluster: newV2Cluster(f.stack)})
		f.assertFinding("kubernetes-version", warning...)
	}
	f := newFixture(t)
	cluster := newV2Cluster(f.stack, func(p *awseksv2.ClusterProps) { p.Version = awseksv2.KubernetesVersion_V1_32() })
	f.newControllerIdentity(controllerProps{KarpenterVersion: "1.6.0", Cluster: cluster})
	getCfnCluster(cluster).SetVersion(new("1.35"))
	f.assertFinding("kubernetes-version", "1.35", "Set KarpenterVersion to 1.9")
}
