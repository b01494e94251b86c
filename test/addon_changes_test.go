package test

import (
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
)

// TestUpdates in test/e2e deploys these changes. These tests cover the combinations that it omits to limit its run time.

const patchType = "Custom::AWSCDK-EKS-KubernetesPatch"

// synthChartValues returns the main chart's values. For IRSA, it supplies an OIDC provider.
func synthChartValues(f *fixture, props controllerProps, helmValues object) object {
	if props.Credentials == k.CredentialsIRSA {
		arn := iamARN + "oidc-provider/issuer.example"
		props.OIDCProvider = awsiam.OidcProviderNative_FromOidcProviderArn(f.stack, new("OIDC"), &arn)
	}
	f.installAddOn(props, k.KarpenterAddOnProps{HelmValues: helmValues, LogicalIDs: k.LogicalIDsByPath})
	return decodeJSON[object](f.T, f.findResource(chartType, "AddOnChart").Properties["Values"])
}

func TestCredentialsChangeUpdatesPodAnnotations(t *testing.T) {
	seen := map[string]string{}
	for mode, credentials := range map[string]k.Credentials{
		"Pod Identity": k.CredentialsPodIdentity, "IRSA": k.CredentialsIRSA, "none": k.CredentialsNone,
	} {
		for _, role := range stringSlice("one", "two") {
			f := newFixture(t)
			podAnnotations := marshalJSON(synthChartValues(f, controllerProps{Credentials: credentials, RoleName: &role}, nil)["podAnnotations"])
			if seen[podAnnotations] != "" {
				t.Errorf("no pod restarts between %s and %s, %s: both have %s", seen[podAnnotations], mode, role, podAnnotations)
			}
			seen[podAnnotations] = mode + ", " + role
		}
	}
}

func TestIRSAAddsProjectedTokenToPods(t *testing.T) {
	const tokenDirectory = "/var/run/secrets/eks.amazonaws.com/serviceaccount"
	irsa := controllerProps{Credentials: k.CredentialsIRSA, RoleName: new("controller")}
	userEntry := object{"name": "own"}
	providedValues := object{
		"controller":     object{"env": []any{userEntry}, "extraVolumeMounts": []any{userEntry}},
		"extraVolumes":   []any{userEntry},
		"podAnnotations": object{"eks.amazonaws.com/token-expiration": "3600"},
		"serviceAccount": object{"annotations": object{"eks.amazonaws.com/audience": "other"}},
	}
	before := marshalJSON(providedValues)
	values := synthChartValues(newFixture(t), irsa, providedValues)
	assertEqualJSON(t, values["controller"], object{
		"env": []any{
			userEntry, object{"name": "AWS_ROLE_ARN", "value": iamARN + "role/controller"},
			object{"name": "AWS_WEB_IDENTITY_TOKEN_FILE", "value": tokenDirectory + "/token"},
		},
		"extraVolumeMounts": []any{userEntry, object{"name": "aws-iam-token", "mountPath": tokenDirectory, "readOnly": true}},
	})
	assertEqualJSON(t, values["extraVolumes"], []any{userEntry, object{"name": "aws-iam-token", "projected": object{"sources": []any{
		object{"serviceAccountToken": object{"path": "token", "audience": "other", "expirationSeconds": 3600}},
	}}}})
	assertContains(t, marshalJSON(values["podAnnotations"]), "token-expiration", "role/controller")
	assertEqualJSON(t, marshalJSON(providedValues), before)

	for name, userValues := range map[string]object{
		"variable":              {"controller": object{"env": []any{object{"name": "AWS_ROLE_ARN", "value": "theirs"}}}},
		"volume":                {"extraVolumes": []any{object{"name": "aws-iam-token"}}},
		"list known at deploy":  {"extraVolumes": awscdk.Token_AsAny([]any{userEntry})},
		"values from one token": {"controller": awscdk.Token_AsAny(object{"env": []any{userEntry}})},
	} {
		if values := marshalJSON(synthChartValues(newFixture(t), irsa, userValues)); strings.Contains(values, "AWS_WEB_IDENTITY_TOKEN_FILE") {
			t.Errorf("the user's %s was modified: %s", name, values)
		}
	}
}

func TestChartDependsOnPassRoleUnlessCyclic(t *testing.T) {
	i := newFixture(t).installDefaultAddOn()
	i.addDefaultClass(object{})
	buildDependencyGraph(i.stack).assertDependsOn(t, "^AddOnChart", "^NodesPassRole")

	i = newFixture(t).installDefaultAddOn()
	i.addDefaultClass(object{})
	i.identity.Node().AddDependency(i.Chart())
	i.synthTemplate() // Synthesis fails on a dependency cycle.
	buildDependencyGraph(i.stack).assertDependsOn(t, "^NodesPassRole", "^AddOnChart")
}

func TestAwseksv2RestoresCRDOwnership(t *testing.T) {
	for version, count := range map[string]int{"1.6.2": 3, "1.8.2": 4, "1.13.1": 4, "1.14.0": 5} {
		f := newFixture(t)
		f.installAddOn(controllerProps{KarpenterVersion: version, Namespace: "ns"},
			k.KarpenterAddOnProps{ReleaseName: "main", LogicalIDs: k.LogicalIDsStable})
		chart := *f.synthTemplate().GetResourceId(new(chartType), object{"Properties": object{"Release": "main"}})
		f.assertResourceCount(patchType, float64(count))
		f.synthTemplate().AllResources(new(patchType), object{"DeletionPolicy": "Retain"})
		for id, patch := range *f.synthTemplate().FindResources(new(patchType), nil) {
			if dependencies, _ := (*patch)["DependsOn"].([]any); !slices.Contains(dependencies, any(chart)) {
				t.Errorf("%s does not wait for %s", id, chart)
			}
		}
		for _, patch := range f.listResources(patchType) {
			assertEqualJSON(t, decodeJSON[object](t, patch.Properties["ApplyPatchJson"]), object{"metadata": object{
				"labels":      object{"app.kubernetes.io/managed-by": "Helm"},
				"annotations": object{"meta.helm.sh/release-name": "main-crd", "meta.helm.sh/release-namespace": "ns"},
			}})
		}
		f.assertWarnings()
	}
}

func TestKarpenter10WarnsOfWebhookInCustomNamespace(t *testing.T) {
	addOn := k.KarpenterAddOnProps{LogicalIDs: k.LogicalIDsStable}
	f := newFixture(t)
	f.installAddOn(controllerProps{KarpenterVersion: "1.0.8", Namespace: "ns"}, addOn)
	f.assertWarnings("conversion-webhook", "ns/karpenter", "Helm 3")

	f = newFixture(t)
	f.installAddOn(controllerProps{KarpenterVersion: "1.0.8"}, addOn)
	f.assertWarnings()

	// The awseks Helm handler supports skipping CRDs, so no patch is needed.
	f = newFixture(t)
	cluster := awseks.Cluster_FromClusterAttributes(f.stack, new("Cluster"), &awseks.ClusterAttributes{
		ClusterName: new("demo"), KubectlRoleArn: new(iamARN + "role/kubectl"), KubectlLayer: importKubectlLayer(f.stack),
	})
	f.installAddOn(controllerProps{KarpenterVersion: "1.0.8", Namespace: "ns", Cluster: cluster}, addOn)
	f.assertResourceCount(patchType, 0)
	f.assertWarnings()
}
