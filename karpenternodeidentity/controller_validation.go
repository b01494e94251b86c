package karpenternodeidentity

import (
	"cmp"
	"reflect"
	"regexp"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
)

var (
	dnsLabelPattern     = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	dnsSubdomainPattern = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$`)
)

// getEnabledFeatures returns the features that props enable.
func getEnabledFeatures(props *KarpenterControllerIdentityProps) permissions.Features {
	return permissions.FilterFeatures(func(f *permissions.Feature) bool { return reflect.ValueOf(props).Elem().FieldByName(f.Prop).Bool() })
}

// checkControllerProps validates props, and returns an identity initialized from them that is not in the construct tree yet.
func checkControllerProps(diags *cdkutil.Diagnostics, props *KarpenterControllerIdentityProps) *KarpenterControllerIdentity {
	diags.PanicOnNilConstructs(props)
	k := &KarpenterControllerIdentity{stack: diags.Stack}
	k.settings.Features = getEnabledFeatures(props)
	if props.Cluster == nil {
		diags.AddError("Cluster", "missing; set it to the defined or imported EKS cluster that Karpenter runs on")
	} else {
		k.cluster = diags.CheckCluster(props.Cluster)
		k.settings.ClusterEnvironment = k.cluster.Environment()
		// A token in a condition key would require the policy to be a string, which cdk diff does not display as an IAM change.
		k.settings.ScopeByNameTag = cdkutil.HasToken(k.cluster.Name)
	}
	k.checkVersions(diags, props)
	k.checkServiceAccount(diags, props)
	k.checkRole(diags, props)
	k.checkCredentials(diags, props)
	k.checkQueue(diags, props)
	k.settings.EBSKeys = checkEBSKeys(diags, props.EBSKeys)
	k.settings.AMIParameters = checkAMIParameters(diags, props.AMIParameters)
	k.checkLaunchRestrictions(diags, props)
	checkPolicySize(diags, k.settings)
	return k
}

// checkVersion parses text as a Karpenter version. It returns the zero version and false if text is invalid.
func checkVersion(diags *cdkutil.Diagnostics, field, text string) (karpenter.Version, bool) {
	version, err := karpenter.ParseVersion(text)
	if cdkutil.IsLookupDummy(text) {
		diags.RecordPendingLookup()
	} else if err != nil {
		diags.AddError(field, "%q: %v", text, err)
	}
	return version, err == nil
}

func (k *KarpenterControllerIdentity) checkVersions(diags *cdkutil.Diagnostics, props *KarpenterControllerIdentityProps) {
	if strings.TrimSpace(props.OtherKarpenterVersion) != "" {
		if other, ok := checkVersion(diags, "OtherKarpenterVersion", props.OtherKarpenterVersion); ok {
			k.settings.OtherVersions = []karpenter.Version{other}
		}
	}
	version, ok := checkVersion(diags, "KarpenterVersion", props.KarpenterVersion)
	if !ok {
		return
	}
	k.settings.Version = version
	newest := k.settings.NewestVersion()
	for _, feature := range k.settings.Features {
		requireMinVersion(diags, feature.Prop, newest, feature.Since)
	}
	if len(props.AMIParameters) > 0 {
		requireMinVersion(diags, "AMIParameters", newest, karpenter.CustomParametersSince)
	}
	if props.IsolatedVPC && version.CleansUpProfiles(true) {
		diags.AddWarning("isolated-vpc-version", "Karpenter 1.7.0 to 1.8.2 call IAM despite IsolatedVPC, so the policy for %s still "+
			"allows reading instance profiles, and deleting a node class hangs if IAM is unreachable. Set KarpenterVersion to 1.8.3 "+
			"or later, including the patch number.", version)
	}
	if props.IsolatedVPC && props.ManageInstanceProfiles {
		diags.AddWarning("isolated-vpc-profiles", "With ManageInstanceProfiles the controller calls IAM, which is usually "+
			"unreachable from an isolated VPC, and from 1.8.3 IsolatedVPC disables the deletion of its instance profiles. Use the "+
			"node identity's instance profile instead of spec.role.")
	}
}

func (k *KarpenterControllerIdentity) checkServiceAccount(diags *cdkutil.Diagnostics, props *KarpenterControllerIdentityProps) {
	k.namespace = cmp.Or(strings.TrimSpace(props.Namespace), "kube-system")
	if !dnsLabelPattern.MatchString(k.namespace) {
		diags.UnlessLookupDummy(k.namespace).AddError("Namespace", "%q is not a valid Kubernetes namespace; use a literal of up to "+
			`63 lower-case letters, digits and "-"`, k.namespace)
	}
	k.serviceAccount = cmp.Or(strings.TrimSpace(props.ServiceAccountName), "karpenter")
	if !dnsSubdomainPattern.MatchString(k.serviceAccount) || len(k.serviceAccount) > 253 {
		diags.UnlessLookupDummy(k.serviceAccount).AddError("ServiceAccountName",
			`%q is not a valid Kubernetes name; use a literal of up to 253 lower-case letters, digits, "-" and "."`, k.serviceAccount)
	}
}

func (k *KarpenterControllerIdentity) checkRole(diags *cdkutil.Diagnostics, props *KarpenterControllerIdentityProps) {
	checkIAMName(diags, "RoleName", props.RoleName, maxRoleNameLength)
	checkIAMPath(diags, "Path", props.Path)
	checkIAMPath(diags, "PolicyPath", props.PolicyPath)
	if props.Role == nil {
		return
	}
	k.role = checkRole(diags, "Role", props.Role)
	checkRoleName(diags, "Role", k.role)
	creationProps := cdkutil.JoinSetFields(map[string]bool{
		"RoleName": props.RoleName != nil, "Path": props.Path != nil, "PermissionsBoundary": props.PermissionsBoundary != nil,
	})
	if creationProps != "" {
		diags.AddError(creationProps, "applies only to a role that the construct creates; configure your own role directly, or remove Role")
	}
}
