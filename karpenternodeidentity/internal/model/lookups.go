package model

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// indexes make the cost of a lookup independent of the input size.
type indexes struct {
	roles    Index[string, *Role]
	policies Index[string, *Policy]
	profiles Index[string, *InstanceProfile]

	clusters                 Index[string, *Cluster]
	addons                   Index[string, *Addon]
	inventories              Index[InventoryKind, *Inventory]
	clustersByIssuer         Index[string, *Cluster]
	nodeGroups               Index[string, *NodeGroup]
	fargateProfiles          Index[string, *FargateProfile]
	accesses                 Index[accessKey, *ClusterAccess]
	bindingsByRole           Index[*Role, *ServiceAccountBinding]
	bindingsByServiceAccount Index[string, *ServiceAccountBinding]
	poolsByClass             map[*NodeClass][]*NodePool

	queuesByName, queuesByARN Index[string, *Queue]
	// eventRulesByTarget is keyed by target ARN. A rule with an unresolved target is also stored under wildcardKey.
	eventRulesByTarget Index[string, *EventRule]
	keys               Index[string, *KMSKey]

	objectsWithStatus []*Object
	// accessesByRoleSuffix is keyed by the [symbolic.FindSuffixKey] of the role ARN, or by wildcardSuffix if that is unknown.
	accessesByRoleSuffix Index[string, *ClusterAccess]

	snapshotAccounts []string
}

type accessKey struct{ role, cluster string }

const wildcardKey = "*"

func matchAll[T any](T) bool { return true }

// FindRole returns the role that matches arn or, failing that, name. Either may be empty. It returns nil if the input
// neither defines nor references the role.
func (m *Model) FindRole(name, arn string, from Source) *Role {
	name, from = resolveRoleName(name, arn, from), from.WithAccountFromARN(arn)
	return cmp.Or(First(findByName(&m.roles, iam.BaseName(arn), from)), First(findByName(&m.roles, name, from)))
}

func resolveRoleName(name, arn string, from Source) string {
	if name == "" && symbolic.IsSymbol(arn) && from.Stack != nil {
		return from.Stack.DeriveRoleName(arn)
	}
	return name
}

// NewImportedRole returns a role known only by name or arn. It does not add the role to a model.
func NewImportedRole(name, arn string, from Source) *Role {
	return &Role{Source: from.WithAccountFromARN(arn), Name: cmp.Or(resolveRoleName(name, arn, from), iam.BaseName(arn)), ARN: arn}
}

// IsMissingFromSnapshot reports whether r is missing from a snapshot that covers its account.
func (m *Model) IsMissingFromSnapshot(r *Role) bool {
	return r.Origin == Imported && !symbolic.ContainsSymbol(r.Name) && slices.ContainsFunc(m.snapshotAccounts, func(account string) bool {
		return symbolic.MayEqual(account, r.Env.Account)
	})
}

// FindProfile returns the nearest instance profile called name, or nil.
func (m *Model) FindProfile(name string, from Source) *InstanceProfile {
	return First(findByName(&m.profiles, name, from))
}

// FindPolicy returns the nearest managed policy that matches arn, or nil.
func (m *Model) FindPolicy(arn string, from Source) *Policy {
	return First(findByName(&m.policies, makePolicyKey(arn), from.WithAccountFromARN(arn)))
}

// makePolicyKey returns the policy name in arn, prefixed with "aws/" for an AWS managed policy.
func makePolicyKey(arn string) string {
	if isAWSManaged(arn) {
		return "aws/" + iam.BaseName(arn)
	}
	return iam.BaseName(arn)
}

// FindCluster returns the nearest cluster called name, or nil.
func (m *Model) FindCluster(name string, from Source) *Cluster {
	return First(m.clusters.FindNearest(name, from, SameStack, func(c *Cluster) bool { return c.MayShareEnvironment(from) }))
}

// FindClusters returns every definition of the cluster called name: from a template, from eksctl and from the EKS API.
func (m *Model) FindClusters(name string, from Source) []*Cluster {
	return m.clusters.FindNearestAndStandalone(name, from, SameStack, func(c *Cluster) bool { return c.MayShareEnvironment(from) })
}

// FindAddons returns the add-ons of cluster that are called name or whose name is unresolved.
func (m *Model) FindAddons(cluster, name string, from Source) []*Addon {
	onCluster := func(a *Addon) bool { return MayShareCluster(a.Cluster, a.Source, cluster, from) }
	exactMatches := m.addons.FindNearestAndStandalone(name, from, SameStack, onCluster)
	return append(exactMatches, m.addons.FindNearestAndStandalone(wildcardKey, from, SameStack, onCluster)...)
}

// FindInventories returns the complete resource lists of kind for cluster.
func (m *Model) FindInventories(kind InventoryKind, cluster string, from Source) []*Inventory {
	return m.inventories.FindNearestAndStandalone(kind, from, SameStack, func(l *Inventory) bool {
		return MayShareCluster(l.Cluster, l.Source, cluster, from)
	})
}

// FindClustersByIssuer returns the clusters whose OIDC issuer is issuer.
func (m *Model) FindClustersByIssuer(issuer string) []*Cluster {
	return m.clustersByIssuer.FindAll(issuer)
}

// FindNodeGroups returns the node groups of cluster, and the instances that may have joined it.
func (m *Model) FindNodeGroups(cluster string, from Source) []*NodeGroup {
	sharesEnvironment := func(g *NodeGroup) bool { return g.MayShareEnvironment(from) }
	groups := m.nodeGroups.FindNearestAndStandalone(cluster, from, SameStage, sharesEnvironment)
	return append(groups, m.nodeGroups.FindNearestAndStandalone("", from, SameStage, sharesEnvironment)...)
}

// FindServiceAccountBindings returns the bindings of the service account called name on cluster, in any namespace.
func (m *Model) FindServiceAccountBindings(name, cluster string, from Source) []*ServiceAccountBinding {
	return m.bindingsByServiceAccount.FindNearestAndStandalone(name, from, SameStack, func(b *ServiceAccountBinding) bool {
		return MayShareCluster(b.Cluster, b.Source, cluster, from)
	})
}

// FindFargateProfiles returns the nearest Fargate profiles of cluster that satisfy matches.
func (m *Model) FindFargateProfiles(cluster string, from Source, matches func(*FargateProfile) bool) []*FargateProfile {
	return m.fargateProfiles.FindNearestAndStandalone(cluster, from, SameStage, func(p *FargateProfile) bool {
		return p.MayShareEnvironment(from) && matches(p)
	})
}

// FindRoleAccess returns the access entries and aws-auth mappings on cluster that definitely refer to r, whose ARN is arn.
func (m *Model) FindRoleAccess(r *Role, arn, cluster string, from Source) []*ClusterAccess {
	matchesRole := func(a *ClusterAccess) bool {
		sameAccount := symbolic.MayEqual(a.WithAccountFromARN(a.RoleARN).Env.Account, r.Env.Account)
		hasSameName := a.RoleARN == arn || strings.EqualFold(iam.BaseName(a.RoleARN), r.Name) && sameAccount
		return hasSameName && a.MayShareEnvironment(from)
	}
	var found []*ClusterAccess
	for _, name := range slices.Compact([]string{strings.ToLower(iam.BaseName(arn)), strings.ToLower(r.Name)}) {
		for _, clusterName := range slices.Compact([]string{cluster, ""}) {
			found = append(found, m.accesses.FindNearestAndStandalone(accessKey{name, clusterName}, from, SameStage, matchesRole)...)
		}
	}
	isStandalone := func(a *ClusterAccess) bool { return a.Stack == nil }
	inStacks := slices.DeleteFunc(slices.Clone(found), isStandalone)
	return append(FindNearest(inStacks, from, SameStage, matchAll), Filter(found, isStandalone)...)
}

// wildcardSuffix is the index key for an unknown suffix. No role name ends in it.
const wildcardSuffix = "*"

// FindAccessCandidates returns a superset of the access entries and mappings, on any cluster, whose role may be called roleName.
func (m *Model) FindAccessCandidates(roleName string) []*ClusterAccess {
	suffix, known := symbolic.FindSuffixKey(roleName)
	if !known {
		return m.ClusterAccesses
	}
	return slices.Concat(m.accessesByRoleSuffix.FindAll(suffix), m.accessesByRoleSuffix.FindAll(wildcardSuffix))
}

// FindRoleBindings returns the service account bindings of r on all clusters.
func (m *Model) FindRoleBindings(r *Role) []*ServiceAccountBinding {
	return m.bindingsByRole.FindAll(r)
}

// FindRoleBindingsOnCluster returns the service account bindings of r on cluster.
func (m *Model) FindRoleBindingsOnCluster(cluster string, r *Role, from Source) []*ServiceAccountBinding {
	return m.bindingsByRole.FindNearestAndStandalone(r, from, SameStage, func(b *ServiceAccountBinding) bool {
		return MayShareCluster(b.Cluster, b.Source, cluster, from)
	})
}

// FindReleaseBindings returns the bindings of the service account of release r.
func (m *Model) FindReleaseBindings(r *Release) []*ServiceAccountBinding {
	bindings := m.bindingsByServiceAccount.FindNearest(r.ServiceAccount, r.Source, SameStack, func(b *ServiceAccountBinding) bool {
		return b.Role != nil && symbolic.MayEqual(b.Namespace, r.Namespace) && MayShareCluster(b.Cluster, b.Source, r.Cluster, r.Source)
	})
	// An IRSA annotation in a standalone file specifies no cluster. If r has one in its own source, file or directory, the
	// others are assumed to belong to releases on other clusters.
	isStandaloneAnnotation := func(b *ServiceAccountBinding) bool { return !b.PodIdentity && !b.Live && !b.Complete }
	for _, belongsToRelease := range []func(*ServiceAccountBinding) bool{
		func(b *ServiceAccountBinding) bool { return b.Source == r.Source },
		func(b *ServiceAccountBinding) bool { return b.File == r.File },
		func(b *ServiceAccountBinding) bool { return filepath.Dir(b.File) == filepath.Dir(r.File) },
	} {
		if slices.ContainsFunc(Filter(bindings, isStandaloneAnnotation), belongsToRelease) {
			return Filter(bindings, func(b *ServiceAccountBinding) bool { return !isStandaloneAnnotation(b) || belongsToRelease(b) })
		}
	}
	return bindings
}

// FindCNIBindings returns the bindings of the VPC CNI's service account on cluster.
func (m *Model) FindCNIBindings(cluster string, from Source) []*ServiceAccountBinding {
	return m.FindServiceAccountBindings(CNIServiceAccount, cluster, from)
}

// CNIHasRole reports whether the VPC CNI on cluster has a dedicated IAM role.
func (m *Model) CNIHasRole(cluster string, from Source) bool {
	return len(m.FindCNIBindings(cluster, from)) > 0
}

// FindPools returns the pools that reference class.
func (m *Model) FindPools(class *NodeClass) []*NodePool { return m.poolsByClass[class] }

// ObjectsWithStatus returns the Kubernetes objects that have a status field.
func (m *Model) ObjectsWithStatus() []*Object { return m.objectsWithStatus }

// FindQueueByARN returns the nearest queue whose ARN is arn, or nil.
func (m *Model) FindQueueByARN(arn string, from Source) *Queue {
	return First(m.queuesByARN.FindNearest(arn, from, SameStack, matchAll))
}

// FindQueueByName returns the nearest queue called name, or nil.
func (m *Model) FindQueueByName(name string, from Source) *Queue {
	return First(m.queuesByName.FindNearest(name, from, SameStack, func(q *Queue) bool { return q.MayShareEnvironment(from) }))
}

// FindEventRulesByTarget returns the EventBridge rules that may target queueARN.
func (m *Model) FindEventRulesByTarget(queueARN string, from Source) []*EventRule {
	routes := m.eventRulesByTarget.FindNearest(queueARN, from, SameStage, matchAll)
	if m.FindQueueByARN(queueARN, from) != nil {
		routes = append(routes, m.eventRulesByTarget.FindNearest(wildcardKey, from, SameStage, func(r *EventRule) bool {
			return !slices.Contains(r.Targets, queueARN) && slices.ContainsFunc(r.Targets, func(arn string) bool {
				return symbolic.ContainsOpaque(arn) && symbolic.MayEqual(arn, queueARN)
			})
		})...)
	}
	return FindNearest(routes, from, SameStage, matchAll)
}

// FindKey returns the nearest KMS key whose ARN is arn, or nil.
func (m *Model) FindKey(arn string, from Source) *KMSKey {
	return First(m.keys.FindNearest(arn, from, SameStack, matchAll))
}
