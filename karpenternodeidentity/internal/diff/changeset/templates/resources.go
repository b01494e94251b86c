package templates

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation/cfn"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// convertState converts the resources of s, without linking them to the other state.
func (a *adapter) convertState(s *state) *changeset.State {
	converted := changeset.NewState(s.Run)
	byResource := map[*cfn.Resource]*changeset.Resource{}
	for _, stack := range s.Stacks.Deployment.Stacks {
		for _, r := range stack.Resources() {
			byResource[r] = &changeset.Resource{
				Source: s.Stacks.FindSource(r), Key: r.Address(), Group: stack.Root.Template.Address, StackLabel: formatStackLabel(stack), Type: lookupType(r.Type),
				Properties: sync.OnceValue(func() document.Object { return document.GetObject(r.Property()) }),
				ReplacedBy: a.replaced[r.Address()], Assumed: s.assumed[stack.Template], Retained: isRetain(r.Attribute("DeletionPolicy")),
				Apply: changeset.Apply{
					Overwrites: r.Type == chartType || r.Type == manifestType && document.GetBool(r.Property("Overwrite")),
					WaitsFor:   func(earlier *changeset.Resource) bool { return waitsFor(r, s.resources[earlier.Key]) },
				},
			}
			if r.Type == oidcProviderType || r.Type == customOIDCProviderType {
				byResource[r].OIDCIssuer = r.StringProperty("Url")
			}
			byResource[r].Preserved = isPreserved(r) && !byResource[r].Retained
			converted.Add(byResource[r])
			converted.AddName(byResource[r], cloudformation.ResolveAttribute(r, ""))
		}
	}
	s.Stacks.Deployment.OnReference(func(r *cfn.Resource, value string) {
		if byResource[r] != nil {
			converted.AddName(byResource[r], value)
		}
	})
	return converted
}

// linkStates pairs the old and next resources, and sets their Removal and Apply fields.
func (a *adapter) linkStates(u *changeset.Update) {
	byKey := map[string]*changeset.Resource{}
	for _, next := range u.Next.Resources {
		byKey[next.Key] = next
	}
	for _, old := range u.Old.Resources {
		before, after := a.old.resources[old.Key], a.next.resources[old.Key]
		old.Removal = changeset.Removal{
			Deletes: a.isDeleted(before), IsGuarded: a.isGuarded(old.Group), Cause: a.describeRemoval(before), Deleter: a.describeDeleter(before),
		}
		next := byKey[old.Key]
		if next == nil {
			continue
		}
		old.Other, next.Other = next, old
		next.Apply.ImmutableProperty, next.Apply.UnresolvedCondition = findImmutableProperty(before, after), findUnresolvedCondition(before, after)
		next.Apply.Prunes = func(object *model.Object) bool { return prunes(after, object) }
	}
	for _, r := range a.next.listOpaqueManifests() {
		byKey[r.Address()].Apply.HasOpaqueManifest = true
	}
}

// findImmutableProperty returns the changed property that CloudFormation cannot update, or "".
func findImmutableProperty(old, next *cfn.Resource) string {
	switch {
	case next.Type != old.Type:
		return "type"
	case strings.HasPrefix(next.Type, "Custom::") && !symbolic.MayEqual(old.StringProperty("ServiceToken"), next.StringProperty("ServiceToken")):
		return "ServiceToken"
	}
	return ""
}

// findUnresolvedCondition returns the name of a new or changed condition that may remove the resource, or "".
func findUnresolvedCondition(old, next *cfn.Resource) string {
	for ; old != nil && next != nil && next.Exists() == symbolic.Maybe; old, next = old.Stack.Parent(), next.Stack.Parent() {
		if name := document.GetString(next.Attribute("Condition")); name != "" && formatCondition(old) != formatCondition(next) {
			return name
		}
	}
	return ""
}

// formatCondition returns the JSON of r's condition and of all conditions that it refers to.
func formatCondition(r *cfn.Resource) string {
	conditions := document.GetObject(r.Stack.Template.Body, "Conditions")
	text := document.EncodeJSON(conditions[document.GetString(r.Attribute("Condition"))])
	used := map[string]bool{}
	for found := true; found; {
		found = false
		for _, name := range document.SortedKeys(conditions) {
			if !used[name] && strings.Contains(text, `"Condition":"`+name+`"`) {
				text, used[name], found = text+document.EncodeJSON(conditions[name]), true, true
			}
		}
	}
	return text
}

// prunable lists the kinds that `kubectl apply --prune` looks for. Custom resources are not among them.
var prunable = []string{
	"ConfigMap", "CronJob", "DaemonSet", "Deployment", "Endpoints", "Ingress", "Job", "Namespace", "PersistentVolume",
	"PersistentVolumeClaim", "Pod", "ReplicaSet", "ReplicationController", "Secret", "Service", "StatefulSet",
}

func prunes(manifest *cfn.Resource, object *model.Object) bool {
	_, labelled := document.GetObject(object.Body, "metadata", "labels")[manifest.StringProperty("PruneLabel")]
	return labelled && slices.Contains(prunable, object.Kind)
}

func (a *adapter) isRemoved(old *cfn.Resource) bool {
	return a.next.resources[old.Address()] == nil || a.replaced[old.Address()] != nil
}

// isDeleted reports whether the cleanup phase deletes old. A removed resource uses the DeletionPolicy of the old template.
func (a *adapter) isDeleted(old *cfn.Resource) bool {
	if a.next.excluded[old.Address()] || isPreserved(old) {
		return false
	}
	if a.replaced[old.Address()] != nil {
		return !isRetain(a.next.resources[old.Address()].Attribute("UpdateReplacePolicy"))
	}
	// The resources of a retained nested stack are retained too.
	for r := old; r != nil && a.isRemoved(r); r = r.Stack.Parent() {
		if policy := r.Attribute("DeletionPolicy"); isRetain(policy) || policy == "RetainExceptOnCreate" {
			return false
		}
	}
	return a.isRemoved(old)
}

func isPreserved(r *cfn.Resource) bool {
	return r.Type == addonType && document.GetBool(r.Property("PreserveOnDelete"))
}

func isRetain(policy any) bool { return document.GetString(policy) == "Retain" }

func (a *adapter) isStackRemoved(old *cfn.Resource) bool {
	return !a.next.roots[old.Stack.Root.Template.Address]
}

func (a *adapter) describeRemoval(old *cfn.Resource) string {
	switch properties := a.replaced[old.Address()]; {
	case properties != nil:
		return fmt.Sprintf("the change of %s replaces %s", properties[0], old.LogicalID)
	case a.isStackRemoved(old):
		return fmt.Sprintf("%s, which contains %s, is removed from the app", formatStackLabel(old.Stack.Root), old.LogicalID)
	}
	return "resource " + old.LogicalID + " is removed from the template"
}

// describeDeleter names the operation that deletes old. The CDK CLI does not delete a stack that is removed from the app.
func (a *adapter) describeDeleter(old *cfn.Resource) string {
	if a.isStackRemoved(old) {
		return "deleting that stack"
	}
	return "CloudFormation's clean-up"
}

func formatStackLabel(s *cfn.Stack) string {
	if parent := s.Parent(); parent != nil {
		return "nested stack " + parent.LogicalID
	}
	return "stack " + cmp.Or(s.Template.StackName, getFileStem(s.Template.File))
}
