// Package iam parses IAM policy documents and evaluates requests against them,
// offline and without side effects. Any string may contain symbols.
package iam

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// Version is the version of the policy language that supports policy variables.
const Version = "2012-10-17"

// Policy is a policy document.
type Policy struct {
	Name       string
	Statements []Statement
	// Unreadable is true if the policy may have statements beyond Statements.
	Unreadable bool
	// Conditional is true if the policy may not be deployed.
	Conditional bool
	// IsCompleteFor, if set, marks Statements as a subset of a policy without Deny. It reports whether
	// Statements includes every statement that matches a lower-case action.
	IsCompleteFor func(action string) bool
}

// Statement is one statement of a policy.
type Statement struct {
	// Label is the Sid or, if there is none, "#" and the 1-based index.
	Label      string
	Deny       bool
	Actions    Patterns // In lower case.
	Resources  Patterns
	Principals Patterns // Each as "Type:value", or "*".
	Conditions []Condition

	hasVariables  bool
	resourceIndex *resourceIndex[string]
}

// Patterns is an element such as Action, or its Not form.
type Patterns struct {
	Values []string
	Not    bool
	// IsSet is false when the statement has neither form.
	IsSet bool
}

// Parse parses a decoded policy document. If a statement or an element is a symbol, the verdicts that depend on it are unknown.
func Parse(name string, doc any) (Policy, error) {
	policy := Policy{Name: name}
	if symbolic.IsUnresolved(doc) {
		policy.Unreadable = true
		return policy, nil
	}
	if document.Get(doc, "Statement") == nil {
		return policy, errors.New(`not a policy document: it has no "Statement"`)
	}
	for i, raw := range document.GetList(doc, "Statement") {
		if symbolic.IsUnresolved(raw) {
			policy.Unreadable = true
			continue
		}
		statement, err := parseStatement(raw)
		if statement.Label == "" {
			statement.Label = fmt.Sprintf("#%d", i+1)
		}
		if err != nil {
			return policy, fmt.Errorf("statement %s: %w", statement.Label, err)
		}
		if symbolic.ContainsSymbol(document.GetString(raw, "Effect")) {
			policy.Unreadable = true
			continue
		}
		statement.hasVariables = document.GetString(doc, "Version") == Version
		policy.Statements = append(policy.Statements, statement)
	}
	return policy, nil
}

var statementElements = []string{
	"Sid", "Effect", "Action", "NotAction", "Resource", "NotResource", "Principal", "NotPrincipal", "Condition",
}

func parseStatement(raw any) (Statement, error) {
	object := document.GetObject(raw)
	effect := document.GetString(object, "Effect")
	s := Statement{Label: document.GetString(object, "Sid"), Deny: effect == "Deny"}
	for _, key := range document.SortedKeys(object) {
		if !slices.Contains(statementElements, key) {
			return s, fmt.Errorf("%q is not a statement element; expected one of %s", key, strings.Join(statementElements, ", "))
		}
	}
	if effect != "Allow" && !s.Deny && !symbolic.ContainsSymbol(effect) {
		return s, fmt.Errorf(`"Effect" is %q; expected exactly "Allow" or "Deny"`, effect)
	}
	var actionErr, resourceErr, principalErr, conditionErr error
	s.Actions, actionErr = parsePatterns(object, "Action")
	s.Resources, resourceErr = parsePatterns(object, "Resource")
	s.resourceIndex = indexResources(s.Resources.Values)
	s.Principals, principalErr = parsePatterns(object, "Principal")
	s.Conditions, conditionErr = parseConditions(object["Condition"])
	for i, action := range s.Actions.Values {
		s.Actions.Values[i] = strings.ToLower(action)
	}
	switch err := errors.Join(actionErr, resourceErr, principalErr, conditionErr); {
	case err != nil:
		return s, err
	case !s.Actions.IsSet:
		return s, errors.New(`missing "Action" or "NotAction"`)
	case !s.Resources.IsSet && !s.Principals.IsSet:
		return s, errors.New(`missing "Resource" or "NotResource"`)
	}
	return s, nil
}

func parsePatterns(statement document.Object, key string) (Patterns, error) {
	value, not := statement[key], statement["Not"+key]
	if value != nil && not != nil {
		return Patterns{}, fmt.Errorf("both %q and %q are set; remove one", key, "Not"+key)
	}
	if not != nil {
		value = not
	}
	patterns := Patterns{Not: not != nil, IsSet: value != nil}
	if byType := document.GetObject(value); key == "Principal" && byType != nil {
		for _, kind := range document.SortedKeys(byType) {
			for _, id := range document.GetStrings(byType, kind) {
				patterns.Values = append(patterns.Values, kind+":"+id)
			}
		}
		return patterns, nil
	}
	var err error
	patterns.Values, err = parseScalars(key, value)
	return patterns, err
}

func parseScalars(name string, value any) ([]string, error) {
	values := document.GetStrings(value)
	if len(values) != len(document.GetList(value)) {
		return nil, fmt.Errorf("%q must be a string or a list of strings", name)
	}
	return values, nil
}

// AllowsByName reports whether s allows action with a pattern other than "*" or "service:*".
func (s Statement) AllowsByName(action string) bool {
	action = strings.ToLower(action)
	return !s.Deny && !s.Actions.Not && slices.ContainsFunc(s.Actions.Values, func(pattern string) bool {
		return pattern != "*" && !strings.HasSuffix(pattern, ":*") && symbolic.Match(pattern, action) == symbolic.Yes
	})
}
