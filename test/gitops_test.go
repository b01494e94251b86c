package test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/constructs-go/constructs/v10"
	"go.yaml.in/yaml/v3"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/spec"
)

// An exporter runs `karpenter-identity export`.
type exporter struct{ command string }

// run exports the app into a new directory, and returns the directory and the command's output.
func (e exporter) run(f *fixture, flags ...string) (dir, commandOutput string, err error) {
	dir = filepath.Join(f.TempDir(), "git")
	args := slices.Concat(stringSlice("export", "--to", dir, *f.app.Synth(nil).Directory()), flags)
	output, err := exec.CommandContext(f.Context(), e.command, args...).CombinedOutput()
	return dir, string(output), err
}

// assertSucceeds runs an export, and returns a function that reads the value at keys in an exported file.
func (e exporter) assertSucceeds(f *fixture, flags ...string) func(file string, keys ...string) any {
	f.Helper()
	dir, commandOutput, err := e.run(f, flags...)
	if err != nil {
		f.Fatalf("%v: %s", err, commandOutput)
	}
	return func(file string, keys ...string) (value any) {
		text := readTextFile(f.T, dir, file)
		assertContains(f.T, text)
		if err := yaml.Unmarshal([]byte(text), &value); err != nil || strings.Contains(text, "${Karpenter") {
			f.Fatalf("%v in %s", err, text)
		}
		for _, key := range keys {
			parent, _ := value.(object)
			value = parent[key]
		}
		return value
	}
}

func (e exporter) assertFails(f *fixture, expectedSubstrings ...string) {
	f.Helper()
	dir, commandOutput, err := e.run(f)
	if _, statErr := os.Stat(dir); err == nil || statErr == nil {
		f.Errorf("expected the export to fail without creating its directory: %s", commandOutput)
	}
	assertContains(f.T, commandOutput, expectedSubstrings...)
}

// writeOutputsFile simulates `cdk deploy --outputs-file` and returns the --outputs flag.
// Each output gets the entry of values whose key occurs in its expression.
func writeOutputsFile(f *fixture, values map[string]string) string {
	file := map[string]map[string]string{}
	for _, stack := range *f.app.Synth(nil).StacksRecursively() {
		file[*stack.StackName()] = map[string]string{}
		template := decodeJSON[struct{ Outputs object }](f.T, readTextFile(f.T, *stack.TemplateFullPath()))
		for name, output := range template.Outputs {
			for part, value := range values {
				if strings.Contains(marshalJSON(output), part) {
					file[*stack.StackName()][name] = value
				}
			}
		}
	}
	path := filepath.Join(f.TempDir(), "outputs.json")
	if err := os.WriteFile(path, []byte(marshalJSON(file)), 0o600); err != nil {
		f.Fatal(err)
	}
	return "--outputs=" + path
}

func newTagSelectorClassSpec() spec.NodeClass {
	tags := map[string]string{"use": "nodes"}
	return spec.NodeClass{
		AMISelectorTerms:           spec.AMIAlias("al2023@latest"),
		SubnetSelectorTerms:        []spec.SubnetSelectorTerm{{Tags: tags}},
		SecurityGroupSelectorTerms: []spec.SecurityGroupSelectorTerm{{Tags: tags}},
	}
}

// A gitOpsApp is a KarpenterGitOps with one node identity.
type gitOpsApp struct {
	*k.KarpenterGitOps
	controller *k.KarpenterControllerIdentity
	nodes      *k.KarpenterNodeIdentity
}

// newNamedGitOps sets explicit names for the cluster, the queue and the instance profile.
func newNamedGitOps(scope constructs.Construct, cluster string, values object) gitOpsApp {
	imported := awseks.CfnCluster_FromClusterName(scope, new("Cluster"), &cluster)
	return newGitOps(scope,
		controllerProps{Cluster: imported, InterruptionQueueName: new("events")}, nodeProps{InstanceProfileName: new("nodes")}, values)
}

func newGitOps(scope constructs.Construct, controller controllerProps, nodes nodeProps, values object) (g gitOpsApp) {
	controller.KarpenterVersion = "1.14"
	g.controller = k.NewKarpenterControllerIdentity(scope, "Controller", &controller)
	nodes.Cluster, nodes.ControllerRole = controller.Cluster, g.controller.Role()
	g.nodes = k.NewKarpenterNodeIdentity(scope, "Nodes", &nodes)
	g.KarpenterGitOps = k.NewKarpenterGitOps(scope, "GitOps", &k.KarpenterGitOpsProps{Controller: g.controller, HelmValues: values})
	return g
}

// addDefaultClassAndPool adds a class and a pool named "default".
func (g gitOpsApp) addDefaultClassAndPool(class, pool any) {
	g.AddNodePool("default", &k.NodePoolProps{
		NodeClass: g.AddNodeClass("default", &k.NodeClassProps{Identity: g.nodes, Spec: class}), Spec: pool,
	})
}

func TestGitOpsDeploysNothingAndIsAudited(t *testing.T) {
	f := newFixture(t)
	newNamedGitOps(f.stack, "demo", nil).addDefaultClassAndPool(newTagSelectorClassSpec(), nil)
	if resources := marshalJSON((*f.synthTemplate().ToJSON())["Resources"]); strings.Contains(resources, "Custom::AWSCDK") {
		t.Errorf("expected no Custom::AWSCDK resource, got %s", resources)
	}
	f.assertWarnings()
	assertEqualJSON(t, len(k.AuditOf(f.app).Findings()), 0)

	// Only the NodePool determines whether the controller requests Spot Instances.
	for capacityType, expected := range map[string]int{spec.OnDemand: 0, spec.Spot: 1} {
		f = newFixture(t)
		g := newNamedGitOps(f.stack, "demo", nil)
		g.addDefaultClassAndPool(newTagSelectorClassSpec(), spec.NodePool{Template: spec.Template{Spec: spec.Node{
			Requirements: []spec.Requirement{spec.In(spec.LabelCapacityType, capacityType), spec.In(spec.LabelArch, spec.AMD64)},
		}}})
		g.controller.Role().AddToPrincipalPolicy(awsiam.PolicyStatement_FromJson(object{
			"Effect": "Deny", "Action": "ec2:RunInstances", "Resource": "arn:*:ec2:*:*:spot-instances-request/*",
		}))
		assertEqualJSON(t, strings.Count(marshalJSON(k.AuditOf(f.app).Findings()), `"error"`), expected)
	}
}

func TestGitOpsRejectsInvalidProps(t *testing.T) {
	atSynth := func(value func(*fixture) any) func(*fixture) {
		return func(f *fixture) {
			newNamedGitOps(f.stack, "demo", object{"a": object{"b": value(f)}})
			f.app.Synth(nil)
		}
	}
	parameter := func(f *fixture, noEcho bool) awscdk.CfnParameter {
		return awscdk.NewCfnParameter(f.stack, new("P"), &awscdk.CfnParameterProps{NoEcho: &noEcho})
	}
	runRejectionCases(t, map[string]rejectionCase{
		"nil props": {func(f *fixture) { k.NewKarpenterGitOps(f.stack, "G", nil) }, stringSlice("Main/G", "Controller: missing")},
		"conflicting Helm value": {func(f *fixture) {
			newNamedGitOps(f.stack, "demo", object{"settings": object{"clusterName": "other"}})
		}, stringSlice("settings.clusterName")},
		"invalid spec": {func(f *fixture) {
			newNamedGitOps(f.stack, "demo", nil).addDefaultClassAndPool(newTagSelectorClassSpec(), object{"limit": 1})
		}, stringSlice("use limits")},
		"no network": {func(f *fixture) {
			newNamedGitOps(f.stack, "demo", nil).addDefaultClassAndPool(newAMIAliasSpec("al2023@latest"), nil)
		}, stringSlice("subnetSelectorTerms")},
		"lifecycle": {func(f *fixture) {
			newNamedGitOps(f.stack, "demo", nil).AddNodePool("p", &k.NodePoolProps{RemovalPolicy: awscdk.RemovalPolicy_RETAIN})
		}, stringSlice("RemovalPolicy: CloudFormation does not deploy")},
		"secret": {atSynth(func(*fixture) any {
			return awscdk.SecretValue_SecretsManager(new("s"), nil).UnsafeUnwrap()
		}), stringSlice("HelmValues: a.b", "dynamic reference")},
		"NoEcho":  {atSynth(func(f *fixture) any { return "x" + *parameter(f, true).ValueAsString() }), stringSlice("a.b contains a NoEcho")},
		"untyped": {atSynth(func(f *fixture) any { return parameter(f, false).Value() }), stringSlice("Token_AsString")},
	})
}

func TestExportWritesResolvedFiles(t *testing.T) {
	e := exporter{filepath.Join(t.TempDir(), "karpenter-identity")}
	build := exec.CommandContext(t.Context(), "go", "build", "-o", e.command, "../karpenternodeidentity/cmd/karpenter-identity")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	lookups := object{"availability-zones:account=" + account + ":region=" + region: stringSlice(region+"a", region+"b")}
	for name, test := range map[string]func(*fixture){
		"explicit names": e.testExplicitNames, "generated names": e.testGeneratedNames, "kinds of token": e.testTokens,
		"several stacks": e.testStacks, "several stages": e.testStages,
	} {
		t.Run(name, func(t *testing.T) { test(newFixtureWithContext(t, false, lookups)) })
	}
}

// newIRSAProps returns props with IRSA, so that the Helm values contain the role ARN.
func newIRSAProps(stack awscdk.Stack, cluster awseksv2.Cluster) controllerProps {
	return controllerProps{
		Cluster: cluster, Credentials: k.CredentialsIRSA,
		OIDCProvider: awsiam.OpenIdConnectProvider_FromOpenIdConnectProviderArn(stack, new("OIDC"), new(iamARN+"oidc-provider/a")),
	}
}

// testExplicitNames applies each fix that the export prints in testGeneratedNames.
func (e exporter) testExplicitNames(f *fixture) {
	cluster := newV2Cluster(f.stack, func(p *awseksv2.ClusterProps) { p.ClusterName = new("demo") })
	controller := newIRSAProps(f.stack, cluster)
	controller.RoleName, controller.InterruptionQueueName = new("controller"), new("events")
	class := newTagSelectorClassSpec()
	class.UserData = "#!/bin/sh\necho \"${HOME}\" " + *cluster.ClusterName() + "\n"
	g := newGitOps(f.stack, controller, nodeProps{InstanceProfileName: new("nodes")}, object{"affinity": nil})
	g.addDefaultClassAndPool(class, nil)
	g.AddNodeOverlay("cheap", discountOverlayProps)

	read := e.assertSucceeds(f)
	assertEqualJSON(f.T, read("values.yaml", "settings"),
		object{"clusterName": "demo", "interruptionQueue": "events", "featureGates": object{"nodeOverlay": true}})
	assertEqualJSON(f.T, read("nodeoverlay-cheap.yaml", "spec", "priceAdjustment"), "-10%")

	assertEqualJSON(f.T, read("values.yaml", "serviceAccount", "annotations"), object{"eks.amazonaws.com/role-arn": iamARN + "role/controller"})
	assertContains(f.T, marshalJSON(read("values.yaml")), `"affinity":null`)
	assertEqualJSON(f.T, read("ec2nodeclass-default.yaml", "spec", "instanceProfile"), "nodes")
	assertEqualJSON(f.T, read("ec2nodeclass-default.yaml", "spec", "userData"), "#!/bin/sh\necho \"${HOME}\" demo\n")
	assertEqualJSON(f.T, read("nodepool-default.yaml", "spec", "template", "spec", "nodeClassRef", "name"), "default")
	assertEqualJSON(f.T, read("kustomization.yaml", "resources"), stringSlice("ec2nodeclass-default.yaml", "nodeoverlay-cheap.yaml", "nodepool-default.yaml"))
}

func (e exporter) testGeneratedNames(f *fixture) {
	stack := newStack(f.app, "Anywhere", "")
	newGitOps(stack, newIRSAProps(stack, newV2Cluster(stack)), nodeProps{}, nil).addDefaultClassAndPool(newAMIAliasSpec("al2023@latest"), nil)
	e.assertFails(f, "settings.clusterName of Anywhere/GitOps: set ClusterName", "set InterruptionQueueName", "set RoleName", "set Env on the stack",
		"spec.instanceProfile of Anywhere/GitOps/NodeClass-default: set InstanceProfileName",
		"set SubnetSelectorTerms", "set SecurityGroupSelectorTerms", "--outputs")

	read := e.assertSucceeds(f, writeOutputsFile(f, map[string]string{
		`"Ref":"ClusterEB`: "made", "QueueName": "queue", "ControllerRole": iamARN + "role/made", "InstanceProfile": "profile",
		"Subnet1Subnet": "subnet-1", "Subnet2Subnet": "subnet-2", "ClusterSecurityGroupId": "sg-1",
	}))
	assertEqualJSON(f.T, read("values.yaml", "settings"), object{"clusterName": "made", "interruptionQueue": "queue"})
	assertEqualJSON(f.T, read("ec2nodeclass-default.yaml", "spec"), object{
		"amiSelectorTerms": []object{{"alias": "al2023@latest"}}, "instanceProfile": "profile",
		"subnetSelectorTerms": []object{{"id": "subnet-1"}, {"id": "subnet-2"}}, "securityGroupSelectorTerms": []object{{"id": "sg-1"}},
	})
}

func (e exporter) testTokens(f *fixture) {
	parameter := func(id, kind string) awscdk.CfnParameter {
		return awscdk.NewCfnParameter(f.stack, &id, &awscdk.CfnParameterProps{Type: &kind})
	}
	team, weight := *parameter("Team", "String").ValueAsString(), parameter("Weight", "Number").ValueAsNumber()
	g := newNamedGitOps(f.stack, "demo", object{
		"lazy": awscdk.Lazy_String(&lazyString{"for " + team}, nil), "any": awscdk.Token_AsAny(object{"a": 1}),
		"region": awscdk.Aws_REGION(), "key/" + team: awscdk.Fn_Select(new(0.0), awscdk.Fn_Split(new("-"), &team, nil)),
	})
	g.addDefaultClassAndPool(newTagSelectorClassSpec(), object{"weight": weight, "template": object{"spec": object{"requirements": []any{
		object{"key": spec.LabelZone, "operator": "In", "values": parameter("Zones", "CommaDelimitedList").ValueAsList()},
		spec.In(spec.LabelCapacityType, spec.OnDemand), spec.In(spec.LabelArch, spec.AMD64),
	}}}})
	e.assertFails(f, "--parameter Team=VALUE", "spec.weight")

	flags := stringSlice("--parameter", "Team=blue-1", writeOutputsFile(f, map[string]string{"Weight": "7", "Zones": "a||b"}))
	read := e.assertSucceeds(f, flags...)
	assertEqualJSON(f.T, []any{read("values.yaml", "lazy"), read("values.yaml", "any"), read("values.yaml", "region"), read("values.yaml", "key/blue-1")},
		[]any{"for blue-1", object{"a": 1}, region, "blue"})
	assertEqualJSON(f.T, read("nodepool-default.yaml", "spec", "weight"), 7)
	assertContains(f.T, marshalJSON(read("nodepool-default.yaml")), `"values":["a","b"]`)

	_, commandOutput, _ := e.run(f, append(flags, "--parameter", "Weight=101")...)
	assertContains(f.T, commandOutput, "Nothing was written", "spec.weight is 101")
}

// testStacks has identities in a later stack and in a nested one, on which the first stack must not depend.
func (e exporter) testStacks(f *fixture) {
	g := newNamedGitOps(f.stack, "demo", nil)
	team := newStack(f.app, "Team", region)
	for name, stack := range map[string]awscdk.Stack{"later": team, "nested": awscdk.NewNestedStack(team, new("Nested"), nil)} {
		identity := k.NewKarpenterNodeIdentity(stack, name, &nodeProps{
			ControllerRole: g.controller.Role(), Cluster: awseks.CfnCluster_FromClusterName(stack, new("Cluster"), new("demo")),
		})
		g.AddNodeClass(name, &k.NodeClassProps{Identity: identity, Spec: newTagSelectorClassSpec()})
	}
	assertEqualJSON(f.T, k.AuditOf(f.app).Findings(), []any{})
	assertEqualJSON(f.T, len(*f.stack.Dependencies()), 0)
	e.assertFails(f, "NodeClass-later: set InstanceProfileName", "NodeClass-nested: set InstanceProfileName")

	read := e.assertSucceeds(f, writeOutputsFile(f, map[string]string{"laterInstanceProfile": "one", "nestedInstanceProfile": "two"}))
	assertEqualJSON(f.T, read("ec2nodeclass-later.yaml", "spec", "instanceProfile"), "one")
	assertEqualJSON(f.T, read("ec2nodeclass-nested.yaml", "spec", "instanceProfile"), "two")
}

func (e exporter) testStages(f *fixture) {
	for _, name := range stringSlice("Dev", "Prod") {
		stage := awscdk.NewStage(f.app, &name, nil)
		newNamedGitOps(newStack(stage, "Cluster", region), strings.ToLower(name), nil).addDefaultClassAndPool(newTagSelectorClassSpec(), nil)
	}
	read := e.assertSucceeds(f)
	assertEqualJSON(f.T, read("Dev/Cluster/GitOps/values.yaml", "settings", "clusterName"), "dev")
	assertEqualJSON(f.T, read("Prod/Cluster/GitOps/values.yaml", "settings", "clusterName"), "prod")
	assertEqualJSON(f.T, e.assertSucceeds(f, "--only", "Prod")("values.yaml", "settings", "clusterName"), "prod")
}
