package cfn

import (
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

func (s *Stack) evaluateCondition(name string) symbolic.Truth {
	truth, ok := s.memoize("Conditions."+name, func() any {
		return s.evaluateExpression(document.Get(s.Template.Body, "Conditions", name))
	}).(symbolic.Truth)
	if !ok {
		return symbolic.Maybe
	}
	return truth
}

func (s *Stack) evaluateExpression(expression any) symbolic.Truth {
	for resolveFunction, argument := range document.GetObject(expression) {
		switch args := document.GetList(argument); {
		case resolveFunction == "Condition":
			return s.evaluateCondition(document.GetString(argument))
		case resolveFunction == "Fn::And":
			return symbolic.All(args, s.evaluateExpression)
		case resolveFunction == "Fn::Or":
			return symbolic.Any(args, s.evaluateExpression)
		case resolveFunction == "Fn::Not":
			return symbolic.Any(args, s.evaluateExpression).Not()
		case resolveFunction == "Fn::Equals" && len(args) == 2:
			if operands := document.GetStrings(s.resolve(args)); len(operands) == 2 {
				return symbolic.Equal(operands[0], operands[1])
			}
		}
	}
	if value, ok := expression.(bool); ok {
		return symbolic.FromBool(value)
	}
	return symbolic.Maybe
}
