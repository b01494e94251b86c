package release

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awskms"
	"github.com/aws/constructs-go/constructs/v10"
	"github.com/aws/jsii-runtime-go"
	"github.com/cdklabs/cdk-nag-go/cdknag/v2"

	karpenter "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/spec"
)

func TestMain(m *testing.M) {
	code := m.Run()
	jsii.Close()
	os.Exit(code)
}

// listNagFindings returns "rule construct" for what cdk-nag says of a stack with every feature on.
func listNagFindings(t *testing.T, literalName, suppress bool) map[string]bool {
	app := awscdk.NewApp(&awscdk.AppProps{Outdir: new(t.TempDir()), BuiltinCloudFormationValidation: new(false)})
	stack := awscdk.NewStack(app, new("Stack"), nil)
	name := new("demo")
	if !literalName {
		name = awscdk.NewCfnParameter(stack, new("Name"), nil).ValueAsString()
	}
	cluster := awseksv2.Cluster_FromClusterAttributes(stack, new("Cluster"), &awseksv2.ClusterAttributes{
		ClusterName: name,
		KubectlProvider: awseksv2.KubectlProvider_FromKubectlProviderAttributes(stack, new("Kubectl"),
			&awseksv2.KubectlProviderAttributes{ServiceToken: new("arn:aws:lambda:us-west-2:111122223333:function:kubectl")}),
	})
	controller := karpenter.NewKarpenterControllerIdentity(stack, "Controller", &karpenter.KarpenterControllerIdentityProps{
		Cluster: cluster, KarpenterVersion: "1.15.0", ManageInstanceProfiles: true, ZonalShift: true, AllowSpotRoleCreation: true, AllowNodeReboot: true,
		AMIParameters: []string{"ami"}, EBSKeys: []awskms.IKey{awskms.Key_FromKeyArn(stack, new("Key"), new("arn:aws:kms:us-west-2:111122223333:key/1"))},
	})
	nodes := karpenter.NewKarpenterNodeIdentity(stack, "Nodes", &karpenter.KarpenterNodeIdentityProps{
		Cluster: cluster, ControllerRole: controller.Role(), IPFamily: karpenter.IPFamilyV6,
	})
	addOn := karpenter.NewKarpenterAddOn(stack, "AddOn", &karpenter.KarpenterAddOnProps{Controller: controller, LogicalIDs: karpenter.LogicalIDsStable})
	addOn.AddNodePool("default", &karpenter.NodePoolProps{NodeClass: addOn.AddNodeClass("default", &karpenter.NodeClassProps{
		Identity: nodes,
		Spec: spec.NodeClass{
			AMISelectorTerms:           spec.AMIAlias("al2023@latest"),
			SubnetSelectorTerms:        []spec.SubnetSelectorTerm{{ID: "subnet-1"}},
			SecurityGroupSelectorTerms: []spec.SecurityGroupSelectorTerm{{ID: "sg-1"}},
		},
	})})
	if suppress {
		cdknag.NagSuppressions_AddResourceSuppressions(controller, &[]*cdknag.NagPackSuppression{
			{Id: jsii.String("AwsSolutions-IAM5"), Reason: jsii.String("Karpenter's resources are scoped by tag and region.")},
			{Id: jsii.String("AwsSolutions-SQS3"), Reason: jsii.String("An interruption notice is useless once it is late.")},
		}, jsii.Bool(true))
		cdknag.NagSuppressions_AddResourceSuppressions(nodes, &[]*cdknag.NagPackSuppression{
			{Id: jsii.String("AwsSolutions-IAM4"), Reason: jsii.String("EKS prescribes these policies for nodes.")},
			{Id: jsii.String("AwsSolutions-IAM5"), Reason: jsii.String("The VPC CNI's interfaces are created at run time.")},
		}, jsii.Bool(true))
	}
	awscdk.Aspects_Of(app).Add(cdknag.NewAwsSolutionsChecks(nil), nil)
	app.Synth(nil)

	found := map[string]bool{}
	for _, c := range *stack.Node().FindAll(constructs.ConstructOrder_PREORDER) {
		for _, entry := range *c.Node().Metadata() {
			if *entry.Type == "aws:cdk:error" || *entry.Type == "aws:cdk:warning" {
				path := strings.TrimSuffix(strings.TrimPrefix(*c.Node().Path(), "Stack/"), "/Resource")
				found[regexp.MustCompile(`^[\w-]+`).FindString(fmt.Sprint(entry.Data))+" "+path] = true
			}
		}
	}
	return found
}

func TestTheListOfNagFindingsIsTrue(t *testing.T) {
	var documented []string
	for _, row := range regexp.MustCompile("(?m)^\\| `([\\w-]+)` \\| `([\\w/]+)` \\|").FindAllStringSubmatch(string(must(os.ReadFile(checkout+"/docs/testing.md"))), -1) {
		documented = append(documented, row[1]+" "+row[2])
	}
	slices.Sort(documented)
	found := listNagFindings(t, true, false)
	maps.Copy(found, listNagFindings(t, false, false))
	if got := slices.Sorted(maps.Keys(found)); !slices.Equal(got, documented) {
		t.Errorf("cdk-nag reports\n%s\nbut docs/testing.md lists\n%s", strings.Join(got, "\n"), strings.Join(documented, "\n"))
	}
	for _, literalName := range []bool{true, false} {
		if left := listNagFindings(t, literalName, true); len(left) > 0 {
			t.Errorf("the documented suppressions leave %v", left)
		}
	}
}
