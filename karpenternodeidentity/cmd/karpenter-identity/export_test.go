package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestExportAppliesFlags(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, content := range map[string]string{
		"outputs.json": `{"Main": {"Queue": "events"}}`,
		"template.json": `{
			"Parameters": {"Size": {"Type": "String"}},
			"Resources": {"Queue": {"Type": "AWS::SQS::Queue"}},
			"Outputs": {"Queue": {"Value": {"Fn::GetAtt": ["Queue", "QueueName"]}},
				"Env": {"Value": {"Fn::Sub": "${AWS::AccountId}/${AWS::Region}/${Size}"}}},
			"Metadata": {"KarpenterIdentity": {"format": 1, "gitOps": [{"path": "Main/GitOps", "version": "1.14.1",
				"outputs": [{"name": "Queue"}, {"name": "Env"}], "values": "{\"queue\": \"${Queue}\", \"env\": \"${Env}\"}"}]}}}`,
	} {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	const base = "export template.json --to git --account 111122223333 --region eu-west-1 --parameter Size=3 "
	valuesFile := filepath.Join("git", "values.yaml")
	runCommandCases(t, []commandCase{
		{args: "export template.json", exitCode: exitError, expected: "needs --to DIR"},
		{args: "export --to git", exitCode: exitError, expected: "needs one PATH"},
		{args: base, exitCode: exitError, expected: ":\n  - queue of Main/GitOps: set InterruptionQueueName"},
		{args: base + "--only Other", exitCode: exitError, expected: `--only "Other" matches no`},
		{args: base + "--outputs outputs.json", expected: "wrote     " + valuesFile},
		{args: base + "--outputs outputs.json", expected: "unchanged " + valuesFile},
	})
	if values, err := os.ReadFile(valuesFile); !strings.HasSuffix(string(values), "env: \"111122223333/eu-west-1/3\"\nqueue: events\n") {
		t.Errorf("unexpected %s (error %v):\n%s", valuesFile, err, values)
	}
}
