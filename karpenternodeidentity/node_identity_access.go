package karpenternodeidentity

import (
	"cmp"
	"slices"
	"sync"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/constructs-go/constructs/v10"
	"github.com/aws/jsii-runtime-go"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil/core"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
)

// checkAccess validates requested, and returns the access method to use, or zero if cluster is nil. The audit checks
// the authentication mode of a CfnCluster, which is final only in the template.
func checkAccess(diags *cdkutil.Diagnostics, requested ClusterAccess, cluster *cdkutil.Cluster) ClusterAccess {
	switch requested {
	case 0, ClusterAccessEntry, ClusterAccessAWSAuth, ClusterAccessOwnEntry, ClusterAccessNodeGroup:
	case ClusterAccessNone:
		return requested
	default:
		diags.AddError("ClusterAccess", "%d is not a valid ClusterAccess value; "+
			"use a constant such as ClusterAccessEntry, or remove ClusterAccess", requested)
		return 0
	}
	if cluster == nil {
		if requested != 0 {
			diags.AddError("ClusterAccess", "this prop requires Cluster; set Cluster, or remove ClusterAccess")
		}
		return 0
	}
	mode := cluster.L2AuthenticationMode()
	switch {
	case requested == ClusterAccessAWSAuth, requested == 0 && mode == permissions.ConfigMapOnly:
		checkAWSAuth(diags, cluster, mode)
		return ClusterAccessAWSAuth
	case requested == 0:
		return ClusterAccessEntry
	case mode == permissions.ConfigMapOnly:
		diags.AddError("ClusterAccess", "the value requires an access entry, but the cluster's authentication mode is CONFIG_MAP, "+
			"which does not support access entries; set the mode to API_AND_CONFIG_MAP, or remove ClusterAccess")
	}
	return requested
}

func checkAWSAuth(diags *cdkutil.Diagnostics, cluster *cdkutil.Cluster, mode string) {
	const fix = "set the cluster's authentication mode to API_AND_CONFIG_MAP and use an access entry, or set ClusterAccessNone and " +
		"manage access yourself"
	switch _, managesAWSAuth := cluster.CDK.(awseks.Cluster); {
	case mode == permissions.EntriesOnly:
		diags.AddError("ClusterAccess", "the value is ClusterAccessAWSAuth, but the cluster's authentication mode is API, which "+
			"ignores aws-auth; use ClusterAccessEntry, or remove ClusterAccess")
	case !managesAWSAuth:
		diags.AddError("Cluster, ClusterAccess", "the node role must be mapped in the aws-auth ConfigMap, and only an awseks.Cluster "+
			"defined in this stack can add a mapping without overwriting the ConfigMap; "+fix)
	case cluster.DefiningStack != cluster.ConsumerStack:
		diags.AddError("Cluster, ClusterAccess", "the node role must be mapped in the aws-auth ConfigMap, which is in stack %s and "+
			"cannot reference a role in another stack without a dependency cycle; "+fix+
			", or move to that stack this identity, the KarpenterControllerIdentity, and every "+
			"role, instance profile and key passed to either", cluster.DefiningStack.Path())
	}
}

// createAccess creates a provisional access entry, or prepares the aws-auth mapping. At synth,
// [stageState.deduplicateAccessEntries] and [reconcileAWSAuthMapping] decide which are kept.
func (k *KarpenterNodeIdentity) createAccess(app *appState) {
	if !k.access.isManaged() || k.access == ClusterAccessNodeGroup {
		return
	}
	k.stack.RecordReferences(k.cluster.Ref)
	scope := constructs.NewConstruct(k, new("ClusterAccess"))
	if cluster, ok := k.cluster.CDK.(awseks.Cluster); ok && k.access == ClusterAccessAWSAuth {
		k.prepareAWSAuthMapping(scope, cluster.AwsAuth())
		return
	}
	entry := awseks.NewCfnAccessEntry(scope, new("Resource"), &awseks.CfnAccessEntryProps{
		ClusterName: &k.cluster.Ref, PrincipalArn: &k.role.ARN, Type: new(k.entryType()),
	})
	k.entry = entry
	if k.isAutoMode {
		k.completeAutoModeEntry(entry)
	}
	// EKS identifies an access entry by cluster and role, so the logical id does too. Otherwise, reordering identities
	// would create a duplicate entry before deleting the old one, which fails.
	k.entryID = k.stack.NewAccessEntryID(k.cluster.Ref, k.role.ARN)
	k.entryID.Apply(k.entry)
	app.provisionalResources[k.entry] = true
}

func (k *KarpenterNodeIdentity) entryType() string {
	if k.isAutoMode {
		return launch.AutoModeEntryType
	}
	return permissions.SelectAccessEntryType(k.os.String())
}

func (k *KarpenterNodeIdentity) prepareAWSAuthMapping(scope constructs.Construct, auth awseks.AwsAuth) {
	// aws-auth never matches an ARN that has a path.
	roleWithoutPath := awsiam.Role_FromRoleName(scope, new("RoleWithoutPath"), &k.role.Name, nil)
	k.addAWSAuthMapping = sync.OnceFunc(func() {
		auth.AddRoleMapping(roleWithoutPath, &awseks.AwsAuthMapping{
			Username: new(permissions.NodeUsername), Groups: jsii.Strings(permissions.ListAWSAuthGroups(k.os.String())...),
		})
	})
	k.prerequisites.resources = append(k.prerequisites.resources, auth)
}

// addNodeGroupDependencies makes nodeGroups depend on the identity's access entry. EKS then reuses that entry instead
// of creating a conflicting one.
func (k *KarpenterNodeIdentity) addNodeGroupDependencies(nodeGroups []cdkutil.ClusterResource) {
	diags := k.stack.NewSynthDiagnostics(nodeIdentityKind, k)
	for _, group := range nodeGroups {
		if group.Stack.CanDependOn(k.stack) {
			group.Resource.Node().AddDependency(k.entry)
		} else {
			diags.AddError("ClusterAccess", "the value is ClusterAccessOwnEntry, but node group %s has the same role and is deployed "+
				"before this stack, so EKS creates the role's access entry first; use ClusterAccessNodeGroup", cdkutil.GetPath(group.Resource))
		}
	}
	diags.AttachTo(k)
}

func (k *KarpenterNodeIdentity) rejectNodeGroupAccess(hasNodeGroup bool) {
	diags := k.stack.NewSynthDiagnostics(nodeIdentityKind, k)
	if hasNodeGroup {
		diags.AddError("ClusterAccess", "identities that share this role set both ClusterAccessOwnEntry and ClusterAccessNodeGroup; "+
			"use the same value for all of them")
	} else {
		diags.AddError("ClusterAccess", "the value is ClusterAccessNodeGroup, but no managed node group in this stage uses the role; "+
			"use ClusterAccessNone if the node group is defined elsewhere or was deleted (EKS keeps its access entry), and otherwise "+
			"remove ClusterAccess")
	}
	diags.AttachTo(k)
}

// groupIdentitiesByAccess groups the node identities that have the same role, cluster and access method.
func (s *stageState) groupIdentitiesByAccess() [][]*KarpenterNodeIdentity {
	withAccess := slices.DeleteFunc(slices.Clone(s.nodeIdentities), func(k *KarpenterNodeIdentity) bool { return !k.access.isManaged() })
	return groupByCluster(withAccess, func(k *KarpenterNodeIdentity) (*cdkutil.Cluster, string) {
		if k.access == ClusterAccessAWSAuth {
			return k.cluster, "aws-auth " + k.roleKey()
		}
		return k.cluster, "entry " + k.roleKey()
	})
}

// reconcileAWSAuthMapping adds one aws-auth mapping for the role that identities share.
func reconcileAWSAuthMapping(identities []*KarpenterNodeIdentity, inventory *cdkutil.Inventory) {
	k := identities[0]
	// CDK already maps a node group's role, but includes the IAM path in the ARN and supports only Linux.
	mappedByCDK := len(inventory.ListWithRole(k.cluster, cdkutil.NodeGroup, k.roleKey())) > 0 &&
		k.os == OSLinux && k.stack.FinalView().RolePath(k.role) == "/"
	if !mappedByCDK {
		k.addAWSAuthMapping()
	}
}

// deduplicateAccessEntries keeps one access entry for the role that identities share, because EKS allows only one. In
// order of preference, that is a user-defined entry, the entry that EKS creates for a node group or for Auto Mode's
// built-in pools, or a provisional entry.
func (s *stageState) deduplicateAccessEntries(identities []*KarpenterNodeIdentity, inventory *cdkutil.Inventory) {
	cluster, roleKey := identities[0].cluster, identities[0].roleKey()
	userEntries := inventory.ListWithRole(cluster, cdkutil.AccessEntry, roleKey)
	nodeGroups := inventory.ListWithRole(cluster, cdkutil.NodeGroup, roleKey)
	anyRequests := func(access ClusterAccess) bool {
		return slices.ContainsFunc(identities, func(k *KarpenterNodeIdentity) bool { return k.access == access })
	}

	var kept cdkutil.ClusterResource
	switch {
	case len(userEntries) > 0:
		kept = userEntries[0]
	case identities[0].hasBuiltInRole():
	case anyRequests(ClusterAccessNodeGroup) && (anyRequests(ClusterAccessOwnEntry) || len(nodeGroups) == 0):
		identities[0].rejectNodeGroupAccess(len(nodeGroups) > 0)
	case len(nodeGroups) > 0 && !anyRequests(ClusterAccessOwnEntry):
		kept = nodeGroups[0]
	default:
		if owner := selectEntryOwner(identities, inventory); owner != nil {
			owner.entryID.Resolve()
			owner.addNodeGroupDependencies(nodeGroups)
			kept = cdkutil.ClusterResource{Resource: owner.entry, Stack: owner.stack}
		}
	}

	isManaged := s.app.provisionalResources[kept.Resource]
	for _, k := range identities {
		if k.entry != nil && k.entry != kept.Resource && inventory.Has(k.entry) {
			inventory.Remove(k.entry)
		}
		if isManaged {
			k.sharedEntry = &kept
		}
		if isManaged || kept.Stack == k.stack {
			k.prerequisites.resources = append(k.prerequisites.resources, kept.Resource)
		}
	}
}

// selectEntryOwner returns the identity that keeps its access entry, or nil if the user removed all entries. It
// selects the stack that is deployed first, and breaks ties by stack path.
func selectEntryOwner(identities []*KarpenterNodeIdentity, inventory *cdkutil.Inventory) *KarpenterNodeIdentity {
	candidates := slices.DeleteFunc(slices.Clone(identities), func(k *KarpenterNodeIdentity) bool {
		return k.entry == nil || !inventory.Has(k.entry)
	})
	switch len(candidates) {
	case 0:
		return nil
	case 1:
		return candidates[0]
	}
	slices.SortStableFunc(candidates, func(a, b *KarpenterNodeIdentity) int { return cmp.Compare(a.stack.Path(), b.stack.Path()) })
	earliest := slices.IndexFunc(candidates, func(k *KarpenterNodeIdentity) bool {
		return !slices.ContainsFunc(candidates, func(other *KarpenterNodeIdentity) bool { return k.stack.IsDeployedAfter(other.stack) })
	})
	owner := candidates[max(earliest, 0)]
	// The entries in one stack have the same logical id. Prefer an unconditional one, which is always deployed.
	for _, k := range candidates {
		if k.stack == owner.stack && k.entry.CfnOptions().Condition() == nil {
			return k
		}
	}
	return owner
}

// retainSharedEntries retains the access entry of a brought role that identities in several stacks have. No guard
// sees the deletion of the entry's stack, or of its last identity, which would lock out the nodes of the other stacks.
func (s *stageState) retainSharedEntries() {
	withExistingRole := slices.DeleteFunc(slices.Clone(s.nodeIdentities), func(k *KarpenterNodeIdentity) bool { return k.isRoleCreated || k.cluster == nil })
	getGroupKey := func(k *KarpenterNodeIdentity) (*cdkutil.Cluster, string) { return k.cluster, k.roleKey() }
	for _, identities := range groupByCluster(withExistingRole, getGroupKey) {
		if !slices.ContainsFunc(identities, func(k *KarpenterNodeIdentity) bool { return k.stack.TopLevel() != identities[0].stack.TopLevel() }) {
			continue
		}
		for _, k := range identities {
			if k.sharedEntry != nil && k.sharedEntry.Resource == k.entry && k.entry.CfnOptions().DeletionPolicy() == "" {
				core.ApplyRemovalPolicy(k.entry, awscdk.RemovalPolicy_RETAIN_ON_UPDATE_OR_DELETE)
			}
		}
	}
}
