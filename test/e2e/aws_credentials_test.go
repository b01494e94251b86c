package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

const (
	// lambdaKey is the access key of CDK's kubectl function, whose IAM is not ours to test.
	lambdaKey = "lambda"
	// agentPath is where the Pod Identity agent answers.
	agentPath = "/v1/credentials"
)

// A session is a pod's credentials. It outlasts a deployment, and must then be renewed.
type session struct {
	namespace, serviceAccount string
	// webIdentityRole is the ARN that IRSA asks for. It is empty for Pod Identity.
	webIdentityRole string
	// role is empty once the session has expired.
	role string
	// polls are its requests that name no resource, and those for messages, by action. The controller repeats those all the time.
	polls map[string]audit.Request
}

// assumeRole gives a session the role that the association and the trust policy allow now, or records the denial.
func (f *fakeAWS) assumeRole(s *session) bool {
	request := newRequest("sts:AssumeRoleWithWebIdentity", s.webIdentityRole,
		issuer+":aud", "sts.amazonaws.com", issuer+":sub", "system:serviceaccount:"+s.namespace+":"+s.serviceAccount)
	principal := oidcProvider
	if s.webIdentityRole == "" {
		principal = "pods.eks.amazonaws.com"
		request = newRequest("sts:AssumeRole", "", "aws:RequestTag/eks-cluster-arn", formatARN(f.cluster()),
			"aws:RequestTag/kubernetes-namespace", s.namespace, "aws:RequestTag/kubernetes-service-account", s.serviceAccount)
		if association := f.findResource(associationType, s.namespace+"/"+s.serviceAccount); association != nil {
			request.Resource = property(association, "RoleArn")
		}
	}
	role := f.findResource(roleType, path.Base(request.Resource))
	lacksProvider := principal == oidcProvider && !f.hasOIDCProvider() || principal != oidcProvider && !f.hasPodIdentityAgent()
	if role == nil || lacksProvider || !isTrusted(role.Properties["AssumeRolePolicyDocument"], principal, request) {
		s.role = ""
		f.deny(request, "no such role trusts "+principal+" for "+s.namespace+"/"+s.serviceAccount)
		return false
	}
	s.role = role.PhysicalID
	return true
}

// isTrusted evaluates a trust policy of the form that we write: Allow statements with StringEquals conditions.
func isTrusted(document any, principal string, request audit.Request) bool {
	text, isText := document.(string)
	if !isText {
		text = string(must(json.Marshal(document)))
	}
	var policy struct {
		Statement []struct {
			Action    json.RawMessage
			Principal struct{ Service, Federated string }
			Condition struct{ StringEquals map[string]string }
		}
	}
	if err := json.Unmarshal([]byte(text), &policy); err != nil {
		panic(err)
	}
	for _, statement := range policy.Statement {
		applies := statement.Principal.Service+statement.Principal.Federated == principal &&
			strings.Contains(string(statement.Action), `"`+request.Action+`"`)
		for key, value := range statement.Condition.StringEquals {
			applies = applies && slices.Contains(request.Context[key], value)
		}
		if applies {
			return true
		}
	}
	return false
}

// openSession starts a session for a token, which is "namespace/serviceAccount", and returns its access key.
func (f *fakeAWS) openSession(token, webIdentityRole string) (key string, allowed bool) {
	f.Lock()
	defer f.Unlock()
	s := &session{webIdentityRole: webIdentityRole, polls: map[string]audit.Request{}}
	s.namespace, s.serviceAccount, _ = strings.Cut(token, "/")
	if !f.assumeRole(s) {
		return "", false
	}
	key = f.newID("key")
	f.sessions[key] = s
	return key, true
}

// serveCredentials answers as STS and the Pod Identity agent, and reports whether the request was for them.
func (f *fakeAWS) serveCredentials(w http.ResponseWriter, r *http.Request) bool {
	key, allowed := lambdaKey, true
	action := r.FormValue("Action")
	format := strings.ReplaceAll("<ActionResponse><ActionResult><Credentials><AccessKeyId>%s</AccessKeyId>"+
		"<SecretAccessKey>test</SecretAccessKey><SessionToken>test</SessionToken><Expiration>%s</Expiration>"+
		"</Credentials></ActionResult></ActionResponse>", "Action", action)
	switch {
	case r.URL.Path == agentPath:
		key, allowed = f.openSession(r.Header.Get("Authorization"), "")
		format = `{"AccessKeyId": %q, "SecretAccessKey": "test", "Token": "test", "Expiration": %q}`
	case action == "AssumeRoleWithWebIdentity":
		key, allowed = f.openSession(r.FormValue("WebIdentityToken"), r.FormValue("RoleArn"))
	case action != "AssumeRole": // The handlers of awseks assume the kubectl role.
		return false
	}
	if !allowed {
		http.Error(w, "AccessDenied", http.StatusForbidden)
		return true
	}
	_, _ = fmt.Fprintf(w, format, key, time.Now().Add(time.Hour).UTC().Format(time.RFC3339)) // The caller may have hung up.
	return true
}

// renewSessions lets the hours pass after which credentials expire.
func (f *fakeAWS) renewSessions() {
	f.Lock()
	defer f.Unlock()
	for _, s := range f.sessions {
		f.assumeRole(s)
	}
}

// endSessions is for when the controller has stopped.
func (f *fakeAWS) endSessions() {
	f.Lock()
	defer f.Unlock()
	clear(f.sessions)
}

// repeatPolls asks what the running controller would, had this moment of a deployment lasted minutes, as on AWS.
func (f *fakeAWS) repeatPolls() {
	for _, s := range f.sessions {
		for _, request := range s.polls {
			f.decide(s.role, request)
		}
	}
}
