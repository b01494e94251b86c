package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// fakeStacks answers the AWS CLI as STS and CloudFormation do, for the role that gate.sh assumes and for no other caller.
type fakeStacks struct {
	templates map[string]string
	// nested gives, for a stack, the logical id of the one that it nests, which is its name too.
	nested map[string]string
	denies bool
}

func (f *fakeStacks) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	action, name := r.FormValue("Action"), r.FormValue("StackName")
	writeError := func(code, message string) {
		http.Error(w, fmt.Sprintf("<ErrorResponse><Error><Code>%s</Code><Message>%s</Message></Error></ErrorResponse>", code, message), http.StatusBadRequest)
	}
	results := tags{
		"AssumeRole":         "<Credentials><AccessKeyId>reader</AccessKeyId><SecretAccessKey>a</SecretAccessKey><SessionToken>b</SessionToken></Credentials>",
		"DescribeStacks":     "<Stacks><member><StackStatus>UPDATE_COMPLETE</StackStatus></member></Stacks>",
		"GetTemplate":        "<TemplateBody>" + html.EscapeString(f.templates[name]) + "</TemplateBody>",
		"ListStackResources": "<StackResourceSummaries/>",
	}
	if id := f.nested[name]; id != "" {
		results["ListStackResources"] = fmt.Sprintf("<StackResourceSummaries><member><LogicalResourceId>%s</LogicalResourceId><PhysicalResourceId>%[1]s"+
			"</PhysicalResourceId><ResourceType>AWS::CloudFormation::Stack</ResourceType></member></StackResourceSummaries>", id)
	}
	switch {
	case results[action] == "", action != "AssumeRole" && (f.denies || !strings.Contains(r.Header.Get("Authorization"), "=reader/")):
		writeError("AccessDenied", "not authorized")
	case action != "AssumeRole" && f.templates[name] == "":
		writeError("ValidationError", "Stack with id "+name+" does not exist")
	default:
		_, _ = fmt.Fprintf(w, "<%sResponse><%[1]sResult>%s</%[1]sResult></%[1]sResponse>", action, results[action]) // The caller may have hung up.
	}
}

func TestThePipelinesGate(t *testing.T) {
	t.Parallel()
	const stack, call = "Production-Platform", "bash gate.sh assembly-Production Production-Platform"
	out := runExample(t, "pipeline", tags{})
	if !bytes.Contains(must(os.ReadFile(filepath.Join(out, "KarpenterPipeline.template.json"))), []byte(call)) {
		t.Fatalf("the pipeline does not run %q", call)
	}
	account := &fakeStacks{}
	server := httptest.NewServer(account)
	defer server.Close()
	// gate runs a script in cdk.out, and checks its exit code and output.
	gate := func(script string, code int, expectedText string) string {
		t.Helper()
		command := exec.CommandContext(t.Context(), "bash", "-c", script)
		command.Dir = out
		command.Env = append(awsEnvironment(server.URL), "AWS_ACCESS_KEY_ID=pipeline", "AWS_SECRET_ACCESS_KEY=test", "TMPDIR="+t.TempDir(),
			"PATH="+lambdaTools+":/usr/bin:/bin", "READ_ROLE="+inIAM+"role/lookup-role", "STAGE_REGION=eu-west-1")
		output, _ := command.CombinedOutput() // The exit code is checked.
		if command.ProcessState.ExitCode() != code || !bytes.Contains(output, []byte(expectedText)) {
			t.Fatalf("want exit %d and %q, got exit %d:\n%s", code, expectedText, command.ProcessState.ExitCode(), output)
		}
		return string(output)
	}
	example := must(filepath.Abs("../../examples/pipeline"))
	gate(fmt.Sprintf("cp %s/karpenter-identity %s/gate.sh %[2]s/accepted.txt .", os.Getenv("E2E_PROGRAMS"), example), 0, "")
	next := string(must(os.ReadFile(must(filepath.Glob(filepath.Join(out, "assembly-Production", "*.template.json")))[0])))

	gate(call, 0, "no node to lose")
	account.templates = tags{stack: next}
	gate(call, 0, "Nodes stay.")
	account.denies = true
	gate(call, 2, "AccessDenied")

	// What is deployed has another pool, in a nested stack.
	account.denies, account.nested = false, tags{stack: "Pools"}
	account.templates = tags{
		stack: strings.Replace(next, `"Resources": {`, `"Resources": {"Pools": {"Type": "AWS::CloudFormation::Stack", "Metadata": {"aws:asset:path": "Pools.nested.json"}},`, 1),
		"Pools": string(must(json.Marshal(object{"Resources": object{"Pool": object{"Type": manifestType, "Properties": object{
			"Manifest": `[{"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "batch"}}]`,
		}}}}))),
	}
	_, line, _ := strings.Cut(gate(call, 1, "Nodes are drained"), "accepted.txt: ")
	gate(fmt.Sprintf("echo '%s' >> accepted.txt && %s", line, call), 0, "accepts this change")
	account.templates["Pools"] = strings.ReplaceAll(account.templates["Pools"], "batch", "web")
	gate(call, 1, "those of pool web")
}
