// Package templates computes the update between two sets of CloudFormation templates.
//
// CloudFormation first creates and updates resources. Its cleanup phase
// then deletes the resources that were removed or replaced.
package templates

import (
	"cmp"
	"maps"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/pipeline"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation/cfn"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// A state contains the deployed or the desired templates.
type state struct {
	*pipeline.Run
	parsed    *pipeline.Parsed
	templates []*cfn.Template
	// assumed contains the templates that are missing from this state's input and are copied from the other state.
	assumed map[*cfn.Template]bool
	// unmatched are the template files that match no stack of the other state's assembly.
	unmatched []*cfn.Template
	// resources contains every resource by address, and roots contains the addresses of the top-level stacks.
	resources map[string]*cfn.Resource
	roots     map[string]bool
	// excluded contains the addresses of the resources whose entities another stack has adopted.
	excluded map[string]bool
	// originalBodies has the input's body of each template that setBody has changed.
	originalBodies map[*cfn.Template]document.Object
}

type adapter struct {
	old, next *state
	// stacks are the top-level stacks that both states have.
	stacks []changeset.Pair[*cfn.Template]
	// replaced maps a resource's address to the properties that require its replacement.
	replaced map[string][]string
	// restoredFiles are the old templates in which restoreNonASCII replaced a "?".
	restoredFiles []string
}

// Update returns the update from old to next. It returns an error if either input is invalid.
func Update(old, next *pipeline.Parsed) (*changeset.Update, error) {
	a := &adapter{old: newState(old), next: newState(next)}
	if err := a.align(); err != nil {
		return nil, err
	}
	u, err := a.planUpdate()
	if err != nil {
		return nil, err
	}
	if rejections, blocked := a.findRejections(u.Order); len(rejections) > 0 {
		declaredPools := u.Next.Model.Pools
		a.revertStacks(blocked)
		if u, err = a.planUpdate(); err != nil {
			return nil, err
		}
		u.Rejections, u.DeclaredPools = rejections, declaredPools
		u.AddAssumption("Changes in the rejected stacks and in the stacks that depend on them. Every pool is assumed to have running nodes.")
	}
	if err := u.Resolve(); err != nil {
		return nil, err
	}
	a.findOpaqueChanges(u)
	a.addAssumptions(u)
	return u, nil
}

// planUpdate resolves the states' present templates, and returns the update between them, without auditing it.
func (a *adapter) planUpdate() (*changeset.Update, error) {
	if err := a.resolve(); err != nil {
		return nil, err
	}
	order := a.next.findStackOrder()
	stale := a.pinStaleReferences()
	if len(stale) > 0 {
		if err := a.resolve(); err != nil {
			return nil, err
		}
	}
	u := a.update()
	if now, earlier := u.FindTransfers(); len(now)+len(earlier) > 0 {
		a.next.exclude(now)
		a.old.exclude(earlier)
		u = a.update()
		u.StartedTransfers, u.CompletedTransfers = now, earlier
	}
	u.Order, u.ExportsInUse = order, a.findExportsInUse(order)
	for _, reference := range stale {
		// The old state was rebuilt, so look the resource up again.
		if reference.Resource = a.old.resources[reference.Resource.Address()]; reference.Resource != nil {
			u.StaleReferences = append(u.StaleReferences, a.newReference(reference, reference.OutputName))
		}
	}
	return u, nil
}

func (a *adapter) update() *changeset.Update {
	u := &changeset.Update{Old: a.convertState(a.old), Next: a.convertState(a.next)}
	a.linkStates(u)
	u.Remediation = remediation{u}
	return u
}

// exclude rebuilds the state without the resources of transfers. It copies the template bodies, which the other state may share.
func (s *state) exclude(transfers []changeset.Transfer) {
	for _, transfer := range transfers {
		t := s.resources[transfer.Key].Stack.Template
		resources := maps.Clone(document.GetObject(t.Body, "Resources"))
		delete(resources, transfer.LogicalID)
		body := maps.Clone(t.Body)
		body["Resources"], s.excluded[transfer.Key] = resources, true
		s.setBody(t, body)
	}
	s.build(s.Model.Overrides.Bindings)
}

func (s *state) setBody(t *cfn.Template, body document.Object) {
	if s.originalBodies[t] == nil {
		s.originalBodies[t] = t.Body
	}
	t.Body = body
}

// restoreBodies undoes exclude and setBody.
func (s *state) restoreBodies() {
	for t, body := range s.originalBodies {
		t.Body = body
	}
	clear(s.originalBodies)
	clear(s.excluded)
}

func newState(parsed *pipeline.Parsed) *state {
	return &state{
		parsed: parsed, templates: parsed.Files.Stacks(),
		assumed: map[*cfn.Template]bool{}, excluded: map[string]bool{}, originalBodies: map[*cfn.Template]document.Object{},
	}
}

func (s *state) build(bindings map[string]string) {
	s.parsed.Files.SetStacks(s.templates)
	s.Run = s.parsed.Build(bindings)
	s.resources, s.roots = map[string]*cfn.Resource{}, map[string]bool{}
	for _, stack := range s.Stacks.Deployment.Stacks {
		s.roots[stack.Root.Template.Address] = true
		for _, r := range stack.Resources() {
			s.resources[r.Address()] = r
		}
	}
}

// align pairs the top-level stacks of the two states.
func (a *adapter) align() error {
	if err := input.CheckParameters(a.old.parsed.Files, a.next.parsed.Files); err != nil {
		return err
	}
	stacks, err := alignStacks(a.old, a.next)
	if err != nil {
		return err
	}
	a.stacks, a.restoredFiles = stacks, restoreNonASCII(stacks, a.next)
	return nil
}

// resolve builds both states so that an unchanged value, literal or symbolic, is the same string in both.
func (a *adapter) resolve() error {
	a.replaced = map[string][]string{}
	a.old.build(nil)
	a.next.build(nil)
	shared := shareEnvironments(a.stacks)
	bindings := a.old.Discovery.InferSymbolBindings()
	maps.Copy(bindings, a.next.Discovery.InferSymbolBindings())
	generated := map[string]string{}
	for address, r := range a.next.resources {
		generated[address] = r.GeneratedName()
	}
	if shared || len(bindings) > 0 {
		a.old.build(bindings)
		a.next.build(bindings)
	}
	// A replaced resource gets another generated name, which may replace what refers to it.
	for found := a.findReplaced(); len(found) > 0; found = a.findReplaced() {
		bindings = maps.Clone(bindings)
		for _, r := range found {
			bindings[generated[r.Address()]] = symbolic.NewGenerated("new-"+r.LogicalID, r.Address())
		}
		a.next.build(bindings)
	}
	return cmp.Or(a.old.Err(), a.next.Err())
}

// shareEnvironments copies a stack's region and account from one state to the other if only one specifies them.
func shareEnvironments(stacks []changeset.Pair[*cfn.Template]) (changed bool) {
	share := func(old, next *string) {
		if (*old == "") != (*next == "") {
			known := cmp.Or(*old, *next)
			*old, *next, changed = known, known, true
		}
	}
	for _, stack := range stacks {
		share(&stack.Old.Region, &stack.Next.Region)
		share(&stack.Old.Account, &stack.Next.Account)
	}
	return changed
}

func (a *adapter) addAssumptions(u *changeset.Update) {
	var names []string
	for _, s := range []*state{a.old, a.next} {
		for _, t := range s.templates {
			if s.assumed[t] {
				names = append(names, cmp.Or(t.StackName, t.File))
			}
		}
	}
	if len(names) > 0 {
		u.AddAssumption("Stacks whose template is in only one input are assumed not to change: %s.", textfmt.FormatList(names))
	}
	if len(a.restoredFiles) > 0 {
		u.AddAssumption(`get-template returns "?" for each non-ASCII character, so such characters are assumed not to change in %s.`,
			textfmt.FormatList(a.restoredFiles))
	}
}
