package discovery

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// findControllers returns an installation for each controller implied by a role, policy, release or cluster in the input.
func (d *Discovery) findControllers() ([]*Installation, error) {
	var found, referencedOnly []*Installation
	for _, identity := range d.model.ControllerMetadata {
		found = append(found, &Installation{Source: identity.Source, Role: identity.Role, Metadata: identity, HostClusterName: identity.Cluster})
	}
	if d.flags.ConstructsOnly {
		d.explicitRole, _ = d.findRoleByIdentifier("--controller-role", d.flags.ControllerRole) // At synth, the role may be in another stack.
		found = d.filterByFlags(d.assignNodeIdentities(found))
		d.assignReleases(found)
		return append(found, d.findAutoModeInstallations()...), nil
	}
	if err := d.resolveExplicitRole(); err != nil {
		return nil, err
	}
	autoModeInstallations := d.findAutoModeInstallations()
	switch hasExplicitRole := func(inst *Installation) bool { return inst.Role == d.explicitRole }; {
	case d.explicitRole == nil:
		found, referencedOnly = d.addReleaseControllers(found)
		found = append(found, d.inferControllers(found, len(referencedOnly) > 0)...)
	case len(autoModeInstallations) > 0:
		return autoModeInstallations, nil
	case !slices.ContainsFunc(found, hasExplicitRole):
		found = append(found, &Installation{Source: d.explicitRole.Source, Role: d.explicitRole})
	}
	found = d.assignUnattachedPolicies(d.filterByFlags(d.assignNodeIdentities(found)), d.filterByFlags(referencedOnly))
	if len(found) == 0 {
		karpenterRoles := model.Filter(d.model.Roles, func(r *model.Role) bool {
			return containsKarpenter(r.Name + strings.Join(r.ManagedARNs, " "))
		})
		if err := cmp.Or(d.findPolicyParseError(), d.checkSnapshotHasPolicies(karpenterRoles)); err != nil {
			return nil, err
		}
	}
	if len(found) == 1 && len(found[0].AssignedPolicies) == 0 {
		if err := d.checkSnapshotHasPolicies([]*model.Role{found[0].Role}); err != nil {
			return nil, err
		}
	}
	found = append(found, d.groupUnassignedReleases(d.assignReleases(found))...)
	d.policyOnlyControllers = model.Filter(found, func(inst *Installation) bool { return inst.Role.Origin == model.Synthetic })
	return d.filterByFlags(append(found, autoModeInstallations...)), nil
}

// resolveExplicitRole resolves --controller-role. A role missing from the input is treated as imported, unless the
// value may be a typo: it is not an ARN, and the input defines other roles.
func (d *Discovery) resolveExplicitRole() (err error) {
	identifier := strings.TrimSpace(d.flags.ControllerRole)
	if identifier == "" {
		return nil
	}
	d.explicitRole, err = d.findRoleByIdentifier("--controller-role", identifier)
	_, isARN := iam.ParseARN(identifier)
	definesRoles := slices.ContainsFunc(d.model.Roles, func(r *model.Role) bool { return r.Origin != model.Imported })
	if !errors.Is(err, errRoleNotFound) || definesRoles && !isARN {
		return err
	}
	source := model.Source{File: "--controller-role", Env: d.model.Overrides.ResolveEnv("", "")}
	d.explicitRole = model.NewImportedRole(identifier, "", source)
	if isARN {
		d.explicitRole = model.NewImportedRole("", identifier, source)
	}
	return nil
}

// newNothingToCheckError returns [ErrNothingToCheck], wrapped with the probable cause if there is one.
func (d *Discovery) newNothingToCheckError() error {
	if problem := model.First(d.model.InputErrors); problem != nil {
		return fmt.Errorf("%w; part of the input could not be read: %w", ErrNothingToCheck, problem.Err)
	}
	for _, s := range d.model.Snapshots {
		if s.HasRoles && !s.HasPolicies {
			return fmt.Errorf("%w; snapshot %s contains no managed policies, probably because it was created with --filter Role", ErrNothingToCheck, s.File)
		}
	}
	return ErrNothingToCheck
}

// assignNodeIdentities assigns each node identity to its controller's installation, adding the installation if it is
// not in found.
func (d *Discovery) assignNodeIdentities(found []*Installation) []*Installation {
	var byRole model.Index[*model.Role, *Installation]
	for _, inst := range found {
		byRole.Add(inst.Role, inst)
	}
	for _, identity := range d.model.NodeMetadata {
		if identity.Raw.AutoMode {
			continue
		}
		inst := model.First(byRole.FindNearest(identity.Controller, identity.Source, model.SameStack, func(inst *Installation) bool {
			return identity.Cluster == "" || inst.HostClusterName == "" || symbolic.MayEqual(inst.HostClusterName, identity.Cluster)
		}))
		if inst == nil {
			inst = &Installation{Source: identity.Source, Role: identity.Controller}
			found = append(found, inst)
			byRole.Add(inst.Role, inst)
		}
		inst.HostClusterName = cmp.Or(inst.HostClusterName, identity.Cluster)
		inst.NodeMetadata = append(inst.NodeMetadata, identity)
	}
	return found
}

// addReleaseControllers adds an installation for each role that a release runs as. It returns roles that a standalone
// file only references separately, so that they do not displace a controller whose policies are in the input.
func (d *Discovery) addReleaseControllers(fromMetadata []*Installation) (found, referencedOnly []*Installation) {
	found = fromMetadata
	knownRoles, knownClusters := map[*model.Role]bool{}, map[string]bool{}
	for _, inst := range fromMetadata {
		knownRoles[inst.Role], knownClusters[inst.HostClusterName] = true, true
	}
	seen := map[*model.Role]bool{}
	for _, r := range d.model.Releases {
		b := cmp.Or(model.First(d.findReleaseBindings(r)), model.First(d.model.FindReleaseBindings(r))) // settings.clusterName may be wrong.
		if b == nil || knownClusters[cmp.Or(r.Cluster, r.ClusterName())] || knownRoles[b.Role] || !r.Complete && seen[b.Role] {
			continue
		}
		seen[b.Role] = true
		inst := &Installation{Source: b.Role.Source, Role: b.Role, Release: r}
		if !r.Complete && b.Role.IsNameOnly() {
			referencedOnly = append(referencedOnly, inst)
		} else {
			found = append(found, inst)
		}
	}
	return found, referencedOnly
}

// inferControllers returns installations for the probable controller roles that no installation in known accounts for.
func (d *Discovery) inferControllers(known []*Installation, hasReferencedOnly bool) []*Installation {
	roles, stacks, clusters := map[*model.Role]bool{}, map[*model.Stack]bool{}, map[string]bool{}
	for _, inst := range known {
		roles[inst.Role], stacks[inst.Stack] = true, inst.Complete
		for _, name := range collectClusterNames(inst) {
			clusters[name] = true
		}
	}
	for _, c := range d.model.Clusters { // Another controller role in the stack of a known controller's cluster is treated as obsolete.
		stacks[c.Stack] = stacks[c.Stack] || c.Complete && clusters[c.Name]
	}
	var planned, others []*Installation
	for _, r := range d.inferControllerRoles() {
		inst := &Installation{Source: r.Source, Role: r}
		switch isKnown := func(name string) bool { return clusters[name] }; {
		case roles[r], (len(known) > 0 || hasReferencedOnly) && r.IsNameOnly():
		case stacks[r.Stack], slices.ContainsFunc(collectClusterNames(inst), isKnown):
			d.excludedRoles = append(d.excludedRoles, r)
		case r.Complete:
			planned = append(planned, inst)
		default:
			others = append(others, inst)
		}
	}
	return append(planned, d.filterByReferencedClusters(others, known)...)
}

// filterByReferencedClusters returns the candidates whose cluster the input files reference, as an account may have
// many clusters. It adds the others to excludedRoles.
func (d *Discovery) filterByReferencedClusters(candidates, known []*Installation) []*Installation {
	var clusters []string
	for _, r := range d.partialReleases {
		clusters = append(clusters, r.ClusterName())
	}
	for _, c := range d.model.Clusters {
		clusters = append(clusters, c.Name)
	}
	isReferenced := func(inst *Installation) bool {
		return compareClusterNames(collectClusterNames(inst), clusters) == symbolic.Yes
	}
	selected := model.Filter(candidates, isReferenced)
	hasDeployedController := slices.ContainsFunc(known, func(inst *Installation) bool { return inst.Role.Origin == model.Deployed })
	if d.flags.Cluster != "" || len(selected) == 0 && !hasDeployedController {
		return candidates
	}
	for _, inst := range candidates {
		if !slices.Contains(selected, inst) {
			d.excludedRoles = append(d.excludedRoles, inst.Role)
		}
	}
	return selected
}

// inferControllerRoles returns the roles with a controller policy. In a stack or account without such a role, it
// returns the roles that are bound to, or trust, a service account named "karpenter".
func (d *Discovery) inferControllerRoles() []*model.Role {
	byPolicy := model.Filter(d.model.Roles, func(r *model.Role) bool { return isControllerPolicy(r.Name+r.LogicalID, r.Policies()...) })
	stacksWithController := map[*model.Stack]bool{}
	for _, r := range byPolicy {
		stacksWithController[r.Stack] = true
	}
	isKarpenterBinding := func(b *model.ServiceAccountBinding) bool { return b.ServiceAccount == karpenter.ChartName }
	hasKarpenterSubject := func(c iam.Condition) bool {
		return slices.ContainsFunc(c.Values, func(subject string) bool { return strings.HasSuffix(subject, ":"+karpenter.ChartName) })
	}
	return append(byPolicy, model.Filter(d.model.Roles, func(r *model.Role) bool {
		if stacksWithController[r.Stack] || len(byPolicy) > 0 && r.IsNameOnly() {
			return false
		}
		return slices.ContainsFunc(d.model.FindRoleBindings(r), isKarpenterBinding) ||
			r.Trust != nil && hasCondition(r.Trust.Statements, hasKarpenterSubject)
	})...)
}

// findPolicyParseError returns the first policy parse error, which may explain why no controller was found.
func (d *Discovery) findPolicyParseError() error {
	policies := model.Policies(slices.Clone(d.model.Policies))
	for _, r := range d.model.Roles {
		policies = append(policies, r.Inline...)
	}
	return policies.FindParseError()
}
