package audit_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

func TestCheckRejectsDuplicateKeys(t *testing.T) {
	const policy = "{\"Statement\": [{\"Effect\": \"Deny\", \"Action\": \"ec2:*\", \"Resource\": \"*\"}],\n\"Statement\": []}"
	newTemplate := func(resourceType, property string) string {
		return `{"Resources": {"R": {"Type": "` + resourceType + `", "Properties": {"` + property + `": ` + strconv.Quote(policy) + `}}}}`
	}
	for _, tc := range []struct {
		name, content string
		isSCP         bool
	}{
		{name: "SCP", content: policy, isSCP: true},
		{name: "SCP in YAML", content: "Statement: []\nStatement: []", isSCP: true},
		{name: "SCP with an unquoted placeholder", content: "Statement: [${ID}]\nStatement: []", isSCP: true},
		{name: "describe-policy output", content: `{"Policy": {"Content": ` + strconv.Quote(policy) + `}}`},
		{name: "get-template output", content: `{"TemplateBody": ` + strconv.Quote(policy) + `}`},
		{name: "Terraform plan", content: `{"format_version": "1.2", "terraform_version": "1.9.0", "variables": ` + policy + `}`},
		{name: "manifest", content: newTemplate("Custom::AWSCDK-EKS-KubernetesResource", "Manifest")},
		{name: "event pattern", content: newTemplate("AWS::Events::Rule", "EventPattern")},
		{name: "queue policy", content: newTemplate("AWS::SQS::QueuePolicy", "PolicyDocument")},
		{name: "key policy", content: newTemplate("AWS::KMS::Key", "KeyPolicy")},
	} {
		t.Run(tc.name, func(t *testing.T) {
			input := audit.Input{Files: []audit.File{{Name: "input.json", Data: []byte(tc.content)}}}
			if tc.isSCP {
				input.SCPs, input.Files = input.Files, []audit.File{{Name: "stack.json", Data: []byte(`{"Resources": {}}`)}}
			}
			_, err := audit.Check(input)
			if err == nil || !strings.Contains(err.Error(), `line 2: the key "Statement" appears twice`) {
				t.Errorf("got %v, expected a duplicate key error", err)
			}
		})
	}
}
