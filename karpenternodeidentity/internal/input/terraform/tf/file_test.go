package tf

import (
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

func TestParseRejectsUnusableFiles(t *testing.T) {
	for _, tc := range []struct{ name, content, expected string }{
		{name: "plan log", content: `{"@module": "terraform.ui"}`, expected: "is the log of"},
		{name: "truncated", content: `{"format_version": "1.2", "terraform_version": "1.9.0", "secret`, expected: "truncated"},
		{name: "encrypted state", content: `{"encrypted_data": "secret"}`, expected: "encrypted"},
		{name: "old state", content: `{"version": 3, "terraform_version": "0.11.0"}`, expected: "version 3"},
		{name: "future format", content: `{"format_version": "2.0", "terraform_version": "2.0.0"}`, expected: "upgrade"},
		{name: "failed plan", content: `{"format_version": "1.2", "terraform_version": "1.9.0", "errored": true}`, expected: "incomplete plan"},
	} {
		_, err := Parse([]byte(tc.content))
		if err == nil || !strings.Contains(err.Error(), tc.expected) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, expected %q and no content", tc.name, err, tc.expected)
		}
	}
}

const plan = `{"format_version": "1.2", "terraform_version": "1.9.0",
"resource_changes": [
	{"address": "aws_iam_role.nodes", "type": "aws_iam_role", "name": "nodes", "change": {
		"actions": ["create"], "before": null, "after": {"name": "nodes", "description": "secret"},
		"after_unknown": {"arn": true}, "after_sensitive": {"description": true}}},
	{"address": "aws_eks_access_entry.nodes", "type": "aws_eks_access_entry", "name": "nodes", "change": {
		"actions": ["create"], "before": null, "after": {}, "after_unknown": {"principal_arn": true, "user_name": true}}}],
"configuration": {"root_module": {"resources": [{"address": "aws_eks_access_entry.nodes", "expressions": {
	"principal_arn": {"references": ["aws_iam_role.nodes.arn", "aws_iam_role.nodes"]}, "user_name": {"references": ["local.user"]}}}]}}}`

func TestResourceTextInfersUnknownValuesAndMasksSensitiveOnes(t *testing.T) {
	file, err := Parse([]byte(plan))
	if err != nil {
		t.Fatal(err)
	}
	overrides := partition.Overrides{Region: "eu-west-1", Account: "111122223333"}
	if before := file.NewResourceSet("plan.json", true, overrides); len(before.Resources) != 0 {
		t.Errorf("got %d resources before the plan, expected none", len(before.Resources))
	}
	after := file.NewResourceSet("plan.json", false, overrides)
	for _, tc := range []struct{ resourceType, attribute, expected string }{
		{resourceType: "aws_eks_access_entry", attribute: "principal_arn", expected: "arn:aws:iam::111122223333:role/nodes"},
		{resourceType: "aws_eks_access_entry", attribute: "user_name", expected: "<" + symbolic.AfterApply + ">"},
		{resourceType: "aws_iam_role", attribute: "description", expected: "<sensitive>"},
	} {
		if actual := symbolic.FormatSymbols(after.FindByType(tc.resourceType)[0].StringValue(tc.attribute)); actual != tc.expected {
			t.Errorf("%s.%s: got %s, expected %s", tc.resourceType, tc.attribute, actual, tc.expected)
		}
	}
}
