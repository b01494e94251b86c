package karpenternodeidentity

import (
	"maps"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/guard"
)

// A stack's template cannot tell a pool that was removed from one that moved to another stack,
// and CloudFormation deletes both. So each guard also lists what the rest of the stage declares.

// A declaration is an item that the app wants in a cluster, or only a stack's use of that cluster.
type declaration struct {
	cluster *cdkutil.Cluster
	stack   *cdkutil.Stack
	// item is "Kind/Name", or empty.
	item string
	// isLocal is set if no other stack can have owned the item.
	isLocal bool
}

func formatItem(kind guard.Kind, name string) string { return string(kind) + "/" + name }

func (p *guardPlan) declare(stack *cdkutil.Stack, cluster *cdkutil.Cluster, kind guard.Kind, name string) {
	p.declarations = append(p.declarations, declaration{cluster: cluster, stack: stack, item: formatItem(kind, name)})
}

// useCluster records that the guards of stack, and of the stack that has cluster, concern that cluster.
func (p *guardPlan) useCluster(stack *cdkutil.Stack, cluster *cdkutil.Cluster) {
	p.declarations = append(p.declarations, declaration{cluster: cluster, stack: stack}, declaration{cluster: cluster, stack: cluster.OwnerStack()})
	// A mapping is removed in the update itself, not in its clean-up.
	if awsAuth := cluster.FindAWSAuth(); awsAuth != nil {
		p.addDependent(cluster.OwnerStack(), awsAuth)
	}
}

// listDeclared returns the Declared property of each top-level stack's guard.
func (p *guardPlan) listDeclared() map[*cdkutil.Stack][]guard.Declared {
	groups := groupByCluster(p.declarations, func(d declaration) (*cdkutil.Cluster, string) { return d.cluster, "" })
	declared := map[*cdkutil.Stack][]guard.Declared{}
	for _, group := range groups {
		cluster := group[0].cluster
		var candidates []declaration
		for _, other := range groups {
			if mayBeSameCluster(cluster, other[0].cluster) {
				candidates = append(candidates, other...)
			}
		}
		visited := map[*cdkutil.Stack]bool{}
		for _, d := range group {
			if stack := d.stack.TopLevel(); !visited[stack] {
				visited[stack] = true
				if list := p.listItems(stack, encodeCluster(d.stack, d.cluster), candidates); list.Items != "" {
					declared[stack] = append(declared[stack], list)
				}
			}
		}
	}
	return declared
}

// listItems returns the items of candidates that the guard of stack does not have among its resources.
func (p *guardPlan) listItems(stack *cdkutil.Stack, cluster string, candidates []declaration) guard.Declared {
	items := map[string]bool{}
	for _, d := range candidates {
		if d.item != "" && (!d.isLocal || d.stack.TopLevel() == stack) {
			items[d.item] = true
		}
	}
	for _, resource := range p.resources[stack] {
		if resource.Cluster == cluster {
			delete(items, formatItem(resource.Kind, resource.Name))
		}
	}
	return guard.Declared{Cluster: cluster, Items: strings.Join(slices.Sorted(maps.Keys(items)), " ")}
}

func mayBeSameCluster(a, b *cdkutil.Cluster) bool {
	return a == b || (a.HasUnresolvedName() || b.HasUnresolvedName()) && a.ConsumerStack.MayShareEnvironment(b.ConsumerStack)
}
