// This app is a whole platform in one stack: a cluster, and Karpenter with one node pool.
// Deploy it with the ARN of a Lambda layer that contains kubectl and helm: --parameters KubectlLayerArn=...
package main

import (
	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsec2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awslambda"
	"github.com/aws/jsii-runtime-go"

	karpenter "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/spec"
)

func main() {
	defer jsii.Close()
	app := awscdk.NewApp(nil)
	stack := awscdk.NewStack(app, jsii.String("KarpenterStart"), nil)
	addKarpenter(stack, newCluster(stack))
	app.Synth(nil)
}

func addKarpenter(stack awscdk.Stack, cluster awseksv2.Cluster) {
	k := karpenter.NewKarpenter(stack, "Karpenter", &karpenter.KarpenterProps{Cluster: cluster, KarpenterVersion: "1.14.6"})
	class := k.AddNodeClass("default", &karpenter.NodeClassProps{
		Spec: spec.NodeClass{AMISelectorTerms: spec.AMIAlias("al2023@latest")},
	})
	k.AddNodePool("default", &karpenter.NodePoolProps{NodeClass: class})
}

func newCluster(stack awscdk.Stack) awseksv2.Cluster {
	layerARN := awscdk.NewCfnParameter(stack, jsii.String("KubectlLayerArn"), &awscdk.CfnParameterProps{
		Description: jsii.String("A Lambda layer version with kubectl and helm for Kubernetes 1.36"),
	})
	return awseksv2.NewCluster(stack, jsii.String("Cluster"), &awseksv2.ClusterProps{
		Version: awseksv2.KubernetesVersion_V1_36(),
		KubectlProviderOptions: &awseksv2.KubectlProviderOptions{
			KubectlLayer: awslambda.LayerVersion_FromLayerVersionArn(stack, jsii.String("Kubectl"), layerARN.ValueAsString()),
		},
		// The chart runs two replicas, on nodes that Karpenter does not manage.
		DefaultCapacityType:     awseksv2.DefaultCapacityType_NODEGROUP,
		DefaultCapacity:         jsii.Number(2),
		DefaultCapacityInstance: awsec2.NewInstanceType(jsii.String("t3.medium")),
	})
}
