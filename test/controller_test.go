package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awskms"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsssm"
	"github.com/aws/aws-cdk-go/awscdk/v2/interfaces/interfacesawseks"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

const (
	managedPolicyType = "AWS::IAM::ManagedPolicy"
	keyARN            = "arn:aws:kms:" + region + ":" + account + ":key/1234"
	ssmARN            = "arn:aws:ssm:" + region + ":" + account + ":parameter/"
)

func importKey(f *fixture, id, arn string) awskms.IKey {
	return awskms.Key_FromKeyArn(f.stack, &id, &arn)
}

func TestKarpenterVersionIsNormalized(t *testing.T) {
	policies := func(version string, warning ...string) string {
		f := newFixture(t)
		f.newControllerIdentity(controllerProps{KarpenterVersion: version})
		f.assertWarnings()
		f.assertFinding("version-unknown", warning...)
		return marshalJSON(f.synthTemplate().FindResources(new(managedPolicyType), nil))
	}
	for _, versionInput := range stringSlice("1.14", "v1.14.1", " V1.14.0\n", "1.14.0-rc.1") {
		assertEqualJSON(t, policies(versionInput), policies("1.14.1"))
	}
	assertEqualJSON(t, policies("1.99.0", "newer than 1.16"), policies("1.16"))
	assertEqualJSON(t, policies("2.0.0", "newer than 1.16"), policies("1.16"))
}

func TestIsolatedVPCPermissionsDependOnVersion(t *testing.T) {
	for version, expectedOutcome := range map[string]audit.Outcome{
		"1.6.2": audit.Denied, "1.7.0": audit.Allowed, "1.8": audit.Allowed, "1.8.2": audit.Allowed, "1.8.3": audit.Denied, "1.14": audit.Denied,
	} {
		f := newFixture(t)
		f.newControllerIdentity(controllerProps{KarpenterVersion: version, IsolatedVPC: true})
		f.assertDecision(audit.Denied, "controller", "pricing:GetProducts", "*")
		f.assertDecision(expectedOutcome, "controller", "iam:ListInstanceProfiles", "*")
		f.assertDecision(expectedOutcome, "controller", "iam:GetInstanceProfile", iamARN+"instance-profile/demo_1")
		f.assertWarnings(map[audit.Outcome][]string{audit.Allowed: {"1.8.3"}}[expectedOutcome]...)
	}
}

func TestAMIParametersGrantGetParameter(t *testing.T) {
	f := newFixture(t)
	defined := awsssm.NewStringParameter(f.stack, new("P"), &awsssm.StringParameterProps{ParameterName: new("/defined"), StringValue: new("ami-1")})
	f.newControllerIdentity(controllerProps{AMIParameters: stringSlice("/a/b", " plain ", "a/b", ssmARN+"by-arn", *defined.ParameterArn())})
	for _, name := range stringSlice("a/b", "plain", "by-arn", "defined") {
		f.assertDecision(audit.Allowed, "controller", "ssm:GetParameter", ssmARN+name)
	}
	f.assertDecision(audit.Allowed, "controller", "ssm:GetParameter", "arn:aws:ssm:"+region+"::parameter/aws/service/eks/x")
	f.assertDecision(audit.Denied, "controller", "ssm:GetParameter", ssmARN+"a/b/c")
}

// CDK's template validation is enabled and must accept each form of the policy.
func TestDeployTimeNamesNeedNoLambda(t *testing.T) {
	for name, c := range map[string]struct {
		cluster func(*fixture) interfacesawseks.IClusterRef
		literal bool
	}{
		"generated": {func(f *fixture) interfacesawseks.IClusterRef { return newV2Cluster(f.stack) }, false},
		"named": {func(f *fixture) interfacesawseks.IClusterRef {
			return newV2Cluster(f.stack, func(p *awseksv2.ClusterProps) { p.ClusterName = new("demo") })
		}, true},
		"parameter with a default": {func(f *fixture) interfacesawseks.IClusterRef {
			name := awscdk.NewCfnParameter(f.stack, new("Name"), &awscdk.CfnParameterProps{Default: "demo"}).ValueAsString()
			return awseks.Cluster_FromClusterAttributes(f.stack, new("C"), &awseks.ClusterAttributes{
				ClusterName: name,
				OpenIdConnectProvider: awsiam.OpenIdConnectProvider_FromOpenIdConnectProviderArn(f.stack, new("O"),
					awscdk.NewCfnParameter(f.stack, new("Provider"), &awscdk.CfnParameterProps{Default: iamARN + "oidc-provider/example.com/id/1"}).ValueAsString()),
			})
		}, false},
		"another stack": {func(f *fixture) interfacesawseks.IClusterRef { return newV2Cluster(newStack(f.app, "Other", region)) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixtureWithContext(t, true, object{"@aws-cdk/aws-ec2:restrictDefaultSecurityGroup": false, "karpenter-identity:updateGuard": false})
			f.newControllerIdentity(controllerProps{Cluster: c.cluster(f), Credentials: k.CredentialsIRSA, ManageInstanceProfiles: true})
			if text := marshalJSON(f.synthTemplate().ToJSON()); strings.Contains(text, "Custom::") || strings.Contains(text, "AWS::Lambda") {
				t.Error("the template has a custom resource")
			}
			policy, isObject := f.findResource(managedPolicyType, "ControllerNodesPolicy").Properties["PolicyDocument"].(object)
			assertEqualJSON(t, isObject, true)
			assertEqualJSON(t, strings.Contains(marshalJSON(policy), "kubernetes.io/cluster/"), c.literal)
			name := "demo"
			if clusters := f.listResources("AWS::EKS::Cluster"); len(clusters) > 0 {
				name = clusters[0].Ref
			}
			for cluster, expected := range map[string]audit.Outcome{name: audit.Allowed, "other": audit.Denied} {
				f.assertDecision(expected, "controller", "ec2:TerminateInstances", "arn:aws:ec2:"+region+":"+account+":instance/i-1",
					"aws:ResourceTag/kubernetes.io/cluster/"+cluster, "owned", "aws:ResourceTag/eks:eks-cluster-name", cluster,
					"aws:ResourceTag/karpenter.sh/nodepool", "p")
			}
			f.assertWarnings()
		})
	}
}

func TestAwseksClusterNameResolvesToLiteral(t *testing.T) {
	f := newFixture(t)
	controller := f.newControllerIdentity(controllerProps{Cluster: awseks.NewCluster(f.stack, new("Cluster"), &awseks.ClusterProps{
		ClusterName: new("named"), Version: awseks.KubernetesVersion_V1_34(), KubectlLayer: importKubectlLayer(f.stack),
	})})
	assertContains(t, marshalJSON(controller.HelmValues()["settings"].(object)["clusterName"]), `"named"`)
	// The association must still wait for the cluster.
	f.assertHasResource("AWS::EKS::PodIdentityAssociation", object{"ClusterName": object{"Ref": f.findResource("Custom::AWSCDK-EKS-Cluster", "").LogicalID}})
}

func TestLargestPoliciesFitSizeQuota(t *testing.T) {
	f := newFixture(t)
	const longest = "us-isof-south-1"
	f.stack = newStack(f.app, "Long", longest)
	key := awskms.NewKey(f.stack, new("Key"), nil)
	f.newControllerIdentity(controllerProps{
		Cluster: awseks.CfnCluster_FromClusterName(f.stack, new("C"), new(strings.Repeat("c", 100))), KarpenterVersion: "1.16",
		AllowRootVolumeReplacement: true, AllowReservationMigration: true,
		ManageInstanceProfiles: true, ZonalShift: true, AllowSpotRoleCreation: true, AllowNodeReboot: true, EBSKeys: []awskms.IKey{key}, AMIParameters: stringSlice("ami"),
		InterruptionQueue: newEncryptedQueue(f.stack, strings.Repeat("q", 80), key),
	})
	f.assertResourceCount(managedPolicyType, 3)
	for _, policy := range f.listResources(managedPolicyType) {
		size := len(marshalJSON(policy.Properties["PolicyDocument"]))
		if t.Logf("%s: %d characters", policy.LogicalID, size); size > 6144 {
			t.Error("the policy exceeds the quota of 6144 characters")
		}
	}
}

func TestPoliciesWithTokensFitSizeQuota(t *testing.T) {
	f := newFixture(t)
	f.stack = newStack(f.app, "Anywhere", "")
	key := awskms.NewKey(f.stack, new("Key"), nil)
	f.newControllerIdentity(controllerProps{
		Cluster: newV2Cluster(f.stack), KarpenterVersion: "1.16", ManageInstanceProfiles: true, ZonalShift: true, AllowSpotRoleCreation: true, AllowNodeReboot: true,
		AllowRootVolumeReplacement: true, AllowReservationMigration: true,
		EBSKeys: []awskms.IKey{key}, InterruptionQueue: newEncryptedQueue(f.stack, "q", key),
		AMIParameters: stringSlice(*awscdk.NewCfnParameter(f.stack, new("Parameter"), nil).ValueAsString()),
	})
	f.assertResourceCount(managedPolicyType, 3)
	assertEqualJSON(t, f.listFindingSeverities(), nil)
}

func TestControllerUsesProvidedRole(t *testing.T) {
	f := newFixture(t)
	role := newPodIdentityRole(newStack(f.app, "Roles", region), "Own")
	f.newControllerIdentity(controllerProps{Role: role})
	f.assertResourceCount("AWS::IAM::Role", 0)
	own := f.findResource("AWS::IAM::Role", "Own")
	f.assertDecision(audit.Allowed, own.LogicalID, "pricing:GetProducts", "*")
	assertEqualJSON(t, f.findResource("AWS::EKS::PodIdentityAssociation", "").Properties["RoleArn"], own.ARN)
	assertEqualJSON(t, strings.Contains(marshalJSON(own.Properties), "Condition"), false)
	assertEqualJSON(t, len(*role.Stack().Dependencies()), 0)
	f.assertWarnings()

	f = newFixture(t)
	f.newControllerIdentity(controllerProps{Role: awsiam.Role_FromRoleName(f.stack, new("R"), new("r"), &awsiam.FromRoleNameOptions{Mutable: new(false)})})
	f.assertResourceCount(managedPolicyType, 0)
	f.assertResourceCount("AWS::EKS::PodIdentityAssociation", 1)
	f.assertWarnings("is immutable", "ec2:CreateFleet", "sqs:ReceiveMessage")
}

func TestHelmValuesReflectControllerProps(t *testing.T) {
	f := newFixture(t)
	controller := f.newControllerIdentity(controllerProps{
		Role: importRole(f.stack, "R", "role/c"), Credentials: k.CredentialsIRSA, ServiceAccountName: "sa", IsolatedVPC: true, ZonalShift: true,
		InterruptionQueue: importQueue(f),
	})
	controller.HelmValues()["settings"] = nil
	assertEqualJSON(t, controller.HelmValues(), object{
		"settings":       object{"clusterName": "demo", "interruptionQueue": "own", "isolatedVPC": true, "enableZonalShift": true},
		"serviceAccount": object{"name": "sa", "annotations": object{"eks.amazonaws.com/role-arn": iamARN + "role/c"}},
	})
	assertEqualJSON(t, newFixture(t).newControllerIdentity(controllerProps{OmitInterruptionQueue: true}).HelmValues(),
		object{"settings": object{"clusterName": "demo"}, "serviceAccount": object{"name": "karpenter"}})
}

func TestControllerRejectsInvalidProps(t *testing.T) {
	withProps := func(props controllerProps) func(*fixture) { return func(f *fixture) { f.newControllerIdentity(props) } }
	parameterNames := make([]string, 200)
	for i := range parameterNames {
		parameterNames[i] = fmt.Sprint("/amis/", i)
	}
	runRejectionCases(t, map[string]rejectionCase{
		"nil props":                       {func(f *fixture) { k.NewKarpenterControllerIdentity(f.stack, "C", nil) }, stringSlice("Main/C", "Cluster")},
		"empty props":                     {func(f *fixture) { k.NewKarpenterControllerIdentity(f.stack, "C", &controllerProps{}) }, stringSlice("Cluster: missing", "KarpenterVersion:")},
		"0.x":                             {withProps(controllerProps{KarpenterVersion: "0.37.0"}), stringSlice("0.37.0", "before 1.0")},
		"no minor":                        {withProps(controllerProps{KarpenterVersion: "1"}), stringSlice("not a Karpenter version")},
		"props that need a newer version": {withProps(controllerProps{KarpenterVersion: "1.3", ZonalShift: true, AllowNodeReboot: true, AMIParameters: stringSlice("a")}), stringSlice("1.15 or later", "1.12 or later", "1.4 or later")},
		"invalid names":                   {withProps(controllerProps{Namespace: "Kube_System", ServiceAccountName: "*", Credentials: 9}), stringSlice("Namespace:", "ServiceAccountName:", "Credentials:")},
		"wildcards":                       {withProps(controllerProps{AMIParameters: stringSlice("/amis/*", ssmARN+"${aws:username}")}), stringSlice("/amis/*", "${aws:username}")},
		"too many AMI parameters":         {withProps(controllerProps{AMIParameters: parameterNames}), stringSlice("6144", "list fewer")},
		"too many tokens": {func(f *fixture) {
			var tokens []string
			for i := range 6 {
				tokens = append(tokens, *awscdk.NewCfnParameter(f.stack, new(fmt.Sprint("P", i)), nil).ValueAsString())
			}
			f.newControllerIdentity(controllerProps{AMIParameters: tokens})
		}, stringSlice("6144")},
		"a parameter's name as a token": {func(f *fixture) {
			f.newControllerIdentity(controllerProps{AMIParameters: stringSlice(*awsssm.NewStringParameter(f.stack, new("P"), &awsssm.StringParameterProps{StringValue: new("a")}).ParameterName())})
		}, stringSlice("ParameterArn()")},
		"alias": {func(f *fixture) {
			f.newControllerIdentity(controllerProps{EBSKeys: []awskms.IKey{awskms.Alias_FromAliasName(f.stack, new("A"), new("alias/ebs"))}})
		}, stringSlice("EBSKeys", "alias")},
		"key of another region": {func(f *fixture) {
			f.newControllerIdentity(controllerProps{EBSKeys: []awskms.IKey{importKey(f, "K", strings.Replace(keyARN, region, "us-east-1", 1))}})
		}, stringSlice("us-east-1")},
		"Path with a provided role": {func(f *fixture) {
			f.newControllerIdentity(controllerProps{Role: newPodIdentityRole(f.stack, "R"), Path: new("/a/")})
		}, stringSlice("Path", "remove Role")},
		"cluster name": {func(f *fixture) {
			f.newControllerIdentity(controllerProps{Cluster: awseks.CfnCluster_FromClusterName(f.stack, new("C"), new(`a"*`))})
		}, stringSlice("not a valid EKS cluster name")},
	})
}
