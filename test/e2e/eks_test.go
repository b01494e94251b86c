package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/test/e2e/cloudformation"
)

var helm3, helm4 = os.Getenv("E2E_HELM3"), os.Getenv("E2E_HELM")

// An eks is an empty account and cluster for stacks to be deployed to. Nothing of Karpenter's is
// there until a stack or a test installs it. The controller then runs while its Deployment has pods,
// with the credentials that those were given, and its instances join as nodes if their role may.
type eks struct {
	*testEnvironment
	cloudFormation *cloudformation.Account
	function       *kubectlFunction
	guard          *guardRuntime
	kubelets       *kubelets
}

// startEKS takes the Helm that the kubectl layer holds: helm3 or helm4.
func startEKS(t *testing.T, helm string) *eks {
	w := &testEnvironment{T: t, aws: startAWS(t, &deployment{}), logFile: filepath.Join(t.TempDir(), "controller.log")}
	plane := &envtest.Environment{}
	plane.ControlPlane.GetAPIServer().Configure().
		Set("authentication-token-webhook-config-file", w.startAuthenticator()).
		Set("authentication-token-webhook-version", "v1").
		Set("disable-admission-plugins", "ServiceAccount,TaintNodesByCondition")
	w.startAPIServer(plane)
	w.aws.endpoint, w.aws.authority = strings.TrimSuffix(plane.Config.Host, "/"), plane.Config.CAData

	manager := exec.CommandContext(t.Context(), filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), "kube-controller-manager"),
		"--kubeconfig", w.kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--controllers=deployment-controller,replicaset-controller,garbage-collector-controller")
	w.requireNoError(manager.Start())
	t.Cleanup(func() { _ = manager.Wait() }) // It is killed with the test.

	e := &eks{testEnvironment: w, function: newKubectlFunction(w, helm), kubelets: startKubelets(w)}
	e.cloudFormation = &cloudformation.Account{ID: account, Region: region}
	e.guard = &guardRuntime{aws: w.aws, cloudFormation: e.cloudFormation}
	e.cloudFormation.Provider = &services{aws: w.aws, kubectl: e.function, guard: e.guard, kube: w.kube}
	return e
}

// forSubtest returns the same cluster for a subtest.
func (e eks) forSubtest(t *testing.T) *eks {
	w := *e.testEnvironment
	w.T = t
	e.testEnvironment = &w
	e.function.t = t
	return &e
}

// startAuthenticator lets in the tokens of `aws eks get-token`, and returns its configuration for the API server.
func (w *testEnvironment) startAuthenticator() string {
	server := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		var review authenticationv1.TokenReview
		if json.NewDecoder(request.Body).Decode(&review) == nil && strings.HasPrefix(review.Spec.Token, "k8s-aws-v1.") {
			review.Status.Authenticated = true
			review.Status.User = authenticationv1.UserInfo{Username: "kubectl-function", Groups: []string{"system:masters"}}
		}
		_ = json.NewEncoder(response).Encode(review) // The API server may have hung up.
	}))
	w.Cleanup(server.Close)
	file := filepath.Join(w.TempDir(), "authenticator")
	w.requireNoError(clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"webhook": {Server: server.URL}},
		Contexts:       map[string]*clientcmdapi.Context{"webhook": {Cluster: "webhook"}},
		CurrentContext: "webhook",
	}, file))
	return file
}

// deploy is `cdk deploy --all`.
func (e *eks) deploy(a *assembly) {
	e.Helper()
	e.function.code = a.handlers
	for _, stack := range a.stacks {
		e.requireNoError(e.cloudFormation.Deploy(stack.Name, stack.Data))
	}
}

// runShell runs a script as the cluster's administrator, with kubectl and helm on the PATH and chartRepository in $CHARTS.
func (e *eks) runShell(script string) string {
	e.Helper()
	command := exec.CommandContext(e.Context(), "bash", "-euo", "pipefail", "-c", script)
	command.Env = append(e.function.environment(), "KUBECONFIG="+e.kubeconfig, "CHARTS="+chartRepository)
	output, err := command.CombinedOutput()
	if err != nil {
		e.Fatalf("%s\n%v: %s", script, err, output)
	}
	return string(output)
}
