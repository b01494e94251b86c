// This app takes Karpenter over from EKS Blueprints or cdk-eks-karpenter, whose app keeps the cluster.
// docs/migrating.md has the steps. Its settings come from the context, as in `cdk deploy -c oldStack=demo`.
package main

import (
	"log"
	"os"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/jsii-runtime-go"

	karpenter "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
)

func main() {
	defer jsii.Close()
	app := awscdk.NewApp(nil)
	getContextValue := func(name, defaultValue string) string {
		if value, isSet := app.Node().TryGetContext(&name).(string); isSet {
			return value
		}
		return defaultValue
	}
	oldStack := getContextValue("oldStack", "demo")
	// This is spec.role of the old class. Without it, the migration is complete.
	oldNodeRole := getContextValue("oldNodeRole", "")
	migrating := oldNodeRole != ""
	nodes, err := os.ReadFile(getContextValue("nodes", "examples/migration/nodes.yaml"))
	if err != nil {
		log.Panic(err)
	}

	// The identities have a stack of their own, so that no rollback of the add-on takes a role from a pod or a node.
	identities := awscdk.NewStack(app, jsii.String("KarpenterIdentities"), nil)
	cluster := importCluster(identities, oldStack)
	controller := karpenter.NewKarpenterControllerIdentity(identities, "Controller", &karpenter.KarpenterControllerIdentityProps{
		Cluster: cluster, KarpenterVersion: getContextValue("karpenterVersion", "1.14.6"),
		// The cluster has an OIDC provider, but no Pod Identity agent. The old service account is not Helm's.
		Credentials: karpenter.CredentialsIRSA, ServiceAccountName: "karpenter-controller",
		ManageInstanceProfiles: migrating,
		LogicalIDs:             karpenter.LogicalIDsStable,
	})
	identity := karpenter.NewKarpenterNodeIdentity(identities, "Nodes", &karpenter.KarpenterNodeIdentityProps{
		Cluster: cluster, ControllerRole: controller.Role(), InstanceProfile: newUserProfile(identities),
		LogicalIDs: karpenter.LogicalIDsStable,
	})
	props := &karpenter.KarpenterAddOnProps{
		Controller: controller, LogicalIDs: karpenter.LogicalIDsStable,
		Repository: jsii.String(getContextValue("repository", "oci://public.ecr.aws/karpenter")),
	}
	if migrating {
		props.AdoptExisting, props.RemovalPolicy = true, awscdk.RemovalPolicy_RETAIN
		// The new controller launches from the old class until that is adopted.
		controller.Role().AddToPrincipalPolicy(awsiam.NewPolicyStatement(&awsiam.PolicyStatementProps{
			Actions:    jsii.Strings("iam:PassRole"),
			Resources:  &[]*string{awsiam.Role_FromRoleName(identities, jsii.String("OldNodeRole"), &oldNodeRole, nil).RoleArn()},
			Conditions: &map[string]any{"StringEquals": map[string]any{"iam:PassedToService": "ec2.amazonaws.com"}},
		}))
	}
	addOn := karpenter.NewKarpenterAddOn(awscdk.NewStack(app, jsii.String("KarpenterAddOn"), nil), "Karpenter", props)
	addOn.AddFromYAML(string(nodes), &karpenter.FromYAMLProps{Identity: identity})
	app.Synth(nil)
}

// importCluster reads what shareCluster in hand-over.ts exports.
func importCluster(stack awscdk.Stack, oldStack string) awseks.ICluster {
	importValue := func(name string) *string { return awscdk.Fn_ImportValue(jsii.String(oldStack + "-" + name)) }
	return awseks.Cluster_FromClusterAttributes(stack, jsii.String("Cluster"), &awseks.ClusterAttributes{
		ClusterName:           importValue("ClusterName"),
		OpenIdConnectProvider: awseks.OpenIdConnectProvider_FromOpenIdConnectProviderArn(stack, jsii.String("Oidc"), importValue("OidcProvider")),
		KubectlProvider: awseks.KubectlProvider_FromKubectlProviderAttributes(stack, jsii.String("Kubectl"), &awseks.KubectlProviderAttributes{
			FunctionArn: importValue("KubectlFunction"), KubectlRoleArn: importValue("KubectlRole"),
			HandlerRole: awsiam.Role_FromRoleArn(stack, jsii.String("KubectlHandlerRole"), importValue("KubectlHandlerRole"), nil),
		}),
	})
}

// newUserProfile represents your own profile. Grant its role the permissions that your pods used from the old node role.
func newUserProfile(stack awscdk.Stack) awsiam.IInstanceProfile {
	role := awsiam.NewRole(stack, jsii.String("OwnRole"), &awsiam.RoleProps{AssumedBy: awsiam.NewServicePrincipal(jsii.String("ec2.amazonaws.com"), nil)})
	for _, name := range []string{
		"AmazonEKSWorkerNodePolicy", "AmazonEKS_CNI_Policy", "AmazonEC2ContainerRegistryReadOnly", "AmazonSSMManagedInstanceCore",
	} {
		role.AddManagedPolicy(awsiam.ManagedPolicy_FromAwsManagedPolicyName(&name))
	}
	return awsiam.NewInstanceProfile(stack, jsii.String("OwnProfile"), &awsiam.InstanceProfileProps{Role: role})
}
