package test

import (
	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsec2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awslambda"
	"github.com/aws/jsii-runtime-go"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
)

// The releases synthesized testdata/releases from these apps, so neither may be edited. This file uses
// no other test file, so that it can be copied into a release without the apps that its API lacks.

// upgradeApps builds each app in a stack, by the base name of its templates.
var upgradeApps = map[string]func(awscdk.Stack){
	"imported-cluster": buildImportedClusterApp,
	"defined-cluster":  buildDefinedClusterApp,
	"karpenter":        buildKarpenterApp,
	"auto-mode":        buildAutoModeApp,
}

// synthUpgradeApp writes an app to outputDirectory and returns the path of its template.
func synthUpgradeApp(name, outputDirectory string) string {
	app := awscdk.NewApp(&awscdk.AppProps{Outdir: &outputDirectory, BuiltinCloudFormationValidation: new(false)})
	upgradeApps[name](awscdk.NewStack(app, new("Main"), &awscdk.StackProps{
		Env: &awscdk.Environment{Account: new("111122223333"), Region: new("eu-west-1")},
	}))
	return *app.Synth(nil).GetStackByName(new("Main")).TemplateFullPath()
}

func importUpgradeVpc(stack awscdk.Stack) awsec2.IVpc {
	return awsec2.Vpc_FromVpcAttributes(stack, new("Vpc"), &awsec2.VpcAttributes{
		VpcId: new("vpc-1"), AvailabilityZones: jsii.Strings("eu-west-1a", "eu-west-1b"),
		PrivateSubnetIds: jsii.Strings("subnet-1", "subnet-2"), PrivateSubnetRouteTableIds: jsii.Strings("rtb-1", "rtb-2"),
	})
}

func newUpgradeCluster(stack awscdk.Stack, capacityType awseksv2.DefaultCapacityType) awseksv2.Cluster {
	layerARN := "arn:aws:lambda:eu-west-1:111122223333:layer:kubectl:1"
	return awseksv2.NewCluster(stack, new("Cluster"), &awseksv2.ClusterProps{
		Version: awseksv2.KubernetesVersion_V1_34(), DefaultCapacityType: capacityType, Vpc: importUpgradeVpc(stack),
		VpcSubnets: &[]*awsec2.SubnetSelection{{SubnetType: awsec2.SubnetType_PRIVATE_WITH_EGRESS}},
		KubectlProviderOptions: &awseksv2.KubectlProviderOptions{
			KubectlLayer: awslambda.LayerVersion_FromLayerVersionArn(stack, new("Layer"), &layerARN),
		},
	})
}

func newUpgradeClassSpec() map[string]any {
	return map[string]any{"amiSelectorTerms": []any{map[string]any{"alias": "al2023@latest"}}}
}

func addUpgradeInstallation(stack awscdk.Stack, controllerProps *k.KarpenterControllerIdentityProps) {
	controller := k.NewKarpenterControllerIdentity(stack, "Controller", controllerProps)
	nodes := k.NewKarpenterNodeIdentity(stack, "Nodes", &k.KarpenterNodeIdentityProps{
		Cluster: controllerProps.Cluster, ControllerRole: controller.Role(), ManagedPolicyNames: []string{"CloudWatchAgentServerPolicy"},
	})
	addOn := k.NewKarpenterAddOn(stack, "AddOn", &k.KarpenterAddOnProps{Controller: controller})
	class := addOn.AddNodeClass("general", &k.NodeClassProps{Identity: nodes, Spec: newUpgradeClassSpec()})
	addOn.AddNodePool("general", &k.NodePoolProps{NodeClass: class})
}

func buildImportedClusterApp(stack awscdk.Stack) {
	cluster := awseks.Cluster_FromClusterAttributes(stack, new("Cluster"), &awseks.ClusterAttributes{
		ClusterName: new("shop"), ClusterSecurityGroupId: new("sg-1"), Vpc: importUpgradeVpc(stack),
		OpenIdConnectProvider: awsiam.OpenIdConnectProvider_FromOpenIdConnectProviderArn(stack, new("Provider"),
			new("arn:aws:iam::111122223333:oidc-provider/oidc.eks.eu-west-1.amazonaws.com/id/SHOP")),
		KubectlProvider: awseks.KubectlProvider_FromKubectlProviderAttributes(stack, new("Kubectl"), &awseks.KubectlProviderAttributes{
			FunctionArn:    new("arn:aws:lambda:eu-west-1:111122223333:function:kubectl"),
			KubectlRoleArn: new("arn:aws:iam::111122223333:role/kubectl"),
			HandlerRole:    awsiam.Role_FromRoleName(stack, new("Handler"), new("handler"), nil),
		}),
	})
	addUpgradeInstallation(stack, &k.KarpenterControllerIdentityProps{Cluster: cluster, KarpenterVersion: "1.12.0", Credentials: k.CredentialsIRSA})
}

func buildDefinedClusterApp(stack awscdk.Stack) {
	cluster := newUpgradeCluster(stack, awseksv2.DefaultCapacityType_NODEGROUP)
	addUpgradeInstallation(stack, &k.KarpenterControllerIdentityProps{Cluster: cluster, KarpenterVersion: "1.14.1"})
}

func buildKarpenterApp(stack awscdk.Stack) {
	cluster := newUpgradeCluster(stack, awseksv2.DefaultCapacityType_NODEGROUP)
	karpenter := k.NewKarpenter(stack, "Karpenter", &k.KarpenterProps{Cluster: cluster, KarpenterVersion: "1.14.1"})
	class := karpenter.AddNodeClass("general", &k.NodeClassProps{Identity: karpenter.AddNodeIdentity("team", nil), Spec: newUpgradeClassSpec()})
	karpenter.AddNodePool("general", &k.NodePoolProps{NodeClass: class})
}

func buildAutoModeApp(stack awscdk.Stack) {
	cluster := newUpgradeCluster(stack, awseksv2.DefaultCapacityType_AUTOMODE)
	nodes := k.NewKarpenterNodeIdentity(stack, "Nodes", &k.KarpenterNodeIdentityProps{Cluster: cluster, AutoMode: true})
	class := k.NewNodeClass(stack, "web", &k.NodeClassProps{Identity: nodes, Spec: map[string]any{"tags": map[string]any{"team": "web"}}})
	k.NewNodePool(stack, "web", &k.NodePoolProps{NodeClass: class})
}
