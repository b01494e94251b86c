// This app creates a cluster and Karpenter's IAM, and outputs what a GitOps
// repository needs in order to install Karpenter itself.
package main

import (
	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsec2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/jsii-runtime-go"

	karpenter "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
)

func main() {
	defer jsii.Close()
	app := awscdk.NewApp(nil)
	stack := awscdk.NewStack(app, jsii.String("KarpenterDefault"), nil)

	vpc := awsec2.NewVpc(stack, jsii.String("Vpc"), &awsec2.VpcProps{MaxAzs: jsii.Number(2), NatGateways: jsii.Number(1)})
	cluster := awseksv2.NewCluster(stack, jsii.String("Cluster"), &awseksv2.ClusterProps{
		ClusterName: jsii.String("karpenter-default"),
		Version:     awseksv2.KubernetesVersion_V1_36(),
		Vpc:         vpc,
		// Two small nodes for the controller, in place of Auto Mode.
		DefaultCapacityType:     awseksv2.DefaultCapacityType_NODEGROUP,
		DefaultCapacity:         jsii.Number(2),
		DefaultCapacityInstance: awsec2.NewInstanceType(jsii.String("t3.medium")),
	})

	controller := karpenter.NewKarpenterControllerIdentity(stack, "Controller", &karpenter.KarpenterControllerIdentityProps{
		Cluster:          cluster,
		KarpenterVersion: "1.14.6",
		LogicalIDs:       karpenter.LogicalIDsStable,
	})
	nodes := karpenter.NewKarpenterNodeIdentity(stack, "Nodes", &karpenter.KarpenterNodeIdentityProps{
		Cluster:            cluster,
		ControllerRole:     controller.Role(),
		ManagedPolicyNames: []string{"CloudWatchAgentServerPolicy", "AWSXrayWriteOnlyAccess"},
		LogicalIDs:         karpenter.LogicalIDsStable,
	})

	addOutput := func(id string, value *string) {
		awscdk.NewCfnOutput(stack, &id, &awscdk.CfnOutputProps{Value: value})
	}
	addOutput("HelmValues", stack.ToJsonString(controller.HelmValues(), nil))
	addOutput("NodeClassSpec", stack.ToJsonString(nodes.NodeClassSpec(), nil))
	addOutput("SubnetIds", awscdk.Fn_Join(jsii.String(","), vpc.SelectSubnets(nil).SubnetIds))
	addOutput("SecurityGroupId", cluster.ClusterSecurityGroupId())

	app.Synth(nil)
}
