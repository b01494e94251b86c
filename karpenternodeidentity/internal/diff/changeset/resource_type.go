package changeset

import "strings"

// A Type classifies the changes to one resource type. A property is a dotted path that includes its descendants.
// A change to a property that is in no list is reported as unanalyzed.
type Type struct {
	Name string
	// NoImpact properties cannot affect running nodes or launches.
	NoImpact []string
	// Analyzed properties are in the model, and the rules compare them if the resource is audited.
	Analyzed []string
	// AppendSafe properties are lists to which any element other than a Deny statement can be added safely.
	AppendSafe []string
	// AttachesBy are the properties that refer to a resource which this one modifies, such as a route's RouteTableId.
	AttachesBy []string
	Lifecycle  Lifecycle
}

// Types is a table of [Type], with spaces between the properties of a list.
type Types map[string]struct {
	Lifecycle                                  Lifecycle
	Analyzed, NoImpact, AppendSafe, AttachesBy string
}

// NewLookup returns a function that returns the [Type] for any type name. commonNoImpact is added to the NoImpact properties of every type.
func (types Types) NewLookup(commonNoImpact string) func(name string) *Type {
	return func(name string) *Type {
		t := types[name]
		return &Type{
			Name: name, Lifecycle: t.Lifecycle, Analyzed: strings.Fields(t.Analyzed), NoImpact: strings.Fields(commonNoImpact + t.NoImpact),
			AppendSafe: strings.Fields(t.AppendSafe), AttachesBy: strings.Fields(t.AttachesBy),
		}
	}
}

// Lifecycle classifies the creation, deletion and replacement of a resource.
type Lifecycle int

// The lifecycle classes.
const (
	Unanalyzed Lifecycle = iota
	// Analyzed applies to an audited resource. For other resources it covers only creation.
	Analyzed
	// Additive resources have no impact when they are created.
	Additive
	// Interchangeable resources are analyzed as long as an audited resource of the same type remains.
	Interchangeable
)
