package export

import (
	"fmt"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// stackOutputs contains the values from --outputs, and a message for each required value that is missing.
type stackOutputs struct {
	hasFiles bool
	byStack  map[string]map[string]string
	missing  []string
}

func readOutputs(files []string) (*stackOutputs, error) {
	o := &stackOutputs{hasFiles: len(files) > 0, byStack: map[string]map[string]string{}}
	for _, file := range files {
		body, err := document.ParseFile(file)
		if err != nil {
			return nil, fmt.Errorf("--outputs: %w", err)
		}
		if !o.addFile(body) {
			return nil, fmt.Errorf("--outputs: %s does not map stacks to their outputs; "+
				"expected a file written by `cdk deploy --outputs-file`", file)
		}
	}
	return o, nil
}

// addFile merges body, the content of one outputs file, and reports whether it maps stack names to objects of scalars.
func (o *stackOutputs) addFile(body any) bool {
	for stack, values := range document.GetObject(body) {
		if document.GetObject(values) == nil {
			return false
		}
		o.byStack[stack] = mergeScalars(o.byStack[stack], document.GetObject(values))
		if o.byStack[stack] == nil {
			return false
		}
	}
	return document.GetObject(body) != nil
}

// mergeScalars adds values to merged and returns the result, or nil if a value is not a scalar.
func mergeScalars(merged map[string]string, values document.Object) map[string]string {
	if merged == nil {
		merged = map[string]string{}
	}
	for name, value := range values {
		scalar, isScalar := document.FormatScalar(value)
		if !isScalar {
			return nil
		}
		merged[name] = strings.TrimSpace(scalar)
	}
	return merged
}

// resolveOutput returns the value of use for the construct at constructPath. A value from the template
// takes precedence, because --outputs may be from an earlier deployment.
func (o *stackOutputs) resolveOutput(use cloudformation.OutputReference, constructPath string) string {
	if !symbolic.ContainsSymbol(use.Value) {
		return use.Value
	}
	mayBeEmpty := symbolic.ContainsOpaque(use.Value) // A parameter may be empty, but a generated name may not.
	if value, ok := o.lookupOutput(use); ok && isResolved(value) && (value != "" || mayBeEmpty) {
		return value
	}
	reason := fmt.Sprintf("%s of %s: %s", use.Field, constructPath, describeFix(use))
	if o.hasFiles {
		reason += fmt.Sprintf(" It is the output %s%s.", use.Name, formatStackSuffix(use))
	}
	o.missing = append(o.missing, reason)
	return use.Value
}

func (o *stackOutputs) lookupOutput(use cloudformation.OutputReference) (value string, ok bool) {
	if name := getStackName(use); name != "" {
		value, ok = o.byStack[name][use.Name]
		return value, ok
	}
	// A standalone template has no stack name, but an output name is unique within its app.
	matchCount := 0
	for _, values := range o.byStack {
		if candidate, exists := values[use.Name]; exists {
			value = candidate
			matchCount++
		}
	}
	return value, matchCount == 1
}

// isResolved reports whether value contains no placeholder. CloudFormation does not resolve a dynamic reference to a secret in an output.
func isResolved(value string) bool {
	return !strings.Contains(value, "{{resolve:") && !strings.Contains(value, "${Token[") && !symbolic.ContainsSymbol(value)
}

func getStackName(use cloudformation.OutputReference) string {
	if use.Stack == nil {
		return ""
	}
	return use.Stack.Template.StackName
}

func formatStackSuffix(use cloudformation.OutputReference) string {
	if name := getStackName(use); name != "" {
		return " of the stack " + name
	}
	return ""
}

func (o *stackOutputs) newMissingValuesError() *AbortedError {
	summary := "Nothing was written, because these values are known only at deployment."
	if o.hasFiles {
		summary = "Nothing was written, because --outputs lacks these values."
	}
	return &AbortedError{
		summary + " Run `cdk deploy --all --outputs-file outputs.json` and add `--outputs outputs.json`. " +
			"Or set each value in the app; setting the name of a deployed resource replaces it:",
		o.missing,
	}
}
