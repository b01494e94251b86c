package audit_test

import (
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/audittest"
)

// explain must recognize a fault by its subject, regardless of its message.
func TestExplainCorrelatesQueueBySubject(t *testing.T) {
	const log = "ERROR fetching queue url, AWS.SimpleQueueService.NonExistentQueue"
	policy := audittest.NewFile("policy.json", `{"Statement": [
		{"Effect": "Allow", "Action": ["ec2:CreateFleet", "pricing:GetProducts"], "Resource": "*"},
		{"Effect": "Allow", "Action": "sqs:ReceiveMessage", "Resource": "arn:aws:sqs:eu-west-1:111122223333:right"}]}`)
	for _, settings := range []string{
		"settings: {clusterName: demo, interruptionQueue: wrong}",
		`{apiVersion: apps/v1, kind: Deployment, metadata: {name: karpenter}, spec: {template: {spec: {containers: [{
			name: controller, image: "public.ecr.aws/karpenter/controller:1.14.1",
			env: [{name: CLUSTER_NAME, value: demo}, {name: INTERRUPTION_QUEUE, value: wrong}]}]}}}}`,
	} {
		files := []audit.File{policy, audittest.NewFile("settings.yaml", settings), audittest.NewFile("log", log)}
		report, err := audit.Explain(audit.Input{Files: files, KarpenterVersion: "1.14.1"})
		if err != nil || len(report.Findings) != 1 || report.Findings[0].Rule != "helm-mismatch" {
			t.Errorf("with %s: %v, %+v", settings, err, report)
		}
	}
}
