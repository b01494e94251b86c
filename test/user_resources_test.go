package test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awssqs"
	"github.com/aws/constructs-go/constructs/v10"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
)

// A statement is one line of a user's program.
type statement struct {
	name         string
	dependencies []string
	// isLibraryCall is set for a call of one of the library's constructors.
	isLibraryCall bool
	run           func()
}

// shuffleTopologically returns the statements in a random order in which each follows its dependencies.
func shuffleTopologically(random *rand.Rand, statements []statement) []statement {
	var ordered []statement
	done := map[string]bool{}
	for len(ordered) < len(statements) {
		next := statements[random.IntN(len(statements))]
		if !done[next.name] && !slices.ContainsFunc(next.dependencies, func(name string) bool { return !done[name] }) {
			done[next.name] = true
			ordered = append(ordered, next)
		}
	}
	return ordered
}

// buildUserProgram defines a cluster, a role and a queue with lazy values, and completes and overrides them.
func buildUserProgram(f *fixture, random *rand.Rand) []statement {
	var (
		cluster    awseks.CfnCluster
		imported   awseksv2.ICluster
		role       awsiam.Role
		queue      awssqs.Queue
		controller *k.KarpenterControllerIdentity
		nodes      *k.KarpenterNodeIdentity
	)
	subnets := &lazyList{stringSlice("subnet-1", "subnet-2")}
	clusterName, roleName, otherRoleName := &lazyString{"unfinished"}, &lazyString{"unfinished"}, &lazyString{"unfinished"}
	tag, namespace, queueName := &lazyString{"unfinished"}, &lazyString{"unfinished"}, &lazyString{"unfinished"}
	lazy := func(text *lazyString) *string { return awscdk.Lazy_String(text, nil) }
	credentials := []k.Credentials{k.CredentialsPodIdentity, k.CredentialsNone}[random.IntN(2)]
	groupSharesRole := random.IntN(2) == 0
	var otherRole awsiam.IRole

	return []statement{
		{name: "cluster", run: func() {
			cluster = newCfnCluster(f.stack, "")
			cluster.SetName(lazy(clusterName))
			cluster.SetResourcesVpcConfig(&awseks.CfnCluster_ResourcesVpcConfigProperty{SubnetIds: awscdk.Lazy_List(subnets, nil)})
			awscdk.TagManager_Of(cluster).SetTag(new("team"), lazy(tag), nil, nil)
			imported = awseksv2.Cluster_FromClusterAttributes(f.stack, new("Imported"), &awseksv2.ClusterAttributes{
				ClusterName: cluster.Ref(), KubectlProvider: importKubectlCluster(newSiblingFixture(f), false).KubectlProvider(),
			})
		}},
		{name: "role", run: func() {
			role = newWorkerRole(f.stack, "Worker", "/")
			getCfnRole(role).SetRoleName(lazy(roleName))
			otherRole = awsiam.Role_FromRoleName(f.stack, new("Other"), lazy(otherRoleName), nil)
			awscdk.NewCfnOutput(f.stack, new("OtherRole"), &awscdk.CfnOutputProps{Value: otherRole.RoleArn()})
		}},
		{name: "queue", run: func() { queue = awssqs.NewQueue(f.stack, new("Queue"), &awssqs.QueueProps{QueueName: lazy(queueName)}) }},
		{name: "group", dependencies: stringSlice("cluster", "role"), run: func() {
			arn := otherRole.RoleArn()
			if groupSharesRole {
				arn = role.RoleArn()
			}
			addCfnNodeGroup(f.stack, cluster.Ref(), arn)
		}},
		{name: "fargate", dependencies: stringSlice("cluster"), run: func() {
			awseks.NewCfnFargateProfile(cluster, new("Fargate"), &awseks.CfnFargateProfileProps{
				ClusterName: cluster.Ref(), PodExecutionRoleArn: new(iamARN + "role/pods"),
				Selectors: []any{&awseks.CfnFargateProfile_SelectorProperty{Namespace: lazy(namespace)}},
			})
		}},
		{name: "third subnet", run: func() { subnets.items = append(subnets.items, "subnet-3") }},
		{name: "cluster name", run: func() { clusterName.value = "final" }},
		{name: "role names", run: func() { roleName.value, otherRoleName.value = "workers", "others" }},
		{name: "other texts", run: func() { tag.value, namespace.value, queueName.value = "blue", "apps", "events" }},
		{name: "mode", dependencies: stringSlice("cluster"), run: func() { cluster.AddPropertyOverride(new("AccessConfig.AuthenticationMode"), "API") }},
		{name: "logical id", dependencies: stringSlice("role"), run: func() { getCfnRole(role).OverrideLogicalId(new("Workers")) }},
		{name: "metadata", run: func() { f.stack.TemplateOptions().SetMetadata(&object{"Owner": "platform"}) }},
		{name: "aspect", run: func() {
			awscdk.Aspects_Of(f.stack).Add(&funcAspect{func(c constructs.IConstruct) {
				if resource, ok := c.(awsiam.CfnRole); ok {
					resource.SetDescription(new("managed by the platform"))
				}
			}}, nil)
		}},

		{name: "controller", dependencies: stringSlice("cluster", "queue"), isLibraryCall: true, run: func() {
			controller = f.newControllerIdentity(controllerProps{Cluster: cluster, InterruptionQueue: queue, Credentials: credentials})
		}},
		{name: "nodes", dependencies: stringSlice("controller", "role"), isLibraryCall: true, run: func() {
			nodes = f.newNodeIdentity("Nodes", nodeProps{Cluster: imported, ControllerRole: controller.Role(), Role: role})
		}},
		{name: "other nodes", dependencies: stringSlice("controller", "role"), isLibraryCall: true, run: func() {
			f.newNodeIdentity("OtherNodes", nodeProps{Cluster: cluster, ControllerRole: controller.Role(), Role: otherRole})
		}},
		{name: "class", dependencies: stringSlice("nodes"), isLibraryCall: true, run: func() {
			spec := newAMIAliasSpec("al2023@latest")
			spec["subnetSelectorTerms"] = []any{object{"tags": object{"team": lazy(tag)}}}
			spec["securityGroupSelectorTerms"] = []any{object{"tags": object{"cluster": lazy(clusterName)}}}
			k.NewNodeClass(f.stack, "default", &k.NodeClassProps{Identity: nodes, Spec: spec})
		}},
	}
}

// The library adds only a queue policy to the user's resources, and that is a separate resource.
func TestLibraryDoesNotModifyUserResources(t *testing.T) {
	type template struct{ Metadata, Resources, Outputs object }
	synthesize := func(t *testing.T, seed uint64, withLibrary bool) template {
		f := newFixture(t)
		random := rand.New(rand.NewPCG(seed, 0))
		for _, s := range shuffleTopologically(random, buildUserProgram(f, random)) {
			if withLibrary || !s.isLibraryCall {
				s.run()
			}
		}
		text := readTextFile(t, *f.app.Synth(nil).Directory(), "Main.template.json")
		assertEqualJSON(t, strings.Contains(text, "unfinished"), false)
		return decodeJSON[template](t, text)
	}
	for seed := range uint64(25) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			without, with := synthesize(t, seed, false), synthesize(t, seed, true)
			for id, resource := range without.Resources {
				assertEqualJSON(t, with.Resources[id], resource)
			}
			assertEqualJSON(t, with.Outputs, without.Outputs)
			assertEqualJSON(t, with.Metadata["Owner"], without.Metadata["Owner"])
			// Of the two node roles, the node group has one, and the other gets the library's access entry.
			assertEqualJSON(t, strings.Count(marshalJSON(with.Resources), accessEntryType), 1)
		})
	}
}
