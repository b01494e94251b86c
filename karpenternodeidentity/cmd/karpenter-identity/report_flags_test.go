package main

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestIgnoreAcceptsMatchingFindings(t *testing.T) {
	withErrors := editTemplate(t, "eks:DescribeCluster, pricing:GetProducts", "s3:GetObject")
	runCommandCases(t, []commandCase{
		{args: "check - --ignore request-denied", stdin: withErrors, expected: "accepted error request-denied"},
		{args: "check - --ignore Request-Denied --strict", stdin: withErrors, expected: "0 errors, 0 warnings, 2 accepted."},
		{args: "check - --ignore request-denied[eks:DescribeCluster]", stdin: withErrors, expected: "0 errors, 1 warning, 1 accepted."},
		{args: "check - --ignore KarpenterIdentity::request-denied[EKS:describecluster]", stdin: withErrors, expected: "Accepted: Ignored with --ignore"},
		{args: "check - --ignore request-denied[pricing:GetProducts]", stdin: withErrors, exitCode: exitFindings, expected: "1 error, 0 warnings, 1 accepted."},
		{args: "check - --ignore iam-quota", stdin: withErrors, exitCode: exitFindings, expected: "--ignore iam-quota matches no finding."},
		{args: "check - --ignore request-denied --format json", stdin: withErrors, expected: `"accepted": "Ignored with --ignore request-denied"`},
		{args: "check - --ignore request-denied --format github", stdin: withErrors, expected: "::notice file=standard input,line=14,title=request-denied (accepted)::"},
		{args: "check - --ignore request-denied --format sarif", stdin: withErrors, expected: `"suppressions"`},
		{args: "check - --ignore request-denid", stdin: withErrors, exitCode: exitError, expected: `the nearest is "request-denied"`},
		{args: "check - --ignore request-denied[", stdin: withErrors, exitCode: exitError, expected: "RULE[action]"},
	})
}

func TestTextWrapsAtColumnsAndLabelsFields(t *testing.T) {
	withErrors := editTemplate(t, "eks:DescribeCluster, ", "")
	t.Setenv("COLUMNS", "")
	_, unwrapped, _ := runProgram(withErrors, false, "check", "-")
	t.Setenv("COLUMNS", "76")
	_, wrapped, _ := runProgram(withErrors, false, "check", "-")
	for line := range strings.Lines(wrapped) {
		if len(line) > 76+len("\n") && !strings.Contains(line, `{"Action"`) { // A policy statement is not wrapped, so that it can be pasted.
			t.Errorf("too long: %s", line)
		}
	}
	if unwrapped == wrapped || strings.Join(strings.Fields(unwrapped), " ") != strings.Join(strings.Fields(wrapped), " ") {
		t.Errorf("wrapping must change the line breaks and nothing else:\n%s\n%s", unwrapped, wrapped)
	}
	for _, part := range []string{"Line:     standard input:14\n", "Cause:    Role controller", "Symptom:  The controller exits",
		"Fix:      Allow"} {
		if !strings.Contains(wrapped, "\n  "+part) {
			t.Errorf("no %q in:\n%s", part, wrapped)
		}
	}
}

func TestTextUsesConstructPaths(t *testing.T) {
	synthesized := editTemplate(t,
		"  Controller:\n", "  ControllerRole0123ABCD:\n    Metadata: {aws:cdk:path: App/Karpenter/Role/Resource}\n",
		"Controller.Arn", "ControllerRole0123ABCD.Arn", "      RoleName: controller\n", "", ", pricing:GetProducts", "")
	_, output, _ := runProgram(synthesized, false, "check", "-")
	output, _, _ = strings.Cut(output, "Checked:")
	if strings.Contains(output, "0123ABCD") || !strings.Contains(output, "at standard input: App/Karpenter/Role\n") {
		t.Error(output)
	}
	if _, output, _ = runProgram(synthesized, false, "check", "-", "--format", "json"); !strings.Contains(output,
		`input: ControllerRole0123ABCD"`) {
		t.Error(output)
	}
}

func TestGitHubFormatEscapesWorkflowCommands(t *testing.T) {
	_, stdout, _ := runProgram(`ERROR 100% odd\n::stop-commands::x`+"\r::error::y", false, "explain", "-", "--format", "github")
	lines := strings.Split(stdout, "\n")
	if !strings.HasPrefix(lines[0], "::warning file=standard input,line=1,title=unrecognized-error::") ||
		!strings.Contains(lines[0], "100%25") {
		t.Error(stdout)
	}
	for _, line := range lines[1:] {
		if strings.Contains(line, "::") {
			t.Error(line)
		}
	}
}

func TestExplainExitCodes(t *testing.T) {
	const warningLog = `{"level":"ERROR","message":"ec2:DescribeInstanceStatus permission is not allowed"}`
	runCommandCases(t, []commandCase{
		{args: "explain -", stdin: `{"level":"INFO","message":"launched nodeclaim"}`, expected: "1 line, read as evidence"},
		{args: "explain -", stdin: warningLog, exitCode: exitFindings, expected: "warning status-checks-denied"},
		{args: "explain - --ignore status-checks-denied", stdin: warningLog, expected: "1 accepted"},
		{args: "explain -", stdin: "ERROR the moon is full", exitCode: exitFindings, expected: "unrecognized"},
		{args: "explain - " + validTemplateFile, stdin: "Reason: RunInstancesAuthCheckFailed", exitCode: exitFindings, expected: "\n            (2) The validation is stale"},
		{args: "explain -", stdin: "Buy milk.", exitCode: exitError, expected: "standard input: is not recognized"},
		{args: "explain missing.log", exitCode: exitError, expected: "missing.log: no such file"},
		{args: "explain", exitCode: exitError, expected: "needs a PATH"},
	})
	_, stdout, _ := runProgram(strings.Repeat(warningLog+"\n", 3), false, "explain", "-", "--format", "json")
	var report struct{ Findings []struct{ Line, Count int } }
	if err := json.Unmarshal([]byte(stdout), &report); err != nil || len(report.Findings) != 1 || report.Findings[0].Count != 3 {
		t.Error(err, stdout)
	}
}
