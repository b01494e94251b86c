package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/assertions"
	"github.com/aws/jsii-runtime-go"

	karpenter "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

// TestMain stands an empty archive in for the layer.
func TestMain(m *testing.M) {
	if err := errors.Join(os.MkdirAll(filepath.Dir(kubectlLayer), 0o700), os.WriteFile(kubectlLayer, nil, 0o600)); err != nil {
		panic(err)
	}
	m.Run()
	jsii.Close()
	_ = os.RemoveAll("node_modules") // Git ignores what is left.
}

func TestSnapshot(t *testing.T) {
	template := assertions.Template_FromStack(newShop(awscdk.NewApp(nil)), nil)
	text, err := json.MarshalIndent(template.ToJSON(), "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	text = regexp.MustCompile(`[0-9a-f]{64}`).ReplaceAll(text, []byte("HASH"))
	if os.Getenv("UPDATE") != "" {
		if err := os.WriteFile("snapshot.json", text, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if saved, _ := os.ReadFile("snapshot.json"); !bytes.Equal(saved, text) {
		t.Error("the template changed; run UPDATE=1 go test, and review snapshot.json")
	}
}

func TestResources(*testing.T) {
	template := assertions.Template_FromStack(newShop(awscdk.NewApp(nil)), nil)
	template.ResourceCountIs(jsii.String("AWS::IAM::InstanceProfile"), jsii.Number(1))
	template.HasResourceProperties(jsii.String("AWS::EKS::AccessEntry"), map[string]any{"Type": "EC2_LINUX"})
}

func TestFindings(t *testing.T) {
	stack := newShop(awscdk.NewApp(nil))
	for _, finding := range karpenter.AuditOf(stack).Findings() {
		if finding.Severity != audit.SeverityInfo && finding.Accepted == "" {
			t.Error(finding.Message, finding.Fix)
		}
	}
}
