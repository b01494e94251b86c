package discovery

import (
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// narrowCandidates applies filters in order, skipping any filter that no candidate passes. List the strongest filter
// first, so that adding an installation to the input reassigns an entity only if it is a better match.
func narrowCandidates(candidates []*Installation, filters ...func(*Installation) bool) []*Installation {
	for _, filter := range filters {
		if len(candidates) < 2 {
			break
		}
		if matching := model.Filter(candidates, filter); len(matching) > 0 {
			candidates = matching
		}
	}
	return candidates
}

// HasKnownRole reports whether the input contains the controller role, or at least policies for it.
func (inst *Installation) HasKnownRole() bool { return inst.Role.Origin != model.Absent }

// hasConcreteRole reports whether the controller role is an actual role and not a placeholder.
func (inst *Installation) hasConcreteRole() bool {
	return inst.HasKnownRole() && inst.Role.Origin != model.Synthetic
}

func (inst *Installation) isPartial() bool { return !inst.Complete }

// newNearestDirectoryFilter returns a filter for the candidates that share the longest directory prefix with source.
// It rejects all candidates unless source was found by a directory scan.
func newNearestDirectoryFilter(candidates []*Installation, source model.Source) func(*Installation) bool {
	commonDepth := func(inst *Installation) int {
		depth := countCommonDirectories(inst.File, source.File)
		if inst.Release != nil {
			depth = max(depth, countCommonDirectories(inst.Release.File, source.File))
		}
		return depth
	}
	maxDepth := sync.OnceValue(func() (depth int) {
		for _, inst := range candidates {
			depth = max(depth, commonDepth(inst))
		}
		return depth
	})
	return func(inst *Installation) bool { return source.FromDirectory && commonDepth(inst) == maxDepth() }
}

func countCommonDirectories(file, other string) (count int) {
	dirs := strings.Split(filepath.Dir(file), string(filepath.Separator))
	otherDirs := strings.Split(filepath.Dir(other), string(filepath.Separator))
	for count < min(len(dirs), len(otherDirs)) && dirs[count] == otherDirs[count] {
		count++
	}
	return count
}

// collectClusterNames returns the cluster names in the policies, construct metadata and Helm release of inst.
func collectClusterNames(inst *Installation) []string {
	names := append(inferClusterNames(inst.Policies()), inst.HostClusterName)
	if inst.Release != nil {
		names = append(names, inst.Release.ClusterName())
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// compareClusterNames reports whether names and others have a cluster name in common. If either is empty, the result
// is Maybe.
func compareClusterNames(names, others []string) symbolic.Truth {
	if len(names) == 0 || len(others) == 0 {
		return symbolic.Maybe
	}
	return symbolic.Any(names, func(name string) symbolic.Truth {
		return symbolic.Any(others, func(other string) symbolic.Truth { return symbolic.Equal(name, other) })
	})
}

// filterByFlags returns the installations that match --controller-role and that best match --cluster.
func (d *Discovery) filterByFlags(installations []*Installation) []*Installation {
	if d.explicitRole != nil {
		installations = model.Filter(installations, func(inst *Installation) bool { return inst.Role == d.explicitRole })
	}
	if d.flags.Cluster == "" {
		return installations
	}
	matchesCluster := func(expected symbolic.Truth) func(*Installation) bool {
		return func(inst *Installation) bool {
			return compareClusterNames(collectClusterNames(inst), []string{d.flags.Cluster}) == expected
		}
	}
	return narrowCandidates(installations, matchesCluster(symbolic.Yes), matchesCluster(symbolic.Maybe))
}

// newInstallationWithoutRole returns an installation at source whose controller role is missing from the input.
func newInstallationWithoutRole(source model.Source) *Installation {
	return &Installation{Source: source, Role: &model.Role{Source: source, Origin: model.Absent, Name: symbolic.NewSegment("controller-role", "")}}
}
