package discovery

import (
	"cmp"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// assignReleases assigns releases to installations, and returns the unassigned releases. One release may be defined
// more than once: by a stack, by a values file and by its live Deployment.
func (d *Discovery) assignReleases(installations []*Installation) (unassigned []*model.Release) {
	isOnlyController := len(model.Filter(installations, (*Installation).hasConcreteRole)) <= 1
	controllers := model.Filter(installations, func(inst *Installation) bool { return inst.Metadata != nil || !d.flags.ConstructsOnly })
	assigned := map[*model.Release]bool{}
	names := map[*Installation][]string{}
	for _, inst := range controllers {
		names[inst] = append(inferClusterNames(inst.Policies()), inst.HostClusterName)
		if inst.Release == nil || !inst.Release.Complete {
			inst.Release = d.findCompleteRelease(inst, len(installations) == 1 || isOnlyController && inst.hasConcreteRole())
		}
		if inst.Release != nil {
			inst.releases, assigned[inst.Release] = []*model.Release{inst.Release}, true
		}
	}
	// First assign the releases that match a controller's role or cluster. That determines which controllers still lack one.
	hasClusterRelease := map[*Installation]bool{}
	owners := map[*model.Release][]*Installation{}
	for _, r := range d.partialReleases {
		hasRole := func(inst *Installation) bool { return d.runsAs(r, inst.Role) }
		hasCluster := func(inst *Installation) bool {
			return r.ClusterName() != "" && slices.Contains(d.applyClusterFlag(names[inst]), r.ClusterName())
		}
		matching := model.Filter(controllers, func(inst *Installation) bool { return hasRole(inst) || hasCluster(inst) })
		owners[r] = narrowCandidates(matching, hasRole, hasCluster, (*Installation).hasConcreteRole, lacksCompleteRelease)
		for _, inst := range owners[r] {
			hasClusterRelease[inst] = hasClusterRelease[inst] || hasCluster(inst)
		}
	}
	for _, r := range d.partialReleases {
		if len(owners[r]) == 0 {
			owners[r] = d.inferReleaseOwner(r, controllers, hasClusterRelease)
		}
		for _, inst := range owners[r] {
			inst.releases, assigned[r] = append(inst.releases, r), true
		}
	}
	for _, inst := range controllers {
		inst.Release = model.First(inst.releases)
	}
	return model.Filter(d.model.Releases, func(r *model.Release) bool { return !assigned[r] })
}

func lacksCompleteRelease(inst *Installation) bool {
	return inst.Release == nil || !inst.Release.Complete
}

func (d *Discovery) applyClusterFlag(names []string) []string {
	if d.flags.Cluster != "" {
		return []string{d.flags.Cluster}
	}
	return names
}

// findReleaseBindings returns the bindings of r's service account on its target cluster, or else on its
// settings.clusterName.
func (d *Discovery) findReleaseBindings(r *model.Release) []*model.ServiceAccountBinding {
	return model.Filter(d.model.FindReleaseBindings(r), func(b *model.ServiceAccountBinding) bool {
		return model.MayShareCluster(b.Cluster, b.Source, cmp.Or(r.Cluster, r.ClusterName()), r.Source)
	})
}

func (d *Discovery) runsAs(r *model.Release, role *model.Role) bool {
	return slices.ContainsFunc(d.findReleaseBindings(r), func(b *model.ServiceAccountBinding) bool { return b.Role == role })
}

// findCompleteRelease returns the release that a stack deploys for inst, or nil.
func (d *Discovery) findCompleteRelease(inst *Installation, isOnlyController bool) *model.Release {
	cluster := inst.HostClusterName
	if isOnlyController {
		cluster = anyCluster
	}
	candidates := d.completeReleases.FindNearest(cluster, inst.Source, model.SameStack, func(r *model.Release) bool {
		return model.MayShareCluster(r.Cluster, r.Source, inst.HostClusterName, inst.Source)
	})
	if len(candidates) == 0 && inst.HostClusterName == "" { // Fall back to the installation's own stack.
		candidates = d.completeReleases.FindNearest(anyCluster, inst.Source, model.SameStack, func(r *model.Release) bool { return r.Stack == inst.Stack })
	}
	for _, r := range candidates {
		if d.runsAs(r, inst.Role) {
			return r
		}
	}
	if len(candidates) == 1 && !d.runsAsOtherController(candidates[0], inst) {
		return candidates[0]
	}
	return nil
}

// runsAsOtherController reports whether r runs as the role of a second controller identity
// on the cluster of inst, as it does during a migration to a new controller identity.
func (d *Discovery) runsAsOtherController(r *model.Release, inst *Installation) bool {
	return inst.Metadata != nil && slices.ContainsFunc(d.model.ControllerMetadata, func(other *model.ControllerMetadata) bool {
		return other.Role != inst.Role && other.Stack == r.Stack && d.runsAs(r, other.Role)
	})
}

// inferReleaseOwner returns the only probable controller, if any, for a release r that matches no controller's role or
// cluster.
func (d *Discovery) inferReleaseOwner(r *model.Release, controllers []*Installation, hasClusterRelease map[*Installation]bool) []*Installation {
	lacksRelease := func(inst *Installation) bool { return !hasClusterRelease[inst] && lacksCompleteRelease(inst) }
	// Exclude controllers that already have a complete release for a different cluster.
	controllers = model.Filter(controllers, func(inst *Installation) bool {
		return lacksCompleteRelease(inst) || r.Live || r.ClusterName() == "" || symbolic.MayEqual(r.ClusterName(), inst.Release.ClusterName())
	})
	owners := narrowCandidates(controllers, (*Installation).hasConcreteRole, lacksRelease,
		newNearestDirectoryFilter(controllers, r.Source), (*Installation).isPartial)
	// A directory may contain values for many clusters, and --cluster selects among all files.
	isForOtherCluster := symbolic.KeepLiteral(r.ClusterName()) != "" && (r.FromDirectory || d.flags.Cluster != "")
	if len(owners) != 1 || isForOtherCluster && hasClusterRelease[owners[0]] || !d.isVersionAccepted(r) && !lacksRelease(owners[0]) {
		return nil
	}
	return owners
}

// groupUnassignedReleases returns an installation for each cluster that appears only in releases.
func (d *Discovery) groupUnassignedReleases(releases []*model.Release) []*Installation {
	type key struct {
		stack       *model.Stack
		cluster     string
		role        *model.Role
		unsupported bool
	}
	var found []*Installation
	byKey := map[key]*Installation{}
	for _, r := range releases {
		k := key{stack: r.Stack, cluster: cmp.Or(r.Cluster, r.ClusterName()), unsupported: !d.isVersionAccepted(r)}
		if b := model.First(d.findReleaseBindings(r)); b != nil {
			k.role = b.Role
		}
		if byKey[k] == nil {
			inst := newInstallationWithoutRole(r.Source)
			inst.Role, inst.Release = cmp.Or(k.role, inst.Role), r
			byKey[k], found = inst, append(found, inst)
		}
		byKey[k].releases = append(byKey[k].releases, r)
	}
	return found
}

// isVersionAccepted reports whether the version of r is supported, unknown, or overridden by --karpenter-version.
func (d *Discovery) isVersionAccepted(r *model.Release) bool {
	_, err := karpenter.ParseVersion(r.Version)
	return err == nil || symbolic.KeepLiteral(r.Version) == "" || d.flags.KarpenterVersion != ""
}

// splitByRelease returns a copy of controller for each definition of its release, so that each definition is checked.
func splitByRelease(controller *Installation) []*Installation {
	installations := []*Installation{new(*controller)}
	for _, r := range controller.releases {
		if r != controller.Release {
			inst := *controller
			inst.Release = r
			installations = append(installations, &inst)
		}
	}
	return installations
}
