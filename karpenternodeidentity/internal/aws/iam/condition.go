package iam

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// Condition is one operator and key of a Condition element.
type Condition struct {
	Operator string
	Key      string
	Values   []string
}

// String formats the condition on one line.
func (c Condition) String() string {
	if c.Values == nil {
		return strings.TrimSpace(c.Operator + " " + c.Key)
	}
	return fmt.Sprintf("%s %s = %s", c.Operator, c.Key, strings.Join(c.Values, ", "))
}

func parseConditions(block any) ([]Condition, error) {
	if symbolic.IsUnresolved(block) {
		return []Condition{{Key: document.GetString(block)}}, nil
	}
	if block != nil && document.GetObject(block) == nil {
		return nil, errors.New(`"Condition" must be an object of operators`)
	}
	var conditions []Condition
	for _, operator := range document.SortedKeys(document.GetObject(block)) {
		valuesByKey := document.Get(block, operator)
		if symbolic.IsUnresolved(valuesByKey) {
			conditions = append(conditions, Condition{Operator: operator, Key: document.GetString(valuesByKey)})
			continue
		}
		if document.GetObject(valuesByKey) == nil {
			return nil, fmt.Errorf("%q must be an object of condition keys", operator)
		}
		for _, key := range document.SortedKeys(document.GetObject(valuesByKey)) {
			values, err := parseScalars(key, document.Get(valuesByKey, key))
			if err != nil {
				return nil, err
			}
			conditions = append(conditions, Condition{operator, key, append([]string{}, values...)})
		}
	}
	return conditions, nil
}

// Evaluate evaluates the condition against the keys in context.
func (c Condition) Evaluate(context Context) symbolic.Truth { return c.evaluate(context, true) }

func (c Condition) evaluate(context Context, hasVariables bool) symbolic.Truth {
	name := strings.ToLower(c.Operator)
	name, forAll := strings.CutPrefix(name, "forallvalues:")
	name, forAny := strings.CutPrefix(name, "foranyvalue:")
	name, ifExists := strings.CutSuffix(name, "ifexists")
	op, known := operators[name]
	requestValues, present := context.Lookup(c.Key)
	switch {
	case c.Values == nil || present == symbolic.Maybe || !known && name != "null":
		return symbolic.Maybe
	case name == "null":
		absent := fmt.Sprint(present == symbolic.No)
		return symbolic.Any(c.Values, func(policyValue string) symbolic.Truth { return equalFold(policyValue, absent) })
	case present == symbolic.No:
		return symbolic.FromBool(ifExists || forAll || !forAny && op.negated)
	}
	policyValues := c.Values
	if op.isString {
		policyValues = context.buildPatterns(c.Values, hasVariables, op.hasWildcards)
	}
	matches := func(value string) symbolic.Truth {
		found := symbolic.Any(policyValues, func(policyValue string) symbolic.Truth {
			result := op.compare(policyValue, value)
			if result == symbolic.Maybe && context.ExpandSymbols != nil {
				return op.compare(policyValue, context.ExpandSymbols(value, policyValue))
			}
			return result
		})
		if op.negated {
			return found.Not()
		}
		return found
	}
	if forAll || op.negated && !forAny {
		return symbolic.All(requestValues, matches)
	}
	return symbolic.Any(requestValues, matches)
}

// FindConditions returns the statement's conditions on key, which is case-insensitive.
func (s *Statement) FindConditions(key string) []Condition {
	var found []Condition
	for _, c := range s.Conditions {
		if strings.EqualFold(c.Key, key) {
			found = append(found, c)
		}
	}
	return found
}
