package cfn

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// MaxStacks limits the number of stacks in one deployment, including nested stacks.
const MaxStacks = 10_000

// Options provides the deployment inputs that templates do not contain.
type Options struct {
	// Region and Account override the region and account of every stack.
	Region, Account string
	// Parameters sets parameters of the top-level stacks.
	Parameters map[string]string
	// Bindings maps symbols that an earlier pass left unresolved to their values.
	Bindings map[string]string
	// Attribute returns the Fn::GetAtt attribute name of r, or its Ref value if name is "". It returns "" if unknown.
	Attribute func(r *Resource, name string) string
}

// Env returns the environment for region and account, either of which may be empty, with the overrides applied.
func (o Options) Env(region, account string) partition.Env {
	return partition.Overrides{Region: o.Region, Account: o.Account, Bindings: o.Bindings}.ResolveEnv(region, account)
}

func (o Options) applyBinding(s string) string { return cmp.Or(o.Bindings[s], s) }

// Deployment is a set of stacks that can reference each other. Values are resolved lazily, and [Deployment.Err] returns the
// first error.
type Deployment struct {
	// Stacks contains every stack. A nested stack follows its parent.
	Stacks []*Stack

	options Options
	// deployed is the set of templates that already have a stack.
	deployed map[*Template]bool
	// resourceCount is the number of resources in Stacks.
	resourceCount int
	// remainingValues is how many more values resolution may produce.
	remainingValues int
	// exports is keyed by export name, and outputs by stack name.
	exports, outputs outputIndex
	resolutionStack  []resolutionFrame
	err              error
	// exportsFailed is set when an error left exports incomplete.
	exportsFailed     bool
	dangling          []DanglingReference
	pendingReferences []resourceReference
	onReference       func(r *Resource, value string)
}

// Stack is a template in an environment.
type Stack struct {
	Template *Template
	Env      partition.Env
	// Root is the top-level ancestor of a nested stack, or the stack itself.
	Root *Stack

	deployment *Deployment
	id         string
	parent     *Resource
	resources  map[string]*Resource
	existing   []*Resource
	cache      map[string]any
}

// Resource is one resource of a stack.
type Resource struct {
	Stack     *Stack
	LogicalID string
	Type      string

	definition document.Object
	nested     *Stack
}

// NewDeployment creates the stacks for top-level templates, ready for resolution. It calls no AWS API.
func NewDeployment(templates []*Template, options Options) *Deployment {
	d := &Deployment{options: options, deployed: map[*Template]bool{}, remainingValues: baseExpansion}
	for _, t := range templates {
		d.add(t, nil, options.Env(t.Region, t.Account), nil)
	}
	return d
}

func (d *Deployment) add(t *Template, parent *Resource, env partition.Env, ancestors []*Template) *Stack {
	s := &Stack{
		Template: t, Env: env, deployment: d, id: d.assignAddress(t, parent), parent: parent,
		resources: map[string]*Resource{}, cache: map[string]any{},
	}
	s.Root = s
	if parent != nil {
		s.Root = parent.Stack.Root
	}
	d.Stacks = append(d.Stacks, s)
	if !s.checkLimits(ancestors) {
		return s
	}
	for id, definition := range document.GetObject(t.Body, "Resources") {
		s.resources[id] = &Resource{
			Stack: s, LogicalID: id, Type: document.GetString(definition, "Type"), definition: document.GetObject(definition),
		}
	}
	for _, id := range document.SortedKeys(t.Nested) {
		if d.err == nil {
			s.resources[id].nested = d.add(t.Nested[id], s.resources[id], env, append(ancestors, t))
		}
	}
	return s
}

// checkLimits counts a new stack, whose ancestors have the given templates, and reports whether the deployment is within its
// limits.
func (s *Stack) checkLimits(ancestors []*Template) bool {
	d, t := s.deployment, s.Template
	d.resourceCount += len(document.GetObject(t.Body, "Resources"))
	switch {
	case errors.Is(d.err, document.ErrLimit):
		return false
	case slices.Contains(ancestors, t):
		s.fail("circular reference: the template is nested in itself")
	case len(ancestors) > document.MaxDepth:
		s.fail("stacks are nested deeper than %w of %d levels", document.ErrLimit, document.MaxDepth)
	case len(d.Stacks) > MaxStacks:
		s.fail("more than %w of %d stacks", document.ErrLimit, MaxStacks)
	case d.resourceCount > document.MaxResources:
		s.fail("more than %w of %d resources", document.ErrLimit, document.MaxResources)
	}
	if d.deployed[t] {
		s.reserveValues(t.ValueCount + len(s.id)/document.BytesPerValue)
	} else {
		d.remainingValues += expansionFactor * t.ValueCount
	}
	d.deployed[t] = true
	return !errors.Is(d.err, document.ErrLimit)
}

// Err returns the first error so far: a circular reference, a malformed intrinsic function or an exceeded limit.
func (d *Deployment) Err() error { return d.err }

func (s *Stack) fail(format string, args ...any) {
	if d := s.deployment; d.err == nil {
		location := s.Template.File
		if n := len(d.resolutionStack); n > 0 && d.resolutionStack[n-1].stack == s {
			location += ": " + d.resolutionStack[n-1].name
		}
		d.err = fmt.Errorf("%s: %w", location, fmt.Errorf(format, args...))
	}
}

// Resources returns the resources whose condition may be true, sorted by logical id.
func (s *Stack) Resources() []*Resource {
	if s.existing == nil {
		for _, id := range document.SortedKeys(s.resources) {
			if r := s.resources[id]; r.Exists() != symbolic.No {
				s.existing = append(s.existing, r)
			}
		}
	}
	return s.existing
}

// Exists evaluates the conditions of the resource and of its parent stacks.
func (r *Resource) Exists() symbolic.Truth {
	exists := symbolic.Yes
	if name := document.GetString(r.definition, "Condition"); name != "" {
		exists = r.Stack.evaluateCondition(name)
	}
	if r.Stack.parent != nil {
		exists = min(exists, r.Stack.parent.Exists())
	}
	return exists
}

// IsMacro reports whether the entry is a function, such as Fn::ForEach, that expands to resources.
func (r *Resource) IsMacro() bool { return strings.HasPrefix(r.LogicalID, "Fn::") }

// IsMissingStack reports whether this is a nested stack whose template is not in the input.
func (r *Resource) IsMissingStack() bool { return r.Type == nestedStackType && r.nested == nil }

// Path returns the construct path that CDK recorded, or "".
func (r *Resource) Path() string { return document.GetString(r.definition, "Metadata", "aws:cdk:path") }

// Attribute returns the resolved resource attribute name, such as "DeletionPolicy".
func (r *Resource) Attribute(name string) any { return r.Stack.resolve(r.definition[name]) }

// PropertyNames returns the property names, sorted.
func (r *Resource) PropertyNames() []string {
	return document.SortedKeys(document.GetObject(r.definition, "Properties"))
}

// Property returns the resolved property at the path keys, or nil. If a prefix of the path is unresolved, it returns a
// symbol.
func (r *Resource) Property(keys ...string) any {
	name := "Resources." + r.LogicalID + ".Properties." + strings.Join(keys, ".")
	return r.Stack.memoize(name, func() any {
		value := r.definition["Properties"]
		for len(keys) > 0 && !isFunction(value) {
			value, keys = document.Get(value, keys[0]), keys[1:]
		}
		value = r.Stack.resolve(value)
		if len(keys) > 0 && symbolic.IsUnresolved(value) {
			return r.Stack.newOpaqueSymbol(keys[len(keys)-1], name)
		}
		return document.Get(value, keys...)
	})
}

// StringProperty returns a scalar [Resource.Property] as a string, or "".
func (r *Resource) StringProperty(keys ...string) string {
	return document.GetString(r.Property(keys...))
}

// GeneratedName returns the symbol for the physical name that CloudFormation generates for the resource.
func (r *Resource) GeneratedName() string {
	return r.Stack.deployment.options.applyBinding(symbolic.NewGenerated(r.LogicalID, r.Stack.id))
}

// AssignedID returns the symbol for an id that AWS assigns to the resource.
func (r *Resource) AssignedID() string { return symbolic.NewSegment(r.LogicalID, r.Stack.id) }
