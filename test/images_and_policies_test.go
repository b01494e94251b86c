package test

import (
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2/awsec2"
	"github.com/aws/jsii-runtime-go"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

func TestManagedPolicyNamesResolvePathOrWarn(t *testing.T) {
	f := newFixture(t)
	f.newNodeIdentity("Nodes", nodeProps{ManagedPolicyNames: stringSlice("ViewOnlyAccess", "AWSLambdaBasicExecutionRole", "service-role/AmazonS3ReadOnlyAccess")})
	assertContains(t, marshalJSON(f.findResource("AWS::IAM::Role", "Nodes").Properties["ManagedPolicyArns"]),
		":policy/job-function/ViewOnlyAccess", ":policy/service-role/AWSLambdaBasicExecutionRole", ":policy/AmazonS3ReadOnlyAccess")
	f.assertWarnings()
	for name, expectedFix := range map[string]string{
		"AmazonS3ReadOnly": `"AmazonS3ReadOnlyAccess"`, "my-team-policy": "pass it in ManagedPolicies", "AmazonEKSServiceRolePolicy": "service-linked",
	} {
		f := newFixture(t)
		f.newNodeIdentity("Nodes", nodeProps{ManagedPolicyNames: stringSlice(name)})
		f.assertWarnings(name, expectedFix)
	}
}

func TestMarketplaceAMIsRequireMarketplaceOwner(t *testing.T) {
	marketplace := func() object {
		return object{"amiFamily": "AL2023", "amiSelectorTerms": []any{object{"ssmParameter": "/aws/service/marketplace/prod-abc/latest"}}}
	}
	f := newFixture(t)
	f.installAddOn(controllerProps{AMIOwners: stringSlice("AWS-Marketplace")}, k.KarpenterAddOnProps{}).addDefaultClass(marketplace())
	assertEqualJSON(t, k.AuditOf(f.app).Findings(), []any{})
	f.assertDecision(audit.Allowed, "controller", "ec2:RunInstances", "arn:aws:ec2:"+region+"::image/ami-1", "ec2:Owner", "aws-marketplace")
	assertPanicsWith(t, func() {
		newFixture(t).installAddOn(controllerProps{AMIOwners: stringSlice("amazon")}, k.KarpenterAddOnProps{}).addDefaultClass(marketplace())
	}, "selects AMIs owned by aws-marketplace")
}

func TestLaunchVpcRejectsVersionWithoutDryRunSubnet(t *testing.T) {
	prepareController := func(version, other string) func() {
		f := newFixture(t)
		vpc := awsec2.Vpc_FromVpcAttributes(f.stack, new("Vpc"), &awsec2.VpcAttributes{VpcId: new("vpc-1"), AvailabilityZones: jsii.Strings("a")})
		return func() {
			f.newControllerIdentity(controllerProps{KarpenterVersion: version, OtherKarpenterVersion: other, LaunchVpc: vpc})
		}
	}
	assertPanicsWith(t, prepareController("1.3.0", ""), "LaunchVpc", "1.3.1 or later")
	assertPanicsWith(t, prepareController("1.3.1", "1.3.0"), "LaunchVpc")
	prepareController("1.3.1", "")()
}

func TestChartMirrorWithoutImageMirrorWarns(t *testing.T) {
	mirror := new("oci://" + account + ".dkr.ecr." + region + ".amazonaws.com/karpenter")
	f := newFixture(t)
	f.newKarpenter(k.KarpenterProps{AddOn: &k.KarpenterAddOnProps{Repository: mirror}})
	f.assertWarnings("image-not-mirrored", "controller.image.digest")
	f = newFixture(t)
	image := object{"controller": object{"image": object{"repository": "registry.example.com/controller"}}}
	f.newKarpenter(k.KarpenterProps{AddOn: &k.KarpenterAddOnProps{Repository: mirror, HelmValues: image}})
	f.assertWarnings()
}
