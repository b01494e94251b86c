// This app has a cluster with no route to the internet, and runs the controller on Fargate.
// Before you deploy it, copy the charts karpenter and karpenter-crd and the image
// controller to your private ECR, each below karpenter/. Copy the image with `crane copy`,
// which keeps the digest that the chart pins. Deploy it with the ARN of a
// Lambda layer that contains kubectl and helm: --parameters KubectlLayerArn=...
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

var isolated = &awsec2.SubnetSelection{SubnetType: awsec2.SubnetType_PRIVATE_ISOLATED}

func main() {
	defer jsii.Close()
	app := awscdk.NewApp(nil)
	stack := awscdk.NewStack(app, jsii.String("KarpenterPrivate"), nil)
	cluster := newCluster(stack, newVpc(stack))
	mirror := *stack.Account() + ".dkr.ecr." + *stack.Region() + "." + *stack.UrlSuffix() + "/karpenter"

	controller := karpenter.NewKarpenterControllerIdentity(stack, "Controller", &karpenter.KarpenterControllerIdentityProps{
		Cluster:          cluster,
		KarpenterVersion: "1.14.6",
		Credentials:      karpenter.CredentialsIRSA, // Fargate has no Pod Identity.
		IsolatedVPC:      true,
		LogicalIDs:       karpenter.LogicalIDsStable,
	})
	addOn := karpenter.NewKarpenterAddOn(stack, "Karpenter", &karpenter.KarpenterAddOnProps{
		Controller: controller,
		LogicalIDs: karpenter.LogicalIDsStable,
		Repository: jsii.String("oci://" + mirror),
		HelmValues: map[string]any{
			"dnsPolicy": "Default", // The controller must start before CoreDNS has a node.
			"controller": map[string]any{
				"image":     map[string]any{"repository": mirror + "/controller"},
				"resources": map[string]any{"requests": map[string]any{"cpu": "1", "memory": "1Gi"}}, // Fargate sizes a pod by these.
			},
		},
	})

	nodes := karpenter.NewKarpenterNodeIdentity(stack, "Nodes", &karpenter.KarpenterNodeIdentityProps{
		Cluster:        cluster,
		ControllerRole: controller.Role(),
		LogicalIDs:     karpenter.LogicalIDsStable,
	})
	class := addOn.AddNodeClass("default", &karpenter.NodeClassProps{
		Identity: nodes,
		Spec:     spec.NodeClass{AMISelectorTerms: spec.AMIAlias("al2023@latest")},
	})
	addOn.AddNodePool("default", &karpenter.NodePoolProps{
		NodeClass: class,
		Spec:      spec.NodePool{Template: spec.Template{Spec: spec.Node{TerminationGracePeriod: "10m"}}},
	})

	app.Synth(nil)
}

// newVpc creates an isolated VPC with endpoints for the services that the controller, the nodes and CDK's kubectl function call.
func newVpc(stack awscdk.Stack) awsec2.Vpc {
	vpc := awsec2.NewVpc(stack, jsii.String("Vpc"), &awsec2.VpcProps{
		MaxAzs:              jsii.Number(2),
		SubnetConfiguration: &[]*awsec2.SubnetConfiguration{{Name: jsii.String("Isolated"), SubnetType: isolated.SubnetType}},
	})
	vpc.AddGatewayEndpoint(jsii.String("s3"), &awsec2.GatewayVpcEndpointOptions{Service: awsec2.GatewayVpcEndpointAwsService_S3()})
	for _, service := range []string{"ec2", "ecr.api", "ecr.dkr", "eks", "lambda", "sqs", "ssm", "sts"} {
		vpc.AddInterfaceEndpoint(&service, &awsec2.InterfaceVpcEndpointOptions{
			Service: awsec2.NewInterfaceVpcEndpointAwsService(&service, nil, nil, nil),
		})
	}
	return vpc
}

func newCluster(stack awscdk.Stack, vpc awsec2.Vpc) awseksv2.Cluster {
	layerARN := awscdk.NewCfnParameter(stack, jsii.String("KubectlLayerArn"), &awscdk.CfnParameterProps{
		Description: jsii.String("A Lambda layer version with kubectl and helm for Kubernetes 1.36"),
	})
	cluster := awseksv2.NewCluster(stack, jsii.String("Cluster"), &awseksv2.ClusterProps{
		ClusterName:    jsii.String("karpenter-private"),
		Version:        awseksv2.KubernetesVersion_V1_36(),
		Vpc:            vpc,
		VpcSubnets:     &[]*awsec2.SubnetSelection{isolated},
		EndpointAccess: awseksv2.EndpointAccess_PRIVATE(),
		KubectlProviderOptions: &awseksv2.KubectlProviderOptions{
			KubectlLayer: awslambda.LayerVersion_FromLayerVersionArn(stack, jsii.String("Kubectl"), layerARN.ValueAsString()),
		},
		// Auto Mode is disabled, and Karpenter launches every node.
		DefaultCapacityType: awseksv2.DefaultCapacityType_NODEGROUP,
		DefaultCapacity:     jsii.Number(0),
	})
	awscdk.Annotations_Of(cluster).AcknowledgeWarning(
		jsii.String("@aws-cdk/aws-eks:isolatedSubnetsForKubectlPrivateSubnets"), jsii.String("The VPC has the endpoints."))

	cluster.AddFargateProfile(jsii.String("Karpenter"), &awseksv2.FargateProfileOptions{
		Vpc:             vpc,
		SubnetSelection: isolated,
		Selectors: &[]*awseksv2.Selector{{
			Namespace: jsii.String("kube-system"),
			Labels:    &map[string]*string{"app.kubernetes.io/name": jsii.String("karpenter")},
		}},
	})
	return cluster
}
