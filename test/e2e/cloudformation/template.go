package cloudformation

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

type template struct {
	Resources map[string]struct {
		Type, DeletionPolicy, UpdateReplacePolicy string
		DependsOn                                 []string
		Properties                                map[string]any
	}
	Conditions map[string]any
	Outputs    map[string]struct {
		Value  any
		Export struct{ Name string }
	}
}

func parse(text []byte) (*template, error) {
	var t template
	return &t, json.Unmarshal(text, &t)
}

var (
	reference   = regexp.MustCompile(`(?:\{"Ref":"|\{"Fn::GetAtt":\["|\$\{)(\w+)`)
	substituted = regexp.MustCompile(`\$\{[^!}][^}]*\}`)
)

// order returns the logical ids, each after those that it depends on. CloudFormation runs
// independent resources at once. This order runs custom resources as early as they may,
// and so deletes them as late as they may, which shows up a dependency that they lack.
// A resource of one of delayedTypes runs after everything that does not wait for such a resource.
func (t *template) order(delayedTypes []string) ([]string, error) {
	var order, visiting []string
	delayCounts := map[string]int{} // The most delayed resources on any path of dependencies, by logical id.
	var visit func(id string) error
	visit = func(id string) error {
		declared, isResource := t.Resources[id]
		if !isResource || slices.Contains(order, id) {
			return nil
		}
		if slices.Contains(visiting, id) {
			return fmt.Errorf("%s depends on itself", id)
		}
		visiting = append(visiting, id)
		properties, err := json.Marshal(declared.Properties)
		if err != nil {
			return err
		}
		needs := slices.Clone(declared.DependsOn)
		for _, match := range reference.FindAllSubmatch(properties, -1) {
			needs = append(needs, string(match[1]))
		}
		for _, needed := range needs {
			if err := visit(needed); err != nil {
				return err
			}
			delayCounts[id] = max(delayCounts[id], delayCounts[needed])
		}
		if slices.Contains(delayedTypes, declared.Type) {
			delayCounts[id]++
		}
		order = append(order, id)
		return nil
	}
	ids := slices.Sorted(maps.Keys(t.Resources))
	custom := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !isCustom(t.Resources[id].Type) })
	for _, id := range slices.Concat(custom, ids) {
		if err := visit(id); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(order, func(a, b string) int { return delayCounts[a] - delayCounts[b] })
	return order, nil
}

// resolve evaluates the intrinsic functions in a value. It knows those that CDK writes for our stacks.
func resolve[T any](d *deployment, value any) (resolved T, err error) {
	// A malformed function fails a type assertion, and an unknown one panics.
	defer func() {
		if problem := recover(); problem != nil {
			err = fmt.Errorf("cannot resolve the template: %v", problem)
		}
	}()
	return d.evaluate(value).(T), nil
}

func (d *deployment) evaluate(value any) any {
	switch value := value.(type) {
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = d.evaluate(item)
		}
		return slices.DeleteFunc(items, func(item any) bool { return item == nil })
	case map[string]any:
		fields := map[string]any{}
		for key, field := range value {
			if key == "Fn::If" {
				return d.choose(field.([]any))
			}
			if key == "Ref" || strings.HasPrefix(key, "Fn::") {
				return d.call(key, d.evaluate(field))
			}
			fields[key] = d.evaluate(field)
		}
		return fields
	}
	return value
}

// choose takes a condition's name and two branches.
func (d *deployment) choose(arguments []any) any {
	if d.evaluate(d.template.Conditions[arguments[0].(string)]).(bool) {
		return d.evaluate(arguments[1])
	}
	return d.evaluate(arguments[2])
}

func (d *deployment) call(function string, argument any) any {
	arguments, _ := argument.([]any)
	switch function {
	case "Ref":
		if argument == "AWS::NoValue" {
			return nil
		}
		return d.lookUp(argument.(string))
	case "Fn::GetAtt":
		return d.lookUp(arguments[0].(string) + "." + arguments[1].(string))
	case "Fn::Equals":
		return arguments[0] == arguments[1]
	case "Fn::Join":
		var parts []string
		for _, part := range arguments[1].([]any) {
			parts = append(parts, part.(string))
		}
		return strings.Join(parts, arguments[0].(string))
	case "Fn::Split":
		var parts []any
		for part := range strings.SplitSeq(arguments[1].(string), arguments[0].(string)) {
			parts = append(parts, part)
		}
		return parts
	case "Fn::Select":
		return arguments[1].([]any)[int(arguments[0].(float64))]
	case "Fn::Sub":
		if arguments == nil {
			return d.substitute(argument.(string), nil)
		}
		return d.substitute(arguments[0].(string), arguments[1].(map[string]any))
	case "Fn::GetStackOutput":
		fields := argument.(map[string]any)
		if source := d.account.stacks[fields["StackName"].(string)]; source != nil {
			if value, exists := source.outputs[fields["OutputName"].(string)]; exists {
				return value
			}
		}
	case "Fn::ImportValue":
		for _, other := range d.account.stacks {
			if value, exported := other.exports[argument.(string)]; exported {
				d.next.imports = append(d.next.imports, argument.(string))
				return value
			}
		}
	}
	panic(fmt.Sprintf("%s of %v is unknown", function, argument))
}

func (d *deployment) substitute(text string, variables map[string]any) string {
	text = substituted.ReplaceAllStringFunc(text, func(match string) string {
		name := match[len("${") : len(match)-len("}")]
		if value, isVariable := variables[name]; isVariable {
			return value.(string)
		}
		return d.lookUp(name).(string)
	})
	return strings.ReplaceAll(text, "${!", "${")
}

// lookUp returns a pseudo parameter, the physical id of "Resource" or the attribute of "Resource.Name".
func (d *deployment) lookUp(name string) any {
	pseudo := map[string]string{
		"AWS::AccountId": d.account.ID, "AWS::Region": d.account.Region, "AWS::StackName": d.name,
		"AWS::StackId": d.old.id, "AWS::Partition": "aws", "AWS::URLSuffix": "amazonaws.com",
	}
	if value, found := pseudo[name]; found {
		return value
	}
	id, attribute, hasAttribute := strings.Cut(name, ".")
	r := d.next.find(id)
	switch {
	case r == nil:
		panic(name + " is unknown")
	case r.Data[attribute] != nil:
		return r.Data[attribute]
	case hasAttribute:
		return d.account.Provider.Attribute(r, attribute)
	}
	return r.PhysicalID
}
