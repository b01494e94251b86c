package karpenternodeidentity

import (
	"maps"
	"slices"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
)

const nodeIdentityKind = "KarpenterNodeIdentity"

// KarpenterNodeIdentity is one node IAM role with everything derived from it: the instance profile, the controller's
// iam:PassRole grant, and cluster access through an access entry or the aws-auth ConfigMap.
type KarpenterNodeIdentity struct {
	constructs.Construct

	stack   *cdkutil.Stack
	path    string
	cluster *cdkutil.Cluster // Nil if props.Cluster is nil.
	os      OS
	// idScope is nil unless the identity's own props select stable logical ids.
	idScope    *cdkutil.StableScope
	isAutoMode bool

	role          *cdkutil.Role
	isRoleCreated bool
	// hasOnlyDefaultPolicies is set for a created role without user-defined policies, which references no user resources.
	hasOnlyDefaultPolicies bool
	// policyNames are the AWS managed policies of a created role.
	policyNames []string
	// explicitRole is props.Role if props.InstanceProfile also exposes a role. The two must match.
	explicitRole *cdkutil.Role
	profile      awsiam.IInstanceProfile
	profileName  string

	isIPv6, inheritsIPFamily, omitsCNIPolicy bool

	controllerRole     *cdkutil.Role
	imageGrants        imageGrants
	passRolePolicy     awsiam.Policy // Nil if isPassRoleExternal.
	isPassRoleExternal bool
	// declaredVersion is the KarpenterVersion of a standalone node class, for the audit.
	declaredVersion string

	access  ClusterAccess
	entry   awscdk.CfnResource // The access entry that this identity created, or nil.
	entryID cdkutil.LogicalID
	// sharedEntry is the library-created access entry that reconcile keeps for the role, or nil. It may belong to
	// another identity with the same role.
	sharedEntry *cdkutil.ClusterResource
	// addAWSAuthMapping adds the role to aws-auth on its first call. It is nil unless access is ClusterAccessAWSAuth.
	addAWSAuthMapping func()

	// prerequisites are the resources that a node class depends on.
	prerequisites prerequisites
}

// imageGrants are the ARNs of the KMS keys and SSM parameters that an identity grants to the controller.
type imageGrants struct{ ebsKeys, amiParameters []string }

// NewKarpenterNodeIdentity creates or reuses a node role and its instance profile, grants the controller iam:PassRole
// for the role, and grants the role access to the cluster. Create one per node role. It panics if props are invalid.
func NewKarpenterNodeIdentity(scope constructs.Construct, id string, props *KarpenterNodeIdentityProps) *KarpenterNodeIdentity {
	stage, diags := beginConstruct(nodeIdentityKind, scope, id)
	if props == nil {
		diags.AddError("props", "nil; pass &KarpenterNodeIdentityProps{} with at least ControllerRole")
		diags.PanicOnError()
		return nil
	}
	k := stage.checkNodeIdentityProps(diags, props)
	k.checkControllerRole(diags, props.ControllerRole)
	checkLogicalIDs(diags, props.LogicalIDs)
	if props.hasStableIDs() {
		stage.reserveStableName(diags, k.cluster, id, false)
	}
	diags.PanicOnError()
	k.create(stage, diags, scope, id, props)
	return k
}

// create adds k to the construct tree with its role, instance profile, PassRole policy and cluster access.
func (k *KarpenterNodeIdentity) create(
	stage *stageState, diags *cdkutil.Diagnostics, scope constructs.Construct, id string, props *KarpenterNodeIdentityProps,
) {
	constructs.NewConstruct_Override(k, scope, &id)
	k.path = cdkutil.GetPath(k)
	diags.AttachTo(k)
	if props.hasStableIDs() {
		k.idScope = k.stack.NewStableScope(k, getClusterName(k.cluster), id)
	}

	if k.role == nil {
		k.role = k.newRole(props, k.policyNames)
		k.isRoleCreated = true
		k.hasOnlyDefaultPolicies = len(props.ManagedPolicies) == 0 && len(props.InlinePolicies) == 0
	}
	if k.profile == nil {
		k.createProfile(props)
	}
	k.prerequisites.definedOnly = append(k.prerequisites.definedOnly, k.role.CDK, k.profile)
	k.grantToController()
	if k.idScope != nil {
		k.idScope.AssignIDs(k)
	}
	k.createAccess(stage.app)
	stage.requireGuards(k.stack, k.cluster).inheritRoleSettings(props.PermissionsBoundary, props.Path)

	k.stack.RecordReferences(k.role.ARN, k.controllerRole.Name)
	k.stack.RecordReferences(slices.Concat(k.imageGrants.ebsKeys, k.imageGrants.amiParameters)...)
	stage.nodeIdentities = append(stage.nodeIdentities, k)
}

// Role returns the node role.
func (k *KarpenterNodeIdentity) Role() awsiam.IRole { return k.role.CDK }

// InstanceProfile returns the instance profile that contains the node role.
func (k *KarpenterNodeIdentity) InstanceProfile() awsiam.IInstanceProfile { return k.profile }

// GrantPrincipal implements awsiam.IGrantable, as in bucket.GrantRead(nodes, nil).
func (k *KarpenterNodeIdentity) GrantPrincipal() awsiam.IPrincipal {
	return k.role.CDK.GrantPrincipal()
}

// NodeClassSpec returns the identity's part of an EC2NodeClass spec: {"instanceProfile": name}. The name has no IAM
// path, and is usually a token.
func (k *KarpenterNodeIdentity) NodeClassSpec() map[string]any {
	return map[string]any{"instanceProfile": k.profileName}
}

// roleKey returns a value that is equal for all identities with the same role. It requires the final tree.
func (k *KarpenterNodeIdentity) roleKey() string { return k.stack.FinalView().RoleKey(k.role.ARN) }

func (k *KarpenterNodeIdentity) createProfile(props *KarpenterNodeIdentityProps) {
	k.profile = awsiam.NewInstanceProfile(k, new("InstanceProfile"), &awsiam.InstanceProfileProps{
		Role: k.role.CDK, InstanceProfileName: props.InstanceProfileName, Path: props.Path,
	})
	k.profileName = *k.profile.InstanceProfileName()
	k.stack.RecordDefinitions(k.profileName)
	// Depend on the role's CfnRole only, because the role's default policy may reference the profile.
	if resource := k.role.CDK.Node().DefaultChild(); resource != nil {
		k.profile.Node().AddDependency(resource)
	}
}

// grantToController grants iam:PassRole, EBSKeys and AMIParameters in a policy in this stack, so that the controller's
// stack does not depend on this one.
func (k *KarpenterNodeIdentity) grantToController() {
	passRole := permissions.BuildPassRoleStatement([]string{k.role.ARN}, partition.ListEC2Principals(getURLSuffix(k.stack)))
	passRole.Sid = "" // Saves space: 30 of these policies must fit in a role's inline policy quota.
	statements := []any{passRole.Object()}
	for _, statement := range getEnvironment(k.stack).BuildImageStatements(k.imageGrants.ebsKeys, k.imageGrants.amiParameters) {
		statements = append(statements, statement)
	}
	policy := awsiam.NewPolicy(k, new("PassRole"), &awsiam.PolicyProps{
		// Stacks that share a controller role must not overwrite each other's policy.
		PolicyName: new("KarpenterPassRole-" + k.stack.PathDigest(k.passRolePolicyPath()) + "-" + k.stack.Region),
		Document:   awsiam.PolicyDocument_FromJson(document.Object{"Version": iam.Version, "Statement": statements}),
	})
	if k.stack.TryAttachPolicy(policy, k.controllerRole) {
		k.passRolePolicy = policy
		k.prerequisites.resources = append(k.prerequisites.resources, policy)
		return
	}
	k.isPassRoleExternal = true
	if cdkutil.RolesAreCustomized(k) || cdkutil.IsLookupDummy(k.controllerRole.ARN) {
		return
	}
	missingStatements := "this statement: " + document.EncodeJSON(statements[0])
	if len(statements) > 1 {
		missingStatements = "these statements: " + document.EncodeJSON(statements)
	}
	k.stack.EarlyView().AddWarning(k, "pass-role-not-granted", "ControllerRole %s, so the iam:PassRole policy was not attached. %s "+
		"until the role's owner adds %s",
		k.stack.DescribeAttachFailure(k.controllerRole), k.describeMissingGrantImpact(), missingStatements)
}

// The names of the inline policies of a created role.
const (
	ipv6PolicyName     = "KarpenterNodeCNIIPv6"
	ssmAgentPolicyName = "KarpenterNodeSSMAgent"
)

func (k *KarpenterNodeIdentity) newRole(props *KarpenterNodeIdentityProps, policyNames []string) *cdkutil.Role {
	managedPolicies := mergeManagedPolicies(policyNames, props.ManagedPolicies)
	inlinePolicies := map[string]awsiam.PolicyDocument{}
	maps.Copy(inlinePolicies, props.InlinePolicies)
	if k.isIPv6 && !k.omitsCNIPolicy {
		inlinePolicies[ipv6PolicyName] = newIPv6Policy(k.stack.Partition())
	}
	if !props.OmitSSMPolicy && !props.AutoMode && !slices.Contains(policyNames, permissions.SSMPolicy) {
		inlinePolicies[ssmAgentPolicyName] = awsiam.PolicyDocument_FromJson(permissions.BuildDocument(permissions.BuildSSMAgentStatements()))
	}
	return k.stack.NewRole(k, &awsiam.RoleProps{
		AssumedBy: newEC2Principal(k.stack.Region), ManagedPolicies: &managedPolicies, InlinePolicies: &inlinePolicies,
		PermissionsBoundary: props.PermissionsBoundary, RoleName: props.RoleName, Path: props.Path,
	})
}

// reconcileIPFamily applies the cluster's final IP family, which the user may have set after the role was created.
func (k *KarpenterNodeIdentity) reconcileIPFamily() {
	if !k.inheritsIPFamily {
		return
	}
	wasIPv6 := k.isIPv6
	k.isIPv6 = k.cluster.IsIPv6(k.stack.FinalView())
	if k.isIPv6 && !wasIPv6 && k.isRoleCreated && !k.omitsCNIPolicy {
		policy := awsiam.NewPolicy(k, new("IPv6"), &awsiam.PolicyProps{Document: newIPv6Policy(k.stack.Partition())})
		k.role.CDK.AttachInlinePolicy(policy)
		k.prerequisites.definedOnly = append(k.prerequisites.definedOnly, policy)
	}
}

// mergeManagedPolicies returns the AWS managed policies in policyNames followed by userPolicies, without duplicates.
func mergeManagedPolicies(policyNames []string, userPolicies []awsiam.IManagedPolicy) []awsiam.IManagedPolicy {
	var managed []awsiam.IManagedPolicy
	for _, name := range policyNames {
		managed = append(managed, awsiam.ManagedPolicy_FromAwsManagedPolicyName(&name))
	}
	if len(userPolicies) == 0 {
		return managed
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(append(managed, userPolicies...), func(policy awsiam.IManagedPolicy) bool {
		key := *policy.ManagedPolicyArn()
		if arn, ok := iam.ParseARN(key); ok { // Ignore the partition, which may be a token.
			key = arn.Account + arn.Resource
		}
		isDuplicate := seen[key]
		seen[key] = true
		return isDuplicate
	})
}

// newEC2Principal returns the EC2 service principal, plus its partition-specific name if region has one.
func newEC2Principal(region string) awsiam.IPrincipal {
	ec2 := awsiam.NewServicePrincipal(new("ec2.amazonaws.com"), nil)
	if p := partition.ForRegion(region); p.HasEC2PrincipalSuffix {
		return awsiam.NewCompositePrincipal(ec2, awsiam.ServicePrincipal_FromStaticServicePrincipleName(new("ec2."+p.URLSuffix)))
	}
	return ec2
}

func newIPv6Policy(partition string) awsiam.PolicyDocument {
	return awsiam.PolicyDocument_FromJson(permissions.BuildDocument(permissions.BuildIPv6Statements(partition)))
}
