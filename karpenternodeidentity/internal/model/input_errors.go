package model

// A OpaqueSection is a part of a stack whose resources are unknown: a nested stack missing from the input, a macro, or a
// malformed resource.
type OpaqueSection struct {
	Source
	// Kinds is the set of resource kinds that the section may contain.
	Kinds ResourceKinds
	// ParameterTokens is the set of words in a nested stack's parameter values. It is nil if the section can reference any name.
	ParameterTokens map[string]bool
}

// ResourceKinds is a bit set of resource kinds.
type ResourceKinds int

// The resource kinds that a [OpaqueSection] may contain.
const (
	PolicyResources ResourceKinds = 1 << iota
	ClusterResources

	AllResources = PolicyResources | ClusterResources
)

// MayReference reports whether g may contain a resource of kind that references name, such as a role name.
func (g *OpaqueSection) MayReference(kind ResourceKinds, name string) bool {
	return g.Kinds&kind != 0 && (g.ParameterTokens == nil || g.ParameterTokens[name])
}

// FindOpaqueSection returns the first section that may contain a resource of kind that references name, or nil.
func (m *Model) FindOpaqueSection(kind ResourceKinds, name string) *OpaqueSection {
	for _, gap := range m.OpaqueSections {
		if gap.MayReference(kind, name) {
			return gap
		}
	}
	return nil
}

// A InputError is an error in one part of the input.
type InputError struct {
	Source
	// Err is the error. Its message starts with the file name.
	Err error
	// MayAffectKarpenter is false if the affected part contains no reference to Karpenter.
	MayAffectKarpenter bool
	// Skipped is set for a patch that was not applied. Like an error in a file found by a directory scan, it does not
	// abort the check.
	Skipped bool
	// Fix is the remediation, if it differs from correcting the affected part.
	Fix string
}

// A UndefinedReference is a Ref or Fn::GetAtt whose target is not defined in its template.
type UndefinedReference struct {
	Source
	Name string
}
