package audit_test

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/audittest"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

// The script in the docs runs with the real AWS CLI and kubectl against a mock, and what it collects shows every fault.
func TestCollectionScriptProducesCheckableInput(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts the AWS CLI some twenty times")
	}
	t.Parallel()
	for _, program := range []string{"sh", "aws", "kubectl"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip("the script needs a program that is not installed:", err)
		}
	}
	script := regexp.MustCompile("(?s)```sh\n(#!/bin/sh.*?)```").FindSubmatch(audittest.ReadFile(t, "../../docs/audit.md").Data)
	if script == nil {
		t.Fatal("the docs have no script")
	}
	server := httptest.NewServer(newMock(t, audittest.Scenario{MissingAction: "ssm:GetParameter", ConfiguredCluster: "other", HasStandardEntry: true}))
	defer server.Close()
	work := audittest.WriteDirectory(t, audit.File{Name: "collect.sh", Data: script[1]}, audittest.NewFile("kubeconfig",
		"{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: '"+server.URL+"'}}]}"))

	command := exec.CommandContext(t.Context(), "sh", "collect.sh", "shop", "live")
	command.Dir = work
	command.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME"), "KUBECONFIG=" + filepath.Join(work, "kubeconfig"), "KUBECACHEDIR=" + work,
		"AWS_ENDPOINT_URL=" + server.URL, "AWS_DEFAULT_REGION=eu-north-1", "AWS_ACCESS_KEY_ID=mock", "AWS_SECRET_ACCESS_KEY=mock",
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull, "AWS_EC2_METADATA_DISABLED=true",
	}
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}

	in := audit.Input{Paths: []string{filepath.Join(work, "live")}}
	audittest.AssertFindings(t, in,
		audittest.Error("request-denied", "ssm:GetParameter"), audittest.Error("request-denied", "ec2:TerminateInstances", "Keep (guard)"),
		audittest.Error("helm-mismatch", `CLUSTER_NAME is "other"`), audittest.Error("node-cluster-access", "STANDARD"))
	audittest.AssertCoverage(t, in, "Karpenter 1.14.1 as role shop-karpenter", "used 8 of its 8 files")
}

// A mock selects its response by the call's target, its action or its path.
type mock struct {
	t       *testing.T
	answers map[string]string
}

func (m mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	call := cmp.Or(r.FormValue("Action"), r.URL.Path)
	if _, target, ok := strings.Cut(r.Header.Get("X-Amz-Target"), "."); ok {
		var ids struct{ TargetID, ChildID, PolicyID string }
		if err := json.NewDecoder(r.Body).Decode(&ids); err != nil {
			m.t.Error(err)
		}
		call = target + " " + ids.TargetID + ids.ChildID + ids.PolicyID
	}
	answer, known := m.answers[call]
	if !known {
		m.t.Log("the mock does not know", call)
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	if _, err := io.WriteString(w, answer); err != nil {
		m.t.Error(err)
	}
}

func newMock(t *testing.T, w audittest.Scenario) mock {
	t.Helper()
	const allowAll = `{"Effect": "Allow", "Action": "*", "Resource": "*"}`
	m := mock{t, map[string]string{
		"GetAccountAuthorizationDetails": encodeSnapshotXML(t, w.Account()),
		"GetCallerIdentity":              "<R><GetCallerIdentityResult><Account>111122223333</Account></GetCallerIdentityResult></R>",

		"/clusters/shop":                                     audittest.FormatClusterDescription("API_AND_CONFIG_MAP"),
		"/clusters/shop/addons":                              `{"addons": ["coredns"]}`,
		"/clusters/shop/addons/coredns":                      `{"addon": {"clusterName": "shop", "addonName": "coredns"}}`,
		"/clusters/shop/fargate-profiles":                    `{"fargateProfileNames": []}`,
		"/clusters/shop/access-entries":                      string(w.EntryList().Data),
		"/clusters/shop/access-entries/" + audittest.NodeARN: string(w.Entry().Data),
		"/clusters/shop/pod-identity-associations":           `{"associations": [{"associationId": "a-1"}]}`,
		"/clusters/shop/pod-identity-associations/a-1":       string(audittest.EditFile(audittest.Association, "karpenter", "web").Data),

		"ListPoliciesForTarget 111122223333": `{"Policies": [{"Id": "p-full"}]}`,
		"ListParents 111122223333":           `{"Parents": [{"Id": "ou-1"}]}`,
		"ListPoliciesForTarget ou-1":         `{"Policies": [{"Id": "p-few"}, {"Id": "p-full"}, {"Id": "p-guard"}]}`,
		"ListParents ou-1":                   `{"Parents": [{"Id": "r-1"}]}`,
		"ListPoliciesForTarget r-1":          `{"Policies": [{"Id": "p-full"}]}`,
		"DescribePolicy p-full":              formatSCPDescription("full", allowAll),
		"DescribePolicy p-few":               formatSCPDescription("few", strings.Replace(allowAll, `"*"`, `"s3:*"`, 1)),
		"DescribePolicy p-guard": formatSCPDescription("guard",
			`{"Sid": "Keep", "Effect": "Deny", "Action": "ec2:TerminateInstances", "Resource": "*"}`),
	}}
	m.addKubernetes(w)
	return m
}

func (m mock) addKubernetes(w audittest.Scenario) {
	var groups []any
	resources := map[string][]any{}
	for _, r := range []struct {
		version, plural, scope string
		object                 audit.File
	}{
		{version: "v1", plural: "serviceaccounts", object: w.ServiceAccount()},
		{
			version: "v1",
			plural:  "configmaps",
			scope:   "/namespaces/kube-system",
			object:  audittest.EditFile(audittest.NewAWSAuthFile("admin"), audittest.NodeARN, audittest.OtherRole),
		},
		{version: "apps/v1", plural: "deployments", object: w.Deployment()},
		{version: "karpenter.k8s.aws/v1", plural: "ec2nodeclasses", object: w.Class()},
		{version: "karpenter.sh/v1", plural: "nodepools", object: w.Pool()},
	} {
		object := document.GetObject(parseFile(m.t, r.object))
		object["apiVersion"] = r.version
		root := "/api/v1"
		if group, version, ok := strings.Cut(r.version, "/"); ok {
			root = "/apis/" + r.version
			groups = append(groups, document.Object{"name": group, "versions": []any{document.Object{"groupVersion": r.version, "version": version}}})
		}
		resources[root] = append(resources[root], document.Object{
			"name": r.plural, "kind": object["kind"], "namespaced": !strings.HasPrefix(r.version, "karpenter"), "verbs": []string{"list"},
		})
		m.answers[root] = document.EncodeJSON(document.Object{"kind": "APIResourceList", "groupVersion": r.version, "resources": resources[root]})
		m.answers[root+r.scope+"/"+r.plural] = document.EncodeJSON(document.Object{"apiVersion": r.version, "kind": "List", "items": []any{object}})
	}
	m.answers["/api"] = `{"kind": "APIVersions", "versions": ["v1"]}`
	m.answers["/apis"] = document.EncodeJSON(document.Object{"kind": "APIGroupList", "groups": groups})
}

func parseFile(t *testing.T, f audit.File) any {
	t.Helper()
	body, err := document.ParseOne(f.Data)
	if err != nil {
		t.Fatal(err)
	}
	return body
}

// encodeSnapshotXML writes a snapshot as IAM sends it, with its documents URL-encoded.
func encodeSnapshotXML(t *testing.T, snapshot audit.File) string {
	t.Helper()
	var write func(name string, value any) string
	write = func(name string, value any) string {
		content := document.GetString(value)
		if list, ok := value.([]any); ok {
			for _, item := range list {
				content += write("member", item)
			}
		}
		for key, item := range document.GetObject(value) {
			if strings.HasSuffix(key, "Document") {
				item = url.PathEscape(document.EncodeJSON(item))
			}
			content += write(key, item)
		}
		return "<" + name + ">" + content + "</" + name + ">"
	}
	return "<R>" + write("GetAccountAuthorizationDetailsResult", parseFile(t, snapshot)) + "</R>"
}
