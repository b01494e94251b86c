package rules_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/audittest"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// A templateCase is a set of edits to the valid template, with all findings that they cause.
type templateCase struct {
	edits    []string
	expected []audittest.Expectation
}

func runTemplateCases(t *testing.T, cases map[string]templateCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			audittest.AssertFindings(t, audit.Input{Files: []audit.File{audittest.EditTemplate(t, c.edits...)}}, c.expected...)
		})
	}
}

func TestEveryRuleHasCaseAtHighestSeverity(t *testing.T) {
	names, err := filepath.Glob("*_test.go")
	if err != nil {
		t.Fatal(err)
	}
	// The rules about the input as a whole, and those that explain correlates, are tested in package audit.
	auditNames, err := filepath.Glob("../../../audit/*_test.go")
	if err != nil {
		t.Fatal(err)
	}
	var tests strings.Builder
	for _, name := range slices.Concat(names, auditNames) {
		tests.Write(audittest.ReadFile(t, name).Data)
	}
	for _, rule := range audit.Rules() {
		if !strings.Contains(tests.String(), fmt.Sprintf("audittest.%s(%q", textfmt.Capitalize(string(rule.Severity)), rule.ID)) {
			t.Errorf("no case expects %s %s", rule.Severity, rule.ID)
		}
	}
}
