// This app has a platform stack, with the cluster and Karpenter, and a stack for
// each team, with its own role, key, node class and pool. Deploy it with the ARN of
// a Lambda layer that contains kubectl and helm: --parameters KarpenterPlatform:KubectlLayerArn=...
package main

import (
	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsec2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awskms"
	"github.com/aws/aws-cdk-go/awscdk/v2/awslambda"
	"github.com/aws/jsii-runtime-go"

	karpenter "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/spec"
)

// A platform has the shared constructs that the teams' stacks reference.
type platform struct {
	cluster    awseksv2.Cluster
	controller *karpenter.KarpenterControllerIdentity
	addOn      *karpenter.KarpenterAddOn
}

func main() {
	defer jsii.Close()
	app := awscdk.NewApp(nil)
	shared := newPlatform(awscdk.NewStack(app, jsii.String("KarpenterPlatform"), nil))
	shared.addTeam(awscdk.NewStack(app, jsii.String("KarpenterTeamSearch"), nil), "search")
	shared.addTeam(awscdk.NewStack(app, jsii.String("KarpenterTeamPayments"), nil), "payments")
	app.Synth(nil)
}

func newPlatform(stack awscdk.Stack) platform {
	layerARN := awscdk.NewCfnParameter(stack, jsii.String("KubectlLayerArn"), &awscdk.CfnParameterProps{
		Description: jsii.String("A Lambda layer version with kubectl and helm for Kubernetes 1.36"),
	})
	cluster := awseksv2.NewCluster(stack, jsii.String("Cluster"), &awseksv2.ClusterProps{
		ClusterName: jsii.String("karpenter-teams"),
		Version:     awseksv2.KubernetesVersion_V1_36(),
		KubectlProviderOptions: &awseksv2.KubectlProviderOptions{
			KubectlLayer: awslambda.LayerVersion_FromLayerVersionArn(stack, jsii.String("Kubectl"), layerARN.ValueAsString()),
		},
		DefaultCapacityType:     awseksv2.DefaultCapacityType_NODEGROUP,
		DefaultCapacity:         jsii.Number(2),
		DefaultCapacityInstance: awsec2.NewInstanceType(jsii.String("t3.medium")),
	})
	controller := karpenter.NewKarpenterControllerIdentity(stack, "Controller", &karpenter.KarpenterControllerIdentityProps{
		Cluster:          cluster,
		KarpenterVersion: "1.14.6",
		LogicalIDs:       karpenter.LogicalIDsStable,
	})
	addOn := karpenter.NewKarpenterAddOn(stack, "Karpenter", &karpenter.KarpenterAddOnProps{
		Controller: controller,
		LogicalIDs: karpenter.LogicalIDsStable,
	})
	return platform{cluster, controller, addOn}
}

// addTeam creates a team's resources in stack. The platform stack does not depend on that stack.
func (p platform) addTeam(stack awscdk.Stack, team string) {
	awscdk.Tags_Of(stack).Add(jsii.String("team"), &team, nil)
	key := awskms.NewKey(stack, jsii.String("VolumeKey"), &awskms.KeyProps{EnableKeyRotation: jsii.Bool(true)})

	nodes := karpenter.NewKarpenterNodeIdentity(stack, "Nodes", &karpenter.KarpenterNodeIdentityProps{
		Cluster:        p.cluster,
		ControllerRole: p.controller.Role(),
		EBSKeys:        []awskms.IKey{key},
		LogicalIDs:     karpenter.LogicalIDsStable,
	})
	class := p.addOn.AddNodeClass(team, &karpenter.NodeClassProps{
		Identity:    nodes,
		InheritTags: true,
		Spec: spec.NodeClass{
			AMISelectorTerms: spec.AMIAlias("al2023@latest"),
			BlockDeviceMappings: []spec.BlockDeviceMapping{{
				DeviceName: "/dev/xvda",
				EBS:        spec.EBS{VolumeSize: "50Gi", Encrypted: jsii.Bool(true), KMSKeyID: *key.KeyArn()},
			}},
		},
	})
	p.addOn.AddNodePool(team, &karpenter.NodePoolProps{
		NodeClass: class,
		Spec: spec.NodePool{
			Limits: map[string]string{"cpu": "100"},
			Template: spec.Template{Spec: spec.Node{
				TerminationGracePeriod: "10m",
				Taints:                 []spec.Taint{{Key: "example.com/team", Value: team, Effect: spec.NoSchedule}},
			}},
		},
	})
}
