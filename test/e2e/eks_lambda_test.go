package e2e

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/test/e2e/cloudformation"
)

// lambdaTools is the folder with Python, kubectl and the AWS CLI.
var lambdaTools = os.Getenv("E2E_LAMBDA")

// A kubectlFunction is the Lambda function in which CDK runs Helm and kubectl.
type kubectlFunction struct {
	t                        *testing.T
	helm, homeDirectory, aws string
	// code is the folder of CDK's Python handlers.
	code string
}

func newKubectlFunction(w *testEnvironment, helm string) *kubectlFunction {
	w.requireNoError(serveCharts())
	return &kubectlFunction{t: w.T, helm: helm, homeDirectory: w.TempDir(), aws: w.aws.url}
}

// awsEnvironment points an AWS SDK at the fake, and at nothing else.
func awsEnvironment(url string) []string {
	return []string{
		"AWS_ENDPOINT_URL=" + url, "AWS_REGION=" + region, "AWS_DEFAULT_REGION=" + region, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE=/dev/null", "AWS_SHARED_CREDENTIALS_FILE=/dev/null",
		// The Go SDK makes its client for web identity before it reads AWS_ENDPOINT_URL.
		"AWS_ENDPOINT_URL_STS=" + url,
	}
}

func (k *kubectlFunction) environment() []string {
	path := []string{must(filepath.Abs("testdata/bin")), filepath.Dir(k.helm), lambdaTools, "/usr/bin", "/bin"}
	return append(awsEnvironment(k.aws), "AWS_ACCESS_KEY_ID="+lambdaKey, "AWS_SECRET_ACCESS_KEY=test",
		"PATH="+strings.Join(path, ":"), "E2E_LAMBDA="+lambdaTools, "HOME="+k.homeDirectory, "TEST_OUTDIR="+k.homeDirectory)
}

var kubectlTypes = []string{
	"Custom::AWSCDK-EKS-HelmChart", "Custom::AWSCDK-EKS-KubernetesResource", "Custom::AWSCDK-EKS-KubernetesPatch",
	"Custom::AWSCDK-EKS-KubernetesObjectValue",
}

// buildEvent returns CloudFormation's request for the custom resource r. The parameter previous is nil except in an Update.
func buildEvent(requestType string, previous, r *cloudformation.Resource) object {
	event := object{
		"RequestType": requestType, "RequestId": rand.Text(), "StackId": r.StackID, "LogicalResourceId": r.LogicalID,
		"ResourceType": r.Type, "ResourceProperties": stringifyScalars(r.Properties),
	}
	if previous != nil {
		event["PhysicalResourceId"], event["OldResourceProperties"] = previous.PhysicalID, stringifyScalars(previous.Properties)
	} else if requestType == "Delete" {
		event["PhysicalResourceId"] = r.PhysicalID
	}
	return event
}

// stringifyScalars returns a copy of value in which each scalar is a string, as custom resources receive it.
func stringifyScalars(value any) any {
	switch value := value.(type) {
	case object:
		fields := object{}
		for name, field := range value {
			fields[name] = stringifyScalars(field)
		}
		return fields
	case []any:
		elements := make([]any, len(value))
		for i, element := range value {
			elements[i] = stringifyScalars(element)
		}
		return elements
	}
	return fmt.Sprint(value)
}

// invoke sends the event of r to the handlers, if they serve its type, and sets r.Data.
func (k *kubectlFunction) invoke(requestType string, previous, r *cloudformation.Resource) error {
	if !slices.Contains(kubectlTypes, r.Type) {
		return nil
	}
	event, resultPath := buildEvent(requestType, previous, r), filepath.Join(k.homeDirectory, "result.json")
	ctx, cancel := context.WithTimeout(k.t.Context(), 2*waitTimeout)
	defer cancel()
	const script = "import index, json, logging, pathlib, sys; logging.basicConfig(); " +
		"pathlib.Path(sys.argv[1]).write_text(json.dumps(index.handler(json.load(sys.stdin), None)))"
	python := exec.CommandContext(ctx, filepath.Join(lambdaTools, "python"), "-c", script, resultPath)
	python.Dir, python.Env, python.Stdin = k.code, k.environment(), bytes.NewReader(must(json.Marshal(event)))
	python.WaitDelay = time.Second
	began := time.Now()
	output, err := python.CombinedOutput()
	k.t.Logf("%s %s/%s: %.1f s", requestType, r.Stack, r.LogicalID, time.Since(began).Seconds())
	ending := output[max(0, len(output)-2000):]
	if err != nil {
		return fmt.Errorf("%w: %s", err, ending)
	}
	// The handlers report a Delete as done, whatever came of it.
	if strings.Contains(strings.ToLower(string(output)), "delete error") {
		k.t.Logf("the handler ignored an error: %s", ending)
	}
	var result struct{ Data object }
	err = json.Unmarshal(must(os.ReadFile(resultPath)), &result)
	r.Data = result.Data
	return err
}
