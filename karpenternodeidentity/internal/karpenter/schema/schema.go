// Package schema validates the spec of an EC2NodeClass, a NodePool or a NodeOverlay as the API server would with a release's CRDs. It
// rejects nothing that the API server accepts, and an unresolved value is always valid.
//
// The generated crds.txt has the structure of every release's CRDs. node_class.go, node_pool.go and node_overlay.go
// add their CEL rules. auto_mode.go defines Auto Mode's NodeClass, which has no public CRD.
package schema

import (
	"fmt"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
)

// A Problem is one validation error or warning in a spec.
type Problem struct {
	// Path is the path of the value in the spec, such as "template.spec.taints[0].effect".
	Path string
	// Keys are the elements of Path: field names, map keys and list indexes.
	Keys []any
	// Message follows Path in a sentence. It has the cause and the fix, separated by a semicolon.
	Message string
	// Warning is set when the API server might accept the value.
	Warning bool
	// Unknown is set for a warning about a name that no known release has, but a newer release might.
	Unknown bool
	// Missing is set if adding a field would fix the problem, which therefore does not apply to a patch.
	Missing bool
	// YAMLBoolean is set if a boolean field has a string such as yes, which kubectl parses as a boolean if it is unquoted.
	YAMLBoolean bool

	cause, fix string
}

// String returns Path and Message as one sentence, without a final period.
func (p Problem) String() string { return p.Path + " " + p.Message }

// Split returns the two parts of Message.
func (p Problem) Split() (cause, fix string) { return p.cause, p.fix }

// ValidateNodeClass returns all problems in an EC2NodeClass spec. The zero version means any release.
func ValidateNodeClass(spec document.Object, version karpenter.Version) []Problem {
	return validate(nodeClass, spec, version)
}

// ValidateNodePool returns all problems in a NodePool spec. The zero version means any release.
func ValidateNodePool(spec document.Object, version karpenter.Version) []Problem {
	if launch.IsAutoModePool(spec) {
		return validateForAutoMode(nodePool(karpenter.NewestMinor), spec)
	}
	return validate(nodePool, spec, version)
}

// ValidateNodeOverlay returns all problems in a NodeOverlay spec. The zero version means any release.
func ValidateNodeOverlay(spec document.Object, version karpenter.Version) []Problem {
	return validate(nodeOverlay, spec, version)
}

// ValidateSpec calls [ValidateNodeClass], [ValidateAutoModeNodeClass], [ValidateNodePool] or [ValidateNodeOverlay], depending on kind. It returns nil for any other kind.
func ValidateSpec(kind string, spec document.Object, version karpenter.Version) []Problem {
	switch kind {
	case "EC2NodeClass":
		return ValidateNodeClass(spec, version)
	case launch.AutoModeClassKind:
		return ValidateAutoModeNodeClass(spec)
	case "NodePool":
		return ValidateNodePool(spec, version)
	case "NodeOverlay":
		return ValidateNodeOverlay(spec, version)
	}
	return nil
}

func validate(schemaFor func(minor int) *valueSchema, spec document.Object, version karpenter.Version) []Problem {
	validateRelease := func(minor int, mayBeNewer bool) []Problem {
		root := schemaFor(minor)
		v := &validation{root: root, minor: max(minor, root.since), mayBeNewer: mayBeNewer, isNewer: version.Newer}
		root.check(position{validation: v}, spec)
		return v.problems
	}
	if version.String() != "" {
		return validateRelease(version.Minor, version.Newer)
	}
	// Keep only the problems that every release reports. A problem is a warning if any release reports it as one.
	problems := validateRelease(karpenter.NewestMinor, true)
	for minor := 0; minor < karpenter.NewestMinor && len(problems) > 0; minor++ {
		older := map[string]Problem{}
		for _, problem := range validateRelease(minor, false) {
			older[problem.Path] = problem
		}
		problems = slices.DeleteFunc(problems, func(problem Problem) bool { return older[problem.Path].Message == "" })
		for i, problem := range problems {
			if older[problem.Path].Warning && !problem.Warning {
				problems[i] = older[problem.Path]
			}
		}
	}
	return problems
}

// A validation is one pass over a spec, for the release 1.minor.
type validation struct {
	root       *valueSchema
	minor      int
	mayBeNewer bool // The release may have fields and values that the schema lacks.
	isNewer    bool // The release is newer than the schema, so every problem is a warning.
	autoMode   bool
	problems   []Problem
}

// A position is the path of the value that a validation is checking.
type position struct {
	*validation
	path string
	keys []any
}

func (p position) appendKey(path string, key any) position {
	return position{p.validation, path, append(slices.Clip(p.keys), key)}
}

func (p position) field(name string) position {
	if p.path == "" {
		return p.appendKey(name, name)
	}
	return p.appendKey(p.path+"."+name, name)
}

func (p position) item(index int) position {
	return p.appendKey(fmt.Sprintf("%s[%d]", p.path, index), index)
}

func (p position) key(key string) position { return p.appendKey(p.path+"["+formatValue(key)+"]", key) }

// addProblem records problem at the position. cause follows the path in a sentence, and fix is an imperative clause.
func (p position) addProblem(problem Problem, cause, fix string) {
	if p.isNewer && !problem.Warning {
		problem.Warning = true
		fix += fmt.Sprintf(" (unless a release after 1.%d accepts it)", karpenter.NewestMinor)
	}
	problem.cause, problem.fix = cause, fix
	problem.Path, problem.Keys, problem.Message = p.path, p.keys, cause+"; "+fix
	p.problems = append(p.problems, problem)
}

func (p position) addError(cause, fix string) { p.addProblem(Problem{}, cause, fix) }

func (p position) addWarning(cause, fix string) { p.addProblem(Problem{Warning: true}, cause, fix) }

func (p position) addMissing(cause, fix string) { p.addProblem(Problem{Missing: true}, cause, fix) }

// addUnknownName reports a name that no known release has, although a newer release might.
func (p position) addUnknownName(cause, fix string) {
	if p.autoMode {
		fix += " (unless EKS has added it)"
	} else if p.mayBeNewer {
		fix += fmt.Sprintf(" (unless a release after 1.%d added it)", karpenter.NewestMinor)
	}
	p.addProblem(Problem{Warning: p.mayBeNewer, Unknown: p.mayBeNewer && !p.autoMode}, cause, fix)
}

// checkRelease adds an error and returns true if the validated release is older than 1.since. subject is the prefix of the message.
func (p position) checkRelease(since int, subject string) bool {
	if p.minor < since {
		cause := fmt.Sprintf("%sneeds Karpenter 1.%d or later, but the version is 1.%d", subject, since, p.minor)
		p.addError(cause, "upgrade Karpenter, or remove it")
	}
	return p.minor < since
}
