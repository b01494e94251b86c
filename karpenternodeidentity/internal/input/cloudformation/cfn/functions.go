package cfn

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// callFunction evaluates the intrinsic function name. It returns false for malformed arguments.
func (s *Stack) callFunction(name string, raw any) (any, bool) {
	switch name {
	case "Fn::If":
		return s.evaluateIf(document.GetList(raw))
	case "Fn::Sub":
		return s.evaluateSub(document.GetList(raw))
	}
	argument := s.resolve(raw)
	args := document.GetList(argument)
	// Equal calls produce the same symbol.
	unknownResult := func() (any, bool) {
		return symbolic.NewOpaque(strings.TrimPrefix(name, "Fn::"), document.EncodeJSON(argument)), true
	}
	switch name {
	case "Ref":
		id, ok := argument.(string)
		return s.resolveRef(id), ok
	case "Fn::GetAtt":
		id, attribute, ok := strings.Cut(strings.Join(document.GetStrings(argument), "."), ".")
		return s.resolveGetAtt(id, attribute), ok
	case "Fn::ImportValue":
		export, ok := argument.(string)
		return s.importValue(export), ok
	case "Fn::GetStackOutput":
		return s.getStackOutput(argument), document.GetObject(argument) != nil
	case "Fn::ToJsonString":
		return document.EncodeJSON(argument), true
	case "Fn::Join", "Fn::Select", "Fn::Split":
		if len(args) != 2 {
			return nil, false
		}
		if value, isKnown, ok := s.evaluateListFunction(name, document.GetString(args[0]), args[1]); isKnown || !ok {
			return value, ok
		}
	case "Fn::FindInMap":
		if len(args) < 3 {
			return nil, false
		}
		keys := document.GetStrings(args[:3])
		if value := document.Get(s.Template.Body["Mappings"], keys...); value != nil && len(keys) == 3 {
			return value, true
		}
		if !symbolic.ContainsSymbol(strings.Join(keys, "")) && len(args) == 4 {
			return document.Get(args[3], "DefaultValue"), true
		}
		return s.newOpaqueSymbol("FindInMap", document.EncodeJSON(args)), true
	}
	return unknownResult()
}

// evaluateListFunction evaluates Fn::Join, Fn::Select or Fn::Split.
func (s *Stack) evaluateListFunction(name, first string, second any) (value any, isKnown, ok bool) {
	list, isList := second.([]any)
	switch {
	case name == "Fn::Split":
		content, isText := second.(string)
		if !s.reserveValues(strings.Count(content, first)) {
			return nil, true, true
		}
		parts, isKnown := symbolic.Split(content, first)
		return document.ToAnySlice(parts), isKnown && !symbolic.ContainsSymbol(first), isText
	case !isList || symbolic.ContainsSymbol(first):
		return nil, false, isList || symbolic.IsUnresolved(second)
	case name == "Fn::Join":
		parts := document.GetStrings(list)
		if len(parts) != len(list) || !s.reserveValues(len(first)*len(parts)/document.BytesPerValue) {
			return nil, false, false
		}
		return strings.Join(parts, first), true, true
	}
	index, err := strconv.Atoi(first)
	if err != nil || index < 0 || index >= len(list) {
		return nil, false, err == nil
	}
	return list[index], true, true
}

func (s *Stack) evaluateIf(args []any) (any, bool) {
	if len(args) != 3 {
		return nil, false
	}
	name := document.GetString(args[0])
	switch s.evaluateCondition(name) {
	case symbolic.Yes:
		return s.resolve(args[1]), true
	case symbolic.No:
		return s.resolve(args[2]), true
	default:
		trueValue := s.resolve(args[1])
		first, second := document.EncodeJSON(trueValue), document.EncodeJSON(s.resolve(args[2]))
		if first == second {
			return trueValue, true
		}
		return s.newOpaqueSymbol("If."+name, first+second), true
	}
}

var subVariablePattern = regexp.MustCompile(`\$\{[^{}]*\}`)

func (s *Stack) evaluateSub(args []any) (any, bool) {
	if len(args) == 0 || len(args) > 2 {
		return nil, false
	}
	content, ok := args[0].(string)
	variables := document.GetObject(args[len(args)-1])
	return subVariablePattern.ReplaceAllStringFunc(content, func(match string) string {
		name := match[2 : len(match)-1]
		if literal, escaped := strings.CutPrefix(name, "!"); escaped {
			return "${" + literal + "}"
		}
		name = strings.TrimSpace(name)
		expression, isVariable := variables[name]
		if !isVariable {
			expression = document.Object{"Ref": name}
			if strings.Contains(name, ".") {
				expression = document.Object{"Fn::GetAtt": name}
			}
		}
		return document.GetString(s.resolve(expression))
	}), ok
}
