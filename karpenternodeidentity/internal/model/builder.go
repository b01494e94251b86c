package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/sliceutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// A Builder constructs a [Model]. Add roles, policies, instance profiles and queues with its methods, which index them
// immediately. Append all other entities directly to the model's slices.
type Builder struct {
	*Model
	// ValuesFiles and ChartFiles are standalone Helm files that are not yet assigned to a release.
	ValuesFiles []ValuesLayer
	ChartFiles  []*Chart
	// AssignedValuesFiles is the set of sources of the values files that have been assigned.
	AssignedValuesFiles map[Source]bool

	// overridesByARN maps a managed policy ARN to the document that the user provided for it.
	overridesByARN map[string]*Policy
	// overridesByKey indexes the same documents by makePolicyKey.
	overridesByKey map[string]Policies
	// overrideCopies caches a copy of an override for each ARN under which a role references it.
	overrideCopies map[string]*Policy
	// clusterRoleARNs stores each cluster's role ARN until Finish, when all roles are defined.
	clusterRoleARNs map[*Cluster]string
}

// NewBuilder returns a builder with an empty model.
func NewBuilder(overrides partition.Overrides) *Builder {
	return &Builder{
		Model:               &Model{Overrides: overrides, KeyAliases: map[string]string{}, UsedPolicyOverrides: map[string]bool{}},
		AssignedValuesFiles: map[Source]bool{}, clusterRoleARNs: map[*Cluster]string{},
		overridesByARN: map[string]*Policy{}, overridesByKey: map[string]Policies{}, overrideCopies: map[string]*Policy{},
	}
}

// AddInputError records that the input at source is malformed, and returns the new record.
func (b *Builder) AddInputError(source Source, err error) *InputError {
	problem := &InputError{Source: source, Err: fmt.Errorf("%s: %w", source, err), MayAffectKarpenter: true}
	b.InputErrors = append(b.InputErrors, problem)
	return problem
}

// AddRole adds and indexes r, and returns it.
func (b *Builder) AddRole(r *Role) *Role {
	b.Roles = append(b.Roles, r)
	b.roles.Add(strings.ToLower(r.Name), r)
	b.indexRoleByARN(r)
	return r
}

// indexRoleByARN also indexes r by the last segment of its ARN if that differs from r.Name, as with an unresolved ARN.
func (b *Builder) indexRoleByARN(r *Role) {
	if nameInARN := iam.BaseName(r.ARN); nameInARN != "" && !strings.EqualFold(nameInARN, r.Name) {
		b.roles.Add(strings.ToLower(nameInARN), r)
	}
}

// FindOrImportRole is like [Model.FindRole], but adds an imported role if there is no match.
func (b *Builder) FindOrImportRole(name, arn string, from Source) *Role {
	r := b.FindRole(name, arn, from)
	if r == nil {
		return b.AddRole(NewImportedRole(name, arn, from))
	}
	if r.ARN == "" && arn != "" {
		r.ARN = arn
		b.indexRoleByARN(r)
	}
	return r
}

// AddProfile adds and indexes an instance profile.
func (b *Builder) AddProfile(p *InstanceProfile) {
	b.Profiles = append(b.Profiles, p)
	b.profiles.Add(strings.ToLower(p.Name), p)
}

// AddPolicy adds a managed policy or, if arn is empty, a standalone policy document.
func (b *Builder) AddPolicy(arn string, p *Policy) {
	p.ARN = arn
	b.Policies = append(b.Policies, p)
	if arn != "" {
		b.policies.Add(strings.ToLower(makePolicyKey(arn)), p)
	}
}

// OverridePolicy sets p as the document of the managed policy arn. It overrides any definition in the input.
func (b *Builder) OverridePolicy(arn string, p *Policy) {
	p.ARN = arn
	b.overridesByARN[arn] = p
	b.overridesByKey[makePolicyKey(arn)] = append(b.overridesByKey[makePolicyKey(arn)], p)
}

// AddQueue adds and indexes an SQS queue.
func (b *Builder) AddQueue(q *Queue) {
	b.Queues = append(b.Queues, q)
	b.queuesByName.Add(q.Name, q)
	b.queuesByARN.Add(q.ARN, q)
}

// AddAddon adds an add-on. For the VPC CNI with hasRole set, it also adds the service account binding.
func (b *Builder) AddAddon(addon *Addon, hasRole bool) {
	addon.MayHaveRole = addon.MayHaveRole || hasRole
	b.Addons = append(b.Addons, addon)
	if addon.Name == "vpc-cni" && hasRole {
		b.Bindings = append(b.Bindings, &ServiceAccountBinding{
			Source: addon.Source, Cluster: addon.Cluster, Namespace: "kube-system", ServiceAccount: CNIServiceAccount,
		})
	}
}

// Finish resolves references between entities, builds the indexes and returns the model. The builder must not be used again.
func (b *Builder) Finish() *Model {
	for _, p := range b.Profiles {
		if p.Role == nil && p.RoleName != "" {
			p.Role = b.FindOrImportRole(p.RoleName, "", p.Source)
		}
	}
	for _, class := range b.Classes {
		b.linkClass(class)
	}
	for _, c := range b.Clusters {
		if arn := b.clusterRoleARNs[c]; arn != "" {
			c.Role = b.FindOrImportRole("", arn, c.Source)
		}
	}
	for _, r := range b.Roles {
		b.attachPolicies(r)
	}
	b.markAmbiguousLabels()
	b.buildIndexes()
	return b.Model
}

// markAmbiguousLabels marks roles in different stacks that are labelled with the same logical id.
func (b *Builder) markAmbiguousLabels() {
	byLabel := map[string][]*Role{}
	for _, r := range b.Roles {
		if r.Path() != "" && r.Label() == r.LogicalID {
			byLabel[r.LogicalID] = append(byLabel[r.LogicalID], r)
		}
	}
	for _, roles := range byLabel {
		for _, r := range roles {
			r.isLabelAmbiguous = len(roles) > 1
		}
	}
}

func (b *Builder) linkClass(class *NodeClass) {
	class.Profile = b.FindProfile(iam.BaseName(strings.TrimSpace(class.Field("instanceProfile"))), class.Source)
	if name := strings.TrimSpace(class.Field("role")); name != "" {
		class.Role = b.FindOrImportRole(iam.BaseName(name), "", class.Source)
	} else if class.Profile != nil {
		class.Role = class.Profile.Role
	}
}

// linkPools assigns each pool to the nearest classes that match its nodeClassRef. A class can get pools from several stacks.
func (b *Builder) linkPools() {
	var classes Index[string, *NodeClass]
	for _, class := range b.Classes {
		classes.Add(class.Name, class)
	}
	b.poolsByClass = map[*NodeClass][]*NodePool{}
	for _, pool := range b.Pools {
		onCluster := func(class *NodeClass) bool {
			return class.AutoMode == pool.AutoMode && MayShareCluster(pool.Cluster, pool.Source, class.Cluster, class.Source)
		}
		for _, class := range classes.FindNearestAndStandalone(pool.Class, pool.Source, SameStack, onCluster) {
			b.poolsByClass[class] = append(b.poolsByClass[class], pool)
		}
	}
}

func (b *Builder) attachPolicies(r *Role) {
	attached := map[*Policy]bool{}
	for _, arn := range r.ManagedARNs {
		if p := b.resolveManagedPolicy(arn, r.Source); !attached[p] {
			attached[p] = true
			r.Managed = append(r.Managed, p)
		}
	}
	if r.BoundaryARN != "" {
		r.Boundary = b.resolveManagedPolicy(r.BoundaryARN, r.Source)
	}
}

// resolveManagedPolicy marks the managed policy arn as attached and returns its document. If the input does not define
// it, it adds the built-in copy of an AWS managed policy, or an unreadable placeholder.
func (b *Builder) resolveManagedPolicy(arn string, from Source) *Policy {
	p := b.FindPolicy(arn, from)
	if p != nil {
		p.Attached = true
	}
	if override := b.findPolicyOverride(arn); override != nil {
		return b.copyPolicyOverride(arn, override)
	}
	if p == nil {
		p = &Policy{Source: from.WithAccountFromARN(arn), Policy: permissions.ApproximateManagedPolicy(arn), Attached: true}
		b.AddPolicy(arn, p)
	}
	return p
}

// findPolicyOverride returns the user-provided document for arn, which may contain symbols. It returns nil if there is
// no unique match.
func (b *Builder) findPolicyOverride(arn string) *Policy {
	if p := cmp.Or(b.overridesByARN[arn], b.overridesByARN[symbolic.FormatSymbols(arn)]); p != nil {
		return p
	}
	found := Filter(b.overridesByKey[makePolicyKey(arn)], func(p *Policy) bool { return symbolic.MayEqual(p.ARN, arn) })
	if len(found) != 1 {
		return nil
	}
	return found[0]
}

func (b *Builder) copyPolicyOverride(arn string, override *Policy) *Policy {
	b.UsedPolicyOverrides[override.ARN] = true
	if b.overrideCopies[arn] == nil {
		p := *override
		p.Source, p.Name, p.ARN = override.WithAccountFromARN(arn), iam.BaseName(arn), arn
		b.overrideCopies[arn] = &p
	}
	return b.overrideCopies[arn]
}

func (b *Builder) buildIndexes() {
	b.objectsWithStatus = Filter(b.Objects, func(o *Object) bool { return o.Body["status"] != nil })
	for _, r := range b.Roles {
		if r.Origin == Deployed && !slices.Contains(b.snapshotAccounts, r.Env.Account) {
			b.snapshotAccounts = append(b.snapshotAccounts, r.Env.Account)
		}
	}
	for _, c := range b.Clusters {
		b.clusters.Add(c.Name, c)
		b.clustersByIssuer.Add(c.Issuer, c)
	}
	for _, addon := range b.Addons {
		b.addons.Add(cmp.Or(symbolic.KeepLiteral(addon.Name), wildcardKey), addon)
	}
	for _, listing := range b.Inventories {
		b.inventories.Add(listing.Kind, listing)
	}
	for _, g := range b.NodeGroups {
		b.nodeGroups.Add(g.Cluster, g)
	}
	for _, p := range b.FargateProfiles {
		b.fargateProfiles.Add(p.Cluster, p)
	}
	for _, a := range b.ClusterAccesses {
		suffix, known := symbolic.FindSuffixKey(a.RoleARN)
		if !known {
			suffix = wildcardSuffix
		}
		b.accessesByRoleSuffix.Add(suffix, a)
		b.accesses.Add(accessKey{strings.ToLower(iam.BaseName(a.RoleARN)), a.Cluster}, a)
	}
	for _, binding := range b.Bindings {
		b.bindingsByRole.Add(binding.Role, binding)
		b.bindingsByServiceAccount.Add(binding.ServiceAccount, binding)
	}
	b.linkPools()
	for _, r := range b.EventRules {
		for _, target := range sliceutil.SortedUnique(r.Targets) {
			b.eventRulesByTarget.Add(target, r)
		}
		if slices.ContainsFunc(r.Targets, symbolic.ContainsOpaque) {
			b.eventRulesByTarget.Add(wildcardKey, r)
		}
	}
	for _, k := range b.Keys {
		b.keys.Add(k.ARN, k)
	}
}
