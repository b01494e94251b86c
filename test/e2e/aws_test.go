package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"slices"
	"sync"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/test/e2e/cloudformation"
)

const (
	account = "111122223333"
	region  = "us-west-2"
	inEC2   = "arn:aws:ec2:" + region + ":" + account + ":"
	inIAM   = "arn:aws:iam::" + account + ":"
)

type tags = map[string]string

// A check is one request that AWS puts to IAM, with the answer.
type check struct {
	audit.Request
	audit.Decision
}

// fakeAWS answers the controller as the IAM of a deployed template allows. The
// calls are real; which checks AWS makes for each is our own model.
type fakeAWS struct {
	t     *testing.T
	stack *deployment
	url   string
	mail  chan string // Messages for the queue.

	sync.Mutex
	checks    []check
	templates map[string]*launchTemplate // By name.
	instances []*instance
	images    map[string]image // By id: our own, and those that SSM has named.
	subnets   []string
	profiles  map[string]*profile // By name.
	inFlight  int                 // Messages received and not deleted.
	serial    int

	// These are set where CloudFormation deploys the stack; see eks.
	resources []*cloudformation.Resource
	sessions  map[string]*session // By access key.
	mappings  []roleMapping       // Those of aws-auth.
	endpoint  string
	authority []byte
}

func startAWS(t *testing.T, stack *deployment) *fakeAWS {
	f := &fakeAWS{
		t: t, stack: stack, mail: make(chan string, 1), endpoint: "https://127.0.0.1",
		templates: map[string]*launchTemplate{}, profiles: map[string]*profile{}, sessions: map[string]*session{},
		images: map[string]image{ownImage.id: ownImage},
	}
	for name, role := range stack.profiles {
		f.profiles[name] = &profile{name: name, path: "/", role: role}
	}
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	f.url = server.URL
	return f
}

// A call is one HTTP request of the controller's.
type call struct {
	*http.Request
	key, service, region, operation string
}

// An apiResponse is a body or, with a code, an error.
type apiResponse struct{ code, body string }

var credentialScope = regexp.MustCompile(`Credential=([^/]+)/\d+/([^/]+)/([^/]+)/`)

func (f *fakeAWS) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if f.serveCredentials(w, r) {
		return
	}
	scope := credentialScope.FindStringSubmatch(r.Header.Get("Authorization"))
	if scope == nil {
		f.t.Errorf("unsigned request: %s %s", r.Method, r.URL)
		return
	}
	c := &call{Request: r, key: scope[1], region: scope[2], service: scope[3]}
	var a apiResponse
	errorFormat := `{"__type": %q, "message": %q}`
	switch c.service {
	case "ec2":
		c.operation, errorFormat = r.FormValue("Action"), "<Response><Errors><Error><Code>%s</Code><Message>%s</Message></Error></Errors></Response>"
		a = f.handleWithLock(f.ec2, c)
	case "iam":
		c.operation, errorFormat = r.FormValue("Action"), "<ErrorResponse><Error><Code>%s</Code><Message>%s</Message></Error></ErrorResponse>"
		a = f.handleWithLock(f.iam, c)
	default:
		a = f.json(c)
	}
	if a.code != "" {
		w.WriteHeader(http.StatusBadRequest)
		a.body = fmt.Sprintf(errorFormat, a.code, a.body)
	}
	_, _ = w.Write([]byte(a.body)) // The controller may have hung up.
}

func (f *fakeAWS) handleWithLock(handle func(*call) apiResponse, c *call) apiResponse {
	f.Lock()
	defer f.Unlock()
	return handle(c)
}

func (f *fakeAWS) rejectUnmodelledCall(c *call) apiResponse {
	f.t.Errorf("unmodelled call: %s %s %s", c.service, c.operation, c.URL)
	return apiResponse{"UnmodelledCall", c.operation}
}

func (f *fakeAWS) newID(prefix string) string {
	f.serial++
	return fmt.Sprintf("%s-%017x", prefix, f.serial)
}

// newRequest builds a request from an action, a resource, and context keys and values in turn.
func newRequest(action, resource string, context ...string) audit.Request {
	r := audit.Request{Action: action, Resource: resource, Context: map[string][]string{}}
	for pair := range slices.Chunk(context, 2) {
		r.Context[pair[0]] = append(r.Context[pair[0]], pair[1])
	}
	return r
}

func newRequestTagContext(sent tags) (context []string) {
	for key, value := range sent {
		context = append(context, "aws:RequestTag/"+key, value, "aws:TagKeys", key)
	}
	return context
}

func newResourceTagContext(carried tags) (context []string) {
	for key, value := range carried {
		context = append(context, "aws:ResourceTag/"+key, value)
	}
	return context
}

// findDenial records the checks, and returns AWS's error for the first that is denied.
func (f *fakeAWS) findDenial(c *call, requests ...audit.Request) (denial apiResponse, denied bool) {
	role, caller := f.stack.controllerRole, f.sessions[c.key]
	switch {
	case c.key == lambdaKey:
		return apiResponse{}, false
	case caller != nil:
		role = caller.role
	case role == "": // A controller that has been stopped sent it.
		return apiResponse{"ExpiredToken", c.key}, true
	}
	for _, request := range requests {
		request.Context["aws:RequestedRegion"] = []string{c.region}
		if caller != nil && (request.Resource == "*" || request.Action == "sqs:ReceiveMessage") {
			caller.polls[request.Action] = request
		}
		if !f.decide(role, request) && !denied {
			code := map[string]string{"ec2": "UnauthorizedOperation", "iam": "AccessDenied"}[c.service]
			if code == "" {
				code = "AccessDeniedException"
			}
			denial, denied = apiResponse{code, "not authorized to perform: " + request.Action + " on resource: " + request.Resource}, true
		}
	}
	return denial, denied
}

// decide records IAM's answer, and reports whether it allows the request.
func (f *fakeAWS) decide(role string, request audit.Request) bool {
	if f.stack.roleARNs[path.Base(role)] == "" {
		f.deny(request, "the credentials have expired, or their role is deleted")
		return false
	}
	decision, err := f.stack.model.Decide(role, request)
	if err != nil || decision.Outcome == audit.Unknown {
		f.t.Errorf("cannot decide %+v: %v %s", request, err, decision.Reason)
	}
	f.checks = append(f.checks, check{request, decision})
	return decision.Outcome == audit.Allowed
}

func (f *fakeAWS) deny(request audit.Request, reason string) {
	f.checks = append(f.checks, check{request, audit.Decision{Outcome: audit.Denied, Reason: reason}})
}

// respondIfAllowed answers with what respond returns, if every request is allowed.
func (f *fakeAWS) respondIfAllowed(c *call, respond func() apiResponse, requests ...audit.Request) apiResponse {
	if denial, denied := f.findDenial(c, requests...); denied {
		return denial
	}
	return respond()
}

func newStaticResponse(body string) func() apiResponse {
	return func() apiResponse { return apiResponse{body: body} }
}

// readWithLock reads the fake's state.
func readWithLock[T any](f *fakeAWS, read func() T) T {
	f.Lock()
	defer f.Unlock()
	return read()
}

// takeDenials returns the denials so far, and forgets them.
func (f *fakeAWS) takeDenials() []check {
	f.Lock()
	defer f.Unlock()
	taken := f.checks
	f.checks = nil
	return slices.DeleteFunc(taken, func(c check) bool { return c.Outcome == audit.Allowed })
}

func (f *fakeAWS) denials() []check {
	return readWithLock(f, func() []check {
		return slices.DeleteFunc(slices.Clone(f.checks), func(c check) bool { return c.Outcome == audit.Allowed })
	})
}
