package audit

import (
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/rules"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// Rule describes one kind of finding. Its fields are ID, which never changes; Severity, the highest
// that the rule reports; Summary, one line; and Description, in Markdown.
type Rule = report.Rule

// Rules returns the rules of [Check], in the order in which they run.
func Rules() []Rule { return rules.ListRules() }

// Check runs every rule. An error means that the input is invalid.
func (m *Model) Check() (*Report, error) {
	result, err := m.run.Check()
	if err != nil {
		return nil, inputError{err}
	}
	return m.renderReport(result), nil
}

// inputError is an error whose text is safe to print to a terminal.
type inputError struct{ error }

func (e inputError) Error() string { return textfmt.Sanitize(e.error.Error()) }

func (e inputError) Unwrap() error { return e.error }
