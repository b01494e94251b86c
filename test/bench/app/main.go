// Command app is what the benchmarks synthesize: stacks that each contain a bare
// cluster, with or without both identities, or nested stacks that each contain a node identity.
package main

import (
	"flag"
	"fmt"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/jsii-runtime-go"

	karpenter "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
)

func main() {
	stacks := flag.Int("stacks", 1, "the number of stacks")
	identities := flag.Bool("identities", false, "add both identities, and so the audit")
	nested := flag.Int("nested", 0, "the number of nested stacks with a node identity in each stack, with -identities")
	shared := flag.Bool("shared", false, "give the nested stacks one role")
	validate := flag.Bool("validate", true, "run CDK's own validation")
	out := flag.String("out", "cdk.out", "the output directory")
	flag.Parse()

	defer jsii.Close()
	app := awscdk.NewApp(&awscdk.AppProps{Outdir: out, BuiltinCloudFormationValidation: validate})
	for i := range *stacks {
		stack := awscdk.NewStack(app, new(fmt.Sprint("Stack", i)), nil)
		cluster := awseksv2.NewCluster(stack, new("Cluster"), &awseksv2.ClusterProps{
			Version: awseksv2.KubernetesVersion_V1_34(), DefaultCapacityType: awseksv2.DefaultCapacityType_NODEGROUP,
		})
		if *identities {
			addIdentities(stack, cluster, *nested, *shared)
		}
	}
	app.Synth(nil)
}

func addIdentities(stack awscdk.Stack, cluster awseksv2.Cluster, nested int, shared bool) {
	controller := karpenter.NewKarpenterControllerIdentity(stack, "Controller", &karpenter.KarpenterControllerIdentityProps{
		Cluster: cluster, KarpenterVersion: "1.14.1",
	})
	controllerRole := controller.Role()
	nodes := karpenter.NewKarpenterNodeIdentity(stack, "Nodes", &karpenter.KarpenterNodeIdentityProps{Cluster: cluster, ControllerRole: controllerRole})
	var role awsiam.IRole
	if shared {
		role = nodes.Role()
	}
	if nested > 0 { // The grants exceed the controller's inline policy quota, which the benchmark does not measure.
		awscdk.Validations_Of(stack).Acknowledge(&awscdk.Acknowledgment{Id: new("KarpenterIdentity::iam-quota"), Reason: new("A benchmark.")})
	}
	for i := range nested {
		team := awscdk.NewNestedStack(stack, new(fmt.Sprint("Team", i)), nil)
		karpenter.NewKarpenterNodeIdentity(team, "Nodes", &karpenter.KarpenterNodeIdentityProps{Cluster: cluster, ControllerRole: controllerRole, Role: role})
	}
}
