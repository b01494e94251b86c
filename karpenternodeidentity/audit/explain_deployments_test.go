package audit_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/audittest"
)

func runExplain(t *testing.T, evidence string, more ...audit.File) []string {
	t.Helper()
	report, err := audit.Explain(audittest.NewInput(append(more, audittest.NewFile("evidence.txt", evidence))...))
	return listProblems(t, report, err)
}

func TestExplainRecognizesDeploymentFailures(t *testing.T) {
	const handlerPrefix = "Received response status [FAILED] from custom resource. Message returned: Error: b'"
	for _, c := range []struct{ evidence, rule, expected string }{
		{
			evidence: handlerPrefix + `Error: CustomResourceDefinition "nodepools.karpenter.sh" exists: invalid ownership metadata'`,
			rule:     "helm-ownership",
			expected: "Never delete",
		},
		{
			evidence: handlerPrefix + `Error: UPGRADE FAILED: context deadline exceeded'`,
			rule:     "helm-timeout",
			expected: "kubectl describe",
		},
		{
			evidence: handlerPrefix + `Error: UPGRADE FAILED: "karpenter" has no deployed releases'`,
			rule:     "helm-release-stuck",
			expected: "rollback",
		},
		{
			evidence: handlerPrefix + `Error: GET "https://public.ecr.aws/v2/karpenter/karpenter/manifests/1.9.0": 403 Forbidden'`,
			rule:     "chart-not-pulled",
		},
		{
			evidence: handlerPrefix + `error: no matches for kind "EC2NodeClass" in version "karpenter.k8s.aws/v1"'`,
			rule:     "crds-missing",
			expected: "karpenter-crd",
		},
		{
			evidence: handlerPrefix + `The NodePool "web" is invalid: spec.weight: Invalid value: 0'`,
			rule:     "object-refused",
			expected: "spec.weight",
		},
		{
			evidence: "10:00:00 | CREATE_FAILED | AWS::S3::Bucket | Logs\nThe bucket is in another galaxy",
			rule:     "unrecognized-error",
			expected: "galaxy",
		},
		{
			evidence: `{"level":"ERROR","message":"failed listing instance types","error":"no subnets found"}`,
			rule:     "subnets-unresolved",
			expected: "subnetSelectorTerms",
		},
		{
			evidence: `panic: validating cli flags / env vars, invalid MIN_VALUES_POLICY "BestEffrt"`,
			rule:     "setting-refused",
			expected: "MIN_VALUES_POLICY",
		},
		{
			evidence: `panic: cannot parse '': quantities must match the regular expression '^([+-]?[0-9.]+)'`,
			rule:     "threshold-unparsed",
			expected: "evictionHard",
		},
		{evidence: "reason: SubnetsNotFound", rule: "subnets-not-found"},
		{
			evidence: "10:00:00 | CREATE_FAILED | AWS::SQS::Queue | Events\nResource of type 'AWS::SQS::Queue' with identifier 'shop' already exists.",
			rule:     "name-taken",
		},
		{
			evidence: `panic: validating kubernetes version, karpenter is not compatible with kubernetes version 1.99`,
			rule:     "kubernetes-unsupported",
		},
		{
			evidence: "  Warning  FailedDraining  2m  karpenter  Failed to drain node, 3 pods are waiting to be evicted",
			rule:     "drain-blocked",
		},
		{evidence: "reason: InstanceProfileNotFound", rule: "profile-not-found"},
		{evidence: "reason: UnauthorizedNodeRole", rule: "auto-mode-role-unauthorized"},
		{
			evidence: "external-dns: failed to refresh cached credentials, no EC2 IMDS role found",
			rule:     "metadata-unreachable",
			expected: "hop limit",
		},
		{
			evidence: `{"level":"ERROR","logger":"controller","error":"failed to refresh cached credentials, no EC2 IMDS role found"}`,
			rule:     "no-credentials",
		},
		{
			evidence: `kubelet: nodes is forbidden: User "system:anonymous" cannot create resource "nodes"`,
			rule:     "kubelet-anonymous",
		},
		{
			evidence: `Failed to pull image "team/web": pull access denied, repository does not exist`,
			rule:     "unrecognized-error",
		},
	} {
		assertProblems(t, c.evidence, runExplain(t, c.evidence), c.rule+"; "+c.expected)
	}
}

func TestExplainIgnoresSuccessfulOutput(t *testing.T) {
	for _, evidence := range []string{
		"Shop | 2/2 | 09:00:00 | CREATE_COMPLETE | AWS::CloudWatch::Alarm | ErrorAlarm\nDeployment time: 12s",
		`{"level":"INFO","message":"found provisionable pod(s)","Pods":"default/AccessDenied-test"}`,
	} {
		assertProblems(t, evidence, runExplain(t, evidence))
	}
	if _, err := audit.Explain(audittest.NewInput(audittest.NewFile("pods.txt", "No resources found in default namespace."))); err == nil || !strings.Contains(err.Error(), "no evidence") {
		t.Errorf("got %v", err)
	}
}

// The controller logs "no subnets found" for any node class whose status it has not populated.
func TestExplainSuppressesSecondarySubnetError(t *testing.T) {
	const noSubnetsLog = `{"level":"ERROR","logger":"controller","error":"no subnets found"}` + "\n"
	evidence := noSubnetsLog + `{"level":"ERROR","logger":"controller","error":"getting amis, failed to discover any AMIs for alias (alias=al2023@latest)"}`
	assertProblems(t, evidence, runExplain(t, evidence), "alias-unresolved")
	evidence = noSubnetsLog + `{"level":"INFO","logger":"controller","message":"registered nodeclaim"}`
	assertProblems(t, evidence, runExplain(t, evidence))
}

func newDenialMessage(role, action, resource string) string {
	return "User: arn:aws:sts::111122223333:assumed-role/" + role + "/session is not authorized to perform: " + action + " on resource: " +
		resource + " because no identity-based policy allows the " + action + " action"
}

func TestExplainDistinguishesCallerByUserAgent(t *testing.T) {
	var w audittest.Scenario
	newEvent := func(agent string) string {
		return `{"eventVersion": "1.09", "userAgent": "` + agent + `", "errorMessage": "` + newDenialMessage("Dev", "ec2:RunInstances", "*") + `"}`
	}
	developerFindings := runExplain(t, newEvent("aws-cli/2.0"), w.Account(), w.Class())
	if assertProblems(t, "developer's request", developerFindings, "warning aws-denied; unrelated to Karpenter"); strings.Contains(fmt.Sprint(developerFindings), "No node") {
		t.Error(developerFindings)
	}
	assertProblems(t, "controller's request", runExplain(t, newEvent("aws-sdk-go-v2/1.0 karpenter.sh-1.14.1"), w.Account(), w.Class()), "error aws-denied; Another role is in use")
}

func TestExplainComparesDeniedResource(t *testing.T) {
	var w audittest.Scenario
	const cluster = "arn:aws:eks:eu-north-1:111122223333:cluster/"
	for name, expected := range map[string]string{"shop": "the cause is outside the input", "blog": "not on the resource that was denied"} {
		assertProblems(t, name, runExplain(t, newDenialMessage("shop-karpenter", "eks:DescribeCluster", cluster+name), w.Account(), w.Class()), expected)
	}
}

func TestExplainCorrelatesAutoModeFailures(t *testing.T) {
	assertProblems(t, "an entry", runExplain(t, "reason: UnauthorizedNodeRole", audittest.EditFile(audittest.AutoCluster, "Type: EC2\n", "Type: STANDARD\n"), audittest.AutoNodes),
		"node-cluster-access; STANDARD; Seen once")
	found := runExplain(t, "Error getting launch template configs", audittest.AutoCluster, audittest.AddAutoClassField("tags: {team: web}"))
	assertProblems(t, "a tag", found, "request-denied; spec.tags; Seen once")
}
