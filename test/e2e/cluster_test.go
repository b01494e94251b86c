package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// apiServerVersion is the Kubernetes version of the kube-apiserver that the run script installs.
const apiServerVersion = "1.34"

// A testEnvironment is an API server, the fake AWS and the real controller between them.
type testEnvironment struct {
	*testing.T
	stack *deployment
	aws   *fakeAWS
	kube  client.Client
	// exited is closed when the controller ends.
	exited              chan struct{}
	logFile, kubeconfig string
}

func (w *testEnvironment) readLog() string { return string(must(os.ReadFile(w.logFile))) }

func startEnvironment(t *testing.T, stack *deployment) *testEnvironment {
	w := startWithoutController(t, stack)
	w.requireNoError(w.runController())
	return w
}

func startWithoutController(t *testing.T, stack *deployment) *testEnvironment {
	w := &testEnvironment{T: t, stack: stack, aws: startAWS(t, stack), exited: make(chan struct{})}
	w.startAPIServer(&envtest.Environment{
		CRDDirectoryPaths: []string{filepath.Join(source, "pkg", "apis", "crds")}, ErrorIfCRDPathMissing: true,
		CRDInstallOptions: envtest.CRDInstallOptions{MaxTime: waitTimeout},
	})
	return w
}

// waitTimeout is how long we wait for what takes seconds on an idle machine.
const waitTimeout = 4 * time.Minute

func (w *testEnvironment) startAPIServer(plane *envtest.Environment) {
	t := w.T
	plane.UseExistingCluster, plane.ControlPlaneStartTimeout, plane.ControlPlaneStopTimeout = new(false), waitTimeout, waitTimeout
	// With loopback alone, the API server cannot work out an address of its own.
	plane.ControlPlane.GetAPIServer().Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")
	t.Cleanup(func() {
		if err := plane.Stop(); err != nil {
			t.Error(err)
		}
	})
	config, err := plane.Start()
	w.requireNoError(err)
	w.kube = client.WithFieldValidation(must(client.New(config, client.Options{})), "Strict")
	w.kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	w.requireNoError(os.WriteFile(w.kubeconfig, plane.KubeConfig, 0o600))
}

func (w *testEnvironment) requireNoError(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

var ports atomic.Int32

// renderChartEnvironment renders Karpenter's chart with the stack's values, and returns the controller's variables.
func (w *testEnvironment) renderChartEnvironment() (variables []string, err error) {
	port := 9000 + ports.Add(2)
	helm := exec.CommandContext(w.Context(), os.Getenv("E2E_HELM"), "template", "karpenter", filepath.Join(source, "charts", "karpenter"),
		"--namespace", "kube-system", "--values", "-", "--show-only", "templates/deployment.yaml",
		"--set", fmt.Sprintf("controller.metrics.port=%d,controller.healthProbe.port=%d", port, port+1))
	helm.Stdin, helm.Stderr = strings.NewReader(w.stack.helmValues), w.Output()
	rendered, err := helm.Output()
	if err != nil {
		return nil, err
	}
	var deployment appsv1.Deployment
	if err := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(rendered), len(rendered)).Decode(&deployment); err != nil {
		return nil, err
	}
	pod := deployment.Spec.Template.Spec
	if pod.ServiceAccountName != w.stack.serviceAccount {
		w.Fatalf("the chart runs as %s, but the role is bound to %s", pod.ServiceAccountName, w.stack.serviceAccount)
	}
	for _, variable := range pod.Containers[0].Env {
		if variable.ValueFrom == nil {
			variables = append(variables, variable.Name+"="+variable.Value)
		}
	}
	return variables, nil
}

// runController fails if the chart cannot be installed with the stack's values.
func (w *testEnvironment) runController() error {
	variables, err := w.renderChartEnvironment()
	if err != nil {
		return err
	}
	w.logFile = filepath.Join(w.TempDir(), "controller.log")
	log := must(os.Create(w.logFile))
	controller := exec.CommandContext(w.Context(), os.Getenv("E2E_CONTROLLER"))
	controller.Stdout, controller.Stderr = log, log
	controller.Env = append(slices.Clip(variables),
		"KUBECONFIG="+w.kubeconfig, "SYSTEM_NAMESPACE=kube-system", "DISABLE_LEADER_ELECTION=true",
		"AWS_ENDPOINT_URL="+w.aws.url, "AWS_REGION="+region, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_CONFIG_FILE=/dev/null", "AWS_SHARED_CREDENTIALS_FILE=/dev/null")
	w.requireNoError(controller.Start())
	exited := w.exited
	go func() {
		_ = controller.Wait() // It only ever ends by failing, or by being killed with the test.
		close(exited)
	}()
	w.Cleanup(func() {
		<-exited
		w.closeLog(log)
	})
	return nil
}

// closeLog shows the end of the controller's log if the test failed.
func (w *testEnvironment) closeLog(log *os.File) {
	if w.Failed() {
		text := w.readLog()
		w.Logf("the controller's log ends:\n%s", text[max(0, len(text)-6000):])
	}
	if err := log.Close(); err != nil {
		w.Error(err)
	}
}

// waitUntil waits for a condition, and fails early when the controller dies.
func (w *testEnvironment) waitUntil(description string, condition func() bool) {
	w.Helper()
	err := wait.PollUntilContextTimeout(w.Context(), 100*time.Millisecond, waitTimeout, true, func(context.Context) (bool, error) {
		select {
		case <-w.exited:
			return false, errors.New("the controller exited")
		default:
			return condition(), nil
		}
	})
	if err != nil {
		w.Fatalf("waiting until %s: %v; denied so far: %+v", description, err, w.aws.denials())
	}
}
