package karpenternodeidentity

import (
	"slices"
	"strings"

	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil/core"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

func (k *KarpenterControllerIdentity) checkCredentials(diags *cdkutil.Diagnostics, props *KarpenterControllerIdentityProps) {
	k.credentials = props.Credentials
	if _, known := credentialsMetadata[k.credentials]; !known {
		diags.AddError("Credentials", "%d is not a valid Credentials value; use CredentialsPodIdentity, CredentialsIRSA or "+
			"CredentialsNone",
			k.credentials)
	} else if props.OIDCProvider != nil && k.credentials != CredentialsIRSA {
		diags.AddError("OIDCProvider", "only IRSA uses an OIDC provider; set Credentials: CredentialsIRSA, or remove OIDCProvider")
	}
	if k.cluster == nil {
		return
	}
	if k.credentials == CredentialsIRSA && k.role == nil && props.OIDCProvider == nil && !k.cluster.HasOIDCProvider() {
		diags.AddError("OIDCProvider", "missing, and the Cluster construct does not expose an OIDC provider; set it to the cluster's "+
			"IAM OIDC provider, or use CredentialsPodIdentity")
	}
	if k.credentials != CredentialsPodIdentity {
		return
	}
	if k.role != nil && k.stack.IsOtherAccount(k.role.Account) {
		diags.UnlessLookupDummy(k.role.ARN).AddError("Role", "%s is in account %s, but Pod Identity requires a role in the cluster's "+
			"account; use a role in that account, or change Credentials", k.role.ARN, k.role.Account)
	}
	// The audit reports Fargate profiles that are added later, or outside the cluster construct.
	selectors := k.cluster.ListFargateSelectors()
	pods := karpenter.Pods{Namespace: k.namespace, Release: symbolic.NewOpaque("release", "")}
	for _, profile := range document.SortedKeys(selectors) {
		if pods.SelectedBy(selectors[profile]) {
			diags.AddError("Credentials", "Pod Identity does not work on Fargate, and Fargate profile %s selects the pods of "+
				"namespace %s; set Credentials: CredentialsIRSA, or change Namespace", profile, k.namespace)
		}
	}
}

func (k *KarpenterControllerIdentity) newRole(props *KarpenterControllerIdentityProps) *cdkutil.Role {
	createRole := func(principal awsiam.IPrincipal) *cdkutil.Role {
		return k.stack.NewRole(k, &awsiam.RoleProps{
			AssumedBy: principal, RoleName: props.RoleName, Path: props.Path, PermissionsBoundary: props.PermissionsBoundary,
		})
	}
	if k.credentials != CredentialsIRSA {
		return createRole(awsiam.NewServicePrincipal(new("pods.eks.amazonaws.com"), &awsiam.ServicePrincipalOpts{
			Conditions: &document.Object{"StringEquals": document.Object{
				"aws:RequestTag/eks-cluster-arn":            k.settings.ExpandPattern(permissions.ClusterARN),
				"aws:RequestTag/kubernetes-namespace":       k.namespace,
				"aws:RequestTag/kubernetes-service-account": k.serviceAccount,
			}},
		}).WithSessionTags())
	}

	var provider *string
	if props.OIDCProvider != nil {
		provider = props.OIDCProvider.OidcProviderRef().OidcProviderArn
	} else {
		provider = k.cluster.OIDCProviderARN()
	}
	const separator, action = ":oidc-provider/", "sts:AssumeRoleWithWebIdentity"
	_, issuer, found := strings.Cut(*provider, separator)
	if !found {
		issuer = core.FnSelect(1, core.FnSplit(separator, *provider))
	}
	conditions := document.Object{"StringEquals": document.Object{
		issuer + ":aud": "sts.amazonaws.com",
		issuer + ":sub": "system:serviceaccount:" + k.namespace + ":" + k.serviceAccount,
	}}
	if !cdkutil.HasToken(issuer) {
		return createRole(awsiam.NewFederatedPrincipal(provider, &conditions, new(action)))
	}
	created := createRole(awsiam.NewFederatedPrincipal(provider, &document.Object{}, new(action)))
	setTrustPolicyString(created.CDK, document.Object{
		"Effect": "Allow", "Action": action, "Principal": document.Object{"Federated": *provider}, "Condition": conditions,
	})
	return created
}

// setTrustPolicyString sets the trust policy of created as a string, so that its condition keys can contain tokens.
func setTrustPolicyString(created awsiam.IRole, statement document.Object) {
	role, isL2 := created.(awsiam.Role)
	resource, isDefined := created.Node().DefaultChild().(awsiam.CfnRole)
	if isL2 && isDefined {
		policy := document.Object{"Version": iam.Version, "Statement": []any{statement}}
		resource.SetAssumeRolePolicyDocument(cdkutil.EncodePolicyAsString(resource, policy))
		role.Node().AddValidation(&trustPolicyValidation{role})
	}
}

// trustPolicyValidation rejects statements added to a trust policy that was written as a string, as they would be dropped.
type trustPolicyValidation struct{ role awsiam.Role }

func (f *trustPolicyValidation) Validate() *[]*string {
	if *f.role.AssumeRolePolicy().StatementCount() == 1 {
		return &[]*string{}
	}
	return &[]*string{new("statements cannot be added to this IRSA trust policy, because its OIDC issuer is known only at " +
		"deployment; create the role yourself and pass it as Role")}
}

// bindServiceAccount creates the Pod Identity association and agent. For IRSA, HelmValues annotates the service account.
func (k *KarpenterControllerIdentity) bindServiceAccount(props *KarpenterControllerIdentityProps, app *appState) {
	if props.OIDCProvider != nil {
		k.prerequisites.definedOnly = append(k.prerequisites.definedOnly, props.OIDCProvider)
	}
	if k.credentials != CredentialsPodIdentity {
		return
	}
	association := awseks.NewCfnPodIdentityAssociation(k, new("PodIdentityAssociation"), &awseks.CfnPodIdentityAssociationProps{
		ClusterName: &k.cluster.Ref, Namespace: &k.namespace, ServiceAccount: &k.serviceAccount, RoleArn: &k.role.ARN,
	})
	k.association = association
	k.prerequisites.resources = append(k.prerequisites.resources, association)
	if k.cluster.Resource == nil { // The owner of an imported cluster installs the agent.
		return
	}
	agent, created := k.cluster.EnsurePodIdentityAgent(k)
	k.agent = agent
	if created {
		app.provisionalResources[agent.Resource] = true
		// Other workloads may depend on the agent. With PreserveOnDelete, EKS keeps it running and can reinstall the
		// add-on later. With a Retain deletion policy, that later deployment would fail.
		core.OverrideProperty(agent.Resource, "PreserveOnDelete", true)
	}
}

// deduplicateAgents keeps one Pod Identity agent per cluster: a user-defined one, or else the first provisional one in
// tree order.
func (s *stageState) deduplicateAgents(inventory *cdkutil.Inventory) {
	withAgent := slices.DeleteFunc(slices.Clone(s.controllers), func(k *KarpenterControllerIdentity) bool { return k.agent == nil })
	getGroupKey := func(k *KarpenterControllerIdentity) (*cdkutil.Cluster, string) { return k.cluster, "" }
	for _, controllers := range groupByCluster(withAgent, getGroupKey) {
		var provisionalAgents []cdkutil.ClusterResource
		for _, k := range controllers {
			if s.app.provisionalResources[k.agent.Resource] && inventory.Has(k.agent.Resource) {
				provisionalAgents = append(provisionalAgents, *k.agent)
			}
		}
		slices.SortFunc(provisionalAgents, func(a, b cdkutil.ClusterResource) int {
			return inventory.IndexOf(a.Resource) - inventory.IndexOf(b.Resource)
		})
		agents := append(inventory.List(controllers[0].cluster, cdkutil.PodIdentityAgent), provisionalAgents...)
		if len(agents) == 0 { // The user removed the agent from the tree.
			continue
		}
		kept := agents[0]
		for _, agent := range provisionalAgents {
			if agent != kept && inventory.Has(agent.Resource) {
				inventory.Remove(agent.Resource)
			}
		}
		for _, k := range controllers {
			if kept.CanBeDependencyOf(k.stack) {
				k.prerequisites.resources = append(k.prerequisites.resources, kept.Resource)
			}
		}
	}
}
