// This app deploys a platform to two accounts with CDK Pipelines. Before each stage, gate.sh
// compares it with the deployed templates, and rejects a change that would disrupt nodes.
package main

import (
	"fmt"
	"strings"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsec2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awslambda"
	"github.com/aws/aws-cdk-go/awscdk/v2/pipelines"
	"github.com/aws/jsii-runtime-go"

	karpenter "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/spec"
)

const (
	region = "eu-west-1"
	// The command has the library's version, as go.mod specifies it.
	command = "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/cmd/karpenter-identity"
)

func newEnvironment(account string) *awscdk.Environment {
	return &awscdk.Environment{Account: &account, Region: jsii.String(region)}
}

func main() {
	defer jsii.Close()
	app := awscdk.NewApp(nil)
	stack := awscdk.NewStack(app, jsii.String("KarpenterPipeline"), &awscdk.StackProps{Env: newEnvironment("111122223333")})
	source := pipelines.CodePipelineSource_Connection(jsii.String("example/platform"), jsii.String("main"), &pipelines.ConnectionSourceOptions{
		ConnectionArn: jsii.String("arn:aws:codeconnections:" + region + ":111122223333:connection/example"),
	})
	synth := pipelines.NewShellStep(jsii.String("Synth"), &pipelines.ShellStepProps{
		Input:    source,
		Commands: jsii.Strings("npx aws-cdk synth", "CGO_ENABLED=0 go build -o cdk.out/ "+command, "cp gate.sh accepted.txt cdk.out/"),
	})
	pipeline := pipelines.NewCodePipeline(stack, jsii.String("Pipeline"), &pipelines.CodePipelineProps{Synth: synth, CrossAccountKeys: jsii.Bool(true)})
	for _, stage := range []awscdk.Stage{newStage(app, "Test", "444455556666"), newStage(app, "Production", "777788889999")} {
		pipeline.AddStage(stage, &pipelines.AddStageOpts{Pre: &[]pipelines.Step{newGateStep(stage, synth.PrimaryOutput())}})
	}
	app.Synth(nil)
}

// newGateStep reads the stage's account with the read-only role that `cdk bootstrap --trust` creates there.
func newGateStep(stage awscdk.Stage, cdkOut pipelines.FileSet) pipelines.Step {
	role := fmt.Sprintf("arn:aws:iam::%[1]s:role/cdk-hnb659fds-lookup-role-%[1]s-%[2]s", *stage.Account(), *stage.Region())
	arguments := []string{"bash gate.sh", *stage.ArtifactId()}
	for _, child := range *stage.Node().Children() {
		if *awscdk.Stack_IsStack(child) {
			arguments = append(arguments, *awscdk.Stack_Of(child).StackName())
		}
	}
	return pipelines.NewCodeBuildStep(jsii.String("KarpenterDiff"), &pipelines.CodeBuildStepProps{
		Input: cdkOut, Commands: jsii.Strings(strings.Join(arguments, " ")),
		Env: &map[string]*string{"READ_ROLE": &role, "STAGE_REGION": stage.Region()},
		RolePolicyStatements: &[]awsiam.PolicyStatement{awsiam.NewPolicyStatement(&awsiam.PolicyStatementProps{
			Actions: jsii.Strings("sts:AssumeRole"), Resources: &[]*string{&role},
		})},
	})
}

func newStage(app awscdk.App, name, account string) awscdk.Stage {
	stage := awscdk.NewStage(app, &name, &awscdk.StageProps{Env: newEnvironment(account)})
	stack := awscdk.NewStack(stage, jsii.String("Platform"), nil)
	layer := "arn:aws:lambda:" + region + ":" + account + ":layer:kubectl:1"
	cluster := awseksv2.NewCluster(stack, jsii.String("Cluster"), &awseksv2.ClusterProps{
		Version: awseksv2.KubernetesVersion_V1_36(), DefaultCapacityType: awseksv2.DefaultCapacityType_NODEGROUP,
		KubectlProviderOptions: &awseksv2.KubectlProviderOptions{KubectlLayer: awslambda.LayerVersion_FromLayerVersionArn(stack, jsii.String("Kubectl"), &layer)},
		VpcSubnets:             &[]*awsec2.SubnetSelection{{SubnetType: awsec2.SubnetType_PRIVATE_WITH_EGRESS}},
		Vpc: awsec2.Vpc_FromVpcAttributes(stack, jsii.String("Vpc"), &awsec2.VpcAttributes{
			VpcId: jsii.String("vpc-0123456789abcdef0"), AvailabilityZones: jsii.Strings(region+"a", region+"b"),
			PrivateSubnetIds:           jsii.Strings("subnet-0123456789abcdef0", "subnet-0123456789abcdef1"),
			PrivateSubnetRouteTableIds: jsii.Strings("rtb-0123456789abcdef0", "rtb-0123456789abcdef1"),
		}),
	})
	awscdk.Annotations_Of(cluster).AcknowledgeWarning(jsii.String("@aws-cdk/aws-eks:clusterMustManuallyTagSubnet"), jsii.String("The VPC's owner tags them."))
	k := karpenter.NewKarpenter(stack, "Karpenter", &karpenter.KarpenterProps{Cluster: cluster, KarpenterVersion: "1.14.6"})
	class := k.AddNodeClass("default", &karpenter.NodeClassProps{Spec: spec.NodeClass{AMISelectorTerms: spec.AMIAlias("al2023@latest")}})
	k.AddNodePool("default", &karpenter.NodePoolProps{NodeClass: class})
	return stage
}
