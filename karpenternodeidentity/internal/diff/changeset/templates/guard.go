package templates

import (
	"cmp"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/guard"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation/cfn"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

// listGuardResources returns the state's guards and release checks by top-level stack, in the order in which they run.
func (s *state) listGuardResources() map[string][]*cfn.Resource {
	byRoot := map[string][]*cfn.Resource{}
	for _, resourceType := range []string{guard.ResourceType, guard.ReleaseCheckType} {
		for _, stack := range s.Stacks.Deployment.Stacks {
			for _, r := range stack.Resources() {
				if r.Type == resourceType {
					byRoot[getRootAddress(stack)] = append(byRoot[getRootAddress(stack)], r)
				}
			}
		}
	}
	return byRoot
}

// readGuardProperties returns the zero value if r is nil.
func readGuardProperties(r *cfn.Resource) guard.Properties {
	if r == nil {
		return guard.Properties{}
	}
	return guard.ParseProperties(r.Property())
}

// isGuarded reports whether a top-level stack has a guard in both states, which exempts no kind of resource.
func (a *adapter) isGuarded(rootAddress string) bool {
	address := rootAddress + "/" + guard.LogicalIDPrefix
	next := a.next.resources[address]
	return a.old.resources[address] != nil && next != nil && next.Property("Allowed") == nil
}

// findRejections returns what the guards reject, and the addresses of the stacks
// that are therefore not updated: the rejected ones, and those that depend on one.
func (a *adapter) findRejections(order changeset.Order) (rejections []changeset.Rejection, blocked map[string]bool) {
	byRoot := map[string][]changeset.Rejection{}
	for address, resources := range a.next.listGuardResources() {
		for _, r := range resources {
			if found := a.evaluateGuard(r, order); len(found) > 0 {
				byRoot[address] = found
				break
			}
		}
	}
	blocked = map[string]bool{}
	for _, t := range a.next.templates {
		for rejected := range byRoot {
			blocked[t.Address] = blocked[t.Address] || order.Precedes(rejected, t.Address) && !order.Precedes(t.Address, rejected)
		}
		if !blocked[t.Address] && byRoot[t.Address] != nil {
			rejections, blocked[t.Address] = append(rejections, byRoot[t.Address]...), true
		}
	}
	return rejections, blocked
}

// evaluateGuard returns the problems that the handler finds when CloudFormation creates or updates the custom resource r.
func (a *adapter) evaluateGuard(r *cfn.Resource, order changeset.Order) []changeset.Rejection {
	next := readGuardProperties(r)
	account := deployedAccount{adapter: a, order: order, root: r.Stack.Root, guardSource: a.next.Stacks.FindSource(r)}
	var rejections []changeset.Rejection
	for _, problem := range guard.FindProblems(readGuardProperties(a.old.resources[r.Address()]), next, account) {
		source, address := account.guardSource, getRootAddress(r.Stack)+"/"+problem.Resource.LogicalID
		for _, s := range []*state{a.old, a.next} {
			if resource := s.resources[address]; resource != nil {
				source = s.Stacks.FindSource(resource)
			}
		}
		isRename := problem.Resource.Kind == guard.Release && slices.ContainsFunc(next.Resources, func(other guard.Resource) bool {
			return other.Kind == guard.Release && other.Cluster == problem.Resource.Cluster && other.Replacing != problem.Resource.Replacing
		})
		rejections = append(rejections, changeset.Rejection{Problem: problem, Source: source, Stack: formatStackLabel(r.Stack.Root), IsRename: isRename})
	}
	return rejections
}

// revertStacks gives the next state the deployed version of each blocked stack. It also
// keeps the stacks that are removed from the app, since a failed deployment deletes none of them.
func (a *adapter) revertStacks(blocked map[string]bool) {
	a.old.restoreBodies()
	a.next.restoreBodies()
	nextByAddress, stageByName := map[string]*cfn.Template{}, map[string]string{}
	for _, t := range a.next.templates {
		nextByAddress[t.Address], stageByName[changeset.ParseStageName(t.Stage)] = t, t.Stage
	}
	a.next.templates = model.Filter(a.next.templates, func(t *cfn.Template) bool { return !blocked[t.Address] })
	for _, old := range a.old.templates {
		if nextByAddress[old.Address] != nil && !blocked[old.Address] {
			continue
		}
		copies := map[*cfn.Template]*cfn.Template{}
		a.next.templates = append(a.next.templates, a.next.copyTemplate(old, copies))
		for _, copied := range copies {
			copied.Stage = cmp.Or(stageByName[changeset.ParseStageName(copied.Stage)], copied.Stage)
			delete(a.next.assumed, copied)
		}
	}
}
