package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsec2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/jsii-runtime-go"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/spec"
)

// writeGitOpsApp names nothing, so that the export needs the deployment's outputs.
func writeGitOpsApp(app awscdk.App) {
	stack := awscdk.NewStack(app, new("Platform"), nil)
	cluster := awseksv2.NewCluster(stack, new("Cluster"), &awseksv2.ClusterProps{
		Version: awseksv2.KubernetesVersion_V1_34(), DefaultCapacityType: awseksv2.DefaultCapacityType_NODEGROUP,
		VpcSubnets: &[]*awsec2.SubnetSelection{{SubnetType: awsec2.SubnetType_PRIVATE_WITH_EGRESS}},
		Vpc: awsec2.Vpc_FromVpcAttributes(stack, new("Vpc"), &awsec2.VpcAttributes{
			VpcId: new("vpc-1"), AvailabilityZones: jsii.Strings(zones[0]),
			PrivateSubnetIds: jsii.Strings("subnet-00000001"), PrivateSubnetRouteTableIds: jsii.Strings("rtb-1"),
		}),
	})
	controller := k.NewKarpenterControllerIdentity(stack, "Controller", &controllerProps{Cluster: cluster, KarpenterVersion: currentVersion})
	nodes := k.NewKarpenterNodeIdentity(stack, "Nodes", &nodeProps{Cluster: cluster, ControllerRole: controller.Role()})
	gitOps := k.NewKarpenterGitOps(stack, "GitOps", &k.KarpenterGitOpsProps{Controller: controller, HelmValues: object{"replicas": 1}})
	class := gitOps.AddNodeClass("default", &k.NodeClassProps{Identity: nodes, Spec: spec.NodeClass{
		AMISelectorTerms: spec.AMIAlias("al2023@latest"),
		Tags:             tags{"billable": "yes", "cost-centre": "0042"}, // Without quotes, neither would stay text.
	}})
	gitOps.AddNodePool("default", &k.NodePoolProps{NodeClass: class, Spec: spec.NodePool{Weight: 10}})
}

// TestGitOps does by hand what Argo CD or Flux would do with the exported files.
func TestGitOps(t *testing.T) {
	t.Parallel()
	directory := t.TempDir()
	e := startEKS(t, helm4)

	app := assemble(t, writeGitOpsApp)
	if app.handlers != "" {
		t.Error("the app has a kubectl function")
	}
	e.deploy(app)
	outputs := must(json.Marshal(object{"Platform": e.cloudFormation.Outputs("Platform")}))
	e.requireNoError(os.WriteFile(filepath.Join(directory, "outputs.json"), outputs, 0o600))
	e.runShell(fmt.Sprintf(`cd %q
		%q export --to git --outputs outputs.json %q
		chart=(--repo "$CHARTS" --version %q --namespace kube-system)
		helm upgrade --install karpenter-crd karpenter-crd "${chart[@]}"
		helm upgrade --install karpenter karpenter "${chart[@]}" --skip-crds --values git/values.yaml
		kubectl apply --kustomize git`, directory, filepath.Join(os.Getenv("E2E_PROGRAMS"), "karpenter-identity"), app.directory, currentVersion))

	e.runWorkload()
	launched := readWithLock(e.aws, func() tags { return maps.Clone(e.aws.instances[0].tags) })
	if launched["billable"] != "yes" || launched["cost-centre"] != "0042" {
		t.Errorf("the instance has the tags %v", launched)
	}
	if denials := e.aws.denials(); len(denials) > 0 {
		t.Errorf("denied: %+v", denials)
	}
}
