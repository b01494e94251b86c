package iam

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

func parseStatements(statements string) (Policy, error) {
	doc, err := document.ParseOne([]byte(`{"Version": "2012-10-17", "Statement": [` + statements + `]}`))
	if err != nil {
		return Policy{}, err
	}
	return Parse("p", doc)
}

func mustParse(t *testing.T, statements ...string) Policy {
	t.Helper()
	p, err := parseStatements(strings.Join(statements, ","))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

const (
	allowAll = `{"Effect": "Allow", "Action": "*", "Resource": "*"}`
	allowS3  = `{"Effect": "Allow", "Action": "s3:*", "Resource": "*"}`
	denyEC2  = `{"Effect": "Deny", "Action": "ec2:*", "Resource": "*"}`
	denyS3   = `{"Effect": "Deny", "Action": "s3:*", "Resource": "*"}`
)

var request = Request{
	Action:   "ec2:RunInstances",
	Resource: "arn:aws:ec2:us-east-1:111122223333:instance/blue",
	Context: Context{
		Values: map[string][]string{
			"team": {"blue"}, "empty": {""}, "star": {"*"}, "keys": {"a", "b"}, "n": {"10"}, "on": {"true"},
			"when": {"2026-03-01T12:00:00Z"}, "ip": {"203.0.113.9"}, "ip6": {"2001:db8::1"},
			"arn": {"arn:aws:iam::111122223333:role/a:b"},
		},
		IsAbsent: func(key string) bool { return key != "secret" },
	},
}

// The expected outcomes follow the IAM User Guide's pages on policy elements.
func TestEvaluateActionsAndResources(t *testing.T) {
	for elements, expected := range map[string]Outcome{
		`"Action": "EC2:runinstances", "Resource": "*"`:                         Allowed,
		`"Action": ["s3:*", "ec2:R?n*"], "Resource": "*"`:                       Allowed,
		`"Action": "ec2:Run", "Resource": "*"`:                                  Denied,
		`"NotAction": "iam:*", "Resource": "*"`:                                 Allowed,
		`"NotAction": ["iam:*", "ec2:*"], "Resource": "*"`:                      Denied,
		`"Action": "*", "Resource": "arn:aws:ec2:*:*:instance/*"`:               Allowed,
		`"Action": "*", "Resource": "arn:aws:ec2:*"`:                            Allowed,
		`"Action": "*", "Resource": "arn:aws:ec2:*:*:instance/BLUE"`:            Denied,
		`"Action": "*", "Resource": "arn:aws:ec2:us-east-1::instance/*"`:        Denied,
		`"Action": "*", "NotResource": "arn:aws:ec2:*:*:volume/*"`:              Allowed,
		`"Action": "*", "NotResource": "arn:aws:ec2:*:*:instance/*"`:            Denied,
		`"Action": "*", "Resource": "arn:aws:ec2:*:*:instance/${Team}"`:         Allowed,
		`"Action": "*", "Resource": "arn:aws:ec2:*:*:instance/${none}*"`:        Denied,
		`"Action": "*", "Resource": "arn:aws:ec2:*:*:instance/${none, 'blue'}"`: Allowed,
		`"Action": "*", "Resource": "arn:aws:ec2:*:*:instance/${star}"`:         Denied,
		`"Action": "*", "Resource": "arn:aws:ec2:*:*:instance/${*}"`:            Denied,
		`"Action": "*", "Resource": "arn:aws:ec2:*:*:instance/${secret}"`:       Unknown,
		`"Action": "*", "Resource": "arn:aws:ec2:*:*:volume/${secret}"`:         Denied,
	} {
		p := mustParse(t, `{"Effect": "Allow", `+elements+`}`)
		if actual := Evaluate(Permissions{Policies: []Policy{p}}, request).Outcome; actual != expected {
			t.Errorf("%s: %s, expected %s", elements, actual, expected)
		}
	}
}

func TestPolicyVariablesRequireVersion2012(t *testing.T) {
	p, err := Parse("old", document.Object{"Statement": document.Object{
		"Effect": "Allow", "Action": "*", "Resource": "arn:aws:ec2:*:*:instance/${team}",
	}})
	if actual := Evaluate(Permissions{Policies: []Policy{p}}, request).Outcome; err != nil || actual != Denied {
		t.Errorf("got %s, %v", actual, err)
	}
}

func TestEvaluateConditions(t *testing.T) {
	const yes, no, maybe = symbolic.Yes, symbolic.No, symbolic.Maybe
	for _, c := range []struct {
		operator, key, values string
		expected              symbolic.Truth
	}{
		{operator: "StringEquals", key: "TEAM", values: `["red", "blue"]`, expected: yes},
		{operator: "StringEquals", key: "team", values: `"Blue"`, expected: no},
		{operator: "StringEquals", key: "team", values: `"*"`, expected: no},
		{operator: "StringEquals", key: "star", values: `"*"`, expected: yes},
		{operator: "StringEquals", key: "team", values: `"${team}"`, expected: yes},
		{operator: "StringEquals", key: "none", values: `"x"`, expected: no},
		{operator: "StringEquals", key: "secret", values: `"x"`, expected: maybe},
		{operator: "StringNotEquals", key: "team", values: `["red", "blue"]`, expected: no},
		{operator: "StringNotEquals", key: "team", values: `["red", "green"]`, expected: yes},
		{operator: "StringNotEquals", key: "none", values: `"x"`, expected: yes},
		{operator: "StringNotEquals", key: "team", values: `"${none}"`, expected: yes},
		{operator: "StringEqualsIgnoreCase", key: "team", values: `"BLUE"`, expected: yes},
		{operator: "StringNotEqualsIgnoreCase", key: "team", values: `"BLUE"`, expected: no},
		{operator: "StringLike", key: "team", values: `"b?u*"`, expected: yes},
		{operator: "StringLike", key: "empty", values: `"*"`, expected: yes},
		{operator: "StringLike", key: "empty", values: `"?*"`, expected: no},
		{operator: "StringLike", key: "none", values: `"*"`, expected: no},
		{operator: "StringNotLike", key: "team", values: `"b*"`, expected: no},
		{operator: "StringEqualsIfExists", key: "none", values: `"x"`, expected: yes},
		{operator: "StringEqualsIfExists", key: "team", values: `"x"`, expected: no},
		{operator: "StringEqualsIfExists", key: "secret", values: `"x"`, expected: maybe},
		{operator: "ArnEquals", key: "arn", values: `"arn:aws:iam::*:role/*"`, expected: yes},
		{operator: "ArnLike", key: "arn", values: `"arn:aws:iam::*:b"`, expected: no},
		{operator: "ArnNotLike", key: "arn", values: `"arn:aws:iam::*:user/*"`, expected: yes},
		{operator: "ArnNotEquals", key: "none", values: `"arn:aws:iam::*:user/*"`, expected: yes},
		{operator: "Bool", key: "on", values: `true`, expected: yes},
		{operator: "Bool", key: "on", values: `"false"`, expected: no},
		{operator: "Bool", key: "none", values: `"false"`, expected: no},
		{operator: "BoolIfExists", key: "none", values: `"false"`, expected: yes},
		{operator: "Null", key: "none", values: `"true"`, expected: yes},
		{operator: "Null", key: "empty", values: `false`, expected: yes},
		{operator: "Null", key: "team", values: `"true"`, expected: no},
		{operator: "Null", key: "secret", values: `"true"`, expected: maybe},
		{operator: "NumericEquals", key: "n", values: `10.0`, expected: yes},
		{operator: "NumericNotEquals", key: "n", values: `10`, expected: no},
		{operator: "NumericLessThan", key: "n", values: `"9"`, expected: no},
		{operator: "NumericLessThanEquals", key: "n", values: `10`, expected: yes},
		{operator: "NumericGreaterThan", key: "n", values: `9`, expected: yes},
		{operator: "NumericGreaterThanEquals", key: "n", values: `11`, expected: no},
		{operator: "DateEquals", key: "when", values: `"2026-03-01T13:00:00+01:00"`, expected: yes},
		{operator: "DateNotEquals", key: "when", values: `1772366400`, expected: no},
		{operator: "DateLessThan", key: "when", values: `"2026-03-02"`, expected: yes},
		{operator: "DateLessThanEquals", key: "when", values: `"2026-03"`, expected: no},
		{operator: "DateGreaterThan", key: "when", values: `"2026-03-01T11:59Z"`, expected: yes},
		{operator: "DateGreaterThanEquals", key: "when", values: `"2027-01-01"`, expected: no},
		{operator: "IpAddress", key: "ip", values: `"203.0.113.0/24"`, expected: yes},
		{operator: "IpAddress", key: "ip", values: `"203.0.113.8"`, expected: no},
		{operator: "IpAddress", key: "ip6", values: `"2001:DB8::/32"`, expected: yes},
		{operator: "NotIpAddress", key: "ip", values: `["192.0.2.0/24", "203.0.113.0/24"]`, expected: no},
		{operator: "ForAllValues:StringEquals", key: "keys", values: `["a", "b", "c"]`, expected: yes},
		{operator: "ForAllValues:StringEquals", key: "keys", values: `"a"`, expected: no},
		{operator: "ForAllValues:StringEquals", key: "none", values: `"a"`, expected: yes},
		{operator: "ForAllValues:StringNotEquals", key: "keys", values: `"a"`, expected: no},
		{operator: "ForAnyValue:StringEquals", key: "keys", values: `"a"`, expected: yes},
		{operator: "ForAnyValue:StringEquals", key: "none", values: `"a"`, expected: no},
		{operator: "ForAnyValue:StringNotEquals", key: "keys", values: `"a"`, expected: yes},
		{operator: "ForAnyValue:StringNotEquals", key: "none", values: `"a"`, expected: no},
		{operator: "StringSoundsLike", key: "team", values: `"blue"`, expected: maybe},
	} {
		rest := fmt.Sprintf(`"Action": "*", "Resource": "*", "Condition": {%q: {%q: %s}}}`, c.operator, c.key, c.values)
		outcomes := [...]Outcome{no: Denied, maybe: Unknown, yes: Allowed}
		allow := Evaluate(Permissions{Policies: []Policy{mustParse(t, `{"Effect": "Allow", `+rest)}}, request)
		deny := Evaluate(Permissions{Policies: []Policy{mustParse(t, allowAll, `{"Effect": "Deny", `+rest)}}, request)
		if allow.Outcome != outcomes[c.expected] || deny.Outcome != outcomes[c.expected.Not()] {
			t.Errorf("%s %s %s: %s in an Allow and %s in a Deny, expected %v", c.operator, c.key, c.values, allow.Outcome, deny.Outcome, c.expected)
		}
	}
}

func TestEvaluateLayers(t *testing.T) {
	all, s3, unreadable := mustParse(t, allowAll), mustParse(t, allowS3), Policy{Unreadable: true}
	conditional := all
	conditional.Conditional = true
	for _, c := range []struct {
		name        string
		permissions Permissions
		expected    Outcome
		layer       Layer
		explicit    bool
	}{
		{name: "nothing", permissions: Permissions{}, expected: Denied, layer: Identity},
		{name: "deny wins", permissions: Permissions{Policies: []Policy{all, mustParse(t, denyEC2)}}, expected: Denied, layer: Identity, explicit: true},
		{name: "boundary omits", permissions: Permissions{Policies: []Policy{all}, Boundary: &s3}, expected: Denied, layer: Boundary},
		{name: "boundary grants nothing", permissions: Permissions{Policies: []Policy{s3}, Boundary: &all}, expected: Denied, layer: Identity},
		{name: "deny-only boundary", permissions: Permissions{Policies: []Policy{all}, Boundary: new(mustParse(t, denyS3))}, expected: Denied, layer: Boundary},
		{name: "deny-only SCP", permissions: Permissions{Policies: []Policy{all}, SCPs: []Policy{mustParse(t, denyS3)}}, expected: Allowed, layer: Identity},
		{name: "SCP denies", permissions: Permissions{Policies: []Policy{all}, SCPs: []Policy{mustParse(t, denyEC2)}}, expected: Denied, layer: SCP, explicit: true},
		{name: "each SCP must allow", permissions: Permissions{Policies: []Policy{all}, SCPs: []Policy{all, s3}}, expected: Denied, layer: SCP},
		{name: "unreadable may allow", permissions: Permissions{Policies: []Policy{unreadable}}, expected: Unknown, layer: Identity},
		{name: "unreadable may deny", permissions: Permissions{Policies: []Policy{all, unreadable}}, expected: Unknown, layer: Identity},
		{name: "unreadable cannot override", permissions: Permissions{Policies: []Policy{unreadable}, Boundary: &s3}, expected: Denied, layer: Boundary},
		{name: "conditional", permissions: Permissions{Policies: []Policy{conditional}}, expected: Unknown, layer: Identity},
	} {
		actual := Evaluate(c.permissions, request)
		if r := actual.Reasons[0]; actual.Outcome != c.expected || r.Layer != c.layer || r.IsExplicitDeny() != c.explicit {
			t.Errorf("%s: %+v", c.name, actual)
		}
	}
}

func TestImplicitDenyReportsClosestStatement(t *testing.T) {
	p := mustParse(t,
		`{"Sid": "OtherResource", "Effect": "Allow", "Action": "ec2:*", "Resource": "arn:aws:ec2:*:*:volume/*"}`,
		`{"Sid": "OtherKey", "Effect": "Allow", "Action": "ec2:*", "Resource": "*", "Condition": {"Bool": {"none": true}}}`,
		`{"Sid": "Near", "Effect": "Allow", "Action": "ec2:*", "Resource": "*", "Condition": {"StringEquals": {"team": "red"}}}`)
	r := Evaluate(Permissions{Policies: []Policy{p}}, request).Reasons[0]
	if r.Statement.Label != "Near" || r.Condition.String() != "StringEquals team = red" {
		t.Errorf("got %s, %s", r.Statement.Label, r.Condition)
	}
}

func TestEvaluatePrincipals(t *testing.T) {
	trust := Permissions{Policies: []Policy{mustParse(t,
		`{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": ["ec2.amazonaws.com"]}}`)}}
	for principal, expected := range map[string]Outcome{
		"Service:ec2.amazonaws.com": Allowed, "Service:eks.amazonaws.com": Denied, "Federated:ec2.amazonaws.com": Denied,
	} {
		if actual := Evaluate(trust, Request{Action: "sts:AssumeRole", Principal: principal}).Outcome; actual != expected {
			t.Errorf("%s: %s", principal, actual)
		}
	}
}

func TestParseRejectsMalformedStatements(t *testing.T) {
	for statement, expected := range map[string]string{
		`{"Effect": "allow", "Action": "*", "Resource": "*"}`:                     `"Effect" is "allow"`,
		`{"Effect": "Allow", "Actions": "*", "Resource": "*"}`:                    `"Actions" is not a statement element`,
		`{"Effect": "Allow", "Action": "*"}`:                                      `missing "Resource"`,
		`{"Effect": "Allow", "Resource": "*"}`:                                    `missing "Action"`,
		`{"Effect": "Allow", "Action": "*", "NotAction": "a", "Resource": "*"}`:   `both "Action" and "NotAction"`,
		`{"Effect": "Allow", "Action": [{}], "Resource": "*"}`:                    `"Action" must be a string`,
		`{"Effect": "Allow", "Action": "*", "Resource": "*", "Condition": ["x"]}`: `"Condition" must be an object`,
	} {
		if _, err := parseStatements(statement); err == nil || !strings.Contains(err.Error(), "statement #1") || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: got %v", statement, err)
		}
	}
}

func TestEvaluateIsMonotonicAndOrderIndependent(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	pickRandom := func(from ...string) string { return from[random.IntN(len(from))] }
	statement := func(effect string) string {
		return fmt.Sprintf(`{"Effect": %q, %q: %q, %q: %q, "Condition": {%q: {%q: %q}}}`, effect,
			pickRandom("Action", "Action", "NotAction"), pickRandom("*", "ec2:Run*", "s3:*"),
			pickRandom("Resource", "Resource", "NotResource"), pickRandom("*", "arn:*:ec2:*:*:instance/*", "arn:aws:s3:::b"),
			pickRandom("StringEquals", "StringNotEquals", "StringLikeIfExists"), pickRandom("team", "none", "secret"), pickRandom("blue", "red"))
	}
	rank := map[Outcome]int{Denied: 0, Unknown: 1, Allowed: 2}
	seen := map[Outcome]bool{}
	for range 2000 {
		statements := []string{statement("Allow"), statement("Allow"), statement(pickRandom("Allow", "Deny"))}
		base := []Policy{mustParse(t, statements...)}
		rankOutcome := func(p Permissions) int { return rank[Evaluate(p, request).Outcome] }
		outcome := Evaluate(Permissions{Policies: base}, request).Outcome
		seen[outcome] = true
		withSecret := request
		withSecret.Context.Values = map[string][]string{"team": {"blue"}, "secret": {pickRandom("blue", "red")}}
		for property, isSatisfied := range map[string]bool{
			"order is irrelevant":               rankOutcome(Permissions{Policies: []Policy{mustParse(t, statements[2], statements[0]), mustParse(t, statements[1])}}) == rank[outcome],
			"an Allow removes no access":        rankOutcome(Permissions{Policies: []Policy{base[0], mustParse(t, statement("Allow"))}}) >= rank[outcome],
			"a Deny adds no access":             rankOutcome(Permissions{Policies: []Policy{base[0], mustParse(t, statement("Deny"))}}) <= rank[outcome],
			"a boundary adds no access":         rankOutcome(Permissions{Policies: base, Boundary: new(mustParse(t, statement("Allow")))}) <= rank[outcome],
			"more context changes only Unknown": outcome == Unknown || Evaluate(Permissions{Policies: base}, withSecret).Outcome == outcome,
		} {
			if !isSatisfied {
				t.Fatalf("%s: broken by %s", property, statements)
			}
		}
	}
	if len(seen) != 3 {
		t.Errorf("the cases do not cover every outcome: %v", seen)
	}
}
