package cfn

import (
	"cmp"
	"path/filepath"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// An output identifies a stack output that other stacks can read.
type output struct {
	stack *Stack
	// name is empty if the entry represents the whole stack.
	name string
}

// An outputIndex indexes outputs by name, both per stage and across the deployment.
type outputIndex map[outputKey][]output

type outputKey struct {
	name, stage string
	anyStage    bool
}

func (index outputIndex) add(name string, o output) {
	for _, key := range []outputKey{{name: name, stage: o.stack.Root.Template.Stage}, {name: name, anyStage: true}} {
		index[key] = append(index[key], o)
	}
}

// findUnique returns the unique matching output under name in env. Outputs in the consumer's stage take precedence.
func (index outputIndex) findUnique(name string, consumer *Stack, env partition.Env, matches func(output) bool) (output, bool) {
	for _, key := range []outputKey{{name: name, stage: consumer.Root.Template.Stage}, {name: name, anyStage: true}} {
		var found output
		for _, o := range index[key] {
			if !symbolic.MayEqual(o.stack.Env.Region, env.Region) || !symbolic.MayEqual(o.stack.Env.Account, env.Account) || !matches(o) {
				continue
			}
			if found.stack != nil {
				return output{}, false
			}
			found = o
		}
		if found.stack != nil {
			return found, true
		}
	}
	return output{}, false
}

func (s *Stack) importValue(export string) any {
	if o, ok := s.findExport(export); ok {
		return o.stack.resolveOutput(o.name)
	}
	return symbolic.NewOpaque(export, "import")
}

func (s *Stack) findExport(export string) (output, bool) {
	d := s.deployment
	if d.exports == nil {
		d.indexExports()
	}
	return d.exports.findUnique(export, s, s.Env, func(output) bool { return true })
}

func (d *Deployment) indexExports() {
	d.exports = outputIndex{} // Assigned first, because an export name may itself use Fn::ImportValue.
	for _, stack := range d.Stacks {
		outputs := document.GetObject(stack.Template.Body, "Outputs")
		for _, name := range document.SortedKeys(outputs) {
			evaluateCondition := document.GetString(outputs, name, "Condition")
			exportName := document.GetString(stack.resolve(document.Get(outputs, name, "Export", "Name")))
			if exportName != "" && (evaluateCondition == "" || stack.evaluateCondition(evaluateCondition) != symbolic.No) {
				d.exports.add(exportName, output{stack, name})
			}
		}
	}
	d.exportsFailed = d.err != nil
}

func (s *Stack) getStackOutput(argument any) any {
	if o, ok := s.findOutput(argument); ok {
		return o.stack.resolveOutput(o.name)
	}
	label := document.GetString(argument, "StackName") + "." + document.GetString(argument, "OutputName")
	return symbolic.NewOpaque(label, cmp.Or(document.GetString(argument, "Region"), s.Env.Region))
}

// findOutput returns the output that the argument of an Fn::GetStackOutput names.
func (s *Stack) findOutput(argument any) (output, bool) {
	stackName, name := document.GetString(argument, "StackName"), document.GetString(argument, "OutputName")
	env := s.Env
	env.Region = cmp.Or(document.GetString(argument, "Region"), env.Region)
	if document.Get(argument, "RoleArn") != nil {
		env.Account = partition.UnknownEnv.Account
	}
	d := s.deployment
	if d.outputs == nil {
		d.indexOutputs()
	}
	hasOutput := func(o output) bool { return document.Get(o.stack.Template.Body, "Outputs", name) != nil }
	o, ok := d.outputs.findUnique(stackName, s, env, hasOutput)
	if !ok {
		o, ok = d.outputs.findUnique(unnamedStack, s, env, func(o output) bool { return o.stack != s && hasOutput(o) })
	}
	return output{o.stack, name}, ok
}

// unnamedStack is the index key for templates outside a cloud assembly. If exactly one of them has the requested output, it
// is taken to be the referenced stack.
const unnamedStack = ""

func (d *Deployment) indexOutputs() {
	d.outputs = outputIndex{}
	for _, stack := range d.Stacks {
		if name := stack.Template.StackName; name != "" {
			d.outputs.add(name, output{stack: stack})
			continue
		}
		if stack.parent == nil {
			d.outputs.add(unnamedStack, output{stack: stack})
		}
		// If several have the output, match the stack name as a suffix of the file name, which may have a stage prefix.
		if file, ok := strings.CutSuffix(filepath.Base(stack.Template.File), ".template.json"); ok && stack.parent == nil {
			for start := range file {
				d.outputs.add(file[start:], output{stack: stack})
			}
		}
	}
}
