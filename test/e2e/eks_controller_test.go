package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// credentials are what EKS's webhook gives a pod when it is created, and never again.
type credentials struct {
	podIdentity bool
	irsaRole    string
}

// injectCredentials does as the webhook does, for which an association wins over the service account's annotation.
func (k *kubelets) injectCredentials(ctx context.Context, pod *corev1.Pod) (credentials, error) {
	key := client.ObjectKey{Namespace: pod.Namespace, Name: pod.Spec.ServiceAccountName}
	if readWithLock(k.aws, func() bool { return k.aws.findResource(associationType, key.String()) != nil }) {
		return credentials{podIdentity: true}, nil
	}
	var serviceAccount corev1.ServiceAccount
	err := k.kube.Get(ctx, key, &serviceAccount)
	return credentials{irsaRole: serviceAccount.Annotations["eks.amazonaws.com/role-arn"]}, err
}

// A controllerProcess is the controller of one pod, the leader. The other replicas would only wait.
type controllerProcess struct {
	pod     types.UID
	health  string
	started time.Time
	stop    context.CancelFunc
	exited  chan struct{}
}

// runController keeps a process running for a pod of the newest revision, whose pods are ready once the process is.
func (k *kubelets) runController(ctx context.Context, pods []*corev1.Pod) error {
	if len(pods) == 0 {
		k.stopController()
		return nil
	}
	for _, pod := range pods {
		if _, seen := k.injected[pod.UID]; !seen {
			injected, err := k.injectCredentials(ctx, pod)
			if err != nil {
				return err
			}
			k.injected[pod.UID] = injected
		}
	}
	leads := func(pod *corev1.Pod) bool { return k.running != nil && pod.UID == k.running.pod }
	if k.running.isHealthy() && slices.ContainsFunc(pods, leads) && !slices.ContainsFunc(pods, isPending) {
		return nil
	}
	pods, err := k.selectNewestPods(ctx, pods)
	if err != nil || len(pods) == 0 {
		return err
	}
	if !slices.ContainsFunc(pods, leads) || k.running.needsRestart() {
		k.stopController()
		return k.startController(ctx, pods[0])
	}
	if !k.running.isReady(ctx) {
		return nil
	}
	for _, pod := range pods {
		if isPending(pod) {
			pod.Status.Phase = corev1.PodRunning
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
			if err := k.kube.Status().Update(ctx, pod); err != nil {
				return err
			}
		}
	}
	return nil
}

func isPending(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodPending }

// selectNewestPods returns the pods of their Deployment's newest revision.
func (k *kubelets) selectNewestPods(ctx context.Context, pods []*corev1.Pod) ([]*corev1.Pod, error) {
	var sets appsv1.ReplicaSetList
	if err := k.kube.List(ctx, &sets, client.InNamespace(pods[0].Namespace)); err != nil || len(sets.Items) == 0 {
		return nil, err
	}
	revision := func(set appsv1.ReplicaSet) int {
		return must(strconv.Atoi(set.Annotations["deployment.kubernetes.io/revision"]))
	}
	newest := slices.MaxFunc(sets.Items, func(a, b appsv1.ReplicaSet) int { return revision(a) - revision(b) })
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !metav1.IsControlledBy(pod, &newest) }), nil
}

var imageTag = regexp.MustCompile(`:([\d.]+)(@|$)`)

func (k *kubelets) startController(ctx context.Context, pod *corev1.Pod) error {
	token := filepath.Join(filepath.Dir(k.logFile), "token")
	if err := os.WriteFile(token, []byte(pod.Namespace+"/"+pod.Spec.ServiceAccountName), 0o600); err != nil {
		return err
	}
	port := 9000 + ports.Add(2)
	ctx, stop := context.WithCancel(ctx)
	version := imageTag.FindStringSubmatch(pod.Spec.Containers[0].Image)[1]
	k.Lock()
	k.version = version
	k.Unlock()
	command := exec.CommandContext(ctx, filepath.Join(releases[version], "controller"))
	command.Stdout, command.Stderr = k.logs, k.logs
	command.Env = slices.Concat(k.podEnvironment(pod, token), awsEnvironment(k.aws.url), []string{
		"KUBECONFIG=" + k.kubeconfig, "SYSTEM_NAMESPACE=" + pod.Namespace, "DISABLE_LEADER_ELECTION=true",
		fmt.Sprint("METRICS_PORT=", port), fmt.Sprint("HEALTH_PROBE_PORT=", port+1),
	})
	if err := command.Start(); err != nil {
		stop()
		return err
	}
	process := &controllerProcess{
		pod: pod.UID, health: fmt.Sprintf("http://127.0.0.1:%d/readyz", port+1),
		started: time.Now(), stop: stop, exited: make(chan struct{}),
	}
	go func() {
		_ = command.Wait() // It only ever ends by failing, or by being stopped.
		close(process.exited)
	}()
	k.running = process
	return nil
}

// podEnvironment returns the injected variables and then the pod's own, which win. The AWS SDK chooses among the credentials.
func (k *kubelets) podEnvironment(pod *corev1.Pod, token string) (variables []string) {
	if injected := k.injected[pod.UID]; injected.podIdentity {
		variables = []string{
			"AWS_CONTAINER_CREDENTIALS_FULL_URI=" + k.aws.url + agentPath, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=" + token,
		}
	} else if injected.irsaRole != "" {
		variables = []string{"AWS_ROLE_ARN=" + injected.irsaRole, "AWS_WEB_IDENTITY_TOKEN_FILE=" + token}
	}
	for _, variable := range pod.Spec.Containers[0].Env {
		if slices.Contains(stsTokenFiles(pod), variable.Value) {
			variable.Value = token
		}
		if variable.ValueFrom == nil {
			variables = append(variables, variable.Name+"="+variable.Value)
		}
	}
	return variables
}

// stsTokenFiles returns where a pod's own volumes put tokens that STS accepts.
func stsTokenFiles(pod *corev1.Pod) (files []string) {
	for _, mount := range pod.Spec.Containers[0].VolumeMounts {
		for _, volume := range pod.Spec.Volumes {
			if volume.Name != mount.Name || volume.Projected == nil {
				continue
			}
			for _, source := range volume.Projected.Sources {
				if token := source.ServiceAccountToken; token != nil && token.Audience == "sts.amazonaws.com" {
					files = append(files, path.Join(mount.MountPath, token.Path))
				}
			}
		}
	}
	return files
}

func (k *kubelets) stopController() {
	if k.running != nil {
		k.running.stop()
		<-k.running.exited
		k.running = nil
		k.aws.endSessions()
	}
}

func (p *controllerProcess) isHealthy() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *controllerProcess) needsRestart() bool {
	return !p.isHealthy() && time.Since(p.started) > 10*time.Second
}

func (p *controllerProcess) isReady(ctx context.Context) bool {
	response, err := http.DefaultClient.Do(must(http.NewRequestWithContext(ctx, http.MethodGet, p.health, nil)))
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

// lastVersion returns the version of the controller that started last.
func (k *kubelets) lastVersion() string {
	k.Lock()
	defer k.Unlock()
	return k.version
}
