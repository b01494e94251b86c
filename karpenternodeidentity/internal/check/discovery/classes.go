package discovery

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// assignClasses assigns each node class to the installation that reconciles it, and returns the unassigned classes.
// ambiguous is the subset that may belong to a controller whose role is in the input.
func (d *Discovery) assignClasses(installations []*Installation) (unassigned, ambiguous []*model.NodeClass) {
	type controllerRolePair struct {
		controller *Installation
		role       string
	}
	declaredRoles, passableRoles := map[controllerRolePair]bool{}, map[controllerRolePair]bool{}
	var byCluster model.Index[string, *Installation]
	for _, inst := range installations {
		byCluster.Add(anyCluster, inst)
		byCluster.Add(inst.HostClusterName, inst)
		for _, identity := range inst.NodeMetadata {
			declaredRoles[controllerRolePair{inst, identity.Role.Name}] = true
		}
		for _, arn := range inst.Policies().FindAllowedResources(model.PassRole) {
			passableRoles[controllerRolePair{inst, iam.BaseName(arn)}] = true
		}
	}
	filesWithClasses := map[string]bool{}
	for _, class := range d.model.Classes {
		filesWithClasses[class.File] = true
	}
	for _, class := range d.model.Classes {
		isSameKind := func(inst *Installation) bool { return inst.AutoMode == class.AutoMode }
		candidates := byCluster.FindNearest(cmp.Or(class.Cluster, anyCluster), class.Source, model.SameStack, func(inst *Installation) bool {
			return isSameKind(inst) && class.MayShareEnvironment(inst.Source)
		})
		if len(candidates) == 0 && !d.flags.ConstructsOnly {
			candidates = model.Filter(installations, func(inst *Installation) bool {
				return isSameKind(inst) && symbolic.MayEqual(class.Cluster, inst.HostClusterName)
			})
		}
		hasClassRoleIn := func(set map[controllerRolePair]bool) func(*Installation) bool {
			return func(inst *Installation) bool {
				return class.Role != nil && set[controllerRolePair{inst, class.Role.Name}]
			}
		}
		if declaring := model.Filter(candidates, hasClassRoleIn(declaredRoles)); len(declaring) > 0 {
			candidates = declaring[:1]
		} else if d.flags.ConstructsOnly {
			candidates = model.Filter(candidates, func(inst *Installation) bool { return inst.Metadata != nil })
		}
		candidates = narrowCandidates(candidates,
			func(inst *Installation) bool {
				return (inst.problem != nil) == strings.HasSuffix(class.APIVersion, "/v1beta1")
			},
			func(inst *Installation) bool { return selectsByClusterTag(class, inst.ClusterName) },
			func(inst *Installation) bool { return inst.File == class.File },
			func(inst *Installation) bool { return !inst.Complete || !filesWithClasses[inst.File] },
			func(inst *Installation) bool { return inst.Role.Origin != model.Synthetic || !inst.Complete },
			hasClassRoleIn(passableRoles), newNearestDirectoryFilter(candidates, class.Source), (*Installation).HasKnownRole, (*Installation).hasConcreteRole,
			func(inst *Installation) bool { return inst.Complete == class.Complete })
		switch {
		case len(candidates) == 1 && candidates[0].problem == nil:
			candidates[0].Classes = append(candidates[0].Classes, class)
		case len(candidates) > 1 && slices.ContainsFunc(candidates, (*Installation).HasKnownRole), d.flags.ConstructsOnly:
			unassigned, ambiguous = append(unassigned, class), append(ambiguous, class)
		default:
			unassigned = append(unassigned, class)
		}
	}
	return unassigned, ambiguous
}

// groupUnassignedObjects returns role-less installations for classes, so that they are still partially checked. If
// there would be no installation at all, it returns one for the pools or overlays.
func (d *Discovery) groupUnassignedObjects(classes []*model.NodeClass, hasOtherInstallations bool) []*Installation {
	type key struct {
		cluster  string
		autoMode bool
	}
	var found []*Installation
	byKey := map[key]*Installation{}
	findOrAdd := func(object *model.Object, autoMode bool) *Installation {
		k := key{object.Cluster, autoMode}
		if byKey[k] == nil {
			inst := newInstallationWithoutRole(object.Source)
			inst.HostClusterName, inst.AutoMode = k.cluster, k.autoMode
			byKey[k], found = inst, append(found, inst)
		}
		return byKey[k]
	}
	for _, class := range classes {
		inst := findOrAdd(class.Object, class.AutoMode)
		inst.Classes = append(inst.Classes, class)
	}
	switch pool := model.First(d.model.Pools); {
	case hasOtherInstallations || len(found) > 0:
	case pool != nil:
		findOrAdd(pool.Object, pool.AutoMode)
	case len(d.model.Overlays) > 0:
		findOrAdd(d.model.Overlays[0], false)
	}
	return found
}

// selectsByClusterTag reports whether class selects subnets or security groups by a tag that names cluster.
func selectsByClusterTag(class *model.NodeClass, cluster string) bool {
	terms := slices.Concat(document.GetList(class.Spec["subnetSelectorTerms"]), document.GetList(class.Spec["securityGroupSelectorTerms"]))
	return slices.ContainsFunc(terms, func(term any) bool {
		return document.GetString(term, "tags", "karpenter.sh/discovery") == cluster || document.GetString(term, "tags", "aws:eks:cluster-name") == cluster ||
			document.Get(term, "tags", "kubernetes.io/cluster/"+cluster) != nil
	})
}
