package test

import (
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsautoscaling"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

// assertFinding checks that the errors and warnings of rule contain each of expected or, if that is empty, that there are none.
func (f *fixture) assertFinding(rule string, expected ...string) {
	f.Helper()
	var messages []string
	for _, finding := range k.AuditOf(f.app).Findings() {
		if finding.Rule == rule && finding.Severity != audit.SeverityInfo {
			messages = append(messages, finding.Message+" "+finding.Fix)
		}
	}
	if len(expected) == 0 && len(messages) > 0 {
		f.Errorf("unexpected %s findings: %q", rule, messages)
	}
	assertContains(f.T, strings.Join(messages, "\n"), expected...)
}

func TestAuditFixesNameConstructProps(t *testing.T) {
	newToken := func(f *fixture) *string { return awscdk.NewCfnParameter(f.stack, new("Value"), nil).ValueAsString() }
	addKey := func(f *fixture, key *string) {
		i := f.installDefaultAddOn()
		i.AddNodeClass("c", &k.NodeClassProps{Identity: i.identity, Spec: newEncryptedClassSpec(key)})
	}
	installWithoutCompute := func(f *fixture) awseksv2.Cluster {
		cluster := newV2Cluster(f.stack, withKubectl(f))
		f.installAddOn(controllerProps{Cluster: cluster}, k.KarpenterAddOnProps{})
		return cluster
	}
	tests := []struct {
		name, rule, expected string
		build                func(*fixture)
	}{
		{name: "newer OtherKarpenterVersion", rule: "version-unknown", expected: "1.99", build: func(f *fixture) {
			f.newControllerIdentity(controllerProps{OtherKarpenterVersion: "1.99.0"})
		}},
		{name: "role imported twice", rule: "controller-is-node-role", expected: "ControllerRole", build: func(f *fixture) {
			byName := awsiam.Role_FromRoleName(f.stack, new("ByName"), new("both"), nil)
			f.newNodeIdentity("Nodes", nodeProps{ControllerRole: byName, Role: importRole(f.stack, "ByARN", "role/both")})
		}},
		{name: "key id", rule: "ebs-key-unreachable", expected: "EBSKeys", build: func(f *fixture) { addKey(f, new("1234")) }},
		{name: "key alias", rule: "ebs-key-unreachable", expected: "EBSKeys", build: func(f *fixture) { addKey(f, new("alias/team")) }},
		{name: "key token", rule: "ebs-key-unreachable", expected: "EBSKeys", build: func(f *fixture) { addKey(f, newToken(f)) }},
		{name: "parameter token", rule: "ami-parameter-unreachable", expected: "AMIParameters", build: func(f *fixture) {
			f.installDefaultAddOn().addDefaultClass(object{"amiFamily": "AL2023", "amiSelectorTerms": []any{object{"ssmParameter": newToken(f)}}})
		}},
		{name: "token manifest", rule: "no-compute", expected: "AddNodegroupCapacity", build: func(f *fixture) {
			manifest := installWithoutCompute(f).AddManifest(new("Other"), &object{"kind": "ConfigMap", "metadata": object{"name": "a"}})
			resource := manifest.Node().FindChild(new("Resource")).Node().DefaultChild().(awscdk.CfnResource)
			resource.AddPropertyOverride(new("Manifest"), newToken(f))
		}},
		{name: "unrelated Auto Scaling group", rule: "no-compute", expected: "AddNodegroupCapacity", build: func(f *fixture) {
			installWithoutCompute(f)
			awsautoscaling.NewCfnAutoScalingGroup(newStack(f.app, "Web", region), new("Group"),
				&awsautoscaling.CfnAutoScalingGroupProps{MinSize: new("2"), MaxSize: new("2")})
		}},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			f := newFixture(t)
			test.build(f)
			f.assertFinding(test.rule, test.expected)
		})
	}
}

func TestAuditAcceptsGrantedTokenParameter(t *testing.T) {
	f := newFixture(t)
	name := awscdk.NewCfnParameter(f.stack, new("Name"), nil).ValueAsString()
	arn := awscdk.NewCfnParameter(f.stack, new("ARN"), nil).ValueAsString()
	f.installAddOn(controllerProps{AMIParameters: []string{*arn, ssmARN + *name}}, k.KarpenterAddOnProps{}).
		addDefaultClass(object{"amiFamily": "AL2023", "amiSelectorTerms": []any{object{"ssmParameter": name}, object{"ssmParameter": arn}}})
	f.assertFinding("ami-parameter-unreachable")
}

func TestAddOnWarnsOfNodeGroupInLaterStack(t *testing.T) {
	f := newFixture(t)
	cluster := newV2Cluster(f.stack, withKubectl(f))
	f.installAddOn(controllerProps{Cluster: cluster}, k.KarpenterAddOnProps{})
	awseksv2.NewNodegroup(newStack(f.app, "Later", region), new("Group"), &awseksv2.NodegroupProps{Cluster: cluster})
	f.assertWarnings("compute-order", "Later/Group")
	f.assertFinding("no-compute")
}
