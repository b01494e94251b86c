package test

import (
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/interfaces/interfacesawseks"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
)

const associationType = "AWS::EKS::PodIdentityAssociation"

func (f *fixture) getControllerTrustPolicy() any {
	return f.findResource("AWS::IAM::Role", "ControllerRole").Properties["AssumeRolePolicyDocument"]
}

func TestPodIdentityCreatesAssociationAndTrustPolicy(t *testing.T) {
	f := newFixture(t)
	f.newControllerIdentity(controllerProps{Namespace: "ns", ServiceAccountName: "sa"})
	assertEqualJSON(t, f.findResource(associationType, "").Properties, object{"ClusterName": "demo", "Namespace": "ns", "ServiceAccount": "sa", "RoleArn": iamARN + "role/controller"})
	assertEqualJSON(t, f.getControllerTrustPolicy(), object{"Version": "2012-10-17", "Statement": []any{object{
		"Effect": "Allow", "Action": stringSlice("sts:AssumeRole", "sts:TagSession"), "Principal": object{"Service": "pods.eks.amazonaws.com"},
		"Condition": object{"StringEquals": object{
			"aws:RequestTag/eks-cluster-arn":      "arn:aws:eks:" + region + ":" + account + ":cluster/demo",
			"aws:RequestTag/kubernetes-namespace": "ns", "aws:RequestTag/kubernetes-service-account": "sa",
		}},
	}}})
	f.assertResourceCount("AWS::EKS::Addon", 0) // The owner of an imported cluster installs the Pod Identity agent.
}

func TestPodIdentityAgentIsAddedOnce(t *testing.T) {
	addUserAgent := func(f *fixture, c interfacesawseks.IClusterRef) {
		awseks.NewCfnAddon(f.stack, new("Own"), &awseks.CfnAddonProps{ClusterName: c.ClusterRef().ClusterName, AddonName: new("eks-pod-identity-agent")})
	}
	addSecondController := func(f *fixture, c interfacesawseks.IClusterRef) {
		k.NewKarpenterControllerIdentity(f.stack, "Second", &controllerProps{Cluster: c, KarpenterVersion: "1.14", Namespace: "second"})
	}
	callAgentGetter := func(_ *fixture, c interfacesawseks.IClusterRef) {
		if cluster, ok := c.(awseksv2.Cluster); ok {
			cluster.EksPodIdentityAgent()
		}
	}
	for _, cluster := range []func(awscdk.Stack) interfacesawseks.IClusterRef{
		func(s awscdk.Stack) interfacesawseks.IClusterRef { return newV1Cluster(s, "") },
		func(s awscdk.Stack) interfacesawseks.IClusterRef { return newV2Cluster(s) },
		func(s awscdk.Stack) interfacesawseks.IClusterRef { return newCfnCluster(s, "API") },
	} {
		for name, addOtherAgent := range map[string]func(*fixture, interfacesawseks.IClusterRef){"Own": addUserAgent, "second": addSecondController, "getter": callAgentGetter} {
			for _, before := range []bool{true, false} {
				f := newFixture(t)
				c := cluster(f.stack)
				if before {
					addOtherAgent(f, c)
				}
				f.newControllerIdentity(controllerProps{Cluster: c})
				if !before {
					addOtherAgent(f, c)
				}
				if agent := f.findResource("AWS::EKS::Addon", ""); name == "Own" && agent.LogicalID != name {
					t.Errorf("kept the agent %s, expected the caller's add-on Own", agent.LogicalID)
				}
			}
		}
	}
}

func TestIRSATrustsOIDCProvider(t *testing.T) {
	f := newFixture(t)
	const issuer = "oidc.eks.eu-west-1.amazonaws.com/id/ABC"
	f.newControllerIdentity(controllerProps{
		Credentials:  k.CredentialsIRSA,
		OIDCProvider: awsiam.OpenIdConnectProvider_FromOpenIdConnectProviderArn(f.stack, new("O"), new(iamARN+"oidc-provider/"+issuer)),
	})
	assertEqualJSON(t, f.getControllerTrustPolicy(), object{"Version": "2012-10-17", "Statement": []any{object{
		"Effect": "Allow", "Action": "sts:AssumeRoleWithWebIdentity", "Principal": object{"Federated": iamARN + "oidc-provider/" + issuer},
		"Condition": object{"StringEquals": object{issuer + ":aud": "sts.amazonaws.com", issuer + ":sub": "system:serviceaccount:kube-system:karpenter"}},
	}}})
	f.assertResourceCount(associationType, 0)

	f = newFixture(t)
	f.newControllerIdentity(controllerProps{Cluster: newV2Cluster(f.stack), Credentials: k.CredentialsIRSA})
	url, _ := f.findResource("AWS::IAM::OIDCProvider", "").Properties["Url"].(string)
	trust, _ := f.getControllerTrustPolicy().(string)
	assertContains(t, trust, `"`+url[len("https://"):]+`:sub":"system:serviceaccount:kube-system:karpenter"`)
	f.assertResourceCount("AWS::EKS::Addon", 0)
}

func TestCredentialsNoneCreatesNoClusterResources(t *testing.T) {
	f := newFixture(t)
	f.newControllerIdentity(controllerProps{Cluster: newV2Cluster(f.stack), Credentials: k.CredentialsNone})
	for _, kind := range stringSlice(associationType, "AWS::EKS::Addon", "AWS::IAM::OIDCProvider") {
		f.assertResourceCount(kind, 0)
	}
	f.assertWarnings()
}

func addFargateProfile(cluster awseksv2.Cluster, namespace string, labels map[string]*string) awseksv2.Cluster {
	cluster.AddFargateProfile(new("Profile"), &awseksv2.FargateProfileOptions{Selectors: &[]*awseksv2.Selector{{Namespace: &namespace, Labels: &labels}}})
	return cluster
}

func TestPodIdentityAllowsUnrelatedFargateProfile(t *testing.T) {
	for namespace, labels := range map[string]map[string]*string{"apps": {}, "kube-system": {"k8s-app": new("kube-dns")}} {
		f := newFixture(t)
		f.newControllerIdentity(controllerProps{Cluster: addFargateProfile(newV2Cluster(f.stack), namespace, labels)})
		f.assertResourceCount(associationType, 1)
	}
}

func TestCredentialsRejectInvalidConfiguration(t *testing.T) {
	runRejectionCases(t, map[string]rejectionCase{
		"Fargate": {func(f *fixture) {
			f.newControllerIdentity(controllerProps{Cluster: addFargateProfile(newV2Cluster(f.stack), "kube-*", map[string]*string{"app.kubernetes.io/name": new("karpenter")})})
		}, stringSlice("Fargate", "CredentialsIRSA")},
		"FargateCluster": {func(f *fixture) {
			f.newControllerIdentity(controllerProps{Cluster: awseks.NewFargateCluster(f.stack, new("C"), &awseks.FargateClusterProps{Version: awseks.KubernetesVersion_V1_34(), KubectlLayer: importKubectlLayer(f.stack)})})
		}, stringSlice("KarpenterControllerIdentity", "Fargate", "CredentialsIRSA")},
		"Fargate added later": {func(f *fixture) {
			cluster := newV2Cluster(f.stack)
			f.newControllerIdentity(controllerProps{Cluster: cluster})
			addFargateProfile(cluster, "kube-system", map[string]*string{})
			f.app.Synth(nil)
		}, stringSlice("pod-identity-on-fargate", "CredentialsIRSA")},
		"no provider": {func(f *fixture) { f.newControllerIdentity(controllerProps{Credentials: k.CredentialsIRSA}) }, stringSlice("OIDCProvider: missing")},
		"unused provider": {func(f *fixture) {
			f.newControllerIdentity(controllerProps{OIDCProvider: awsiam.OpenIdConnectProvider_FromOpenIdConnectProviderArn(f.stack, new("O"), new(iamARN+"oidc-provider/a"))})
		}, stringSlice("only IRSA")},
		"a trust statement that would be lost": {func(f *fixture) {
			role, _ := f.newControllerIdentity(controllerProps{Cluster: newV2Cluster(f.stack), Credentials: k.CredentialsIRSA}).Role().(awsiam.Role)
			role.AssumeRolePolicy().AddStatements(awsiam.PolicyStatement_FromJson(object{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": object{"AWS": iamARN + "root"}}))
			f.app.Synth(nil)
		}, stringSlice("create the role yourself and pass it as Role")},
	})
}
