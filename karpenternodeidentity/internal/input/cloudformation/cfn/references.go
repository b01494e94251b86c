package cfn

import (
	"cmp"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

func (s *Stack) resolveRef(name string) any {
	switch name {
	case "AWS::NoValue":
		return nil
	case "AWS::Partition":
		return s.Env.Partition
	case "AWS::Region":
		return s.Env.Region
	case "AWS::AccountId":
		return s.Env.Account
	case "AWS::URLSuffix":
		return s.Env.URLSuffix
	case "AWS::StackName":
		return cmp.Or(s.Template.StackName, symbolic.NewSegment("stack-name", s.id))
	}
	if definition := document.Get(s.Template.Body, "Parameters", name); definition != nil {
		return s.resolveParameter(name, definition)
	}
	return s.resolveGetAtt(name, "")
}

func (s *Stack) resolveParameter(name string, definition any) any {
	var value any
	if s.parent != nil {
		value = s.parent.Property("Parameters", name)
	} else if provided, ok := s.deployment.options.Parameters[name]; ok {
		value = provided
	}
	parameterType := document.GetString(definition, "Type")
	// The default of an SSM parameter type is the parameter's name, not its value.
	if value == nil && !strings.HasPrefix(parameterType, "AWS::SSM::Parameter::Value") {
		value = document.Get(definition, "Default")
	}
	content, ok := document.FormatScalar(value)
	if !ok {
		return s.newOpaqueSymbol(name, "")
	}
	if !strings.Contains(parameterType, "List") || symbolic.ContainsOpaque(content) {
		return content
	}
	if !s.reserveValues(strings.Count(content, ",")) {
		return nil
	}
	items := strings.Split(content, ",")
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return document.ToAnySlice(items)
}

// A resourceReference is a value that Ref or Fn::GetAtt returned for a resource.
type resourceReference struct {
	resource *Resource
	value    string
}

// OnReference calls callback for each value that Ref or Fn::GetAtt has returned for a resource, and for each later one.
func (d *Deployment) OnReference(callback func(r *Resource, value string)) {
	for _, u := range d.pendingReferences {
		callback(u.resource, u.value)
	}
	d.pendingReferences, d.onReference = nil, callback
}

func (s *Stack) recordReference(r *Resource, value string) string {
	switch d := s.deployment; {
	case r == nil:
	case d.onReference != nil:
		d.onReference(r, value)
	default:
		d.pendingReferences = append(d.pendingReferences, resourceReference{r, value})
	}
	return value
}

func (s *Stack) resolveGetAtt(id, attribute string) any {
	r := s.resources[id]
	output, isOutput := strings.CutPrefix(attribute, "Outputs.")
	switch {
	case r == nil:
		s.recordDanglingReference(id)
	case r.nested != nil && isOutput:
		if value := r.nested.resolveOutput(output); value != nil {
			return value
		}
	case r.Type == "Custom::AWSCDKCfnJson" && attribute == "Value":
		return s.memoize("Resources."+id+".Value", func() any { return r.EmbeddedProperty("Value") })
	case s.deployment.options.Attribute != nil:
		if value := s.deployment.options.Attribute(r, attribute); value != "" {
			return s.recordReference(r, value)
		}
	}
	return s.recordReference(r, s.newOpaqueSymbol(strings.TrimSuffix(id+"."+attribute, "."), ""))
}

func (s *Stack) resolveOutput(name string) any {
	return s.memoize("Outputs."+name, func() any {
		return s.resolve(document.Get(s.Template.Body, "Outputs", name, "Value"))
	})
}
