package discovery

import (
	"cmp"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

// findAutoModeInstallations returns an installation for each EKS Auto Mode cluster, with the cluster role as its
// controller role.
func (d *Discovery) findAutoModeInstallations() []*Installation {
	var found []*Installation
	var byCluster model.Index[string, *Installation]
	findOrAdd := func(cluster string, source model.Source, role *model.Role) *Installation {
		isSameInstallation := func(inst *Installation) bool {
			return inst.MayShareEnvironment(source) && inst.Stack.MayShareStage(source.Stack) && (role == nil || inst.Role == role || !inst.HasKnownRole())
		}
		inst := model.First(byCluster.FindNearest(cluster, source, model.SameStack, isSameInstallation))
		if inst == nil {
			inst = newInstallationWithoutRole(source)
			inst.AutoMode, inst.HostClusterName = true, cluster
			found = append(found, inst)
			byCluster.Add(cluster, inst)
		}
		inst.Role = cmp.Or(role, inst.Role)
		return inst
	}
	for _, identity := range d.model.NodeMetadata {
		if identity.Raw.AutoMode {
			inst := findOrAdd(identity.Cluster, identity.Source, identity.Controller)
			inst.NodeMetadata = append(inst.NodeMetadata, identity)
		}
	}
	for _, c := range d.model.Clusters {
		if c.AutoMode && !d.flags.ConstructsOnly {
			findOrAdd(c.Name, c.Source, c.Role)
		}
	}
	if len(found) == 0 && !d.flags.ConstructsOnly {
		if role := d.inferAutoModeClusterRole(); role != nil {
			findOrAdd("", role.Source, role)
		}
	}
	return model.Filter(found, func(inst *Installation) bool { return d.explicitRole == nil || inst.Role == d.explicitRole })
}

// inferAutoModeClusterRole returns the cluster role for Auto Mode classes whose cluster is missing from the input, or nil.
func (d *Discovery) inferAutoModeClusterRole() *model.Role {
	isAutoMode := func(class *model.NodeClass) bool { return class.AutoMode }
	classes := model.Filter(d.model.Classes, isAutoMode)
	if len(classes) == 0 {
		return nil
	}
	roles := model.Filter(d.model.Roles, func(r *model.Role) bool {
		return r.HasAWSPolicy(launch.ComputePolicy) && (d.explicitRole == nil || r == d.explicitRole)
	})
	switch {
	case len(roles) == 1:
		return roles[0]
	case len(classes) == len(d.model.Classes) && len(d.model.Releases) == 0:
		return d.explicitRole
	}
	return nil
}
