package karpenternodeidentity

import (
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
)

const (
	serviceAccountPatchID = "ServiceAccountAnnotations"
	// helmResourcePolicy set to "keep" on a live object stops Helm from deleting it when it is removed from a release.
	helmResourcePolicy = "helm.sh/resource-policy"
	accountRoleFix     = "set the controller's Role to the service account's role and its Credentials to CredentialsNone, or remove " +
		"the service account from the app"
)

// withLazyServiceAccount returns values whose serviceAccount.create is read when the template is written.
func withLazyServiceAccount(values document.Object) document.Object {
	account := document.GetObject(values, "serviceAccount")
	lazyAccount, lazyValues := maps.Clone(account), maps.Clone(values)
	lazyAccount["create"] = cdkutil.NewLazy(func() any { return account["create"] })
	lazyValues["serviceAccount"] = lazyAccount
	return lazyValues
}

// reconcileServiceAccounts makes each chart use the controller's service account if a manifest of the stage creates it.
func (s *stageState) reconcileServiceAccounts(inventory *cdkutil.Inventory) {
	managedResources := map[awscdk.CfnResource]bool{}
	for _, o := range s.listObjects() {
		managedResources[o.resource] = true
	}
	findAccount := func(k *KarpenterControllerIdentity) *cdkutil.ServiceAccount {
		return inventory.FindServiceAccount(k.cluster, k.namespace, k.serviceAccount, managedResources)
	}
	for _, k := range s.addOns {
		diags := k.stack.NewSynthDiagnostics(addOnKind, k)
		switch account := findAccount(k.controller); {
		case account == nil:
			k.target.checkMissingAccount(diags)
		case s.canChartDependOn(k, account):
			k.target.useAccount(diags, account, inventory)
			k.addAccountDependency(account)
		case !account.Overwrite: // With Overwrite, the manifest only updates the chart's account.
			diags.AddError("Controller", "%s creates the controller's service account after the chart, but the chart depends on it; "+
				"create the service account in this stack or an earlier one, with no dependency on Karpenter, or remove it from the app",
				cdkutil.GetPath(account.Resource))
		}
		diags.AttachTo(k)
	}
	for _, k := range s.gitOps {
		diags := k.target.stack.NewSynthDiagnostics(gitOpsKind, k)
		if account := findAccount(k.target.controller); account == nil {
			k.target.checkMissingAccount(diags)
		} else {
			k.target.useAccount(diags, account, inventory)
		}
		diags.AttachTo(k)
	}
}

// canChartDependOn reports whether the chart of k can depend on account without a cycle.
func (s *stageState) canChartDependOn(k *KarpenterAddOn, account *cdkutil.ServiceAccount) bool {
	if roleARN := k.controller.role.ARN; account.IsAnnotatedWithRole(karpenter.RoleAnnotation, roleARN) {
		account.RoleARN = roleARN
		account.Stack.RecordReferences(roleARN)
	}
	chartPath := cdkutil.GetPath(k.chart) + "/"
	return account.CanBeDependencyOf(k.stack) && !cdkutil.DependsOn(account.Resource, func(dependency constructs.IConstruct) bool {
		path := cdkutil.GetPath(dependency)
		return strings.HasPrefix(chartPath, path+"/") || slices.ContainsFunc(s.listObjects(), func(o *kubernetesObject) bool {
			return o.resource != nil && o.cluster.Equal(k.controller.cluster) && cdkutil.GetPath(o.construct) == path
		})
	})
}

// checkMissingAccount reports serviceAccount.create false where no manifest of the stage creates the account.
func (t *deploymentTarget) checkMissingAccount(diags *cdkutil.Diagnostics) {
	if document.GetString(t.values, "serviceAccount", "create") != "false" {
		return
	}
	switch k := t.controller; k.credentials {
	case CredentialsNone:
	case CredentialsIRSA:
		diags.AddError(valuesField, "serviceAccount.create is false, so the IRSA role annotation is never applied; remove that "+
			"value, or set Credentials: CredentialsNone")
	case CredentialsPodIdentity:
		diags.AddWarning("service-account-not-created", "HelmValues sets serviceAccount.create to false, so the controller starts "+
			"only if service account %s/%s exists before the chart is installed.", k.namespace, k.serviceAccount)
	}
}

// useAccount turns off the chart's service account, and reconciles the controller's credentials with those of account.
func (t *deploymentTarget) useAccount(diags *cdkutil.Diagnostics, account *cdkutil.ServiceAccount, inventory *cdkutil.Inventory) {
	k, accountPath := t.controller, cdkutil.GetPath(account.Resource)
	if document.GetBool(t.values, "serviceAccount", "create") {
		diags.AddError(valuesField, "serviceAccount.create is true, but %s already creates that service account, so Helm would fail; "+
			"remove that value", accountPath)
	}
	ensureObject(t.values, "serviceAccount")["create"] = false
	if k.credentials == CredentialsNone { // The audit checks the account's own binding.
		return
	}

	var managedAssociation constructs.IConstruct
	var appAssociations []cdkutil.ClusterResource
	for _, association := range inventory.FindAssociations(k.cluster, k.namespace, k.serviceAccount) {
		if strings.HasPrefix(cdkutil.GetPath(association.Resource), k.path+"/") {
			managedAssociation = association.Resource
		} else {
			appAssociations = append(appAssociations, association)
		}
	}
	for _, association := range appAssociations {
		if diags.View.RolesDiffer(association.RoleARN, k.role.ARN) {
			diags.AddError("Controller", "Pod Identity association %s binds the controller's service account to %s, which is not the "+
				"controller's role; %s",
				cdkutil.GetPath(association.Resource), association.RoleARN, accountRoleFix)
			return
		}
		if managedAssociation != nil && inventory.Has(managedAssociation) { // EKS allows one association for each account.
			inventory.Remove(managedAssociation)
		}
		if association.CanBeDependencyOf(t.stack) {
			k.prerequisites.resources = append(k.prerequisites.resources, association.Resource)
		}
	}
	if account.Annotations[karpenter.RoleAnnotation] != nil && !account.IsAnnotatedWithRole(karpenter.RoleAnnotation, k.role.ARN) {
		diags.AddWarning("service-account-role", "%s annotates the controller's service account with another role, which the controller "+
			"will not use. To use one role, %s.", accountPath, accountRoleFix)
	}
}

// addAccountDependency makes the chart depend on account, and on a patch with the annotations that account lacks.
// If Helm created the account in an earlier deployment, the upgrade would delete it without helmResourcePolicy.
func (k *KarpenterAddOn) addAccountDependency(account *cdkutil.ServiceAccount) {
	k.chart.Node().AddDependency(account.Resource)
	controller := k.controller
	annotations := document.Object{helmResourcePolicy: "keep"}
	if controller.credentials == CredentialsIRSA {
		annotations[karpenter.RoleAnnotation] = controller.role.ARN
	}
	maps.DeleteFunc(annotations, func(key string, _ any) bool { return account.Annotations[key] != nil })
	if len(annotations) == 0 || k.Node().TryFindChild(new(serviceAccountPatchID)) != nil {
		return
	}
	patch := k.target.kubectl.AnnotateServiceAccount(k, serviceAccountPatchID, controller.namespace, controller.serviceAccount, annotations)
	k.applyIDScheme(patch, serviceAccountPatchID, k.release)
	patch.Node().AddDependency(account.Resource)
	k.chart.Node().AddDependency(patch)
}
