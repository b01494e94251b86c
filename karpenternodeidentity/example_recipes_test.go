package karpenternodeidentity_test

import (
	"fmt"

	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/jsii-runtime-go"

	karpenter "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/spec"
)

func newPoolSpec(requirements ...spec.Requirement) spec.NodePool {
	return spec.NodePool{Template: spec.Template{Spec: spec.Node{Requirements: requirements}}}
}

func Example_pools() {
	stack, _ := newStack()
	cluster := newCluster(stack)
	props := &karpenter.KarpenterProps{Cluster: cluster, KarpenterVersion: "1.14.6"}
	props.Controller = &karpenter.KarpenterControllerIdentityProps{AllowSpotRoleCreation: true}
	props.AddOn = &karpenter.KarpenterAddOnProps{HelmValues: map[string]any{
		"settings": map[string]any{"featureGates": map[string]any{"staticCapacity": true}},
	}}
	k := karpenter.NewKarpenter(stack, "Karpenter", props)
	class := k.AddNodeClass("default", &karpenter.NodeClassProps{Spec: spec.NodeClass{AMISelectorTerms: spec.AMIAlias("al2023@latest")}})

	k.AddNodePool("spot", &karpenter.NodePoolProps{NodeClass: class, Spec: newPoolSpec(
		spec.In(spec.LabelCapacityType, spec.Spot, spec.OnDemand), spec.In(spec.LabelArch, spec.AMD64), spec.Gt(spec.LabelInstanceMemory, 2047),
	)})

	k.AddNodePool("arm", &karpenter.NodePoolProps{NodeClass: class, Spec: newPoolSpec(
		spec.In(spec.LabelArch, spec.ARM64), spec.In(spec.LabelCapacityType, spec.OnDemand), spec.Gt(spec.LabelInstanceMemory, 2047),
	)})

	gpu := newPoolSpec(spec.In(spec.LabelInstanceFamily, "g6"), spec.In(spec.LabelCapacityType, spec.OnDemand))
	gpu.Template.Spec.Taints = []spec.Taint{{Key: "nvidia.com/gpu", Effect: spec.NoSchedule}}
	k.AddNodePool("gpu", &karpenter.NodePoolProps{NodeClass: class, Spec: gpu})

	k.AddNodePool("static", &karpenter.NodePoolProps{NodeClass: class, Spec: spec.NodePool{Replicas: new(3)}})

	bottlerocket := k.AddNodeClass("bottlerocket", &karpenter.NodeClassProps{Spec: spec.NodeClass{
		AMISelectorTerms: spec.AMIAlias("bottlerocket@latest"),
		UserData:         "[settings.kernel]\nlockdown = \"integrity\"\n",
	}})
	k.AddNodePool("bottlerocket", &karpenter.NodePoolProps{NodeClass: bottlerocket})

	cluster.Role().AddManagedPolicy(awsiam.ManagedPolicy_FromAwsManagedPolicyName(jsii.String("AmazonEKSVPCResourceController")))
	awseksv2.NewAddon(stack, jsii.String("Cni"), &awseksv2.AddonProps{
		Cluster: cluster, AddonName: jsii.String("vpc-cni"), ConfigurationValues: &map[string]any{"enableWindowsIpam": "true"},
	})
	windows := k.AddNodeClass("windows", &karpenter.NodeClassProps{
		Identity: k.AddNodeIdentity("windows", &karpenter.KarpenterNodeIdentityProps{OS: karpenter.OSWindows}),
		Spec:     spec.NodeClass{AMISelectorTerms: spec.AMIAlias("windows2022@latest")},
	})
	k.AddNodePool("windows", &karpenter.NodePoolProps{NodeClass: windows})

	fmt.Println(karpenter.AuditOf(stack).Findings())
	// Output: []
}

func Example_fargate() {
	stack, _ := newStack()
	cluster := newCluster(stack)
	props := &karpenter.KarpenterProps{Cluster: cluster, KarpenterVersion: "1.14.6"}
	cluster.AddFargateProfile(jsii.String("Karpenter"), &awseksv2.FargateProfileOptions{Selectors: &[]*awseksv2.Selector{{
		Namespace: jsii.String("kube-system"), Labels: &map[string]*string{"app.kubernetes.io/name": jsii.String("karpenter")},
	}}})
	props.Controller = &karpenter.KarpenterControllerIdentityProps{Credentials: karpenter.CredentialsIRSA}
	props.AddOn = &karpenter.KarpenterAddOnProps{HelmValues: map[string]any{
		"dnsPolicy":  "Default",
		"controller": map[string]any{"resources": map[string]any{"requests": map[string]any{"cpu": "1", "memory": "1Gi"}}},
	}}
	karpenter.NewKarpenter(stack, "Karpenter", props)

	fmt.Println(karpenter.AuditOf(stack).Findings())
	// Output: []
}
