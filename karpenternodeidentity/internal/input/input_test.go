package input

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestParseIdentifiesUnsupportedInput(t *testing.T) {
	for _, tc := range []struct {
		name, content string
		expected      []string
	}{
		{name: "get-role", content: `{"Role": {"Arn": "arn"}}`, expected: []string{"get-role", "get-account-authorization-details"}},
		{
			name: "list-policies", content: `{"Policies": [{"PolicyName": "a", "Arn": "b"}]}`,
			expected: []string{"without their documents", "describe-policy"},
		},
		{name: "get-policy", content: `{"Policy": {"DefaultVersionId": "v1"}}`, expected: []string{"get-policy-version"}},
		{
			name: "partial plan", content: `{"format_version": "1.2", "planned_values": {}}`,
			expected: []string{"Terraform plan", "terraform show -json"},
		},
		{name: "HCL", content: "module \"karpenter\" {\n  source = \"x\"\n}", expected: []string{"Terraform code"}},
		{name: "kubectl table", content: "NAME      READY   AGE\ndefault   True    1d", expected: []string{"table", "-o yaml"}},
		{name: "association list", content: `{"associations": []}`, expected: []string{"describe-pod-identity-association"}},
		{name: "Helm template", content: "{{- range .Values.pools }}\nkind: NodePool\n{{- end }}", expected: []string{"helm template"}},
		{name: "CloudTrail", content: `{"Records": []}`, expected: []string{"explain"}},
		{
			name: "RCP", content: `{"Policy": {"PolicySummary": {"Type": "RESOURCE_CONTROL_POLICY"}, "Content": "{}"}}`,
			expected: []string{"RESOURCE_CONTROL_POLICY"},
		},
		{
			name: "key policy", content: `{"Statement": {"Effect": "Allow", "Action": "kms:*", "Principal": "*"}}`,
			expected: []string{"resource-based policy"},
		},
	} {
		_, err := Parse(Request{Files: []File{{Name: "input", Data: []byte(tc.content)}}})
		for _, expected := range append(tc.expected, "input: ") {
			if err == nil || !strings.Contains(err.Error(), expected) {
				t.Errorf("%s: got %v, expected %q", tc.name, err, expected)
			}
		}
	}
}

func TestParseReportsOnlyRelevantInvalidFilesInDirectory(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"package.json": `{"//": "a", "//": "b"}`,
		"scp.json":     `{"Statement": [{"Effect": "Deny"}], "Statement": []}`,
		"stack.json":   `{"Resources": {}}`,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	parsed, err := Parse(Request{Paths: []string{dir}})
	if err != nil {
		t.Fatal(err)
	}
	var reported []string
	for _, problem := range parsed.problems {
		reported = append(reported, filepath.Base(problem.File))
	}
	if !slices.Equal(reported, []string{"scp.json"}) || len(parsed.Stacks()) != 1 {
		t.Errorf("got problems in %v and %d stacks, expected a problem in scp.json and 1 stack", reported, len(parsed.Stacks()))
	}
}
