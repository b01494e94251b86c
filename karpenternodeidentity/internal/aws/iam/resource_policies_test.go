package iam

import (
	"strings"
	"testing"
)

func TestEvaluateResourcePolicies(t *testing.T) {
	const role = "arn:aws:iam::111122223333:role/controller"
	newStatement := func(effect, principal, condition string) string {
		return `{"Effect": "` + effect + `", "Action": "*", "Resource": "*", ` + principal + `, "Condition": {` + condition + `}}`
	}
	const (
		rolePrincipal     = `"Principal": {"AWS": "` + role + `"}`
		accountPrincipal  = `"Principal": {"AWS": "arn:aws:iam::111122223333:root"}`
		otherPrincipal    = `"Principal": {"AWS": "arn:aws:iam::111122223333:role/admin"}`
		wildcardPrincipal = `"Principal": "*"`
		unknownCondition  = `"StringEquals": {"aws:PrincipalOrgID": "o-1"}`
	)
	allowAccount := newStatement("Allow", accountPrincipal, "")
	for _, c := range []struct {
		name                                                 string
		statements                                           []string
		identityAllows, isQueue, isCrossAccount, hasBoundary bool
		expected                                             Outcome
		layer                                                Layer
	}{
		{name: "the default key policy", statements: []string{allowAccount}, identityAllows: true, expected: Allowed},
		{name: "the account by its id", statements: []string{newStatement("Allow", `"Principal": {"AWS": "111122223333"}`, "")}, identityAllows: true, expected: Allowed},
		{name: "the account alone grants nothing", statements: []string{allowAccount}, expected: Denied},
		{name: "a key for another role", statements: []string{newStatement("Allow", otherPrincipal, "")}, identityAllows: true, expected: Denied, layer: Resource},
		{name: "a queue for another role", statements: []string{newStatement("Allow", otherPrincipal, "")}, identityAllows: true, isQueue: true, expected: Allowed},
		{name: "a grant to the role", statements: []string{newStatement("Allow", rolePrincipal, "")}, expected: Allowed, layer: Resource},
		{name: "a boundary limits a grant to the role", statements: []string{newStatement("Allow", rolePrincipal, "")}, hasBoundary: true, expected: Denied, layer: Boundary},
		{
			name: "a boundary does not limit a grant to the session", hasBoundary: true, expected: Allowed, layer: Resource,
			statements: []string{newStatement("Allow", wildcardPrincipal, `"ArnEquals": {"aws:PrincipalArn": "`+role+`"}`)},
		},
		{name: "a boundary may limit a public grant", statements: []string{newStatement("Allow", wildcardPrincipal, "")}, hasBoundary: true, expected: Unknown, layer: Resource},
		{name: "an undecidable grant", statements: []string{newStatement("Allow", wildcardPrincipal, unknownCondition)}, expected: Unknown, layer: Resource},
		{name: "an undecidable delegation", statements: []string{newStatement("Allow", accountPrincipal, unknownCondition)}, identityAllows: true, expected: Unknown, layer: Resource},
		{name: "a Deny of the role", statements: []string{allowAccount, newStatement("Deny", rolePrincipal, "")}, identityAllows: true, expected: Denied, layer: Resource},
		{name: "a Deny of the account", statements: []string{newStatement("Deny", accountPrincipal, "")}, identityAllows: true, isQueue: true, expected: Denied, layer: Resource},
		{name: "a Deny of another role", statements: []string{allowAccount, newStatement("Deny", otherPrincipal, "")}, identityAllows: true, expected: Allowed},
		{name: "an undecidable Deny", statements: []string{allowAccount, newStatement("Deny", wildcardPrincipal, unknownCondition)}, identityAllows: true, expected: Unknown, layer: Resource},
		{
			name: "a Deny of all but another role", identityAllows: true, expected: Denied, layer: Resource,
			statements: []string{allowAccount, newStatement("Deny", `"Not`+otherPrincipal[1:], "")},
		},
		{name: "cross-account, both policies allow", statements: []string{allowAccount}, identityAllows: true, isCrossAccount: true, expected: Allowed},
		{name: "cross-account, only the key policy allows", statements: []string{newStatement("Allow", rolePrincipal, "")}, isCrossAccount: true, expected: Denied},
		{
			name: "cross-account, only the identity policy allows", identityAllows: true, isQueue: true, isCrossAccount: true, expected: Denied, layer: Resource,
			statements: []string{newStatement("Allow", otherPrincipal, "")},
		},
	} {
		p := Permissions{Resource: &ResourcePolicies{
			Policies: []Policy{mustParse(t, c.statements...)},
			Role:     role, Partition: "aws", Account: "111122223333", IsKMSKey: !c.isQueue, IsCrossAccount: c.isCrossAccount,
		}}
		if c.identityAllows {
			p.Policies = []Policy{mustParse(t, `{"Effect": "Allow", "Action": "kms:*", "Resource": "*"}`)}
		}
		if c.hasBoundary {
			p.Boundary = new(mustParse(t, `{"Effect": "Allow", "Action": "ec2:*", "Resource": "*"}`))
		}
		v := Evaluate(p, Request{Action: "kms:Decrypt", Resource: "arn:aws:kms:r:1:key/k", Context: Context{}.With("aws:PrincipalArn", role)})
		if v.Outcome != c.expected || v.Reasons[0].Layer != c.layer {
			t.Errorf("%s: %s in layer %d, expected %s in layer %d", c.name, v.Outcome, v.Reasons[0].Layer, c.expected, c.layer)
		}
	}
}

func TestEvaluatePadsPartialARNPatterns(t *testing.T) {
	for pattern, expected := range map[string]Outcome{
		"arn:aws:sqs": Allowed, "arn:aws:sqs:": Allowed, "arn:aws:sqs:eu-west-1": Allowed, "arn:aws:sqs:*:111122223333": Allowed,
		"arn:aws:sns": Denied, "arn:aws:sq": Denied, "arn:aws:sqs:eu-west-2": Denied, "arn:aws:sqs:eu-west-1:111122223333:": Denied,
	} {
		policy := mustParse(t, `{"Effect": "Allow", "Action": "sqs:*", "Resource": "`+pattern+`"}`)
		request := Request{Action: "sqs:ReceiveMessage", Resource: "arn:aws:sqs:eu-west-1:111122223333:queue"}
		if actual := Evaluate(Permissions{Policies: []Policy{policy}}, request).Outcome; actual != expected {
			t.Errorf("%s: %s, expected %s", pattern, actual, expected)
		}
	}
}

func TestEvaluateIsUnknownOutsideKnownActions(t *testing.T) {
	excerpt := mustParse(t, `{"Effect": "Allow", "Action": "ec2:DescribeTags", "Resource": "*"}`)
	excerpt.IsCompleteFor = func(action string) bool { return strings.HasPrefix(action, "ec2:") }
	inline := mustParse(t, `{"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"}`, `{"Effect": "Deny", "Action": "s3:Put*", "Resource": "*"}`)
	for action, expected := range map[string]Outcome{
		"ec2:DescribeTags": Allowed, "ec2:RunInstances": Denied, "ssm:GetDocument": Unknown, "s3:GetObject": Allowed, "s3:PutObject": Denied,
	} {
		if actual := Evaluate(Permissions{Policies: []Policy{excerpt, inline}}, Request{Action: action, Resource: "*"}).Outcome; actual != expected {
			t.Errorf("%s: %s, expected %s", action, actual, expected)
		}
	}
}
