package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const validTemplateFile = "../../audit/testdata/sound.yaml"

func editTemplate(t *testing.T, replacements ...string) string {
	t.Helper()
	data, err := os.ReadFile(validTemplateFile)
	if err != nil {
		t.Fatal(err)
	}
	return strings.NewReplacer(replacements...).Replace(string(data))
}

func runProgram(stdin string, useColor bool, args ...string) (exitCode int, stdout, stderr string) {
	var stdoutBuilder, stderrBuilder strings.Builder
	exitCode = run(args, console{strings.NewReader(stdin), &stdoutBuilder, &stderrBuilder, useColor})
	return exitCode, stdoutBuilder.String(), stderrBuilder.String()
}

// A commandCase is one invocation of the program.
type commandCase struct {
	args, stdin string
	exitCode    int
	// expected is a substring of stderr if exitCode is exitError, and otherwise of stdout. The other stream must be empty.
	expected string
}

func runCommandCases(t *testing.T, cases []commandCase) {
	t.Helper()
	for _, c := range cases {
		exitCode, stdout, stderr := runProgram(c.stdin, false, strings.Fields(c.args)...)
		output, otherOutput := stdout, stderr
		if c.exitCode == exitError {
			output, otherOutput = stderr, stdout
		}
		if exitCode != c.exitCode || !strings.Contains(output, c.expected) || otherOutput != "" || strings.Contains(output, "\x1b") {
			t.Errorf("%s: exit code %d, expected %d and %q\nstdout: %s\nstderr: %s", c.args, exitCode, c.exitCode, c.expected, stdout, stderr)
		}
	}
}

func TestCheckExitCodes(t *testing.T) {
	denyEC2File := filepath.Join(t.TempDir(), "scp.json")
	if err := os.WriteFile(denyEC2File, []byte(`{"Statement": {"Effect": "Deny", "Action": "ec2:*", "Resource": "*"}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	const boundaryARN = "arn:aws:iam::111122223333:policy/a=b"
	withWarning := editTemplate(t, ", pricing:GetProducts", "")
	withBoundary := editTemplate(t, "RoleName: controller", "RoleName: controller\n      PermissionsBoundary: "+boundaryARN)
	runCommandCases(t, []commandCase{
		{args: "check " + validTemplateFile, expected: "0 errors, 0 warnings.\nChecked:"},
		{args: "check -", stdin: withWarning, expected: "warning request-denied at standard input: Controller"},
		{args: "check - --strict", stdin: withWarning, exitCode: exitFindings, expected: "0 errors, 1 warning."},
		{args: "check --scp " + denyEC2File + " " + validTemplateFile, exitCode: exitFindings, expected: "SCP"},
		{args: "check - --policy " + boundaryARN + "=" + denyEC2File, stdin: withBoundary, exitCode: exitFindings, expected: "permissions boundary"},
		{args: "check --parameter Name=blue --region eu-west-1 " + validTemplateFile, expected: "on cluster blue in eu-west-1"},
		{args: "check", exitCode: exitError, expected: "needs a PATH"},
		{args: "check --format xml x", exitCode: exitError, expected: "text or json"},
		{args: "check --parameter x " + validTemplateFile, exitCode: exitError, expected: "KEY=VALUE"},
		{args: "check --policy x " + validTemplateFile, exitCode: exitError, expected: "ARN=FILE"},
		{args: "check missing.json", exitCode: exitError, expected: "missing.json: no such file"},
		{args: "check -", stdin: "{\n,", exitCode: exitError, expected: "standard input: line 2, column 1"},
		{args: "check -", stdin: "Resources: {}", exitCode: exitError, expected: "no Karpenter resources"},
	})
}

func TestJSONSortsFindingsBySeverity(t *testing.T) {
	_, stdout, _ := runProgram(editTemplate(t, ", pricing:GetProducts", "", "ipv4", "ipv6"), true, "check", "--format=JSON", "-")
	var report struct{ Findings []map[string]any }
	if err := json.Unmarshal([]byte(stdout), &report); err != nil || len(report.Findings) != 2 || report.Findings[0]["severity"] != "error" {
		t.Fatal(err, stdout)
	}
	for _, key := range []string{"rule", "severity", "location", "message", "fix"} {
		if output, _ := report.Findings[1][key].(string); output == "" {
			t.Errorf("no %q in %s", key, stdout)
		}
	}
	if _, stdout, _ = runProgram("", false, "check", "--format", "json", validTemplateFile); !strings.Contains(stdout, `"findings": []`) {
		t.Error(stdout)
	}
}

func TestCheckReadsUTF16WithCRLF(t *testing.T) {
	utf8 := editTemplate(t, "ipv4", "ipv6")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(utf8, "\n", "\r\n"))
	_, expected, _ := runProgram(utf8, true, "check", "-")
	if _, actual, _ := runProgram(utf16, true, "check", "-"); err != nil || actual != expected || !strings.HasPrefix(actual, "\x1b[1;31merror") {
		t.Errorf("got %s\nexpected %s", actual, expected)
	}
}

func TestCommandImportsNoCDKOrNetwork(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	// Without package net, the binary links statically and cannot connect to AWS.
	for _, dependency := range strings.Fields(string(out)) {
		if strings.HasPrefix(dependency, "github.com/aws/") || dependency == "net" || dependency == "runtime/cgo" {
			t.Errorf("the command imports %s", dependency)
		}
	}
}
