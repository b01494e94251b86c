package audit_test

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/audittest"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/explain"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
)

func newDenialLog(role, rest string) string {
	return fmt.Sprintf(`{"level":"ERROR","error":"User: arn:aws:sts::111122223333:assumed-role/%s/17 is not authorized to `+
		`perform: %s"}`,
		role, rest) + "\n"
}

const (
	implicitDenySuffix = " because no identity-based policy allows the action"
	passNodeRole       = "iam:PassRole on resource: arn:aws:iam::111122223333:role/team/nodes"
	validationFailure  = "Reason: RunInstancesAuthCheckFailed\n"
	failingStatus      = `status:
  conditions:
    - {type: Ready, status: "False", reason: UnhealthyDependents, message: ValidationSucceeded=False}
    - {type: ValidationSucceeded, status: "False", reason: RunInstancesAuthCheckFailed, message: denied}
`
)

func TestExplainCorrelatesEvidenceWithTemplate(t *testing.T) {
	notPassable := []string{"!GetAtt Nodes.Arn # passable", "arn:aws:iam::111122223333:role/other"}
	noPrices := []string{", pricing:GetProducts", ""}
	for _, c := range []struct {
		name         string
		replacements []string
		evidence     string
		// rule is the id of the only finding. Its message or fix contains each string in expected.
		rule     string
		expected []string
	}{
		{
			name:         "a condition is traced to the statement",
			replacements: notPassable,
			evidence:     validationFailure,
			rule:         "role-not-passable",
			expected:     []string{"statement #5 of rest", "Seen once"},
		},
		{
			name:         "a log entry and a condition merge",
			replacements: notPassable,
			evidence:     validationFailure + strings.Repeat(newDenialLog("controller", passNodeRole+implicitDenySuffix), 2),
			rule:         "role-not-passable",
			expected:     []string{"Seen 2 times"},
		},
		{
			name:         "the class's status is evidence",
			replacements: append(notPassable, "  # more spec\n", failingStatus),
			rule:         "role-not-passable",
			expected:     []string{"RunInstancesAuthCheckFailed"},
		},
		{
			name:         "unrelated findings are omitted",
			replacements: append(notPassable, noPrices...),
			evidence:     validationFailure,
			rule:         "role-not-passable",
			expected:     []string{"iam:PassRole"},
		},
		{
			name:         "a wrong access entry type",
			replacements: []string{"Type: EC2_LINUX", "Type: STANDARD"},
			evidence:     "Message: Node not registered with cluster",
			rule:         "node-cluster-access",
			expected:     []string{"STANDARD"},
		},
		{
			name:         "a trust policy",
			replacements: []string{"[sts:AssumeRole, sts:TagSession]", "sts:AssumeRole"},
			evidence:     "error: EKS does not have permissions to assume the associated role",
			rule:         "controller-trust",
			expected:     []string{"sts:TagSession"},
		},
		{
			name:         "another queue",
			replacements: []string{`"events"}`, `"other"}`},
			evidence:     "panic: NonExistentQueue",
			rule:         "helm-mismatch",
			expected:     []string{"interruptionQueue"},
		},
		{
			name:         "a queue mismatch does not explain a launch denial",
			replacements: []string{`"events"}`, `"other"}`},
			evidence:     validationFailure,
			rule:         "run-instances-check-failed",
			expected:     []string{"The input allows"},
		},
		{
			name:     "an allowed validation",
			evidence: validationFailure,
			rule:     "run-instances-check-failed",
			expected: []string{"The input allows", "SCP", "stale", "Another role"},
		},
		{
			name:     "an allowed request",
			evidence: newDenialLog("controller", passNodeRole+implicitDenySuffix),
			rule:     "aws-denied",
			expected: []string{"The input allows", "deployed configuration differs"},
		},
		{
			name:     "an SCP that is not in the input",
			evidence: newDenialLog("controller", passNodeRole+" with an explicit deny in a service control policy"),
			rule:     "aws-denied",
			expected: []string{"lacks the service control policy", "--scp"},
		},
		{
			name:         "a finding in another policy type",
			replacements: noPrices,
			evidence:     newDenialLog("controller", "pricing:GetProducts because no permissions boundary allows"),
			rule:         "aws-denied",
			expected:     []string{"boundary"},
		},
		{
			name:         "another role",
			replacements: notPassable,
			evidence:     newDenialLog("older", passNodeRole+implicitDenySuffix),
			rule:         "aws-denied",
			expected:     []string{"Another role is in use", "role controller"},
		},
		{
			name:     "a role that no class names",
			evidence: newDenialLog("controller", "iam:PassRole on resource: arn:aws:iam::111122223333:role/red"+implicitDenySuffix),
			rule:     "aws-denied",
			expected: []string{"The input confirms", "statement #5 of rest"},
		},
		{
			name:         "the node's own denial",
			replacements: []string{"        - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonEC2ContainerRegistryPullOnly\n", ""},
			evidence:     newDenialLog("nodes", "ecr:GetAuthorizationToken"+implicitDenySuffix),
			rule:         "node-role-permissions",
			expected:     []string{"ecr:GetAuthorizationToken"},
		},
		{
			name:     "an IPv6 action of the CNI",
			evidence: newDenialLog("nodes", "ec2:UnassignIpv6Addresses"+implicitDenySuffix),
			rule:     "aws-denied",
			expected: []string{"VPC CNI"},
		},
		{
			name:     "no matching finding",
			evidence: "Message: Node not registered with cluster",
			rule:     "node-not-registered",
			expected: []string{"no matching misconfiguration", "security groups"},
		},
		{
			name:         "an unknown error",
			replacements: notPassable,
			evidence:     "ERROR the moon is full",
			rule:         "unrecognized-error",
			expected:     []string{"the moon is full"},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			in := audit.Input{Files: []audit.File{audittest.EditTemplate(t, c.replacements...)}}
			if c.evidence != "" {
				in.Files = append(in.Files, audittest.NewFile("evidence", c.evidence))
			}
			report, err := audit.Explain(in)
			if err != nil || len(report.Findings) != 1 {
				t.Fatalf("%v, %+v", err, report)
			}
			f := report.Findings[0]
			for _, substring := range c.expected {
				if f.Rule != c.rule || !strings.Contains(f.Message+f.Fix, substring) || f.Line == 0 {
					t.Errorf("expected %s with %q, got %+v", c.rule, substring, f)
				}
			}
		})
	}
}

// For each request in the catalog, a role with only the statement from the fix must be allowed that request.
func TestExplainFixStatementAllowsDeniedRequest(t *testing.T) {
	requests, err := audit.Catalogue(fmt.Sprint("1.", karpenter.NewestMinor))
	if err != nil {
		t.Fatal(err)
	}
	for _, request := range requests {
		// The SDK's error names the API that was called, which for tags on creation is ec2:CreateAction.
		api := strings.Join(request.Context["ec2:CreateAction"], "")
		log := audittest.NewFile("log", newDenialLog("r", request.Action+" on resource: "+request.Resource+implicitDenySuffix+", operation "+api))
		report, err := audit.Explain(audit.Input{Files: []audit.File{log}, Cluster: "example"})
		if err != nil || len(report.Findings) != 1 {
			t.Fatalf("%s: %v, %+v", request.Action, err, report)
		}
		_, statements, ok := strings.Cut(report.Findings[0].Fix, "role r: ")
		if !ok {
			t.Errorf("%s on %s: no statement in %q", request.Action, request.Resource, report.Findings[0].Fix)
			continue
		}
		statements = strings.NewReplacer("} and {", "},{", "<region>", "us-west-2", "<account>", "111122223333").Replace(statements)
		m, err := audit.Load(audit.Input{Account: "111122223333", Files: []audit.File{audittest.NewFile("role", `{"Resources": {"R": {"Type": "AWS::IAM::Role",
			"Properties": {"Policies": [{"PolicyName": "p", "PolicyDocument": {"Statement": [`+statements+`]}}]}}}}`)}})
		if err != nil {
			t.Fatal(err)
		}
		if decision, err := m.Decide("R", request); err != nil || decision.Outcome != audit.Allowed {
			t.Errorf("%s on %s: %v %v, with %s", request.Action, request.Resource, err, decision, statements)
		}
	}
}

func TestExplainRejectsUnreadableInput(t *testing.T) {
	log := audittest.NewFile("log", validationFailure)
	for expected, files := range map[string][]audit.File{
		"found no evidence": {audittest.NewFile("stack", "Resources: {Q: {Type: AWS::SQS::Queue}}")},
		"notes: is not rec": {log, audittest.NewFile("notes", "Buy milk.")},
		"none: is empty":    {audittest.NewFile("none", " \n")},
		"zcat":              {audittest.NewFile("trail.json.gz", "\x1f\x8b\x08")},
		"cut: line 1":       {log, audittest.NewFile("cut", `{"Resources": {"error": {`)},
	} {
		if _, err := audit.Explain(audit.Input{Files: files}); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
	if _, err := audit.Explain(audit.Input{}); !errors.Is(err, audit.ErrNoEvidence) {
		t.Error(err)
	}
}

func TestExplainStreamsLongLogWithLargeTemplate(t *testing.T) {
	const lines = 30_000
	log := strings.NewReader(strings.Repeat(newDenialLog("controller", passNodeRole+implicitDenySuffix), lines))
	template := audittest.EditTemplate(t, "!GetAtt Nodes.Arn # passable",
		"arn:aws:iam::111122223333:role/other\n"+strings.Repeat("# Padding.\n", 200_000))
	report, err := audit.Explain(audit.Input{Files: []audit.File{template}}, audit.Stream{Name: "log", Reader: io.NopCloser(log)})
	if err != nil || len(report.Findings) != 1 || report.Findings[0].Count != lines ||
		report.Findings[0].Rule != "role-not-passable" {
		t.Errorf("%v, %+v", err, report)
	}
}

func TestExplainEscapesControlAndShellCharacters(t *testing.T) {
	log := audittest.NewFile("log", "ERROR \x1b]0;title\x07 \u202e `id`\n"+newDenialLog("a$(id)", "ec2:DescribeImages"))
	report, err := audit.Explain(audit.Input{Files: []audit.File{log}})
	if err != nil || len(report.Findings) == 0 {
		t.Fatal(err)
	}
	for _, f := range report.Findings {
		if strings.ContainsAny(fmt.Sprint(f), "\x1b\x07\u202e") || strings.Contains(f.Fix, "--role-name a$(id)") {
			t.Errorf("%q", f.Message+f.Fix)
		}
	}
}

func TestExplainIgnoresErrorWordsInSpec(t *testing.T) {
	class := audittest.EditTemplate(t, "  # more spec\n", "  userData: echo error failed\n")
	if report, err := audit.Explain(audit.Input{Files: []audit.File{class}}); err != nil || len(report.Findings) > 0 {
		t.Errorf("%v, %+v", err, report)
	}
}

func TestCheckReportsFailingNodeClassStatus(t *testing.T) {
	assertStatusFindings := func(status string, expected ...audittest.Expectation) {
		t.Helper()
		audittest.AssertFindings(t, audit.Input{Files: []audit.File{audittest.EditTemplate(t, "  # more spec\n", status)}}, expected...)
	}
	assertStatusFindings(failingStatus, audittest.Error("node-class-failing", "RunInstancesAuthCheckFailed", "allows that call", "SCP"))
	assertStatusFindings(strings.ReplaceAll(failingStatus, "False", "True"))
	assertStatusFindings(strings.ReplaceAll(failingStatus, "False", "Unknown"), audittest.Warning("node-class-failing", "ValidationSucceeded=Unknown"))
	assertStatusFindings(strings.Replace(failingStatus, "message: denied", "observedGeneration: 1", 1), audittest.Warning("node-class-failing", "False"))
	assertStatusFindings("status: {conditions: [{type: SubnetsReady, status: False, reason: SubnetsNotFound}]}\n",
		audittest.Error("node-class-failing", "SubnetsNotFound"))
}

func TestRuleIDsAreUniqueAndCausesReferenceThem(t *testing.T) {
	var ids []string
	for _, rule := range audit.AllRules() {
		if slices.Contains(ids, rule.ID) {
			t.Errorf("duplicate rule id %s", rule.ID)
		}
		ids = append(ids, rule.ID)
	}
	for _, failure := range explain.ListFailures() {
		for _, cause := range failure.Causes {
			for _, id := range cause.Rules {
				if !slices.Contains(ids, id) {
					t.Errorf("%s references the unknown rule %s", failure.ID, id)
				}
			}
		}
	}
}
