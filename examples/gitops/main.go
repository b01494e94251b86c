// Command gitops is for a cluster that exists already, and whose add-ons Argo CD or Flux
// installs. The stack contains only IAM and the interruption queue. Every name is explicit, so
// the files for Git need no deployment:
//
//	cdk synth --app "go run ./examples/gitops"
//	karpenter-identity export --to gitops/karpenter cdk.out
package main

import (
	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/jsii-runtime-go"

	karpenter "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/spec"
)

func main() {
	defer jsii.Close()
	app := awscdk.NewApp(nil)
	stack := awscdk.NewStack(app, new("KarpenterGitOps"), nil)
	cluster := awseks.CfnCluster_FromClusterName(stack, new("Cluster"), new("platform"))

	controller := karpenter.NewKarpenterControllerIdentity(stack, "Controller", &karpenter.KarpenterControllerIdentityProps{
		Cluster:               cluster,
		KarpenterVersion:      "1.14.6",
		InterruptionQueueName: new("platform-karpenter"),
		LogicalIDs:            karpenter.LogicalIDsStable,
	})
	nodes := karpenter.NewKarpenterNodeIdentity(stack, "Nodes", &karpenter.KarpenterNodeIdentityProps{
		Cluster:             cluster,
		ControllerRole:      controller.Role(),
		InstanceProfileName: new("platform-nodes"),
		LogicalIDs:          karpenter.LogicalIDsStable,
	})

	gitOps := karpenter.NewKarpenterGitOps(stack, "GitOps", &karpenter.KarpenterGitOpsProps{
		Controller: controller,
		HelmValues: map[string]any{"logLevel": "debug"},
	})

	// A cluster imported by name has no network attributes, so the class selects subnets and security groups by tag.
	discovery := map[string]string{"karpenter.sh/discovery": "platform"}
	general := gitOps.AddNodeClass("general", &karpenter.NodeClassProps{
		Identity: nodes,
		Spec: spec.NodeClass{
			AMISelectorTerms:           spec.AMIAlias("al2023@latest"),
			SubnetSelectorTerms:        []spec.SubnetSelectorTerm{{Tags: discovery}},
			SecurityGroupSelectorTerms: []spec.SecurityGroupSelectorTerm{{Tags: discovery}},
			BlockDeviceMappings: []spec.BlockDeviceMapping{{
				DeviceName: "/dev/xvda",
				EBS:        spec.EBS{VolumeSize: "50Gi", VolumeType: spec.GP3, Encrypted: new(true)},
			}},
		},
	})
	gitOps.AddNodePool("general", &karpenter.NodePoolProps{
		NodeClass: general,
		Spec: spec.NodePool{
			Limits:     map[string]string{"cpu": "200"},
			Disruption: spec.Disruption{ConsolidateAfter: "5m"},
			Template: spec.Template{Spec: spec.Node{
				Requirements: []spec.Requirement{
					spec.In(spec.LabelInstanceCategory, "c", "m", "r"),
					spec.In(spec.LabelCapacityType, spec.OnDemand),
					spec.In(spec.LabelArch, spec.AMD64),
					spec.In(spec.LabelOS, spec.Linux),
				},
			}},
		},
	})

	app.Synth(nil)
}
