package karpenternodeidentity_test

import (
	"fmt"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awslambda"
	"github.com/aws/jsii-runtime-go"

	karpenter "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/spec"
)

func newStack() (awscdk.Stack, awseks.ICluster) {
	app := awscdk.NewApp(&awscdk.AppProps{BuiltinCloudFormationValidation: jsii.Bool(false)})
	stack := awscdk.NewStack(app, jsii.String("Platform"), nil)
	return stack, awseks.Cluster_FromClusterAttributes(stack, jsii.String("Cluster"), &awseks.ClusterAttributes{ClusterName: jsii.String("demo")})
}

// newCluster returns a cluster with a node group for the controller, and a kubectl provider.
func newCluster(stack awscdk.Stack) awseksv2.Cluster {
	const layerARN = "arn:aws:lambda:us-west-2:111122223333:layer:kubectl:1"
	return awseksv2.NewCluster(stack, jsii.String("New"), &awseksv2.ClusterProps{
		Version:             awseksv2.KubernetesVersion_V1_36(),
		DefaultCapacityType: awseksv2.DefaultCapacityType_NODEGROUP,
		KubectlProviderOptions: &awseksv2.KubectlProviderOptions{
			KubectlLayer: awslambda.LayerVersion_FromLayerVersionArn(stack, jsii.String("Kubectl"), jsii.String(layerARN)),
		},
	})
}

func Example() {
	stack, _ := newStack()
	cluster := newCluster(stack)

	controller := karpenter.NewKarpenterControllerIdentity(stack, "Controller", &karpenter.KarpenterControllerIdentityProps{
		Cluster: cluster, KarpenterVersion: "1.14.6",
		LogicalIDs: karpenter.LogicalIDsStable,
	})
	nodes := karpenter.NewKarpenterNodeIdentity(stack, "Nodes", &karpenter.KarpenterNodeIdentityProps{
		Cluster: cluster, ControllerRole: controller.Role(),
		LogicalIDs: karpenter.LogicalIDsStable,
	})
	addOn := karpenter.NewKarpenterAddOn(stack, "Karpenter", &karpenter.KarpenterAddOnProps{
		Controller: controller, LogicalIDs: karpenter.LogicalIDsStable,
	})
	class := addOn.AddNodeClass("default", &karpenter.NodeClassProps{
		Identity: nodes, Spec: spec.NodeClass{AMISelectorTerms: spec.AMIAlias("al2023@latest")},
	})
	addOn.AddNodePool("default", &karpenter.NodePoolProps{NodeClass: class})

	fmt.Println(len(karpenter.AuditOf(stack).Findings()))
	// Output: 0
}

func ExampleNewKarpenterControllerIdentity() {
	stack, cluster := newStack()

	controller := karpenter.NewKarpenterControllerIdentity(stack, "Controller", &karpenter.KarpenterControllerIdentityProps{
		Cluster:               cluster,
		KarpenterVersion:      "1.14.6",
		IsolatedVPC:           true,
		OmitInterruptionQueue: true,
		LogicalIDs:            karpenter.LogicalIDsStable,
	})

	fmt.Println(controller.HelmValues()["settings"])
	// Output: map[clusterName:demo isolatedVPC:true]
}

// An instance profile imported by name does not expose its role, so Role is required too.
func ExampleNewKarpenterNodeIdentity() {
	stack, cluster := newStack()
	controllerRole := awsiam.Role_FromRoleName(stack, jsii.String("Controller"), jsii.String("karpenter"), nil)

	nodes := karpenter.NewKarpenterNodeIdentity(stack, "Nodes", &karpenter.KarpenterNodeIdentityProps{
		Cluster:         cluster,
		ControllerRole:  controllerRole,
		InstanceProfile: awsiam.InstanceProfile_FromInstanceProfileName(stack, jsii.String("Profile"), jsii.String("nodes")),
		Role:            awsiam.Role_FromRoleArn(stack, jsii.String("Role"), jsii.String("arn:aws:iam::111122223333:role/team/nodes"), nil),
		LogicalIDs:      karpenter.LogicalIDsStable,
	})

	fmt.Println(nodes.NodeClassSpec())
	// Output: map[instanceProfile:nodes]
}

func ExampleNewNodeClass() {
	stack, _ := newStack()
	cluster := newCluster(stack)

	nodes := karpenter.NewKarpenterNodeIdentity(stack, "Nodes", &karpenter.KarpenterNodeIdentityProps{
		Cluster:        cluster,
		ControllerRole: awsiam.Role_FromRoleName(stack, jsii.String("Controller"), jsii.String("karpenter"), nil),
		LogicalIDs:     karpenter.LogicalIDsStable,
	})
	class := karpenter.NewNodeClass(stack, "search", &karpenter.NodeClassProps{
		Identity:         nodes,
		KarpenterVersion: "1.14",
		Spec:             spec.NodeClass{AMISelectorTerms: spec.AMIAlias("al2023@latest")},
	})
	pool := karpenter.NewNodePool(stack, "search", &karpenter.NodePoolProps{NodeClass: class})

	fmt.Println(pool.Manifest()["kind"], stack.Resolve(class.Manifest()["metadata"], nil))
	// Output: NodePool map[name:search]
}

func ExampleAuditOf() {
	stack, cluster := newStack()
	controller := karpenter.NewKarpenterControllerIdentity(stack, "Controller", &karpenter.KarpenterControllerIdentityProps{
		Cluster: cluster, KarpenterVersion: "1.14.6",
		PermissionsBoundary: awsiam.ManagedPolicy_FromManagedPolicyName(stack, jsii.String("Boundary"), jsii.String("limits")),
		LogicalIDs:          karpenter.LogicalIDsStable,
	})
	karpenter.NewKarpenterNodeIdentity(stack, "Nodes", &karpenter.KarpenterNodeIdentityProps{Cluster: cluster, ControllerRole: controller.Role()})
	boundaryJSON := []byte(`{"Statement": {"Effect": "Allow", "NotAction": "ssm:*", "Resource": "*"}}`)
	scpJSON := []byte(`{"Statement": {"Effect": "Deny", "Action": "organizations:*", "Resource": "*"}}`)

	awscdk.Validations_Of(controller).Acknowledge(&awscdk.Acknowledgment{
		Id:     jsii.String("KarpenterIdentity::request-denied[ssm:GetParameter]"),
		Reason: jsii.String("Our node classes select AMIs by id."),
	})

	check := karpenter.AuditOf(stack)
	check.AddPolicy("arn:aws:iam::111122223333:policy/limits", boundaryJSON)
	check.AddSCP("guardrails", scpJSON)
	for _, finding := range check.Findings() {
		fmt.Println(finding.Severity, finding.Rule, finding.Action)
	}
	// Output: error request-denied ssm:GetParameter
}

func ExampleBoundaryDocument() {
	stack := awscdk.NewStack(awscdk.NewApp(nil), jsii.String("Platform"), nil)
	cluster := awseksv2.NewCluster(stack, jsii.String("Cluster"), &awseksv2.ClusterProps{Version: awseksv2.KubernetesVersion_V1_36()})

	props := &karpenter.KarpenterControllerIdentityProps{
		Cluster: cluster, KarpenterVersion: "1.14.6", LaunchVpc: cluster.Vpc(), AMIOwners: []string{"amazon"},
	}
	props.PermissionsBoundary = awsiam.NewManagedPolicy(stack, jsii.String("Boundary"), &awsiam.ManagedPolicyProps{
		Document: karpenter.BoundaryDocument(stack, &karpenter.BoundaryProps{
			Controller: props, NodeRoleNames: []string{"karpenter/*"},
		}),
	})
	controller := karpenter.NewKarpenterControllerIdentity(stack, "Confined", props)

	fmt.Println(controller.Role().(awsiam.Role).PermissionsBoundary() != nil)
	// Output: true
}

func ExampleNewKarpenter() {
	app := awscdk.NewApp(nil)
	stack := awscdk.NewStack(app, jsii.String("Platform"), nil)
	cluster := newClusterWithKubectl(stack)
	profile := awsiam.InstanceProfile_FromInstanceProfileAttributes(stack, jsii.String("Profile"), &awsiam.InstanceProfileAttributes{
		InstanceProfileArn: jsii.String("arn:aws:iam::111122223333:instance-profile/nodes"),
		Role:               awsiam.Role_FromRoleArn(stack, jsii.String("Role"), jsii.String("arn:aws:iam::111122223333:role/nodes"), nil),
	})

	k := karpenter.NewKarpenter(stack, "Karpenter", &karpenter.KarpenterProps{
		Cluster: cluster, KarpenterVersion: "1.14.6",
		// An existing instance profile: PassRole and cluster access use its role.
		Nodes: &karpenter.KarpenterNodeIdentityProps{InstanceProfile: profile},
		// Or a created role, with more policies:
		// Nodes: &karpenter.KarpenterNodeIdentityProps{ManagedPolicyNames: []string{"CloudWatchAgentServerPolicy"}},
	})
	k.AddNodeIdentity("observed", &karpenter.KarpenterNodeIdentityProps{ManagedPolicyNames: []string{"CloudWatchAgentServerPolicy"}})

	k.AddNodeOverlay("savings-plan", &karpenter.NodeOverlayProps{Spec: spec.NodeOverlay{
		Requirements:    []spec.Requirement{spec.In(spec.LabelInstanceFamily, "m7i")},
		PriceAdjustment: "-30%",
	}})
	fmt.Println(k.Nodes().NodeClassSpec())
	// Output: map[instanceProfile:nodes]
}

func newClusterWithKubectl(stack awscdk.Stack) awseksv2.Cluster {
	layer := awslambda.LayerVersion_FromLayerVersionArn(stack, jsii.String("Layer"), jsii.String("arn:aws:lambda:eu-west-1:111122223333:layer:kubectl:1"))
	return awseksv2.NewCluster(stack, jsii.String("Cluster"), &awseksv2.ClusterProps{
		Version:                awseksv2.KubernetesVersion_V1_36(),
		DefaultCapacityType:    awseksv2.DefaultCapacityType_NODEGROUP,
		KubectlProviderOptions: &awseksv2.KubectlProviderOptions{KubectlLayer: layer},
	})
}
