package changeset

import (
	"path/filepath"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// A ClusterRef is a reference to a cluster. Cluster is empty if the source does not specify the name.
type ClusterRef struct {
	Cluster string
	At      model.Source
}

// ClusterRef returns the cluster of the entity.
func (e *Entity) ClusterRef() ClusterRef { return ClusterRef{e.Cluster, e.Source} }

// GetObjectCluster returns the cluster of o.
func GetObjectCluster(o *model.Object) ClusterRef { return ClusterRef{o.Cluster, o.Source} }

// GetAccessCluster returns the cluster to which a grants access.
func GetAccessCluster(a *model.ClusterAccess) ClusterRef { return ClusterRef{a.Cluster, a.Source} }

// GetControllerCluster returns the cluster of the installation.
func GetControllerCluster(in *discovery.Installation) ClusterRef {
	return ClusterRef{in.HostClusterName, in.Source}
}

// MayBeSameCluster reports whether a and b, each from either state, can refer to the same cluster.
func (u *Update) MayBeSameCluster(a, b ClusterRef) bool {
	return model.MayShareCluster(a.Cluster, a.At, b.Cluster, b.At) && !u.inParallelStages(a.At, b.At)
}

// inParallelStages reports whether a and b are in different standalone stages that specify no account.
// Such stages are copies for different accounts, so equal cluster names do not imply the same cluster.
func (u *Update) inParallelStages(a, b model.Source) bool {
	first, second := getStageName(a), getStageName(b)
	if first == second || a.Stack == nil || b.Stack == nil || !symbolic.ContainsSymbol(a.Env.Account) {
		return false
	}
	return u.Old.standaloneStages[first] && u.Old.standaloneStages[second] || u.Next.standaloneStages[first] && u.Next.standaloneStages[second]
}

func (s *State) findStandaloneStages() map[string]bool {
	stages := map[string]bool{}
	for _, cluster := range s.Model.Clusters {
		stages[getStageName(cluster.Source)] = true
	}
	for _, release := range s.Model.Releases {
		stages[getStageName(release.Source)] = true
	}
	for _, identity := range s.Model.ControllerMetadata {
		stages[getStageName(identity.Source)] = true
	}
	return stages
}

func getStageName(source model.Source) string {
	if source.Stack == nil {
		return ""
	}
	return ParseStageName(source.Stack.Root.Stage)
}

// ParseStageName returns the base name of a stage's directory, which is the same in both states, or "" for the app's root assembly.
func ParseStageName(dir string) string {
	if name := filepath.Base(dir); strings.HasPrefix(name, "assembly-") {
		return name
	}
	return ""
}

// FilterPoolsByCluster returns the elements of pools that can be on the cluster ref.
func (u *Update) FilterPoolsByCluster(ref ClusterRef, pools []*model.NodePool) []*model.NodePool {
	return model.Filter(pools, func(pool *model.NodePool) bool { return u.MayBeSameCluster(GetObjectCluster(pool.Object), ref) })
}

// ListPools returns the old node pools, in any stack, that use class.
func (u *Update) ListPools(class *model.Object) []*model.NodePool {
	return u.FilterPoolsByCluster(GetObjectCluster(class), u.poolsByClass[class.Name])
}

// ListKeptPools returns the old node pools that use class and still exist after the update.
func (u *Update) ListKeptPools(class *model.NodeClass) []*model.NodePool {
	return model.Filter(u.ListPools(class.Object), func(pool *model.NodePool) bool {
		old := u.Old.Entities.FindByObject(pool.Object)
		return old != nil && !old.IsDestroyed()
	})
}
