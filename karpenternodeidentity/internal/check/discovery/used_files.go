package discovery

import (
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

// CollectUsedFiles returns the set of files in m that contribute to any installation.
func (r *Result) CollectUsedFiles(m *model.Model) map[string]bool {
	files := fileSet{}
	for _, inst := range r.Installations {
		files.addController(m, inst)
		for _, n := range inst.Nodes {
			files.addRole(n.Role)
			files.addTrustPolicy(inst.FindTrustPolicy(n.Role))
			addEntityFiles(files, m.FindApplicableSCPs(n.Role.Stack, n.Stack))
			addEntityFiles(files, n.Accesses)
		}
		addEntityFiles(files, m.Overlays)
		addEntityFiles(files, m.Pools) // Pool specs are checked even if their class is missing.
		for _, class := range inst.Classes {
			files.addObject(class.Object)
			if class.Profile != nil {
				files.addEntity(class.Profile)
			}
			for _, pool := range m.FindPools(class) {
				files.addObject(pool.Object)
			}
			if len(class.Spec.KMSKeys()) > 0 {
				addEntityFiles(files, m.Keys)
			}
		}
	}
	return files
}

type fileSet map[string]bool

func (files fileSet) addEntity(entity model.Entity) {
	source := entity.InputSource()
	files[source.File] = true
	if source.Stack != nil {
		files[source.Stack.Root.File] = true
	}
}

func addEntityFiles[T model.Entity](files fileSet, entities []T) {
	for _, entity := range entities {
		files.addEntity(entity)
	}
}

func (files fileSet) addObject(o *model.Object) {
	files.addEntity(o)
	addEntityFiles(files, o.MergedSources)
}

func (files fileSet) addRole(r *model.Role) {
	if r.Origin != model.Imported {
		files.addEntity(r)
	}
	for _, p := range append(r.Policies(), r.Boundary) {
		if p != nil && p.Body != nil {
			files.addEntity(p)
		}
	}
}

func (files fileSet) addTrustPolicy(p *model.Policy) {
	if p != nil {
		files.addEntity(p)
	}
}

func (files fileSet) addController(m *model.Model, inst *Installation) {
	files.addEntity(inst)
	files.addTrustPolicy(inst.FindTrustPolicy(inst.Role))

	files.addRole(inst.WithAssignedPolicies(inst.Role))
	addEntityFiles(files, m.FindApplicableSCPs(inst.Role.Stack, inst.Stack))
	addEntityFiles(files, inst.NodeMetadata)
	addEntityFiles(files, inst.Bindings)
	addEntityFiles(files, inst.EventRules)
	addEntityFiles(files, inst.DetachedPolicies)
	addEntityFiles(files, m.FindClusters(inst.HostClusterName, inst.Source))
	addEntityFiles(files, m.FindFargateProfiles(inst.HostClusterName, inst.Source, func(*model.FargateProfile) bool { return true }))
	addEntityFiles(files, m.FindNodeGroups(inst.HostClusterName, inst.Source))
	addEntityFiles(files, m.FindAddons(inst.HostClusterName, permissions.PodIdentityAgent, inst.Source))
	addEntityFiles(files, m.FindCNIBindings(inst.HostClusterName, inst.Source))
	for _, kind := range []model.InventoryKind{model.AccessEntryInventory, model.AWSAuthInventory, model.AddonInventory} {
		addEntityFiles(files, m.FindInventories(kind, inst.HostClusterName, inst.Source))
	}
	if inst.Queue != nil {
		files.addEntity(inst.Queue)
	}
	if r := inst.Release; r != nil {
		files.addEntity(r)
		addEntityFiles(files, r.Layers)
		addEntityFiles(files, r.AdditionalSources)
		addEntityFiles(files, m.FindReleaseBindings(r))
	}
}
