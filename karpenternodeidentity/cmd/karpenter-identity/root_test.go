package main

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"
)

func TestRunParsesCommandLine(t *testing.T) {
	withWarning := editTemplate(t, ", pricing:GetProducts", "")
	t.Chdir(t.TempDir())
	for name, content := range map[string]string{
		"-a": withWarning, "-b": "kind: ConfigMap", "help": withWarning, "stack.yaml": withWarning,
		"a,b.json": `{"Statement": {"Effect": "Deny", "Action": "ec2:*", "Resource": "*"}}`,
	} {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	const policyArgs = "policy --karpenter-version 1.14 --cluster demo --region eu-west-1 --account 111122223333"
	runCommandCases(t, []commandCase{
		{args: "check -- -a -b", expected: "warning request-denied at -a: Controller"},
		{args: "check -- -a -missing", exitCode: exitError, expected: "-missing: no such file"},
		{args: "check -- -a --strict", exitCode: exitError, expected: "--strict: no such file"},
		{args: "check help", expected: "at help: Controller"},
		{args: "check stack.yaml -strict", exitCode: exitFindings, expected: "1 warning"},
		{args: "check --strict stack.yaml --strict=false", expected: "1 warning"},
		{args: "--strict --format json check stack.yaml", exitCode: exitFindings, expected: `"findings"`},
		{args: "--cluster export check stack.yaml --parameter=Name=export", expected: "on cluster export"},
		{args: "--strict " + policyArgs, exitCode: exitError, expected: "not defined: -strict"},
		{args: "check stack.yaml --scp a,b.json", exitCode: exitFindings, expected: "a,b.json"},
		{args: policyArgs + " --node-role a,b --node-role c", expected: `:role/a,b"`},
		{args: policyArgs + " --node-role a --allow-node-reboot --allow-node-reboot=false", expected: "iam:PassRole"},
		{args: "check --cluster", exitCode: exitError, expected: "needs an argument: --cluster"},

		{args: "--help", expected: "Examples:"},
		{args: "help", expected: "Exit codes:"},
		{args: "help unknown", expected: "COMMANDS:"},
		{args: "help diff", expected: "--old-version VERSION"},
		{args: "check -h", expected: "--node-role ROLE"},
		{args: "check stack.yaml --help", expected: "--node-role ROLE"},
		{args: "--version", expected: "karpenter-identity ("},
		{args: "--version export", expected: "karpenter-identity ("},
		{args: "export --version", expected: "karpenter-identity ("},

		{args: "", exitCode: exitError, expected: `missing the command "check"`},
		{args: "--strict chek x --format json", exitCode: exitError, expected: `unknown command "chek" (did you mean "check"?)`},
		{args: "check --stirct x", exitCode: exitError, expected: `not defined: -stirct (did you mean "--strict"?)`},
		{args: "check --colour x", exitCode: exitError, expected: "not defined: -colour"},

		{args: "completion bash", expected: "complete -o bashdefault"},
		{args: "completion tcsh", exitCode: exitError, expected: `expected "bash", "zsh"`},
		{args: "--generate-shell-completion", expected: "explain:"},
		{args: "diff stack.yaml --old --generate-shell-completion", expected: "--old-version:"},
	})
}

type failingWriter struct{}

func (failingWriter) Write([]byte) (int, error) { return 0, errors.New("disk full") }

func TestRunFailsWhenStdoutIsNotWritable(t *testing.T) {
	for _, args := range []string{"--help", "check " + validTemplateFile} {
		if exitCode := run(strings.Fields(args), console{stdout: failingWriter{}, stderr: io.Discard}); exitCode != exitError {
			t.Errorf("%s: exit code %d, expected %d", args, exitCode, exitError)
		}
	}
}
