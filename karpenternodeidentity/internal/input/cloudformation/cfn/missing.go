package cfn

import (
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// A DanglingReference is a Ref or an Fn::GetAtt to a name that its template does not define.
type DanglingReference struct {
	Stack *Stack
	// LogicalID identifies the resource that contains the reference, or is "". Name is the undefined name.
	LogicalID, Name string
}

// DanglingReferences returns the references to undefined names among the values resolved so far.
func (d *Deployment) DanglingReferences() []DanglingReference { return d.dangling }

func (s *Stack) recordDanglingReference(name string) {
	// A transform may add the resource, and this package does not resolve every pseudo parameter.
	if s.Template.Body["Transform"] != nil || strings.HasPrefix(name, "AWS::") || symbolic.ContainsSymbol(name) {
		return
	}
	d := s.deployment
	dangling := DanglingReference{Stack: s, Name: name}
	if n := len(d.resolutionStack); n > 0 && d.resolutionStack[n-1].stack == s {
		if rest, ok := strings.CutPrefix(d.resolutionStack[n-1].name, "Resources."); ok {
			dangling.LogicalID, _, _ = strings.Cut(rest, ".")
		}
	}
	d.dangling = append(d.dangling, dangling)
}

// RefersToMissing reports whether expression references a resource that is undefined, or whose condition is false.
func (s *Stack) RefersToMissing(expression any) bool {
	if list, ok := expression.([]any); ok {
		return slices.ContainsFunc(list, s.RefersToMissing)
	}
	for resolveFunction, argument := range document.GetObject(expression) {
		switch resolveFunction {
		case "Fn::If": // It may select an alternative when the resource is absent.
		case "Ref", "Fn::GetAtt":
			name, _, _ := strings.Cut(strings.Join(document.GetStrings(argument), "."), ".")
			if s.isMissing(name) {
				return true
			}
		default:
			if s.RefersToMissing(argument) {
				return true
			}
		}
	}
	return false
}

func (s *Stack) isMissing(name string) bool {
	if r := s.resources[name]; r != nil {
		return r.Exists() == symbolic.No
	}
	return name != "" && !strings.HasPrefix(name, "AWS::") && document.Get(s.Template.Body, "Parameters", name) == nil
}

// FindDisabledPaths returns a map that is true for each construct path under which every resource has a false condition.
func (s *Stack) FindDisabledPaths() map[string]bool {
	disabled := map[string]bool{}
	if len(s.Resources()) == len(s.resources) {
		return disabled
	}
	for _, r := range s.resources {
		missing := r.Exists() == symbolic.No
		for scope := r.Path(); strings.Contains(scope, "/"); scope = path.Dir(scope) {
			othersMissing, seen := disabled[scope]
			disabled[scope] = missing && (othersMissing || !seen)
			if scope == "/" {
				break
			}
		}
	}
	return disabled
}

// Definition returns the unresolved definition of the resource in its template.
func (r *Resource) Definition() any {
	return document.Get(r.Stack.Template.Body, "Resources", r.LogicalID)
}

// TakeRecoverableError returns and clears the current error, so that other values can be resolved. It returns nil if there
// is no error, or if a limit was exceeded; that error remains in [Deployment.Err].
func (d *Deployment) TakeRecoverableError() error {
	err := d.err
	if err == nil || errors.Is(err, document.ErrLimit) {
		return nil
	}
	d.err = nil
	if d.exportsFailed {
		d.exports, d.exportsFailed = nil, false
	}
	return err
}
