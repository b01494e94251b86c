package karpenternodeidentity

import (
	"slices"
	"strings"

	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
)

// checkNodeIdentityProps validates all props except ControllerRole, and returns an identity initialized from them that
// is not in the construct tree yet.
func (s *stageState) checkNodeIdentityProps(diags *cdkutil.Diagnostics, props *KarpenterNodeIdentityProps) *KarpenterNodeIdentity {
	diags.PanicOnNilConstructs(props)
	k := &KarpenterNodeIdentity{stack: diags.Stack}
	k.os = props.OS
	k.isAutoMode = props.AutoMode
	k.omitsCNIPolicy = props.OmitCNIPolicy
	if props.Cluster != nil {
		k.cluster = diags.CheckCluster(props.Cluster)
	}
	if props.OS != OSLinux && props.OS != OSWindows {
		diags.AddError("OS", "%d is not a valid OS value; use OSLinux or OSWindows", props.OS)
	}
	if !slices.Contains([]IPFamily{0, IPFamilyV4, IPFamilyV6}, props.IPFamily) {
		diags.AddError("IPFamily", "%d is not a valid IPFamily value; use IPFamilyV4 or IPFamilyV6, or remove IPFamily", props.IPFamily)
	}
	k.inheritsIPFamily = props.IPFamily == 0 && k.cluster != nil
	k.isIPv6 = props.IPFamily == IPFamilyV6 || k.inheritsIPFamily && k.cluster.IsIPv6(diags.View)

	if k.isAutoMode {
		k.checkAutoMode(diags, props)
	}
	checkIAMName(diags, "RoleName", props.RoleName, maxRoleNameLength)
	checkIAMName(diags, "InstanceProfileName", props.InstanceProfileName, maxIAMNameLength)
	checkIAMPath(diags, "Path", props.Path)
	for _, name := range document.SortedKeys(props.InlinePolicies) {
		isReserved := name == ipv6PolicyName || name == ssmAgentPolicyName
		if !iamNamePattern.MatchString(name) || len(name) > maxIAMNameLength || isReserved || props.InlinePolicies[name] == nil {
			diags.UnlessLookupDummy(name).AddError("InlinePolicies", "entry %q is invalid; use a non-nil policy document, and a name "+
				"other than %s and %s of up to %d letters, digits and +=,.@_-",
				name, ipv6PolicyName, ssmAgentPolicyName, maxIAMNameLength)
		}
	}
	k.imageGrants = imageGrants{ebsKeys: checkEBSKeys(diags, props.EBSKeys), amiParameters: checkAMIParameters(diags, props.AMIParameters)}
	k.access = checkAccess(diags, props.ClusterAccess, k.cluster)
	if props.Role != nil || props.InstanceProfile != nil {
		k.checkExistingRoleAndProfile(diags, props)
	}
	s.checkEntryTypeConflict(diags, k)
	k.policyNames = checkManagedPolicies(diags, props)
	return k
}

func (k *KarpenterNodeIdentity) checkControllerRole(diags *cdkutil.Diagnostics, role awsiam.IRole) {
	if role == nil && k.isAutoMode && k.cluster != nil {
		role = k.cluster.Role()
	}
	if role == nil && k.isAutoMode {
		diags.AddError("ControllerRole", "missing, and an imported cluster or a CfnCluster does not expose its role; set it to the "+
			"cluster's own IAM role, which Auto Mode uses to launch nodes")
		return
	}
	if role == nil {
		diags.AddError("ControllerRole", "missing; set it to the IAM role of the Karpenter controller, such as controller.Role()")
		return
	}
	k.controllerRole = checkRole(diags, "ControllerRole", role)
	checkRoleName(diags, "ControllerRole", k.controllerRole)
}

func (k *KarpenterNodeIdentity) checkExistingRoleAndProfile(diags *cdkutil.Diagnostics, props *KarpenterNodeIdentityProps) {
	field := "Role"
	if props.Role != nil {
		k.role = checkRole(diags, field, props.Role)
	}
	if props.InstanceProfile != nil {
		field = "InstanceProfile"
		k.checkProfile(diags, props)
	}
	creationProps := cdkutil.JoinSetFields(map[string]bool{
		"ManagedPolicyNames":  len(props.ManagedPolicyNames) > 0,
		"ManagedPolicies":     len(props.ManagedPolicies) > 0,
		"InlinePolicies":      len(props.InlinePolicies) > 0,
		"PermissionsBoundary": props.PermissionsBoundary != nil,
		"RoleName":            props.RoleName != nil,
		"IPFamily":            props.IPFamily != 0,
		"OmitSSMPolicy":       props.OmitSSMPolicy,
		"InstanceProfileName": k.profile != nil && props.InstanceProfileName != nil,
		"Path":                k.profile != nil && props.Path != nil,
	})
	if creationProps != "" {
		diags.AddError(creationProps, "applies only to resources that the construct creates, and an existing %s is not modified; "+
			"attach policies and set other properties on your own role or instance profile, or remove %s", field, field)
	}
	if k.role == nil {
		return
	}
	if k.profile == nil || k.access == ClusterAccessAWSAuth {
		checkRoleName(diags, "Role", k.role)
	}
	if k.stack.IsOtherAccount(k.role.Account) {
		diags.UnlessLookupDummy(k.role.ARN).AddError(field, "%s is in account %s, but EC2 requires a node role in the instance's "+
			"account; use a role in this stack's account",
			k.role.ARN, k.role.Account)
	}
	k.checkProfileMatchesRole(diags)
}

func (k *KarpenterNodeIdentity) checkProfile(diags *cdkutil.Diagnostics, props *KarpenterNodeIdentityProps) {
	k.profile = props.InstanceProfile
	k.profileName = *k.profile.InstanceProfileName()
	switch arn := *k.profile.InstanceProfileArn(); {
	case strings.Contains(arn, "//"):
		diags.UnlessLookupDummy(arn).AddError("InstanceProfile", `instance profile ARN %q contains "//"; import the profile by ARN, `+
			"or by its name without the path", arn)
	case cdkutil.IsToken(arn) && !cdkutil.IsDefined(k.profile):
		diags.AddWarning("token-arn", "InstanceProfile is imported by an ARN that is known only at deployment. If that ARN has a "+
			"path, the node class's spec.instanceProfile includes the path, and launches fail. Import the instance profile by name.")
	}
	if profileRole := k.profile.Role(); profileRole != nil {
		k.explicitRole = k.role
		k.role = checkRole(diags, "InstanceProfile", profileRole)
	} else if k.role == nil {
		diags.AddError("InstanceProfile", "imported instance profile %q does not expose its role, which the iam:PassRole grant "+
			"requires; set Role to the profile's role, or import the profile with InstanceProfile_FromInstanceProfileAttributes and its Role",
			k.profileName)
	}
}

// checkProfileMatchesRole rejects a Role that differs from the role of InstanceProfile. It runs in the constructor,
// and again at synth when all names can be resolved.
func (k *KarpenterNodeIdentity) checkProfileMatchesRole(diags *cdkutil.Diagnostics) {
	explicitRole := k.explicitRole
	if explicitRole == nil {
		return
	}
	if view := diags.View; view.IsDifferentRole(k.role, explicitRole) || view.Differ(view.RolePath(k.role), view.RolePath(explicitRole)) {
		diags.UnlessLookupDummy(k.role.ARN, explicitRole.ARN).AddError("InstanceProfile, Role",
			"the instance profile contains role %s, but Role is %s; remove Role, or use the instance profile that contains it",
			k.role.ARN, explicitRole.ARN)
	}
}

// checkEntryTypeConflict rejects a role that another identity uses with a different access entry type, if both have
// identical role and cluster references. [entryTypeIndex] finds the conflict at synth if they were imported in
// different ways.
func (s *stageState) checkEntryTypeConflict(diags *cdkutil.Diagnostics, k *KarpenterNodeIdentity) {
	if k.role == nil || k.cluster == nil {
		return
	}
	for _, other := range s.nodeIdentities {
		isSameCluster := other.cluster != nil && other.cluster.Ref == k.cluster.Ref && other.stack.MayShareEnvironment(k.stack)
		if other.entryType() != k.entryType() && other.role.ARN == k.role.ARN && isSameCluster {
			k.rejectEntryTypeConflict(diags, other)
			return
		}
	}
}

// entryTypeIndex contains the identities that were checked at synth, by role and access entry type.
type entryTypeIndex map[roleEntryType][]*KarpenterNodeIdentity

type roleEntryType struct {
	roleKey   string
	entryType string
}

func (entryTypes entryTypeIndex) check(diags *cdkutil.Diagnostics, k *KarpenterNodeIdentity) {
	key := roleEntryType{k.roleKey(), k.entryType()}
	entryTypes[key] = append(entryTypes[key], k)
	for _, entryType := range []string{permissions.SelectAccessEntryType(launch.Linux), permissions.SelectAccessEntryType(launch.Windows), launch.AutoModeEntryType} {
		if entryType == key.entryType {
			continue
		}
		for _, other := range entryTypes[roleEntryType{key.roleKey, entryType}] {
			if k.mayShareCluster(diags.View, other) {
				k.rejectEntryTypeConflict(diags, other)
				return
			}
		}
	}
}

func (k *KarpenterNodeIdentity) mayShareCluster(view cdkutil.View, other *KarpenterNodeIdentity) bool {
	if k.cluster != nil && other.cluster != nil {
		return k.cluster.Equal(other.cluster)
	}
	return view.IsSameRole(k.controllerRole, other.controllerRole)
}

func (k *KarpenterNodeIdentity) rejectEntryTypeConflict(diags *cdkutil.Diagnostics, other *KarpenterNodeIdentity) {
	if k.role.IsPlaceholder() {
		return
	}
	if k.isAutoMode != other.isAutoMode {
		diags.UnlessLookupDummy(k.role.ARN).AddError("AutoMode", "%s uses the same role, %s, but only one of the two identities has "+
			"AutoMode, and EKS allows one access entry type per role; use one role for Auto Mode and another for self-managed Karpenter",
			other.path, k.role.ARN)
		return
	}
	diags.UnlessLookupDummy(k.role.ARN).AddError("OS", "the value is %s, but %s uses the same role, %s, for %s, and EKS allows one "+
		"access entry type per role; use one role for Linux and another for Windows", k.os, other.path, k.role.ARN, other.os)
}

// checkWindows warns if the cluster lacks a prerequisite for Windows nodes from the EKS User Guide.
func (k *KarpenterNodeIdentity) checkWindows(diags *cdkutil.Diagnostics, inventory *cdkutil.Inventory) {
	if k.os != OSWindows {
		return
	}
	if k.isIPv6 {
		diags.AddWarning("windows-ipv6", "OS is OSWindows, but EKS does not support Windows nodes with IPv6. Use Linux nodes or an IPv4 cluster.")
	}
	if k.cluster == nil || k.cluster.Resource == nil {
		return
	}
	const policy = "AmazonEKSVPCResourceController"
	if attached, known := k.cluster.RoleManagedPolicies(); known && !strings.Contains(attached, policy) {
		diags.AddWarning("windows-cluster-role", "OS is OSWindows, but the cluster's IAM role lacks %s, so Windows pods get no IP "+
			"address. Add it with "+
			`cluster.Role().AddManagedPolicy(awsiam.ManagedPolicy_FromAwsManagedPolicyName(jsii.String("%[1]s"))).`, policy)
	}
	settings := inventory.ListKubernetesProperties()
	for _, addOn := range inventory.List(k.cluster, cdkutil.OtherAddOn) {
		settings = append(settings, document.EncodeJSON(addOn.Stack.FinalView().GetProperty(addOn.Resource, "configurationValues")))
	}
	if !slices.ContainsFunc(settings, launch.EnablesWindowsIPAM) {
		diags.AddWarning("windows-ipam", "OS is OSWindows, but the app does not enable Windows IPAM, so Windows pods get no IP "+
			`address. Set the configuration value enableWindowsIpam: "true" on the vpc-cni add-on, or acknowledge this warning if `+
			"the amazon-vpc-cni ConfigMap is managed outside the app.")
	}
}
