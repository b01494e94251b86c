package test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/constructs-go/constructs/v10"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/spec"
)

func newDeployableCluster(scope constructs.Construct, name *string) awseksv2.Cluster {
	return newV2Cluster(scope, func(props *awseksv2.ClusterProps) {
		props.ClusterName, props.DefaultCapacity = name, new(2.0)
		props.KubectlProviderOptions = &awseksv2.KubectlProviderOptions{KubectlLayer: importKubectlLayer(scope)}
	})
}

// newKarpenter creates a Karpenter construct. It defaults to version 1.14.1 and an imported cluster.
func (f *fixture) newKarpenter(props k.KarpenterProps) *k.Karpenter {
	if props.Cluster == nil {
		props.Cluster = importKubectlCluster(f, true)
	}
	props.KarpenterVersion = cmp.Or(props.KarpenterVersion, "1.14.1")
	return k.NewKarpenter(f.stack, "Karpenter", &props)
}

// synthKarpenterAtPath creates a Karpenter with every resource type at the construct path.
// It returns the cloud assembly directory and the resources of its templates.
func synthKarpenterAtPath(t *testing.T, cluster func(*fixture) k.KarpenterProps, path ...string) (out string, resources object) {
	f := newFixture(t)
	props := cluster(f)
	props.KarpenterVersion = "1.14.1"
	var scope constructs.Construct = f.stack
	for _, id := range path[:len(path)-1] {
		scope = constructs.NewConstruct(scope, &id)
	}
	karpenter := k.NewKarpenter(scope, path[len(path)-1], &props)
	importKey(f, "Key", keyARN).GrantDecrypt(karpenter.Nodes()) // The grant creates a default policy.
	f.stack.ExportValue(karpenter.Nodes().Role().RoleArn(), nil)
	for name, identity := range map[string]*k.KarpenterNodeIdentity{"default": nil, "gpu": karpenter.AddNodeIdentity("gpu", nil)} {
		class := karpenter.AddNodeClass(name, &k.NodeClassProps{Identity: identity, Spec: newAMIAliasSpec("al2023@latest")})
		karpenter.AddNodePool(name, &k.NodePoolProps{NodeClass: class})
	}
	karpenter.AddNodeOverlay("cheap", &k.NodeOverlayProps{Spec: spec.NodeOverlay{PriceAdjustment: "-10%"}})
	k.NewKarpenterNodeIdentity(newStack(f.app, "Team", region), "Nodes", &nodeProps{ControllerRole: karpenter.Controller().Role(), ClusterAccess: k.ClusterAccessNone})

	out, resources = *f.app.Synth(nil).Directory(), object{}
	for _, file := range must(filepath.Glob(filepath.Join(out, "*.template.json"))) {
		template := decodeJSON[object](t, readTextFile(t, file))
		resources[filepath.Base(file)+" outputs"] = template["Outputs"]
		fileResources, _ := template["Resources"].(object)
		for id, resource := range fileResources {
			delete(resource.(object), "Metadata")
			dependencies, _ := resource.(object)["DependsOn"].([]any) // CDK sorts them by path.
			slices.SortFunc(dependencies, func(a, b any) int { return cmp.Compare(a.(string), b.(string)) })
			resources[filepath.Base(file)+" "+id] = resource
		}
	}
	return out, resources
}

func TestRenamingOrWrappingKarpenterChangesNoResource(t *testing.T) {
	for name, cluster := range map[string]func(*fixture) k.KarpenterProps{
		"named": func(f *fixture) k.KarpenterProps {
			return k.KarpenterProps{Cluster: newDeployableCluster(f.stack, new("demo"))}
		},
		"unnamed": func(f *fixture) k.KarpenterProps {
			return k.KarpenterProps{Cluster: newDeployableCluster(f.stack, nil)}
		},
		"aws-auth and IRSA": func(f *fixture) k.KarpenterProps {
			return k.KarpenterProps{Cluster: newV1Cluster(f.stack, ""), Controller: &controllerProps{Credentials: k.CredentialsIRSA}}
		},
		"imported, with a queue whose rules get names": func(f *fixture) k.KarpenterProps {
			return k.KarpenterProps{Cluster: importKubectlCluster(f, true), Controller: &controllerProps{InterruptionQueue: importQueue(f)}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			deployed, before := synthKarpenterAtPath(t, cluster, "Karpenter")
			next, after := synthKarpenterAtPath(t, cluster, "AddOns", "Autoscaler")
			assertEqualJSON(t, slices.Sorted(maps.Keys(after)), slices.Sorted(maps.Keys(before)))
			for id := range before {
				assertEqualJSON(t, after[id], before[id])
			}
			if err := errors.Join(audit.SafeChange(deployed, next), audit.SafeChange(next, deployed)); err != nil {
				t.Error(err)
			}
		})
	}
}

// Deployed stacks depend on these ids and names. Add to the list; never change it.
func TestKarpenterLogicalIDsAreUnchanged(t *testing.T) {
	var actual []string
	for _, name := range []*string{new("demo"), nil} {
		_, resources := synthKarpenterAtPath(t, func(f *fixture) k.KarpenterProps {
			return k.KarpenterProps{Cluster: newDeployableCluster(f.stack, name)}
		}, "Any")
		for _, key := range slices.Sorted(maps.Keys(resources)) {
			if id, hasPrefix := strings.CutPrefix(key, "Main.template.json Karpenter"); hasPrefix {
				policyName, _ := resources[key].(object)["Properties"].(object)["PolicyName"].(string)
				actual = append(actual, strings.TrimSpace("Karpenter"+id+" "+policyName))
			}
		}
	}
	if text := strings.Join(actual, "\n") + "\n"; text != readTextFile(t, "testdata/karpenter-ids.txt") {
		t.Errorf("upgrading would replace resources; testdata/karpenter-ids.txt differs from:\n%s", text)
	}
}

func TestKarpenterKeepsOverriddenLogicalIDs(t *testing.T) {
	f := newFixture(t)
	role := f.newKarpenter(k.KarpenterProps{}).Nodes().Role()
	importKey(f, "Key", keyARN).GrantDecrypt(role)
	role.Node().DefaultChild().(awscdk.CfnResource).OverrideLogicalId(new("MyRole"))
	role.Node().FindChild(new("DefaultPolicy")).Node().DefaultChild().(awscdk.CfnResource).OverrideLogicalId(new("MyPolicy"))
	assertEqualJSON(t, f.findResource("AWS::IAM::Policy", "MyPolicy").Properties["Roles"], stringSlice(f.findResource("AWS::IAM::Role", "MyRole").Ref))
}

func TestKarpenterPassesOnlyItsNodeRoles(t *testing.T) {
	f := newFixture(t)
	cluster := importKubectlCluster(f, true)
	profile := awsiam.NewInstanceProfile(f.stack, new("Profile"), &awsiam.InstanceProfileProps{Role: importRole(f.stack, "Own", "role/team/own")})
	providedProps := k.KarpenterProps{
		Cluster: cluster, Nodes: &nodeProps{InstanceProfile: profile, Cluster: cluster},
		Controller: &controllerProps{RoleName: new("controller"), KarpenterVersion: "v1.14.1"}, AddOn: &k.KarpenterAddOnProps{},
	}
	karpenter := f.newKarpenter(providedProps)
	karpenter.AddNodeIdentity("gpu", &nodeProps{RoleName: new("gpu"), ControllerRole: karpenter.Controller().Role()})
	class := karpenter.AddNodeClass("default", &k.NodeClassProps{Spec: newAMIAliasSpec("al2023@latest")})
	assertEqualJSON(t, class.Manifest()["spec"].(object)["instanceProfile"], profile.InstanceProfileName())
	f.assertPassRole(audit.Allowed, iamARN+"role/team/own")
	f.assertPassRole(audit.Allowed, iamARN+"role/gpu")
	f.assertPassRole(audit.Denied, iamARN+"role/own")
	f.assertResourceCount(accessEntryType, 2)
	f.assertWarnings()
	if providedProps.Controller.Cluster != nil || providedProps.Nodes.ControllerRole != nil || providedProps.AddOn.Controller != nil {
		t.Error("the caller's props were changed")
	}
}

func TestKarpentersOfTwoClustersShareAStackAndARole(t *testing.T) {
	f := newFixture(t)
	role := newPodIdentityRole(f.stack, "Shared")
	for _, name := range stringSlice("blue", "green") {
		scope := constructs.NewConstruct(f.stack, &name)
		cluster := awseks.Cluster_FromClusterAttributes(scope, new("Cluster"), &awseks.ClusterAttributes{
			ClusterName: &name, KubectlRoleArn: new(iamARN + "role/kubectl"), KubectlLayer: importKubectlLayer(scope),
		})
		k.NewKarpenter(scope, "Karpenter", &k.KarpenterProps{Cluster: cluster, KarpenterVersion: "1.14.1", Controller: &controllerProps{Role: role}})
	}
	names := map[any]bool{}
	for _, policy := range f.listResources("AWS::IAM::Policy") {
		if strings.Contains(policy.LogicalID, "PassRole") {
			names[policy.Properties["PolicyName"]] = true
		}
	}
	assertEqualJSON(t, len(names), 2)
}

func TestKarpenterRejectsInvalidProps(t *testing.T) {
	withProps := func(props func(*fixture) k.KarpenterProps) func(*fixture) {
		return func(f *fixture) { f.newKarpenter(props(f)) }
	}
	runRejectionCases(t, map[string]rejectionCase{
		"nil props": {func(f *fixture) { k.NewKarpenter(f.stack, "K", nil) }, stringSlice("Main/K", "Cluster: missing", "KarpenterVersion: missing")},
		"invalid props in each child": {withProps(func(*fixture) k.KarpenterProps {
			return k.KarpenterProps{KarpenterVersion: "1.14", Controller: &controllerProps{Namespace: "A B"}, Nodes: &nodeProps{RoleName: new("a b")}}
		}), stringSlice("Karpenter/Controller", "Namespace", "Karpenter/Nodes", "RoleName", "Karpenter/AddOn", "full version")},
		"conflicting props": {withProps(func(f *fixture) k.KarpenterProps {
			other := awseks.CfnCluster_FromClusterName(f.stack, new("Other"), new("other"))
			return k.KarpenterProps{
				Controller: &controllerProps{KarpenterVersion: "1.13.0"},
				Nodes:      &nodeProps{Cluster: other, ControllerRole: f.ensureControllerRole()},
				AddOn:      &k.KarpenterAddOnProps{LogicalIDs: k.LogicalIDsByPath, Controller: &k.KarpenterControllerIdentity{}},
			}
		}), stringSlice(`"1.13.0" conflicts`, "other conflicts", "Controller.Role", "always stable", "creates its own")},
		"duplicate identity": {func(f *fixture) {
			karpenter := f.newKarpenter(k.KarpenterProps{})
			karpenter.AddNodeIdentity("gpu", nil)
			karpenter.AddNodeIdentity("gpu", nil)
		}, stringSlice("duplicate")},
		"an identity without a name": {func(f *fixture) { f.newKarpenter(k.KarpenterProps{}).AddNodeIdentity(" ", nil) }, stringSlice("literal string")},
		"two for one cluster": {func(f *fixture) {
			props := k.KarpenterProps{Cluster: importKubectlCluster(f, true), KarpenterVersion: "1.14.1"}
			k.NewKarpenter(f.stack, "One", &props)
			k.NewKarpenter(f.stack, "Two", &props)
			f.app.Synth(nil)
		}, stringSlice("Main/One installs Karpenter", "AddNodeIdentity")},
	})
}

func TestDiffRejectsSwitchFromSeparateConstructs(t *testing.T) {
	before, after := newFixture(t), newFixture(t)
	separateConstructs := before.installAddOn(controllerProps{}, k.KarpenterAddOnProps{LogicalIDs: k.LogicalIDsStable})
	separateConstructs.AddNodePool("default", &k.NodePoolProps{NodeClass: separateConstructs.addDefaultClass(object{})})
	karpenter := after.newKarpenter(k.KarpenterProps{})
	karpenter.AddNodePool("default", &k.NodePoolProps{NodeClass: karpenter.AddNodeClass("default", &k.NodeClassProps{Spec: newAMIAliasSpec("al2023@latest")})})
	assertContains(t, fmt.Sprint(audit.SafeChange(*before.app.Synth(nil).Directory(), *after.app.Synth(nil).Directory())), "guard-rejects", "[identity-in-use]")
}
