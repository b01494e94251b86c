package iam

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

func pickRandom[T any](random *rand.Rand, items ...T) T { return items[random.IntN(len(items))] }

// randomRoleARN returns a role ARN that may contain symbols and, if pattern is true, wildcards and policy variables.
func randomRoleARN(random *rand.Rand, pattern bool) string {
	id := fmt.Sprint(random.IntN(30))
	name := pickRandom(random, "r"+id, "r"+id, "team/r"+id, symbolic.NewGenerated("r", id), "r"+symbolic.NewGenerated("r", id)+"x")
	switch n := random.IntN(200); {
	case n < 4 || n < 40 && !pattern:
		return pickRandom(random, symbolic.NewOpaque("arn", id), "arn:aws:iam::1:role/"+pickRandom(random, symbolic.NewOpaque("r", id), symbolic.NewSegment("r", id)))
	case n < 10:
		name = pickRandom(random, "r"+id+"*", "*/r"+id, "r?", "${aws:userid}", "${aws:userid}/r"+id)
	}
	return "arn:aws:iam::" + pickRandom(random, "1", "1", "2", symbolic.NewSegment("account", "")) + ":role/" + name
}

func randomStatement(random *rand.Rand) any {
	var resources []any
	for range pickRandom(random, 1, 1, 1, 1, 1, 1, 2, minIndexedResources) {
		resources = append(resources, randomRoleARN(random, true))
	}
	statement := document.Object{"Effect": "Allow", "Action": pickRandom(random, "iam:PassRole", "iam:PassRole", "iam:Get*", "s3:*")}
	if random.IntN(12) == 0 {
		statement["Effect"] = "Deny"
	}
	if random.IntN(100) == 0 {
		statement["NotResource"] = resources
	} else {
		statement["Resource"] = resources
	}
	if random.IntN(2) == 0 {
		statement["Condition"] = document.Object{"StringEquals": document.Object{pickRandom(random, "a", "b"): pickRandom(random, "x", "y")}}
	}
	return statement
}

func TestIndexedPreservesVerdicts(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	outcomes := map[Outcome]int{}
	for range 60 {
		var unindexed Permissions
		for i := range minIndexedStatements / 2 {
			policy, err := Parse(fmt.Sprint("p", i), document.Object{
				"Version": Version, "Statement": []any{randomStatement(random), randomStatement(random)},
			})
			if err != nil {
				t.Fatal(err)
			}
			policy.Conditional, policy.Unreadable = random.IntN(10) == 0, random.IntN(200) == 0
			unindexed.Policies = append(unindexed.Policies, policy)
		}
		indexed := unindexed.WithIndex()
		var requests []Request
		var verdicts []Verdict
		for range 60 {
			r := Request{Action: pickRandom(random, "iam:PassRole", "iam:GetRole", "ec2:RunInstances"), Resource: randomRoleARN(random, false)}
			r.Context.Values = map[string][]string{"a": {"x"}, pickRandom(random, "b", "aws:userid"): {pickRandom(random, "y", "team", "r1")}}
			requests, verdicts = append(requests, r), append(verdicts, Evaluate(indexed, r))
		}
		for _, policy := range unindexed.Policies {
			for i := range policy.Statements {
				policy.Statements[i].resourceIndex = nil
			}
		}
		for i, r := range requests {
			actual, expected := verdicts[i], Evaluate(unindexed, r)
			outcomes[expected.Outcome]++
			// Among Allow statements that may match an unknown name, the index prefers the one with the identical string.
			if _, known := symbolic.FindSuffixKey(r.Resource); !known {
				actual.Reasons, expected.Reasons = filterExplicitDenies(actual), filterExplicitDenies(expected)
			}
			if !reflect.DeepEqual(actual, expected) {
				t.Fatalf("%s on %s: got %+v, expected %+v", r.Action, symbolic.FormatSymbols(r.Resource), actual, expected)
			}
		}
	}
	if min(outcomes[Allowed], outcomes[Denied], outcomes[Unknown]) < 100 {
		t.Errorf("the requests do not cover each outcome: %v", outcomes)
	}
}

func filterExplicitDenies(v Verdict) []Reason {
	return slices.DeleteFunc(append([]Reason{}, v.Reasons...), func(r Reason) bool { return !r.IsExplicitDeny() })
}
