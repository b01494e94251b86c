// Package cloudformation applies one template over another in CloudFormation's
// order: creations and updates by dependency, then clean-up or rollback. A
// [Provider] does the work on each resource.
package cloudformation

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// A Resource is a resource of a stack, with its properties resolved.
type Resource struct {
	Stack, StackID, LogicalID, Type string
	// PhysicalID is what Ref returns. The provider sets it in Create, and may change that of a custom resource in Update.
	PhysicalID string
	Properties map[string]any
	// Data has the attributes that a custom resource's handler returned.
	Data map[string]any
	// CreateFailed is set in the Delete that follows the failed Create of a custom resource.
	CreateFailed bool

	deletionPolicy, updateReplacePolicy string
}

// A Provider stands for the services behind the resources.
type Provider interface {
	Create(r *Resource) error
	Update(from, to *Resource) error
	Delete(r *Resource) error
	// CreateOnly lists the properties of a type whose change replaces the resource.
	CreateOnly(resourceType string) []string
	// Attribute answers Fn::GetAtt.
	Attribute(r *Resource, name string) any
}

// An Account holds the stacks of one account and region.
type Account struct {
	ID, Region string
	Provider   Provider

	// DelayedTypes are resource types that run as late as their dependents allow, as slow resources would.
	DelayedTypes []string
	// Events has each call to the provider, in order.
	Events []Event

	stacks     map[string]*stack
	stackCount int
	// descriptions has a [Description] for each stack id. Handlers read it during a deployment.
	descriptions sync.Map
}

// An Event is one call to the provider.
type Event struct {
	// Action is "Create", "Update" or "Delete".
	Action   string
	Resource *Resource
}

// A Description is what DescribeStacks and ListStackResources return.
type Description struct {
	Status string
	// PhysicalIDs has the physical id for each logical id.
	PhysicalIDs map[string]string
}

// A stack is what a deployment has reached.
type stack struct {
	id        string
	template  []byte
	resources []*Resource // Each after those that it depends on.
	outputs   map[string]any
	exports   map[string]any
	imports   []string
}

func (s *stack) find(logicalID string) *Resource {
	for _, r := range s.resources {
		if r.LogicalID == logicalID {
			return r
		}
	}
	return nil
}

// ErrRollbackFailed means that a stack is left in ROLLBACK_FAILED or UPDATE_ROLLBACK_FAILED.
var ErrRollbackFailed = errors.New("the rollback failed")

// ErrInjected is the failure of [Account.DeployAndFail].
var ErrInjected = errors.New("a resource failed after all the others were done")

// Deploy creates or updates a stack. If a resource fails, it rolls the stack back.
// Like the CDK CLI, it skips a stack whose template is unchanged, whatever Fn::GetStackOutput would return now.
func (a *Account) Deploy(name string, template []byte) error {
	if deployed := a.stacks[name]; deployed != nil && bytes.Equal(deployed.template, template) {
		return nil
	}
	return a.deploy(name, template, nil)
}

// A Failure configures [Account.DeployAndFail].
type Failure struct {
	// Wait runs between the last resource and the failure. It may be nil.
	Wait func()
	// DisableRollback is the CLI's --no-rollback.
	DisableRollback bool
}

// DeployAndFail is Deploy with a failure after the last resource, when there is the most to roll back.
// It returns [ErrInjected] only if nothing else went wrong.
func (a *Account) DeployAndFail(name string, template []byte, failure Failure) error {
	return a.deploy(name, template, &failure)
}

// Outputs returns the outputs of a deployed stack.
func (a *Account) Outputs(name string) map[string]any { return a.stacks[name].outputs }

// Describe returns the current state of the stack with stackID. It may be called during a deployment.
func (a *Account) Describe(stackID string) (description Description, exists bool) {
	value, _ := a.descriptions.Load(stackID)
	description, exists = value.(Description)
	return description, exists
}

// Destroy deletes a stack.
func (a *Account) Destroy(name string) error {
	d := a.newDeployment(name, &template{})
	if err := d.export(); err != nil {
		return err
	}
	delete(a.stacks, name)
	d.setStatus("DELETE_IN_PROGRESS", d.old)
	err := d.cleanUp()
	d.setStatus("DELETE_COMPLETE")
	return err
}

func (a *Account) deploy(name string, text []byte, failure *Failure) error {
	parsed, err := parse(text)
	if err != nil {
		return err
	}
	operation, rollback := "UPDATE", "UPDATE_ROLLBACK"
	if a.stacks[name] == nil {
		operation, rollback = "CREATE", "ROLLBACK"
	}
	d := a.newDeployment(name, parsed)
	d.setStatus(operation+"_IN_PROGRESS", d.old)
	err = d.advance()
	if err == nil && failure != nil {
		err = ErrInjected
		if failure.Wait != nil {
			failure.Wait()
		}
		if failure.DisableRollback {
			d.postponeCleanUp()
			d.setStatus(operation+"_FAILED", d.next)
			return err
		}
	}
	if err != nil {
		d.setStatus(rollback+"_IN_PROGRESS", d.next, d.old)
		if rollbackErr := d.rollBack(); rollbackErr != nil {
			return fmt.Errorf("%w after %q: %w", ErrRollbackFailed, err.Error(), rollbackErr)
		}
		d.setStatus(rollback+"_COMPLETE", d.old)
		return err
	}
	d.next.template, a.stacks[name] = text, d.next
	d.setStatus("UPDATE_COMPLETE_CLEANUP_IN_PROGRESS", d.old, d.next)
	err = d.cleanUp()
	d.setStatus(operation+"_COMPLETE", d.next)
	return err
}

// A deployment takes a stack from one template to the next.
type deployment struct {
	account          *Account
	name, status     string
	template         *template
	old, next        *stack
	created, updated []*Resource
}

// newDeployment gives a stack that does not exist a new id. The CLI deletes a stack whose creation was rolled back.
func (a *Account) newDeployment(name string, t *template) *deployment {
	if a.stacks == nil {
		a.stacks = map[string]*stack{}
	}
	old := a.stacks[name]
	if old == nil {
		a.stackCount++
		old = &stack{id: fmt.Sprintf("arn:aws:cloudformation:%s:%s:stack/%s/%d", a.Region, a.ID, name, a.stackCount)}
	}
	next := &stack{id: old.id, outputs: map[string]any{}, exports: map[string]any{}}
	return &deployment{account: a, name: name, template: t, old: old, next: next}
}

// setStatus updates the stack's description with the resources of states. For one logical id, the last state wins.
func (d *deployment) setStatus(status string, states ...*stack) {
	d.status = status
	description := Description{Status: status, PhysicalIDs: map[string]string{}}
	for _, state := range states {
		for _, r := range state.resources {
			description.PhysicalIDs[r.LogicalID] = r.PhysicalID
		}
	}
	d.account.descriptions.Store(d.old.id, description)
}

// postponeCleanUp keeps what a failed deployment reached, with the resources that its clean-up would have deleted.
func (d *deployment) postponeCleanUp() {
	for _, prior := range d.old.resources {
		if d.next.find(prior.LogicalID) == nil {
			d.next.resources = append(d.next.resources, prior)
		}
	}
	d.account.stacks[d.name] = d.next
}

func (d *deployment) recordEvent(action string, r *Resource) {
	d.account.Events = append(d.account.Events, Event{Action: action, Resource: r})
}

func (d *deployment) advance() error {
	order, err := d.template.order(d.account.DelayedTypes)
	if err != nil {
		return err
	}
	for _, id := range order {
		declared := d.template.Resources[id]
		properties, err := resolve[map[string]any](d, declared.Properties)
		if err == nil {
			err = d.apply(&Resource{
				Stack: d.name, StackID: d.old.id, LogicalID: id, Type: declared.Type, Properties: properties,
				deletionPolicy: declared.DeletionPolicy, updateReplacePolicy: declared.UpdateReplacePolicy,
			})
		}
		if err != nil {
			return fmt.Errorf("%s: %w", id, err)
		}
		d.setStatus(d.status, d.old, d.next)
	}
	return d.export()
}

func (d *deployment) apply(r *Resource) error {
	provider, prior := d.account.Provider, d.old.find(r.LogicalID)
	d.next.resources = append(d.next.resources, r)
	changed := func(property string) bool {
		return !reflect.DeepEqual(prior.Properties[property], r.Properties[property])
	}
	switch {
	case prior != nil && (prior.Type != r.Type || changed("ServiceToken")):
		return errors.New("neither the type nor the service token of a resource can change")
	case prior == nil || slices.ContainsFunc(provider.CreateOnly(r.Type), changed):
		d.recordEvent("Create", r)
		err := provider.Create(r)
		r.CreateFailed = err != nil
		if err == nil || isCustom(r.Type) {
			d.created = append(d.created, r)
		}
		return err
	}
	r.PhysicalID, r.Data = prior.PhysicalID, prior.Data
	if reflect.DeepEqual(prior.Properties, r.Properties) {
		return nil
	}
	d.updated = append(d.updated, r)
	d.recordEvent("Update", r)
	return provider.Update(prior, r)
}

func isCustom(resourceType string) bool { return strings.HasPrefix(resourceType, "Custom::") }

// export resolves the exports, none of which may change while another stack imports it.
func (d *deployment) export() error {
	for name, output := range d.template.Outputs {
		value, err := resolve[any](d, output.Value)
		if err != nil {
			return err
		}
		d.next.outputs[name] = value
		if output.Export.Name != "" {
			d.next.exports[output.Export.Name] = value
		}
	}
	for _, other := range slices.Sorted(maps.Keys(d.account.stacks)) {
		for _, name := range d.account.stacks[other].imports {
			if value, wasExported := d.old.exports[name]; wasExported && value != d.next.exports[name] {
				return fmt.Errorf("export %s is in use by %s", name, other)
			}
		}
	}
	return nil
}

// rollBack gives updated resources their old properties, and then deletes the created ones.
func (d *deployment) rollBack() error {
	for _, prior := range d.old.resources {
		if r := d.next.find(prior.LogicalID); slices.Contains(d.updated, r) {
			d.recordEvent("Update", prior)
			if err := d.account.Provider.Update(r, prior); err != nil {
				return fmt.Errorf("%s: %w", r.LogicalID, err)
			}
		}
	}
	var failures []error
	for _, r := range slices.Backward(d.created) {
		if r.deletionPolicy != "Retain" {
			failures = append(failures, d.remove(r, "Delete"))
		}
	}
	return errors.Join(failures...)
}

// cleanUp deletes what left the template, by the policy that was deployed, and what was replaced.
func (d *deployment) cleanUp() error {
	var failures []error
	for _, prior := range slices.Backward(d.old.resources) {
		if r := d.next.find(prior.LogicalID); r == nil {
			failures = append(failures, d.remove(prior, prior.deletionPolicy))
		} else if slices.Contains(d.created, r) || r.PhysicalID != prior.PhysicalID {
			failures = append(failures, d.remove(prior, r.updateReplacePolicy))
		}
	}
	return errors.Join(failures...)
}

func (d *deployment) remove(r *Resource, policy string) error {
	if policy == "Retain" || policy == "RetainExceptOnCreate" {
		return nil
	}
	d.recordEvent("Delete", r)
	if err := d.account.Provider.Delete(r); err != nil {
		return fmt.Errorf("deleting %s: %w", r.LogicalID, err)
	}
	return nil
}
