package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/test/e2e/cloudformation"
)

const (
	// guardIDPrefix starts the logical id of each resource of the update guard.
	guardIDPrefix = "KarpenterUpdateGuard"
	responsePath  = "/response"
)

// guardTypes are the custom resource types that the guard's function serves.
var guardTypes = []string{"Custom::KarpenterUpdateGuard", "Custom::KarpenterReleaseCheck"}

var errNoResponse = errors.New("CloudFormation did not receive a response from the custom resource")

// A guardRuntime runs the update guard's function as it is deployed: its inline code, with its environment and its role.
type guardRuntime struct {
	aws            *fakeAWS
	cloudFormation *cloudformation.Account
	// cannotStart makes each invocation fail before the handler runs, as a throttled function does.
	cannotStart bool
}

// A guardInvocation is the AWS endpoint and the ResponseURL of one event. It is separate from
// the controller's endpoint, so the guard's requests never count as the controller's.
type guardInvocation struct {
	*guardRuntime
	roleName  string
	responses chan guardResponse
}

type guardResponse struct{ Status, Reason, PhysicalResourceID, StackID, RequestID, LogicalResourceID string }

// invoke sends the event of r to the function of its ServiceToken. The parameter previous is nil except in an Update.
func (g *guardRuntime) invoke(requestType string, previous, r *cloudformation.Resource) error {
	function := readWithLock(g.aws, func() *cloudformation.Resource {
		_, name, _ := strings.CutLast(property(r, "ServiceToken"), ":")
		return g.aws.findResource("AWS::Lambda::Function", name)
	})
	if function == nil || g.cannotStart {
		return errNoResponse
	}
	invocation := &guardInvocation{guardRuntime: g, roleName: path.Base(property(function, "Role")), responses: make(chan guardResponse, 1)}
	server := httptest.NewServer(invocation)
	defer server.Close()
	event := buildEvent(requestType, previous, r)
	event["ResponseURL"] = server.URL + responsePath
	if output, err := g.runHandler(function, server.URL, event); err != nil || len(invocation.responses) == 0 {
		return fmt.Errorf("%w: %v: %s", errNoResponse, err, output) //nolint:errorlint // The variable err may be nil.
	}
	response := <-invocation.responses
	if response.StackID != r.StackID || response.RequestID != event["RequestId"] || response.LogicalResourceID != r.LogicalID ||
		response.PhysicalResourceID == "" {
		return fmt.Errorf("invalid response %+v", response)
	}
	r.PhysicalID = response.PhysicalResourceID
	if response.Status != "SUCCESS" {
		return errors.New(response.Reason)
	}
	return nil
}

func (g *guardRuntime) runHandler(function *cloudformation.Resource, endpoint string, event object) (output []byte, err error) {
	directory := g.aws.t.TempDir()
	if err := os.WriteFile(filepath.Join(directory, "index.py"), []byte(property(function, "Code", "ZipFile")), 0o600); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(g.aws.t.Context(), waitTimeout)
	defer cancel()
	python := exec.CommandContext(ctx, filepath.Join(lambdaTools, "python"), "-c",
		"import index, json, sys; "+property(function, "Handler")+"(json.load(sys.stdin), None)")
	python.Dir, python.Stdin = directory, bytes.NewReader(must(json.Marshal(event)))
	python.Env = append(awsEnvironment(endpoint), "AWS_ACCESS_KEY_ID=guard", "AWS_SECRET_ACCESS_KEY=test")
	variables, _, _ := unstructured.NestedStringMap(function.Properties, "Environment", "Variables")
	for name, value := range variables {
		python.Env = append(python.Env, name+"="+value)
	}
	return python.CombinedOutput()
}

var accessEntryPath = regexp.MustCompile(`^/clusters/([^/]+)/access-entries/(.+)$`)

func (g *guardInvocation) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodPut && r.URL.Path == responsePath {
		var response guardResponse
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 4096)).Decode(&response); err != nil { // CloudFormation's size limit.
			g.aws.t.Errorf("the guard's response is invalid: %v", err)
		}
		g.responses <- response
		return
	}
	g.aws.Lock()
	defer g.aws.Unlock()
	var request audit.Request
	status, body := http.StatusOK, ""
	switch action, entry := r.FormValue("Action"), accessEntryPath.FindStringSubmatch(r.URL.Path); {
	case action == "DescribeInstances":
		request, body = newRequest("ec2:"+action, "*"), g.describeInstances(r)
	case action == "DescribeStacks", action == "ListStackResources":
		request, body = newRequest("cloudformation:"+action, r.FormValue("StackName")), g.describeStack(action, r.FormValue("StackName"))
	case entry != nil:
		entryARN := fmt.Sprintf("arn:aws:eks:%s:%s:access-entry/%s/role/%[2]s/%[4]s/1", region, account, entry[1], path.Base(entry[2]))
		request = newRequest("eks:DescribeAccessEntry", entryARN)
		body = `{"accessEntry": {}}`
		if g.aws.findResource(entryType, entry[2]) == nil || g.aws.findResource(g.aws.cluster().Type, entry[1]) == nil {
			w.Header().Set("X-Amzn-Errortype", "ResourceNotFoundException")
			status, body = http.StatusNotFound, "{}"
		}
	default:
		g.aws.t.Errorf("unmodelled call of the guard: %s %s %s", r.Method, r.URL, action)
		http.Error(w, "UnmodelledCall", http.StatusBadRequest)
		return
	}
	// The handler ignores some errors, so a denial must fail the test here.
	if decision, err := g.aws.stack.model.Decide(g.roleName, request); err != nil || decision.Outcome != audit.Allowed {
		g.aws.t.Errorf("the guard's role is not allowed %+v: %v %s", request, err, decision.Reason)
		status, body = http.StatusForbidden, ""
	}
	w.WriteHeader(status)
	_, _ = w.Write([]byte(body)) // The handler may have exited.
}

// describeStack returns the response to DescribeStacks or ListStackResources.
func (g *guardInvocation) describeStack(action, stackID string) string {
	description, exists := g.cloudFormation.Describe(stackID)
	if !exists {
		g.aws.t.Errorf("the guard calls %s for the unknown stack %q", action, stackID)
	}
	result := "<Stacks><member><StackStatus>" + description.Status + "</StackStatus></member></Stacks>"
	if action == "ListStackResources" {
		var members strings.Builder
		for _, logicalID := range slices.Sorted(maps.Keys(description.PhysicalIDs)) {
			fmt.Fprintf(&members, "<member><LogicalResourceId>%s</LogicalResourceId><PhysicalResourceId>%s</PhysicalResourceId></member>",
				logicalID, description.PhysicalIDs[logicalID])
		}
		result = "<StackResourceSummaries>" + members.String() + "</StackResourceSummaries>"
	}
	return fmt.Sprintf("<%sResponse><%[1]sResult>%s</%[1]sResult></%[1]sResponse>", action, result)
}

// describeInstances omits Auto Mode's instances unless the request sets IncludeManagedResources.
func (g *guardInvocation) describeInstances(r *http.Request) string {
	instances := slices.DeleteFunc(slices.Clone(g.aws.instances), func(i *instance) bool {
		return i.isManaged && r.FormValue("IncludeManagedResources") != "true"
	})
	for index := 1; r.Form.Has(fmt.Sprint("Filter.", index, ".Name")); index++ {
		name := r.FormValue(fmt.Sprint("Filter.", index, ".Name"))
		alternatives := values(r.Form, fmt.Sprint("Filter.", index, ".Value."), "")
		for i, alternative := range alternatives {
			alternatives[i] = strings.ReplaceAll(regexp.QuoteMeta(alternative), `\*`, ".*")
		}
		pattern := regexp.MustCompile("^(" + strings.Join(alternatives, "|") + ")$")
		instances = slices.DeleteFunc(instances, func(i *instance) bool {
			value, isModelled := tags{"iam-instance-profile.arn": i.profileARN, "instance-state-name": "running"}[name]
			if !isModelled {
				g.aws.t.Errorf("unmodelled filter %s", name)
			}
			if name == "instance-state-name" && i.terminated {
				value = "terminated"
			}
			return !pattern.MatchString(value)
		})
	}
	reservations := items("reservationSet", instances, func(i *instance) string {
		return items("instancesSet", []*instance{i}, (*instance).xml)
	})
	return "<DescribeInstancesResponse>" + reservations + "</DescribeInstancesResponse>"
}
