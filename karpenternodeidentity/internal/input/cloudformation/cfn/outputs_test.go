package cfn

import (
	"errors"
	"fmt"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

func TestResolvePrefersOutputsInSameStage(t *testing.T) {
	newStageTemplate := func(stage string) *Template {
		shared := parseTemplate(t, "t.yaml", fmt.Sprintf(`{Resources: {}, Outputs: {O: {Value: %s, Export: {Name: E}}}}`, stage))
		shared.StackName, shared.Stage = "Shared", stage
		return shared
	}
	for _, expression := range []document.Object{
		{"Fn::ImportValue": "E"},
		{"Fn::GetStackOutput": document.Object{"StackName": "Shared", "OutputName": "O"}},
	} {
		for _, c := range []struct {
			stages   []string
			expected string
		}{
			{[]string{"test", "prod", "dev"}, "prod"},
			{[]string{"test"}, "test"},
			{[]string{"test", "dev"}, ""},
			{[]string{"prod", "prod", "dev"}, ""},
		} {
			templates := []*Template{{Stage: "prod"}}
			for _, stage := range c.stages {
				templates = append(templates, newStageTemplate(stage))
			}
			actual := NewDeployment(templates, options).Stacks[0].Resolve(expression)
			if symbolic.KeepLiteral(document.GetString(actual)) != c.expected {
				t.Errorf("%v among %v = %q, expected %q", expression, c.stages, actual, c.expected)
			}
		}
	}
}

func TestDeployLimitsNestingDepth(t *testing.T) {
	for depth, expectRejected := range map[int]bool{document.MaxDepth: false, document.MaxDepth + 1: true} {
		top := &Template{}
		for range depth {
			parent := parseTemplate(t, "t.yaml", `Resources: {Child: {Type: "AWS::CloudFormation::Stack"}}`)
			parent.Nested["Child"] = top
			top = parent
		}
		if err := NewDeployment([]*Template{top}, options).Err(); errors.Is(err, document.ErrLimit) != expectRejected {
			t.Errorf("at a depth of %d: %v", depth, err)
		}
	}
}
