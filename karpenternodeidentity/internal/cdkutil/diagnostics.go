package cdkutil

import (
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/metadata/assembly"
)

// Diagnostics collects the errors and warnings of one construct, so that all errors are reported together.
type Diagnostics struct {
	// Stack is the stack that contains the construct.
	Stack *Stack
	// View is an early view in a constructor, and a final view at synth.
	View View

	kind     string
	path     func() string
	callSite assembly.SourceLine
	errors   []string
	// details maps an index of errors to the extra lines of that error.
	details  map[int][]string
	warnings []warning
}

// A ValidationError is the panic value for invalid props.
type ValidationError struct{ message string }

// Error returns the construct path, followed by every error.
func (e *ValidationError) Error() string { return e.message }

// NewDiagnostics returns the diagnostics for a construct that will be created in scope with id.
func (a *App) NewDiagnostics(kind string, scope constructs.Construct, id string) *Diagnostics {
	stack := a.StackOf(scope)
	return &Diagnostics{
		Stack: stack, View: stack.EarlyView(), kind: kind, callSite: findExternalCaller(),
		path: func() string { return path.Join(GetPath(scope), id) },
	}
}

// NewSynthDiagnostics returns the diagnostics for construct c of s in the final tree.
func (s *Stack) NewSynthDiagnostics(kind string, c constructs.IConstruct) *Diagnostics {
	return &Diagnostics{Stack: s, View: s.FinalView(), kind: kind, path: func() string { return GetPath(c) }}
}

// AddError records that field is invalid. The message should state the value and the fix.
func (d *Diagnostics) AddError(field, format string, args ...any) {
	d.errors = append(d.errors, field+": "+fmt.Sprintf(format, args...))
}

// AddDetail appends lines to the last recorded error, each printed on its own line.
func (d *Diagnostics) AddDetail(lines ...string) {
	if d.details == nil {
		d.details = map[int][]string{}
	}
	lastIndex := len(d.errors) - 1
	d.details[lastIndex] = append(d.details[lastIndex], lines...)
}

// AddWarning records a warning, which can be acknowledged by its id.
func (d *Diagnostics) AddWarning(id, format string, args ...any) {
	d.warnings = append(d.warnings, warning{id, fmt.Sprintf(format, args...)})
}

// UnlessLookupDummy returns d or, if one of values is the dummy value of a pending context lookup, diagnostics that
// are discarded. Failing that synthesis would prevent the lookup.
func (d *Diagnostics) UnlessLookupDummy(values ...string) *Diagnostics {
	if slices.ContainsFunc(values, IsLookupDummy) {
		return &Diagnostics{Stack: d.Stack, View: d.View, kind: d.kind, path: d.path}
	}
	return d
}

// Path returns the construct's path.
func (d *Diagnostics) Path() string { return d.path() }

// RecordPendingLookup records that the construct's role or cluster is the dummy value of a pending context lookup.
func (d *Diagnostics) RecordPendingLookup() {
	if app := d.Stack.App; !slices.Contains(app.pendingLookupPaths, d.path()) {
		app.pendingLookupPaths = append(app.pendingLookupPaths, d.path())
	}
}

// PanicOnError panics with a [ValidationError] if d or any of children has errors.
func (d *Diagnostics) PanicOnError(children ...*Diagnostics) {
	var messages []string
	for _, diags := range append([]*Diagnostics{d}, children...) {
		if len(diags.errors) > 0 {
			messages = append(messages, diags.formatErrors())
		}
	}
	if len(messages) > 0 {
		panic(&ValidationError{strings.Join(messages, "\n")})
	}
}

// AttachTo adds the warnings to c as annotations, and the errors as a validation that fails the synthesis.
func (d *Diagnostics) AttachTo(c constructs.Construct) {
	if d.callSite.Line > 0 {
		d.Stack.App.callSites = append(d.Stack.App.callSites, callSite{c, d.callSite})
	}
	for _, w := range d.warnings {
		d.View.emitWarning(c, w)
	}
	if len(d.errors) > 0 {
		c.Node().AddValidation(&failedValidation{d.formatErrors()})
	}
}

func (d *Diagnostics) formatErrors() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s %s:", d.kind, document.EscapeNonPrintable(d.path()))
	for index, message := range d.errors {
		text.WriteString("\n  - " + d.View.FormatMessage(message))
		for _, line := range d.details[index] {
			text.WriteString("\n      " + line)
		}
	}
	return text.String()
}

type failedValidation struct{ message string }

func (f *failedValidation) Validate() *[]*string { return &[]*string{&f.message} }

// JoinSetFields returns the sorted, comma-separated keys of fields whose value is true.
func JoinSetFields(fields map[string]bool) string {
	return strings.Join(slices.DeleteFunc(document.SortedKeys(fields), func(name string) bool { return !fields[name] }), ", ")
}

// RequireScope panics if a constructor's scope is nil.
func RequireScope(kind string, scope constructs.IConstruct) {
	if scope == nil || isNilConstruct(reflect.ValueOf(scope)) {
		panic(&ValidationError{kind + ":\n  - scope: nil; pass a stack, or a construct in a stack"})
	}
}

// PanicOnNilConstructs panics if a field of props, a pointer to a struct, contains a typed nil or a zero-valued
// construct. Any further validation would dereference it.
func (d *Diagnostics) PanicOnNilConstructs(props any) {
	errorCount := len(d.errors)
	for field, value := range reflect.ValueOf(props).Elem().Fields() {
		for _, item := range collectConstructs(value) {
			if isNilConstruct(item) {
				d.AddError(field.Name, "a %s is nil or was not created by its constructor; pass a constructed value, or remove it",
					item.Type())
			}
		}
	}
	if len(d.errors) > errorCount {
		d.PanicOnError()
	}
}

// collectConstructs returns the constructs and other CDK objects in value, including those in a slice or map.
func collectConstructs(value reflect.Value) []reflect.Value {
	switch value.Kind() {
	case reflect.Interface:
		if !value.IsNil() && value.NumMethod() > 0 {
			return []reflect.Value{value.Elem()}
		}
	case reflect.Pointer:
		if !value.IsNil() && value.Elem().Kind() == reflect.Struct {
			return []reflect.Value{value}
		}
	case reflect.Slice, reflect.Map:
		var items []reflect.Value
		for _, item := range value.Seq2() {
			items = append(items, collectConstructs(item)...)
		}
		return items
	default:
	}
	return nil
}

// isNilConstruct reports whether a value is a nil pointer, or a struct whose embedded construct is nil.
func isNilConstruct(value reflect.Value) bool {
	if value.Kind() != reflect.Pointer {
		return false
	}
	if value.IsNil() {
		return true
	}
	if value.Elem().Kind() != reflect.Struct {
		return false
	}
	field, found := value.Elem().Type().FieldByName("Construct")
	return found && field.Anonymous && len(field.Index) == 1 && value.Elem().FieldByIndex(field.Index).IsZero()
}
