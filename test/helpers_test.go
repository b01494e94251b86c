// Package test has black-box tests of the library's public API.
// jsii is not safe for concurrent use, so no test here is parallel.
package test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/assertions"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awslambda"
	"github.com/aws/constructs-go/constructs/v10"
	"github.com/aws/jsii-runtime-go"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

var update = flag.Bool("update", false, "rewrite snapshots and generated files")

func TestMain(m *testing.M) {
	code := m.Run()
	jsii.Close()
	os.Exit(code)
}

type (
	object          = map[string]any
	nodeProps       = k.KarpenterNodeIdentityProps
	controllerProps = k.KarpenterControllerIdentityProps
)

const (
	account = "111122223333"
	region  = "eu-west-1"
	iamARN  = "arn:aws:iam::" + account + ":"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A fixture is an app with one stack, named Main.
type fixture struct {
	*testing.T
	app   awscdk.App
	stack awscdk.Stack
}

// newFixtureWithContext creates an app with the recommended feature flags and the context in extra.
// validate enables CDK's template validation, which is slow.
func newFixtureWithContext(t *testing.T, validate bool, extra object) *fixture {
	var config struct{ Context object }
	if err := json.Unmarshal(must(os.ReadFile("../cdk.json")), &config); err != nil {
		t.Fatal(err)
	}
	config.Context["@aws-cdk/core:appMode"] = "inmemory"
	for key, value := range extra {
		config.Context[key] = value
	}
	f := &fixture{T: t, app: awscdk.NewApp(&awscdk.AppProps{
		Outdir: new(t.TempDir()), Context: &config.Context, BuiltinCloudFormationValidation: &validate,
	})}
	f.stack = newStack(f.app, "Main", region)
	return f
}

func newFixture(t *testing.T) *fixture { return newFixtureWithContext(t, false, nil) }

// newStack creates a stack, which is environment-agnostic if region is empty.
func newStack(scope constructs.Construct, id, region string) awscdk.Stack {
	if region == "" {
		return awscdk.NewStack(scope, &id, nil)
	}
	return awscdk.NewStack(scope, &id, &awscdk.StackProps{Env: &awscdk.Environment{Account: new(account), Region: &region}})
}

func newPodIdentityRole(scope constructs.Construct, id string) awsiam.Role {
	return awsiam.NewRole(scope, &id, &awsiam.RoleProps{AssumedBy: awsiam.NewServicePrincipal(new("pods.eks.amazonaws.com"), nil).WithSessionTags()})
}

// newWorkerRole creates a user-provided node role with the managed policies that nodes require.
func newWorkerRole(scope constructs.Construct, id, path string) awsiam.Role {
	role := awsiam.NewRole(scope, &id, &awsiam.RoleProps{AssumedBy: awsiam.NewServicePrincipal(new("ec2.amazonaws.com"), nil), Path: &path})
	role.AddManagedPolicy(awsiam.ManagedPolicy_FromAwsManagedPolicyName(new("AmazonEKSWorkerNodePolicy")))
	role.AddManagedPolicy(awsiam.ManagedPolicy_FromAwsManagedPolicyName(new("AmazonEKS_CNI_Policy")))
	role.AddManagedPolicy(awsiam.ManagedPolicy_FromAwsManagedPolicyName(new("AmazonEC2ContainerRegistryPullOnly")))
	return role
}

func importRole(scope constructs.Construct, id, resource string) awsiam.IRole {
	return awsiam.Role_FromRoleArn(scope, &id, new(iamARN+resource), nil)
}

func importCluster(scope constructs.Construct) awseks.ICluster {
	return awseks.Cluster_FromClusterAttributes(scope, new("Cluster"), &awseks.ClusterAttributes{ClusterName: new("demo")})
}

func importKubectlLayer(scope constructs.Construct) awslambda.ILayerVersion {
	return awslambda.LayerVersion_FromLayerVersionArn(scope, new("Layer"), new("arn:aws:lambda:"+region+":"+account+":layer:kubectl:1"))
}

// newV1Cluster creates an awseks cluster with no nodes and the authentication mode in mode.
func newV1Cluster(scope constructs.Construct, mode awseks.AuthenticationMode) awseks.Cluster {
	return awseks.NewCluster(scope, new("Cluster"), &awseks.ClusterProps{
		Version: awseks.KubernetesVersion_V1_34(), KubectlLayer: importKubectlLayer(scope), AuthenticationMode: mode, DefaultCapacity: new(0.0),
	})
}

// newV2Cluster creates an awseksv2 cluster with no nodes, after applying changes to its props.
func newV2Cluster(scope constructs.Construct, changes ...func(*awseksv2.ClusterProps)) awseksv2.Cluster {
	props := &awseksv2.ClusterProps{
		Version: awseksv2.KubernetesVersion_V1_34(), DefaultCapacityType: awseksv2.DefaultCapacityType_NODEGROUP, DefaultCapacity: new(0.0),
	}
	for _, change := range changes {
		change(props)
	}
	return awseksv2.NewCluster(scope, new("Cluster"), props)
}

func newCfnCluster(scope constructs.Construct, mode string) awseks.CfnCluster {
	props := &awseks.CfnClusterProps{
		Name: new("demo"), RoleArn: new(iamARN + "role/cluster"),
		ResourcesVpcConfig: &awseks.CfnCluster_ResourcesVpcConfigProperty{SubnetIds: jsii.Strings("subnet-1", "subnet-2")},
	}
	if mode != "" {
		props.AccessConfig = &awseks.CfnCluster_AccessConfigProperty{AuthenticationMode: &mode}
	}
	return awseks.NewCfnCluster(scope, new("Cluster"), props)
}

// newNodeIdentity creates a node identity. ControllerRole defaults to the fixture's controller role.
func (f *fixture) newNodeIdentity(id string, props nodeProps) *k.KarpenterNodeIdentity {
	if props.ControllerRole == nil {
		props.ControllerRole = f.ensureControllerRole()
	}
	return k.NewKarpenterNodeIdentity(f.stack, id, &props)
}

func (f *fixture) ensureControllerRole() awsiam.IRole {
	if role, ok := f.stack.Node().TryFindChild(new("ControllerRole")).(awsiam.IRole); ok {
		return role
	}
	return awsiam.NewRole(f.stack, new("ControllerRole"), &awsiam.RoleProps{
		AssumedBy: awsiam.NewServicePrincipal(new("pods.eks.amazonaws.com"), nil), RoleName: new("controller"),
	})
}

// newControllerIdentity creates a controller identity. It defaults to an imported cluster, version 1.14.1 and the role name "controller".
func (f *fixture) newControllerIdentity(props controllerProps) *k.KarpenterControllerIdentity {
	if props.Cluster == nil {
		props.Cluster = importCluster(f.stack)
	}
	if props.KarpenterVersion == "" {
		props.KarpenterVersion = "1.14.1"
	}
	if props.Role == nil && props.RoleName == nil {
		props.RoleName = new("controller")
	}
	return k.NewKarpenterControllerIdentity(f.stack, "Controller", &props)
}

func (f *fixture) synthTemplate() assertions.Template {
	return assertions.Template_FromStack(f.stack, nil)
}

// assertResourceCount checks the number of resources of a type, apart from those of the update guard.
func (f *fixture) assertResourceCount(resourceType string, expected float64) {
	f.Helper()
	actual := 0.0
	for id := range *f.synthTemplate().FindResources(&resourceType, nil) {
		if !strings.HasPrefix(id, guardPrefix) {
			actual++
		}
	}
	if actual != expected {
		f.Errorf("the template has %v resources of type %s, expected %v", actual, resourceType, expected)
	}
}

func (f *fixture) assertHasResource(resourceType string, properties object) {
	f.Helper()
	f.synthTemplate().HasResourceProperties(&resourceType, properties)
}

func (f *fixture) loadModel() *audit.Model {
	return must(audit.Load(audit.Input{Paths: []string{*f.app.Synth(nil).Directory()}}))
}

func (f *fixture) listResources(resourceType string) []audit.Resource {
	return must(f.loadModel().Resources(resourceType))
}

// findResource returns the one resource of a type whose logical id starts with prefix.
func (f *fixture) findResource(resourceType, prefix string) audit.Resource {
	f.Helper()
	found := slices.DeleteFunc(f.listResources(resourceType), func(r audit.Resource) bool { return !strings.HasPrefix(r.LogicalID, prefix) })
	if len(found) != 1 {
		f.Fatalf("%d resources of type %s start with %q", len(found), resourceType, prefix)
	}
	return found[0]
}

// assertDecision checks the IAM decision for a request by role. context has alternating condition keys and values.
func (f *fixture) assertDecision(expected audit.Outcome, role, action, resource string, context ...string) {
	f.Helper()
	request := audit.Request{Action: action, Resource: resource, Context: map[string][]string{}}
	for pair := range slices.Chunk(context, 2) {
		request.Context[pair[0]] = pair[1:]
	}
	if actual := must(f.loadModel().Decide(role, request)); actual.Outcome != expected {
		f.Errorf("%s on %s is %s, expected %s: %s", action, resource, actual.Outcome, expected, actual.Reason)
	}
}

func (f *fixture) assertPassRole(expected audit.Outcome, roleARN string) {
	f.Helper()
	f.assertDecision(expected, "controller", "iam:PassRole", roleARN, "iam:PassedToService", "ec2.amazonaws.com")
}

// assertWarnings checks that the warnings contain each substring or, if none is passed, that there are no warnings.
func (f *fixture) assertWarnings(substrings ...string) {
	f.Helper()
	f.app.Synth(&awscdk.StageSynthesisOptions{Force: new(true)}) // As Annotations_FromStack does: hooks must be idempotent.
	var all []string
	for _, c := range *f.app.Node().FindAll(constructs.ConstructOrder_PREORDER) {
		for _, entry := range *c.Node().Metadata() {
			if *entry.Type == "aws:cdk:warning" {
				all = append(all, fmt.Sprint(entry.Data))
			}
		}
	}
	if len(substrings) == 0 && len(all) > 0 {
		f.Errorf("unexpected warnings: %q", all)
	}
	assertContains(f.T, strings.Join(all, "\n"), substrings...)
}

// acknowledgeWarnings accepts warnings of the constructs, by id.
func acknowledgeWarnings(scope constructs.IConstruct, ids ...string) {
	for _, id := range ids {
		awscdk.Validations_Of(scope).Acknowledge(&awscdk.Acknowledgment{Id: new("Annotation::KarpenterIdentity:" + id), Reason: new("test")})
	}
}

func assertContains(t *testing.T, text string, substrings ...string) {
	t.Helper()
	for _, substring := range substrings {
		if !strings.Contains(text, substring) {
			t.Errorf("expected the substring %q in: %s", substring, text)
		}
	}
	if strings.Contains(text, "${Token") || strings.Contains(text, "[object Object]") {
		t.Errorf("unresolved token in: %s", text)
	}
}

// assertPanicsWith checks that f panics with an error that contains each substring.
func assertPanicsWith(t *testing.T, f func(), substrings ...string) {
	t.Helper()
	defer func() {
		t.Helper()
		err, ok := recover().(error)
		if !ok {
			t.Fatal("did not panic with an error")
		}
		assertContains(t, err.Error(), substrings...)
	}()
	f()
}

// A rejectionCase is a function that must panic in a new app, and the substrings that its error must contain.
type rejectionCase struct {
	build              func(*fixture)
	expectedSubstrings []string
}

func runRejectionCases(t *testing.T, cases map[string]rejectionCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) { assertPanicsWith(t, func() { c.build(newFixture(t)) }, c.expectedSubstrings...) })
	}
}

func stringSlice(values ...string) []string { return values }

func marshalJSON(v any) string { return string(must(json.Marshal(v))) }

func assertEqualJSON(t *testing.T, actual, expected any) {
	t.Helper()
	if marshalJSON(actual) != marshalJSON(expected) {
		t.Errorf("got      %s\nexpected %s", marshalJSON(actual), marshalJSON(expected))
	}
}

func readTextFile(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}
