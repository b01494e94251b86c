// This app gives a team its own node role, class and pool on a cluster that runs EKS Auto Mode.
// Deploy it with the ARN of a Lambda layer that contains kubectl: --parameters KubectlLayerArn=...
package main

import (
	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awslambda"
	"github.com/aws/jsii-runtime-go"

	karpenter "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/spec"
)

func main() {
	defer jsii.Close()
	app := awscdk.NewApp(nil)
	stack := awscdk.NewStack(app, jsii.String("KarpenterAutoMode"), nil)
	addTeam(stack, newCluster(stack))
	app.Synth(nil)
}

func addTeam(stack awscdk.Stack, cluster awseksv2.Cluster) {
	nodes := karpenter.NewKarpenterNodeIdentity(stack, "Web", &karpenter.KarpenterNodeIdentityProps{
		AutoMode: true, Cluster: cluster, ManagedPolicyNames: []string{"CloudWatchAgentServerPolicy"},
	})
	class := karpenter.NewNodeClass(stack, "web", &karpenter.NodeClassProps{
		Identity: nodes, Spec: spec.AutoModeNodeClass{Tags: map[string]string{"team": "web"}},
	})
	karpenter.NewNodePool(stack, "web", &karpenter.NodePoolProps{NodeClass: class})
}

// newCluster creates a cluster with Auto Mode, which is the default.
func newCluster(stack awscdk.Stack) awseksv2.Cluster {
	layerARN := awscdk.NewCfnParameter(stack, jsii.String("KubectlLayerArn"), &awscdk.CfnParameterProps{
		Description: jsii.String("A Lambda layer version with kubectl for Kubernetes 1.36"),
	})
	return awseksv2.NewCluster(stack, jsii.String("Cluster"), &awseksv2.ClusterProps{
		Version: awseksv2.KubernetesVersion_V1_36(),
		KubectlProviderOptions: &awseksv2.KubectlProviderOptions{
			KubectlLayer: awslambda.LayerVersion_FromLayerVersionArn(stack, jsii.String("Kubectl"), layerARN.ValueAsString()),
		},
	})
}
