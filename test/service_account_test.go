package test

import (
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/constructs-go/constructs/v10"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
)

const kubernetesPatchType = "Custom::AWSCDK-EKS-KubernetesPatch"

func newAccountManifest(scope constructs.Construct, cluster awseksv2.ICluster, namespace string, overwrite bool, annotations object) constructs.Construct {
	return awseksv2.NewKubernetesManifest(scope, new("Account"), &awseksv2.KubernetesManifestProps{
		Cluster: cluster, Overwrite: &overwrite, Manifest: &[]*object{{
			"apiVersion": "v1", "kind": "ServiceAccount", "metadata": object{"name": "karpenter", "namespace": namespace, "annotations": annotations},
		}},
	})
}

func addV2Account(cluster awseksv2.Cluster, identityType awseksv2.IdentityType) awseksv2.ServiceAccount {
	return cluster.AddServiceAccount(new("Account"), &awseksv2.ServiceAccountOptions{
		Name: new("karpenter"), Namespace: new("kube-system"), IdentityType: identityType,
	})
}

func newV2ClusterWithNodes(f *fixture) awseksv2.Cluster {
	return newV2Cluster(f.stack, withKubectl(f), func(p *awseksv2.ClusterProps) { p.DefaultCapacity = new(2.0) })
}

func TestChartUsesTheAppsServiceAccount(t *testing.T) {
	for _, c := range []struct {
		name                           string
		build                          func(*fixture)
		chartCreatesAccount            bool
		expectedAssociationCount       int
		expectedPatch, expectedWarning []string
	}{
		{name: "manifest before, Pod Identity", expectedAssociationCount: 1, build: func(f *fixture) {
			cluster := importKubectlCluster(f, true)
			newAccountManifest(f.stack, cluster, "kube-system", false, nil)
			f.newKarpenter(k.KarpenterProps{Cluster: cluster})
		}},
		{name: "manifest after, IRSA", expectedPatch: stringSlice("eks.amazonaws.com/role-arn"), build: func(f *fixture) {
			cluster := newV2ClusterWithNodes(f)
			f.newKarpenter(k.KarpenterProps{Cluster: cluster, Controller: &controllerProps{Credentials: k.CredentialsIRSA}})
			newAccountManifest(f.stack, cluster, "kube-system", false, nil)
		}},
		{name: "manifest with the controller's role and create false", build: func(f *fixture) {
			cluster := newV2ClusterWithNodes(f)
			karpenter := f.newKarpenter(k.KarpenterProps{
				Cluster: cluster, Controller: &controllerProps{Credentials: k.CredentialsIRSA},
				AddOn: &k.KarpenterAddOnProps{HelmValues: object{"serviceAccount": object{"create": false}}},
			})
			newAccountManifest(f.stack, cluster, "kube-system", false, object{"eks.amazonaws.com/role-arn": karpenter.Controller().Role().RoleArn()})
		}},
		{name: "awseks account with its role", build: func(f *fixture) {
			cluster := newV1Cluster(f.stack, awseks.AuthenticationMode_API_AND_CONFIG_MAP)
			cluster.AddNodegroupCapacity(new("System"), &awseks.NodegroupOptions{AmiType: awseks.NodegroupAmiType_AL2023_X86_64_STANDARD})
			account := cluster.AddServiceAccount(new("Account"), &awseks.ServiceAccountOptions{Name: new("karpenter"), Namespace: new("kube-system")})
			f.newKarpenter(k.KarpenterProps{Cluster: cluster, Controller: &controllerProps{Role: account.Role(), Credentials: k.CredentialsNone}})
		}},
		{name: "Pod Identity account with its role", expectedAssociationCount: 1, build: func(f *fixture) {
			cluster := newV2ClusterWithNodes(f)
			f.newKarpenter(k.KarpenterProps{Cluster: cluster, Controller: &controllerProps{Role: addV2Account(cluster, awseksv2.IdentityType_POD_IDENTITY).Role()}})
		}},
		{name: "IRSA account with another role", expectedAssociationCount: 1, expectedWarning: stringSlice("another role"), build: func(f *fixture) {
			cluster := newV2ClusterWithNodes(f)
			f.newKarpenter(k.KarpenterProps{Cluster: cluster})
			addV2Account(cluster, awseksv2.IdentityType_IRSA)
		}},
		{name: "another namespace", chartCreatesAccount: true, expectedAssociationCount: 1, build: func(f *fixture) {
			cluster := importKubectlCluster(f, true)
			newAccountManifest(f.stack, cluster, "other", false, nil)
			f.newKarpenter(k.KarpenterProps{Cluster: cluster})
		}},
		{name: "update of Helm's account", chartCreatesAccount: true, expectedAssociationCount: 1, build: func(f *fixture) {
			cluster := importKubectlCluster(f, true)
			newAccountManifest(f.stack, cluster, "kube-system", true, nil).Node().AddDependency(f.newKarpenter(k.KarpenterProps{Cluster: cluster}))
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t)
			c.build(f)
			f.assertWarnings(c.expectedWarning...)
			assertEqualJSON(t, f.listFindingMessages(), nil)
			assertEqualJSON(t, len(f.listResources(associationType)), c.expectedAssociationCount)

			resources := (*f.synthTemplate().ToJSON())["Resources"].(object)
			findID := func(resourceType, text string) string {
				for id, resource := range resources {
					if resource := resource.(object); resource["Type"] == resourceType && strings.Contains(marshalJSON(resource["Properties"]), text) {
						return id
					}
				}
				return ""
			}
			chart := resources[findID(chartType, `"Release":"karpenter"`)].(object)
			assertEqualJSON(t, !strings.Contains(marshalJSON(chart["Properties"]), `\"create\":false`), c.chartCreatesAccount)
			accountID, patchID := findID(manifestType, "ServiceAccount"), findID(kubernetesPatchType, "serviceaccount/karpenter")
			dependencies := chart["DependsOn"].([]any)
			assertEqualJSON(t, slices.Contains(dependencies, any(accountID)), !c.chartCreatesAccount)
			assertEqualJSON(t, slices.Contains(dependencies, any(patchID)), !c.chartCreatesAccount)
			if !c.chartCreatesAccount {
				assertContains(t, marshalJSON(resources[patchID]), append(c.expectedPatch, "helm.sh/resource-policy", accountID)...)
			}
		})
	}
}

func TestServiceAccountConflictsStopSynth(t *testing.T) {
	for _, c := range []struct {
		name     string
		build    func(*fixture)
		expected []string
	}{
		{name: "association of another role", expected: stringSlice("not the controller's role", "CredentialsNone"), build: func(f *fixture) {
			cluster := newV2ClusterWithNodes(f)
			addV2Account(cluster, awseksv2.IdentityType_POD_IDENTITY)
			f.newKarpenter(k.KarpenterProps{Cluster: cluster})
		}},
		{name: "create true", expected: stringSlice("serviceAccount.create is true", "Main/Account"), build: func(f *fixture) {
			cluster := importKubectlCluster(f, true)
			newAccountManifest(f.stack, cluster, "kube-system", false, nil)
			f.newKarpenter(k.KarpenterProps{Cluster: cluster, AddOn: &k.KarpenterAddOnProps{HelmValues: object{"serviceAccount": object{"create": true}}}})
		}},
		{name: "account after the chart", expected: stringSlice("after the chart", "Main/Account"), build: func(f *fixture) {
			cluster := importKubectlCluster(f, true)
			newAccountManifest(f.stack, cluster, "kube-system", false, nil).Node().AddDependency(f.newKarpenter(k.KarpenterProps{Cluster: cluster}))
		}},
		{name: "IRSA with no account", expected: stringSlice("serviceAccount.create is false"), build: func(f *fixture) {
			f.newKarpenter(k.KarpenterProps{
				Cluster: newV2ClusterWithNodes(f), Controller: &controllerProps{Credentials: k.CredentialsIRSA},
				AddOn: &k.KarpenterAddOnProps{HelmValues: object{"serviceAccount": object{"create": false}}},
			})
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t)
			c.build(f)
			assertContains(t, recoverError(t, func() { f.app.Synth(nil) }), c.expected...)
		})
	}
}

func TestGitOpsValuesUseTheAppsServiceAccount(t *testing.T) {
	f := newFixture(t)
	cluster := importKubectlCluster(f, true)
	k.NewKarpenterGitOps(f.stack, "GitOps", &k.KarpenterGitOpsProps{Controller: f.newControllerIdentity(controllerProps{Cluster: cluster})})
	newAccountManifest(f.stack, cluster, "kube-system", false, nil)
	assertContains(t, strings.ReplaceAll(marshalJSON((*f.synthTemplate().ToJSON())["Metadata"]), `\`, ""), `"create":false`)
}
