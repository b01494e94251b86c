package main

import (
	"strings"
	"testing"
)

func TestPolicyAppliesFlags(t *testing.T) {
	const (
		base     = "policy --karpenter-version 1.14 --cluster demo --region eu-west-1 --account 111122223333 --node-role team/nodes "
		boundary = base + "--boundary --no-queue "
	)
	runCommandCases(t, []commandCase{
		{args: base, expected: "arn:aws:iam::111122223333:role/team/nodes"},
		{args: base + "--queue events", expected: "arn:aws:sqs:eu-west-1:111122223333:events"},
		{args: base + "--queue events --queue-key 1234", expected: ":key/1234"},
		{args: base + "--split --ebs-key 1234", expected: ":key/1234"},
		{args: base + "--split --launch-vpc vpc-1", expected: "vpc/vpc-1"},
		{args: base + "--split --manage-instance-profiles", expected: "iam:CreateInstanceProfile"},
		{args: base + "--split --also-version 1.15 --allow-node-reboot", expected: "ec2:RebootInstances"},
		{args: base + "--since 1.6", expected: "+ iam:ListInstanceProfiles"},
		{args: boundary + "--ssm", expected: "ssmmessages:"},
		{args: boundary + "--ipv6", expected: "ec2:AssignIpv6Addresses"},
	})
	if _, stdout, _ := runProgram("", false, strings.Fields(boundary+"--omit-cni")...); stdout == "" || strings.Contains(stdout, "AssignPrivateIp") {
		t.Errorf("expected a boundary without the VPC CNI's actions, got:\n%s", stdout)
	}
}

func TestPolicyPrintsWarningsToStderr(t *testing.T) {
	exitCode, stdout, stderr := runProgram(editTemplate(t), false, "policy", "-", "--parameter", "Name=demo")
	if exitCode != exitSuccess || !strings.HasPrefix(stdout, "{") || !strings.Contains(stderr, "set --region") {
		t.Errorf("exit code %d\nstdout: %s\nstderr: %s", exitCode, stdout, stderr)
	}
}

func TestPolicyRejectsInvalidFlags(t *testing.T) {
	const base = "--karpenter-version 1.14 --cluster demo "
	for args, expected := range map[string]string{
		"--cluster demo":                        "--karpenter-version",
		"--karpenter-version 1.14":              "--cluster",
		base + "--node-role *":                  "--node-role",
		base + "--node-role ${aws:username}":    "--node-role",
		base + "--queue https://sqs/1/q":        "not its URL",
		base + "--ebs-key alias/disks":          "alias",
		base + "--ami-parameter /amis/*":        "--ami-parameter",
		base + "--ami-owner everyone":           "12 digits",
		base + "--ami-owner self":               "--account",
		base + "--launch-vpc subnet-1":          "--launch-vpc",
		base + "--allow-node-reboot":            "1.15",
		base + "--queue-key 1234":               "--queue",
		base + "--ssm":                          "--boundary",
		base + "--boundary --split":             "one boundary",
		base + "--since 0.37":                   "before 1.0",
		base + "--controller-role controller":   "PATH",
		base + "--region Ireland":               "--region",
		base + "--no-queue --queue interrupted": "contradicts",
	} {
		runCommandCases(t, []commandCase{{args: "policy " + args, exitCode: exitError, expected: expected}})
	}
}
