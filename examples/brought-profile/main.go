// This app brings its own instance profile to an IPv6 cluster. The role inside
// that profile, and no other, can be passed and gets access to the cluster.
package main

import (
	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsec2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/jsii-runtime-go"

	karpenter "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
)

func main() {
	defer jsii.Close()
	app := awscdk.NewApp(nil)
	stack := awscdk.NewStack(app, jsii.String("KarpenterBroughtProfile"), nil)

	cluster := awseksv2.NewCluster(stack, jsii.String("Cluster"), &awseksv2.ClusterProps{
		Version:  awseksv2.KubernetesVersion_V1_36(),
		IpFamily: awseksv2.IpFamily_IP_V6,
		Vpc: awsec2.NewVpc(stack, jsii.String("Vpc"), &awsec2.VpcProps{
			IpProtocol: awsec2.IpProtocol_DUAL_STACK, MaxAzs: jsii.Number(2), NatGateways: jsii.Number(1),
		}),
		DefaultCapacityType: awseksv2.DefaultCapacityType_NODEGROUP,
		DefaultCapacity:     jsii.Number(0),
	})
	cluster.AddNodegroupCapacity(jsii.String("System"), &awseksv2.NodegroupOptions{
		InstanceTypes: &[]awsec2.InstanceType{awsec2.NewInstanceType(jsii.String("t3.medium"))},
		MinSize:       jsii.Number(2),
	})

	controller := karpenter.NewKarpenterControllerIdentity(stack, "Controller", &karpenter.KarpenterControllerIdentityProps{
		Cluster:          cluster,
		KarpenterVersion: "1.14.6",
		LogicalIDs:       karpenter.LogicalIDsStable,
	})
	nodes := karpenter.NewKarpenterNodeIdentity(stack, "Nodes", &karpenter.KarpenterNodeIdentityProps{
		Cluster:         cluster,
		ControllerRole:  controller.Role(),
		InstanceProfile: newUserProfile(stack),
		LogicalIDs:      karpenter.LogicalIDsStable,
	})
	awscdk.NewCfnOutput(stack, jsii.String("NodeClassSpec"), &awscdk.CfnOutputProps{Value: stack.ToJsonString(nodes.NodeClassSpec(), nil)})

	app.Synth(nil)
}

// newUserProfile represents a profile that you already have. You manage its role, so
// you must grant the node permissions; synth reports any that are missing.
func newUserProfile(stack awscdk.Stack) awsiam.IInstanceProfile {
	role := awsiam.NewRole(stack, jsii.String("OwnRole"), &awsiam.RoleProps{
		AssumedBy: awsiam.NewServicePrincipal(jsii.String("ec2.amazonaws.com"), nil),
		Path:      jsii.String("/platform/"),
	})
	for _, name := range []string{"AmazonEKSWorkerNodePolicy", "AmazonEC2ContainerRegistryPullOnly", "AmazonEKS_CNI_Policy"} {
		role.AddManagedPolicy(awsiam.ManagedPolicy_FromAwsManagedPolicyName(&name))
	}
	role.AddToPolicy(awsiam.NewPolicyStatement(&awsiam.PolicyStatementProps{
		Actions:   jsii.Strings("ec2:AssignIpv6Addresses", "ec2:UnassignIpv6Addresses"),
		Resources: jsii.Strings("arn:" + *stack.Partition() + ":ec2:*:*:network-interface/*"),
	}))
	return awsiam.NewInstanceProfile(stack, jsii.String("OwnProfile"), &awsiam.InstanceProfileProps{Role: role})
}
