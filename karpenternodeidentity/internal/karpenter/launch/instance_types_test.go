package launch

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
)

// realTypes are used to verify the results. The code under test does not receive them.
var realTypes = strings.Fields(`t2.micro t3.micro t3.large t3a.large t4g.small m5.large m5.xlarge m5.metal m5d.large m6g.large m7i.metal-24xl
	mac2.metal c5.large c6i.large c6gd.8xlarge c7g.16xlarge r5.large r6i.2xlarge p3.2xlarge p4d.24xlarge g4dn.xlarge g5.xlarge x2idn.16xlarge`)

func TestSuggestRequirementsExcludesDeniedTypes(t *testing.T) {
	in := func(label, values string) Requirement {
		return Requirement{Key: label, Operator: "In", Values: strings.Fields(values)}
	}
	notIn := func(label, values string) Requirement {
		return Requirement{Key: label, Operator: "NotIn", Values: strings.Fields(values)}
	}
	for _, c := range []struct {
		pool Requirements
		// policy is "allow" or "deny", followed by instance type patterns.
		policy string
		// expected is how many of the NodePool's types the policy allows: "all", "none" or "some".
		expected, expectedAdvice string
	}{
		{pool: Requirements{}, policy: "allow t*.large m*.large", expected: "some", expectedAdvice: "category In [m t], size In [large]"},
		{pool: Requirements{}, policy: "allow t2.micro t3.micro", expected: "some", expectedAdvice: "family In [t2 t3], size In [micro]"},
		{pool: Requirements{}, policy: "allow m5.large c6gd.8xlarge", expected: "some", expectedAdvice: "type In [c6gd.8xlarge m5.large]"},
		{pool: Requirements{}, policy: "allow m5.* c5.*", expected: "some", expectedAdvice: "family In [c5 m5]"},
		{
			pool: Requirements{}, policy: "allow m5*.large c5*.large m6*.large c6*.large", expected: "some",
			expectedAdvice: "category In [c m], generation In [5 6], size In [large]",
		},
		{pool: Requirements{}, policy: "deny p* g*", expected: "some", expectedAdvice: "category NotIn [g p]"},
		{pool: Requirements{}, policy: "deny *.8xlarge *.16xlarge", expected: "some", expectedAdvice: "size NotIn [16xlarge 8xlarge]"},
		{
			pool: Requirements{}, policy: "deny p3.* x* *.metal", expected: "some",
			expectedAdvice: "category NotIn [x], family NotIn [p3], size NotIn [metal]",
		},
		{
			pool: Requirements{in(InstanceTypeLabel, "c5.large m5.large")}, policy: "allow t*.large m*.large", expected: "some",
			expectedAdvice: "type NotIn [c5.large]",
		},
		{pool: Requirements{in(InstanceTypeLabel, "t3.large m5.large")}, policy: "allow t*.large m*.large", expected: "all"},
		{pool: Requirements{in(categoryLabel, "m t"), in(sizeLabel, "large")}, policy: "allow t*.large m*.large", expected: "all"},
		{pool: Requirements{in(categoryLabel, "c m")}, policy: "deny mac* p*", expected: "all"},
		{pool: Requirements{in(categoryLabel, "c r")}, policy: "allow t* m*", expected: "none"},
		{pool: Requirements{notIn(familyLabel, "p3")}, policy: "deny p3.*", expected: "all"},
		{pool: Requirements{notIn(sizeLabel, "metal")}, policy: "deny *.metal*", expected: "some"},
		{pool: Requirements{{Key: generationLabel, Operator: "Gt", Values: []string{"4"}}}, policy: "deny t2.* t3* m4.*", expected: "all"},
		{
			pool: Requirements{{Key: generationLabel, Operator: "Gt", Values: []string{"2"}}}, policy: "deny t2.* m4.*", expected: "some",
			expectedAdvice: "family NotIn [m4]",
		},
		{
			pool: Requirements{in(familyLabel, "m5 m5d"), in(sizeLabel, "large xlarge")}, policy: "allow m5.*", expected: "some",
			expectedAdvice: "type NotIn [m5d.large m5d.xlarge]",
		},
	} {
		patterns := strings.Fields(c.policy)[1:]
		allows := func(t InstanceType) bool {
			matches := func(pattern string) bool { ok, _ := path.Match(pattern, t.Name); return ok }
			return slices.ContainsFunc(patterns, matches) == strings.HasPrefix(c.policy, "allow")
		}
		var allowed, forbidden []InstanceType
		for _, sample := range c.pool.SampleInstanceTypes(patterns) {
			if allows(sample) {
				allowed = append(allowed, sample)
			} else {
				forbidden = append(forbidden, sample)
			}
		}
		outcome := map[[2]bool]string{{true, false}: "all", {false, true}: "none", {true, true}: "some"}[[2]bool{allowed != nil, forbidden != nil}]
		var advice []string
		var added Requirements
		if outcome == "some" {
			added = SuggestRequirements(allowed, forbidden, patterns)
		}
		for _, r := range added {
			advice = append(advice, fmt.Sprint(r.Key[strings.LastIndex(r.Key, "-")+1:], " ", r.Operator, " ", r.Values))
		}
		if outcome != c.expected || strings.Join(advice, ", ") != c.expectedAdvice {
			t.Errorf("%v under %q: %s are allowed, with the advice %q; expected %s and %q", c.pool, c.policy, outcome, advice, c.expected, c.expectedAdvice)
		}
		for _, name := range realTypes {
			actual := InstanceType{Name: name}
			if (outcome == "all" || added != nil) && slices.Concat(c.pool, added).allowType(actual) && !allows(actual) {
				t.Errorf("%v with %v still selects %s under %q", c.pool, added, name, c.policy)
			}
		}
	}
}
