package explain

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
)

const (
	caller   = "User: arn:aws:sts::111122223333:assumed-role/blue-karpenter/1712345678901234567"
	nodeRole = "arn:aws:iam::111122223333:role/teams/blue-node"
	passRole = caller + " is not authorized to perform: iam:PassRole on resource: " + nodeRole +
		" because no identity-based policy allows the iam:PassRole action"
	unauthorizedError = "UnauthorizedOperation: You are not authorized to perform this operation. "
	infoLog           = `{"level":"INFO","time":"2026-03-01T10:00:00.000Z","message":"found provisionable ` +
		`pod(s)","Pods":"shop/error-pages"}` + "\n"
)

func diagnoseLog(t *testing.T, text string) []Diagnosis {
	t.Helper()
	var e Evidence
	if err := e.Read("log", strings.NewReader(text)); err != nil {
		t.Fatal(err)
	}
	return e.Diagnose("blue")
}

func diagnoseSingle(t *testing.T, text string) Diagnosis {
	t.Helper()
	all := diagnoseLog(t, text)
	if len(all) != 1 {
		t.Fatalf("got %d diagnoses, expected 1, for:\n%s\n%+v", len(all), text[:min(len(text), 2000)], all)
	}
	return all[0]
}

func quoteJSON(text string) string {
	data, _ := json.Marshal(text) // A string always encodes.
	return string(data)
}

func newErrorLog(message string) string {
	return `{"level":"ERROR","time":"2026-03-01T10:00:01.000Z","message":"Reconciler error","NodeClaim":{"name":"a"},"error":` +
		quoteJSON(message) + "}\n"
}

func wrapLines(text string, width int, left, right string) string {
	var out strings.Builder
	for line := range slices.Chunk([]byte(strings.TrimSpace(text)), width) {
		out.WriteString(left + string(line) + right + "\n")
	}
	return out.String()
}

func TestReadParsesDenialInEveryLogFormat(t *testing.T) {
	message := "launching nodeclaim, with fleet error(s), " + unauthorizedError + passRole + ". Encoded authorization failure message: abc"
	line := newErrorLog(message)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(line, "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	logsByFormat := map[string]string{
		"JSON":    line,
		"console": "2026-03-01T10:00:01.000Z\tERROR\tcontroller\tReconciler error\t{\"error\": " + quoteJSON(message) + "}",
		"kubectl": "[pod/karpenter-1/controller] 2026-03-01T10:00:01.1Z " + line,
		"stern": "\x1b[32mkarpenter-1\x1b[0m controller " + strings.Replace(line, "authorized",
			"\x1b[01;31m\x1b[Kauthorized\x1b[m\x1b[K", 2),
		"log shipper":    `{"log":` + quoteJSON(line) + `,"stream":"stdout"}`,
		"double-encoded": quoteJSON(`{"log":` + quoteJSON(line) + `}`),
		"pretty":         "{\n  \"level\": \"ERROR\",\n  \"time\": \"2026-03-01T10:00:01Z\",\n  \"error\": " + quoteJSON(message) + "\n}",
		"CSV":            `1,"` + strings.ReplaceAll(line, `"`, `""`) + `"`,
		"folded":         "  - message: '" + strings.ReplaceAll(message, " ", "\n      ") + "'",
		"PowerShell":     utf16,
		"truncated":      strings.Split(line, " allows")[0],
	}
	for width := 40; width < 140; width++ {
		logsByFormat[fmt.Sprint("wrapped at ", width)] = wrapLines(line, width, "", "")
		logsByFormat[fmt.Sprint("in a pane of ", width)] = wrapLines(line, width, "│ ", " │")
	}
	expected := Denial{Action: "iam:PassRole", Resource: nodeRole, Caller: "blue-karpenter", Layer: IdentityLayer}
	for name, text := range logsByFormat {
		t.Run(name, func(t *testing.T) {
			if d := diagnoseSingle(t, text); d.Denial == nil || *d.Denial != expected || d.Count != 1 {
				t.Errorf("got %+v, %+v", d.Denial, d)
			}
		})
	}
}

func TestReadReportsTruncatedErrorLine(t *testing.T) {
	line := newErrorLog("creating instance profile, adding role, AccessDenied: " + passRole)
	for end := len(`{"level":"ERROR"`); end < len(line); end++ {
		for _, suffix := range []string{"", "..."} {
			d := diagnoseSingle(t, line[:end]+suffix)
			if d.Denial != nil && d.Action != "iam:PassRole" && !d.Denial.IsAPIOnly && end > strings.Index(line, "iam:Pa")+6 {
				t.Errorf("%s: unexpected action %s", line[:end], d.Action)
			}
		}
	}
}

func TestDiagnoseIdentifiesPolicyType(t *testing.T) {
	const policy = "arn:aws:organizations::444455556666:policy/o-1/service_control_policy/p-1"
	for ending, expected := range map[string]string{
		"because no identity-based policy allows the ec2:RunInstances " +
			"action": `"aws:RequestTag/kubernetes.io/cluster/blue":"owned"`,
		"with an explicit deny in a service control policy":                  "no change to the role can help",
		"with an explicit deny in a service control policy: " + policy + ".": "in " + policy + ".",
		"because no service control policy allows the action":                "no service control policy (SCP) allows it",
		"because no permissions boundary allows the ec2:RunInstances action": "policy --boundary",
		"with an explicit deny in a permissions boundary":                    "a Deny in a permissions boundary",
		"with an explicit deny in an identity-based policy":                  "Remove that Deny",
		"because no VPC endpoint policy allows the ec2:RunInstances action":  "The VPC endpoint policy blocks",
		"with an explicit deny in a resource control policy":                 "The resource control policy blocks",
		"with an explicit deny":                                              "The Deny is in a service control policy",
		"":                                                                   "get-role --role-name blue-karpenter",
	} {
		d := diagnoseSingle(t, newErrorLog(caller+" is not authorized to perform: ec2:RunInstances on resource: "+
			"arn:aws-cn:ec2:cn-north-1:111122223333:instance/* "+ending))
		if text := fmt.Sprint(d.Summary, d.Causes); !strings.Contains(text, expected) || d.Action != "ec2:RunInstances" {
			t.Errorf("%q lacks %q: %s", ending, expected, text)
		}
	}
}

func newCloudTrailEvent(source, name, code, message string) string {
	return fmt.Sprintf(`{"eventVersion":"1.10","userIdentity":{"type":"AssumedRole",`+
		`"arn":"arn:aws:sts::111122223333:assumed-role/blue-karpenter/17"},"eventTime":"2026-03-01T10:00:00Z",`+
		`"eventSource":"%s.amazonaws.com","eventName":%q,"errorCode":%q,"errorMessage":%q,"requestParameters":{"a":{}}}`,
		source, name, code, message)
}

// newHandlerFailure returns the output of `cdk deploy` for a custom resource that fails with message.
func newHandlerFailure(message string) string {
	return "S | 1/2 | 10:12:01 AM | CREATE_FAILED | Custom::X | R Received response status [FAILED] from custom resource. " +
		"Message returned: Error: b'" + message + "'\n\nLogs: /aws/lambda/S-Handler\n"
}

// newOtherControllerLog returns an error entry in the log format of a controller other than Karpenter.
func newOtherControllerLog(message string) string {
	return `{"level":"error","ts":1,"msg":"Reconciler error","controller":"ingress","error":` + quoteJSON(message) + "}\n"
}

func TestDiagnoseMatchesKnownMessages(t *testing.T) {
	newDenialLog := func(rest string) string { return newErrorLog(caller + " is not authorized to perform: " + rest) }
	instanceDenial := strings.Replace(caller, "1712345678901234567", "i-0abc", 1) + " is not authorized to perform: "
	const kubelet = "Mar 01 10:00:00 ip-1 kubelet[9]: E0301 10:00:00.1 9 a.go:1] "
	for _, c := range []struct{ log, rule, expected string }{
		{log: newDenialLog("iam:ListInstanceProfiles on resource: arn:aws:iam::1:instance-profile/karpenter/"), rule: DeniedRule, expected: "since 1.7"},
		{log: newDenialLog("ec2:DescribeCapacityReservations"), rule: DeniedRule, expected: "since 1.3, for capacity reservations"},
		{log: newDenialLog("ec2:CreateTags on resource: arn:aws:ec2:r:1:spot-instances-request/*"), rule: DeniedRule, expected: "for Spot instances"},
		{log: newDenialLog("ec2:CreateTags on resource: arn:aws:ec2:r:1:instance/i-1"), rule: DeniedRule, expected: "without their Name"},
		{
			log:  newDenialLog("iam:GetInstanceProfile on resource: instance profile blue_1 because no identity-based"),
			rule: DeniedRule, expected: "instance profile blue_1",
		},
		{log: newDenialLog("iam:CreateInstanceProfile"), rule: DeniedRule, expected: "Set ManageInstanceProfiles"},
		{log: newDenialLog("iam:PassRole on resource: arn:aws-cn:iam::1:role/n"), rule: DeniedRule, expected: "ec2.amazonaws.com.cn"},
		{log: newDenialLog("sqs:receivemessage on resource: arn:aws:sqs:r:1:q"), rule: DeniedRule, expected: `"Action":"sqs:ReceiveMessage"`},
		{log: newDenialLog("ssm:GetParameter on resource: arn:aws:ssm:r:1:parameter/own"), rule: DeniedRule, expected: "Set AMIParameters"},
		{log: newDenialLog("s3:GetObject on resource: arn:aws:s3:::b"), rule: DeniedRule, expected: "not a known request"},
		{log: newDenialLog("sts:AssumeRole on resource: arn:aws:iam::1:role/r"), rule: "assume-role-refused", expected: "assumeRoleARN"},
		{log: newErrorLog(instanceDenial + "ec2:DescribeImages"), rule: DeniedRule, expected: "uses its node's role"},
		{log: "nodeadm[1]: fatal " + instanceDenial + "ec2:DescribeInstances", rule: DeniedRule, expected: permissions.WorkerPolicy},
		{log: newErrorLog(instanceDenial + "ec2:CreateNetworkInterface"), rule: DeniedRule, expected: permissions.CNIPolicy},
		{log: newErrorLog(instanceDenial + "eks-auth:AssumeRoleForPodIdentity"), rule: DeniedRule, expected: "Pod Identity agent"},
		{
			log:  newErrorLog("with fleet error(s), " + unauthorizedError + "Encoded authorization failure message: x; UnfulfillableCapacity"),
			rule: DeniedRule, expected: "iam:PassRole",
		},
		{
			log:  newErrorLog("creating launch template, " + unauthorizedError + "Encoded authorization failure message: x"),
			rule: DeniedRule, expected: "decode-authorization",
		},
		{log: newErrorLog("operation error EC2: DescribeSubnets, api error " + unauthorizedError), rule: DeniedRule, expected: "denied ec2:DescribeSubnets"},
		{
			log:  newErrorLog("receiving sqs messages, AccessDenied: Access to the resource https://sqs/ is denied."),
			rule: DeniedRule, expected: "sqs:ReceiveMessage",
		},
		{log: "An error occurred (AccessDenied) when calling the GetQueueUrl operation", rule: DeniedRule, expected: "sqs:GetQueueUrl"},
		{log: unauthorizedError + "Encoded authorization failure message: x", rule: "denial-without-request", expected: "decode-authorization"},
		{
			log:  newCloudTrailEvent("kms", "CreateGrant", "AccessDenied", "An unknown error occurred"),
			rule: DeniedRule, expected: "kms:CreateGrant to role blue-karpenter",
		},
		{log: newCloudTrailEvent("sts", "AssumeRoleWithWebIdentity", "AccessDenied", "An unknown error occurred"), rule: "irsa-refused", expected: "trust"},
		{
			log: newErrorLog("WebIdentityErr: failed to retrieve credentials\ncaused by: AccessDenied: " +
				"Not authorized to perform sts:AssumeRoleWithWebIdentity"),
			rule: "irsa-refused", expected: "system:serviceaccount",
		},
		{
			log:  newErrorLog("WebIdentityErr: failed to retrieve credentials\ncaused by: RequestError: send request failed"),
			rule: "sts-unreachable", expected: "dnsPolicy",
		},
		{
			log: newErrorLog("failed to refresh cached credentials, no EC2 IMDS role found, operation error ec2imds: GetMetadata, " +
				"request send failed, i/o timeout"),
			rule: "no-credentials", expected: "association",
		},
		{
			log:  newErrorLog(`failed to load credentials, Get "http://169.254.170.23/v1/credentials": i/o timeout`),
			rule: "pod-identity-agent-unreachable", expected: "Fargate",
		},
		{
			log:  newErrorLog("(AccessDeniedException): EKS does not have permissions to assume the associated role."),
			rule: "pod-identity-refused", expected: "TagSession",
		},
		{log: newErrorLog("operation error IAM: GetInstanceProfile, StatusCode: 0, request send failed"), rule: "iam-unreachable", expected: "IsolatedVPC"},
		{
			log:  newErrorLog("updating on-demand pricing, UnrecognizedClientException: The security token included in the request is invalid"),
			rule: "pricing-unavailable", expected: "GovCloud",
		},
		{log: newErrorLog("AuthFailure: AWS was not able to validate the provided access credentials"), rule: "credentials-rejected", expected: "Restart"},
		{log: newErrorLog(`failed to discover any AMIs for alias "al2023@latest"`), rule: "alias-unresolved", expected: "ssm:GetParameter"},
		{log: newErrorLog("with fleet error(s), InsufficientInstanceCapacity: none"), rule: "not-identity", expected: "will not help"},
		{
			log: "reason: Unauthorized\nmessage: User is not authorized to perform this operation because no identity-based\n  policy " +
				"allows it",
			rule: "launch-denied", expected: "boundary",
		},
		{log: "Reason: RunInstancesAuthCheckFailed\nReason: UnhealthyDependents", rule: "run-instances-check-failed", expected: "iam:PassRole"},
		{
			log:  "deletionTimestamp: 2026-03-01T10:00:00Z\n  finalizers:\n  - karpenter.k8s.aws/termination",
			rule: "class-terminating", expected: "ListInstanceProfiles",
		},
		{log: newErrorLog("ignoring nodepool, not ready"), rule: "not-ready", expected: "If this persists"},
		{log: "Message: object is awaiting reconciliation", rule: "not-ready", expected: "ssm:GetParameter"},
		{log: "NAME      READY   AGE\ndefault   False   5m\n", rule: "listed-not-ready", expected: "-o yaml"},
		{log: `"StateReason": {"Code": "Client.InternalError"}`, rule: "ebs-key-refused", expected: "kms:CreateGrant"},
		{log: kubelet + "failed to list *v1.CSIDriver: Unauthorized", rule: "kubelet-unauthorized", expected: "access entry"},
		{log: kubelet + `nodes is forbidden: User "system:node:x" cannot create resource "nodes"`, rule: "node-not-in-groups", expected: "STANDARD"},
		{log: `level=warning msg="access denied" arn="` + nodeRole + `" error="ARN is not mapped"`, rule: "role-not-mapped", expected: nodeRole},
		{log: `{"level":"DEBUG","message":"discovered karpenter version","version":"1.0.1"}`, rule: "silent-start", expected: "agent"},
		{log: newHandlerFailure("the moon is full"), rule: UnrecognizedRule, expected: "the moon is full"},
		{log: newHandlerFailure("error: You must be logged in to the server (Unauthorized)"), rule: "deployer-unauthorized", expected: "access entry"},
		{
			log:  newHandlerFailure(`Kubernetes cluster unreachable: Get "https://a.eks.amazonaws.com/version": i/o timeout`),
			rule: "cluster-unreachable", expected: "subnets",
		},
		{log: newHandlerFailure(`no matches for kind "NodeClass" in version "eks.amazonaws.com/v1"`), rule: "auto-mode-off", expected: "computeConfig"},
		{
			log:  "User: arn:aws:sts::1:assumed-role/exec/AWSCloudFormation is not authorized to perform: iam:PassRole",
			rule: DeniedRule, expected: "deploys the stack",
		},
		{
			log:  newOtherControllerLog("User: arn:aws:sts::1:assumed-role/alb/1 is not authorized to perform: ec2:DescribeSubnets"),
			rule: DeniedRule, expected: "unrelated to Karpenter",
		},
		{log: newOtherControllerLog("no EC2 IMDS role found"), rule: "metadata-unreachable", expected: "hop limit"},
		{
			log:  `{"userAgent":"eks.amazonaws.com","errorMessage":"User: arn:aws:sts::1:assumed-role/c/s is not authorized to perform: ec2:RunInstances"}`,
			rule: DeniedRule, expected: "Auto Mode's own tag keys",
		},
		{log: "NAME   ROLE   READY   AGE\nteam   r   False   5m\n", rule: "listed-not-ready", expected: "conditions"},
		{log: newErrorLog("the moon is full"), rule: UnrecognizedRule, expected: "the moon is full"},
		{log: kubelet + "the moon is full", rule: UnrecognizedRule, expected: "the moon is full"},
		{log: "panic: the moon is full", rule: UnrecognizedRule, expected: "the moon is full"},
		{log: newCloudTrailEvent("ec2", "CreateFleet", "Client.Moon", "the moon is full"), rule: UnrecognizedRule, expected: "the moon is full"},
	} {
		d := diagnoseSingle(t, c.log)
		if text := fmt.Sprint(d.Summary, d.Effect, d.Causes, d.Excerpt); d.Rule != c.rule || !strings.Contains(text, c.expected) {
			t.Errorf("%s\nexpected %s with %q, got %s: %s", c.log, c.rule, c.expected, d.Rule, text)
		}
	}
}

func TestDiagnoseIgnoresHealthyLogs(t *testing.T) {
	for _, text := range []string{
		infoLog,
		"2026-03-01T10:00:00.000Z\tDEBUG\tcontroller\tfailed once, retrying\n",
		"Mar 01 10:00:00 ip-1 kubelet[9]: I0301 10:00:00.1 9 a.go:1] no error\n",
		`{"level":"DEBUG","message":"discovered karpenter version"}` + "\n" + infoLog,
		`{"level":"INFO","message":"registered nodeclaim"}` + "\n" +
			`{"level":"INFO","message":"initiating delete from interruption message","messageKind":"instance_terminated"}`,
		newCloudTrailEvent("ec2", "RunInstances", "Client.DryRunOperation", "Request would have succeeded"),
		newCloudTrailEvent("iam", "GetInstanceProfile", "NoSuchEntityException", "Instance Profile x cannot be found."),
		"S | 1/3 | 10:00:05 AM | CREATE_COMPLETE | AWS::CloudWatch::Alarm | AccessDeniedAlarm (AccessDeniedAlarm12)\n",
		"NAME      READY   AGE\ndefault   True   5m\n",
		"- lastTransitionTime: 2026-03-01T10:00:00Z\n  reason: AwaitingReconciliation\n  type: NodeRegistrationHealthy\n",
	} {
		var e Evidence
		if err := e.Read("log", strings.NewReader(text)); err != nil || len(e.Diagnose("")) > 0 || !e.Files[0].IsRecognized {
			t.Errorf("%s: %v, %+v, %+v", text, err, e.Files, e.Diagnose(""))
		}
	}
}

func TestReadParsesEveryCloudTrailFormat(t *testing.T) {
	const repeatCount = 1000 // Enough for a single line to exceed maxBlockSize.
	events := slices.Repeat([]string{
		newCloudTrailEvent("ec2", "DescribeSubnets", "Client.DryRunOperation", "fine"),
		newCloudTrailEvent("ssm", "GetParameter", "AccessDenied", "An unknown error occurred"),
		newCloudTrailEvent("ec2", "RunInstances", "Client.UnauthorizedOperation", passRole),
	}, repeatCount)
	var records any
	if err := json.Unmarshal([]byte(`{"Records":[`+strings.Join(events, ",")+`]}`), &records); err != nil {
		t.Fatal(err)
	}
	sorted, err := json.MarshalIndent(records, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	var lookupEvents []string
	for _, text := range events {
		lookupEvents = append(lookupEvents, "{\n  \"EventId\": \"1\",\n  \"CloudTrailEvent\": "+quoteJSON(text)+"\n }")
	}
	for name, text := range map[string]string{
		"lines":         strings.Join(events, "\n"),
		"Records":       `{"Records":[` + strings.Join(events, ",") + `]}`,
		"sorted keys":   string(sorted),
		"lookup-events": "{\n \"Events\": [\n " + strings.Join(lookupEvents, ",\n ") + "]}",
	} {
		var actual []string
		for _, d := range diagnoseLog(t, text) {
			actual = append(actual, fmt.Sprint(d.Action, " ", d.Count))
		}
		if expected := []string{"ssm:GetParameter 1000", "iam:PassRole 1000"}; !slices.Equal(actual, expected) {
			t.Errorf("%s: %q", name, actual)
		}
	}
}

func TestReadParsesDecodedMessages(t *testing.T) {
	const context = `"context":{"principal":{"arn":"arn:aws:sts::1:assumed-role/blue-karpenter/17"},"action":%q,"resource":%q,` +
		`"conditions":{"items":[{"key":"aws:Region"}]}}}`
	deny := `{"allowed":false,"explicitDeny":true,"matchedStatements":{"items":[{"statementId":"Owned","effect":"DENY",` +
		`"conditions":{"items":[{"key":"aws:RequestTag/owner"}]}}]},` + fmt.Sprintf(context, "ec2:RunInstances",
		"arn:aws:ec2:r:1:volume/*")
	for _, text := range []string{deny, `{"DecodedMessage": ` + quoteJSON(deny) + "}"} {
		if d := diagnoseSingle(t, text).Denial; d.Statement != "Owned" || d.Conditions != "aws:RequestTag/owner" ||
			d.Caller != "blue-karpenter" {
			t.Errorf("%+v", d)
		}
	}
	implicitDeny := `{"allowed":false,"explicitDeny":false,"matchedStatements":{"items":[]},`
	if d := diagnoseSingle(t, implicitDeny+fmt.Sprintf(context, "RunInstances", nodeRole)); d.Action != "iam:PassRole" {
		t.Errorf("%+v", d)
	}
	if d := diagnoseSingle(t, implicitDeny+fmt.Sprintf(context, "RunInstances", "arn:aws:ec2:r:1:volume/*")); !strings.Contains(d.Summary,
		"ec2:CreateTags") {
		t.Errorf("%+v", d)
	}
}

func TestDiagnoseMergesDuplicatesAndConsequences(t *testing.T) {
	text := infoLog + "Reason: RunInstancesAuthCheckFailed\n" + newErrorLog("with fleet error(s), "+unauthorizedError+"User: arn...")
	for i := range 50 {
		text += newErrorLog(strings.Replace(passRole, "17123", fmt.Sprint(i), 1)) + infoLog + newErrorLog(fmt.Sprintf("pod web-%d is odd", i))
	}
	all := diagnoseLog(t, text)
	if len(all) != 2 || all[0].Count != 50 || all[0].Line != 4 || len(all[0].Consequences) != 2 || all[1].Count != 50 ||
		all[1].Line != 6 {
		t.Errorf("%+v", all)
	}
	if d := diagnoseSingle(t, strings.Repeat(passRole+"\n", 3)); d.Count != 3 {
		t.Errorf("the count for 3 lines without a prefix is %d", d.Count)
	}
	if all := diagnoseLog(t, newErrorLog(passRole)+newErrorLog(strings.Replace(passRole, "blue-node", "red-node", 1))); len(all) != 2 {
		t.Errorf("expected a diagnosis for each of 2 roles, got %+v", all)
	}
}

// uniqueErrorLog is an infinite log in which every error is distinct.
type uniqueErrorLog struct {
	n    int
	rest string
}

func (e *uniqueErrorLog) Read(p []byte) (int, error) {
	if e.rest == "" {
		e.n++
		name := strings.Map(func(r rune) rune { return r - '0' + 'a' }, fmt.Sprint(e.n))
		e.rest = newErrorLog(name+" is odd") + newErrorLog(strings.Replace(passRole, "blue-node", name, 1))
	}
	n := copy(p, e.rest)
	e.rest = e.rest[n:]
	return n, nil
}

func TestReadUsesBoundedMemory(t *testing.T) {
	var e Evidence
	var before, after runtime.MemStats
	loadPatternTable()
	runtime.GC()
	runtime.ReadMemStats(&before)
	if err := e.Read("log", io.LimitReader(&uniqueErrorLog{}, 16<<20)); err != nil {
		t.Fatal(err)
	}
	runtime.GC()
	runtime.ReadMemStats(&after)
	if retained := int64(after.HeapAlloc) - int64(before.HeapAlloc); retained > 1<<20 {
		t.Errorf("%d bytes are retained", retained)
	}
	if actual := len(e.Diagnose("")); actual != MaxRecognized+MaxUnrecognized || e.Dropped == 0 {
		t.Errorf("%d diagnoses, %d dropped", actual, e.Dropped)
	}
}

func TestReadReturnsReaderError(t *testing.T) {
	broken := errors.New("broken pipe")
	if err := new(Evidence).Read("log", iotest.ErrReader(broken)); !errors.Is(err, broken) {
		t.Error(err)
	}
}

func TestKnownFailuresAreConsistent(t *testing.T) {
	calls := []permissions.CallID{permissions.AutoModeProfileCall}
	for _, call := range permissions.ListCalls() {
		calls = append(calls, call.ID)
	}
	earlier := newList(DeniedRule)

	for _, failure := range ListFailures() {
		if slices.Contains(earlier, failure.ID) || len(failure.Causes) == 0 {
			t.Errorf("%s is a duplicate id, or has no cause", failure.ID)
		}
		for _, id := range failure.CausedBy {
			if !slices.Contains(earlier, id) {
				t.Errorf("%s has %s in CausedBy, which is not an earlier failure", failure.ID, id)
			}
		}
		earlier = append(earlier, failure.ID)
		for _, call := range failure.Calls {
			if !slices.Contains(calls, call) {
				t.Errorf("%s: there is no call %s", failure.ID, call)
			}
		}
		for _, cause := range failure.Causes {
			if cause.Fix == "" || len(failure.Causes) > 1 && cause.Command == "" {
				t.Errorf("%s: the cause has no Fix, or no Command to distinguish it: %s", failure.ID, cause.Text)
			}
		}
		for _, pattern := range failure.Patterns {
			text := strings.Join(append([]string{pattern}, failure.With[:min(1, len(failure.With))]...), ", ")
			if !slices.ContainsFunc(diagnoseLog(t, text), func(d Diagnosis) bool { return d.Rule == failure.ID }) {
				t.Errorf("%s is not diagnosed from %q", failure.ID, text)
			}
		}
	}
	for _, operationHint := range operationHints {
		if len(permissions.FindMatchingCalls(operationHint.Action, "")) == 0 {
			t.Errorf("no call has %s", operationHint.Action)
		}
	}
}

func TestDiagnoseDistinguishesVolumeTagsByAPI(t *testing.T) {
	for _, c := range []struct {
		api                  string
		expectsRootVolumeFix bool
	}{
		{api: "CreateFleet"},
		{api: "CreateReplaceRootVolumeTask", expectsRootVolumeFix: true},
	} {
		diagnoses := diagnoseLog(t, "operation error EC2: "+c.api+", User: arn:aws:sts::111122223333:assumed-role/controller/1 is not authorized "+
			"to perform: ec2:CreateTags on resource: arn:aws:ec2:eu-west-1:111122223333:volume/* because no identity-based policy allows it")
		if len(diagnoses) != 1 {
			t.Fatalf("%s: expected one diagnosis, got %+v", c.api, diagnoses)
		}
		hasRootVolumeFix := strings.Contains(fmt.Sprint(diagnoses[0].Causes), "CreateReplaceRootVolumeTask")
		if hasRootVolumeFix != c.expectsRootVolumeFix || diagnoses[0].IsWarning != c.expectsRootVolumeFix {
			t.Errorf("%s: unexpected diagnosis %+v", c.api, diagnoses[0])
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(newErrorLog(passRole))
	f.Add(newCloudTrailEvent("kms", "CreateGrant", "AccessDenied", "not authorized to perform: a:b with an explicit deny in a x policy"))
	f.Add(`{"allowed":false,"explicitDeny":true,"action":"x","resource":"arn:"}\u001b[1m`)
	f.Fuzz(func(t *testing.T, text string) {
		for _, d := range diagnoseLog(t, text) {
			if d.Count < 1 || d.Line < 1 || d.Summary == "" || len(d.Causes) == 0 {
				t.Errorf("%+v", d)
			}
		}
	})
}
