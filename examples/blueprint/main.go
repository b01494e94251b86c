// This app gets a working Karpenter from one stack: a cluster, the charts, and
// two node classes with different roles. Deploy it with the ARN of a Lambda layer
// that contains kubectl and helm: --parameters KubectlLayerArn=...
package main

import (
	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsec2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awskms"
	"github.com/aws/aws-cdk-go/awscdk/v2/awslambda"
	"github.com/aws/jsii-runtime-go"

	karpenter "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/spec"
)

func main() {
	defer jsii.Close()
	app := awscdk.NewApp(nil)
	stack := awscdk.NewStack(app, jsii.String("KarpenterBlueprint"), nil)
	cluster := newCluster(stack)
	key := awskms.NewKey(stack, jsii.String("VolumeKey"), &awskms.KeyProps{EnableKeyRotation: jsii.Bool(true)})

	controller := karpenter.NewKarpenterControllerIdentity(stack, "Controller", &karpenter.KarpenterControllerIdentityProps{
		Cluster:          cluster,
		KarpenterVersion: "1.14.6",
		EBSKeys:          []awskms.IKey{key},
		LogicalIDs:       karpenter.LogicalIDsStable,
	})
	addOn := karpenter.NewKarpenterAddOn(stack, "Karpenter", &karpenter.KarpenterAddOnProps{
		Controller: controller,
		LogicalIDs: karpenter.LogicalIDsStable,
	})

	// General Linux nodes, with a role that the library creates.
	general := addOn.AddNodeClass("general", &karpenter.NodeClassProps{
		Identity: karpenter.NewKarpenterNodeIdentity(stack, "GeneralNodes", &karpenter.KarpenterNodeIdentityProps{
			Cluster:        cluster,
			ControllerRole: controller.Role(),
			LogicalIDs:     karpenter.LogicalIDsStable,
		}),
		Spec: spec.NodeClass{AMISelectorTerms: spec.AMIAlias("al2023@latest")},
	})
	addOn.AddNodePool("general", &karpenter.NodePoolProps{
		NodeClass: general,
		Spec: spec.NodePool{
			Limits: map[string]string{"cpu": "100"},
			// Without this, a disruption budget can block a drain, and the stack's deletion, indefinitely.
			Template: spec.Template{Spec: spec.Node{TerminationGracePeriod: "10m"}},
		},
	})

	// Nodes for sensitive work, with a profile of your own and an encrypted volume.
	restricted := addOn.AddNodeClass("restricted", &karpenter.NodeClassProps{
		Identity: karpenter.NewKarpenterNodeIdentity(stack, "RestrictedNodes", &karpenter.KarpenterNodeIdentityProps{
			Cluster:         cluster,
			ControllerRole:  controller.Role(),
			InstanceProfile: newRestrictedProfile(stack),
			LogicalIDs:      karpenter.LogicalIDsStable,
		}),
		Spec: spec.NodeClass{
			AMISelectorTerms: spec.AMIAlias("al2023@latest"),
			BlockDeviceMappings: []spec.BlockDeviceMapping{{
				DeviceName: "/dev/xvda",
				EBS:        spec.EBS{VolumeSize: "50Gi", VolumeType: spec.GP3, Encrypted: jsii.Bool(true), KMSKeyID: *key.KeyArn()},
			}},
		},
	})
	addOn.AddNodePool("restricted", &karpenter.NodePoolProps{
		NodeClass: restricted,
		Spec: spec.NodePool{
			Limits: map[string]string{"cpu": "16"},
			Template: spec.Template{Spec: spec.Node{
				TerminationGracePeriod: "10m",
				Taints:                 []spec.Taint{{Key: "example.com/restricted", Effect: spec.NoSchedule}},
			}},
		},
	})

	app.Synth(nil)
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

func newRestrictedProfile(stack awscdk.Stack) awsiam.IInstanceProfile {
	managed := awsiam.ManagedPolicy_FromAwsManagedPolicyName
	return awsiam.NewInstanceProfile(stack, jsii.String("RestrictedProfile"), &awsiam.InstanceProfileProps{
		Role: awsiam.NewRole(stack, jsii.String("RestrictedRole"), &awsiam.RoleProps{
			AssumedBy: awsiam.NewServicePrincipal(jsii.String("ec2.amazonaws.com"), nil),
			ManagedPolicies: &[]awsiam.IManagedPolicy{
				managed(jsii.String("AmazonEKSWorkerNodePolicy")),
				managed(jsii.String("AmazonEC2ContainerRegistryPullOnly")),
				managed(jsii.String("AmazonEKS_CNI_Policy")),
			},
		}),
	})
}
