package test

import (
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2/awskms"
	"github.com/aws/aws-cdk-go/awscdk/v2/awssqs"
	"github.com/aws/constructs-go/constructs/v10"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

const (
	eventRuleType = "AWS::Events::Rule"
	queueARN      = "arn:aws:sqs:" + region + ":" + account + ":own"
)

func importQueue(f *fixture) awssqs.IQueue {
	return awssqs.Queue_FromQueueArn(f.stack, new("Queue"), new(queueARN))
}

func newEncryptedQueue(scope constructs.Construct, name string, key awskms.IKey) awssqs.Queue {
	return awssqs.NewQueue(scope, new("Queue"), &awssqs.QueueProps{QueueName: &name, Encryption: awssqs.QueueEncryption_KMS, EncryptionMasterKey: key})
}

// assertOnlyEventRulesCanSend checks that each rule targets the queue and is named in its policy.
func (f *fixture) assertOnlyEventRulesCanSend() {
	f.Helper()
	queue, policy := f.findResource("AWS::SQS::Queue", ""), marshalJSON(f.findResource("AWS::SQS::QueuePolicy", "").Properties)
	for _, rule := range f.listResources(eventRuleType) {
		assertContains(f.T, marshalJSON(rule.Properties["Targets"]), marshalJSON(queue.ARN))
		assertContains(f.T, policy, marshalJSON(rule.ARN))
	}
	if strings.Count(policy, `"Allow"`) != 1 || !strings.Contains(policy, `{"ArnEquals":{"aws:SourceArn":[`) || strings.Contains(policy, "rule/*") {
		f.Errorf("the queue policy allows senders other than the event rules: %s", policy)
	}
	for _, finding := range k.AuditOf(f.app).Findings() {
		if finding.Severity != audit.SeverityInfo {
			f.Errorf("%+v", finding)
		}
	}
}

func TestDefaultQueueReceivesInterruptionEvents(t *testing.T) {
	events := stringSlice(
		`{"detail-type":["AWS Health Event"],"source":["aws.health"]}`,
		`{"detail-type":["EC2 Instance Rebalance Recommendation"],"source":["aws.ec2"]}`,
		`{"detail-type":["EC2 Instance State-change Notification"],"source":["aws.ec2"]}`,
		`{"detail-type":["EC2 Spot Instance Interruption Warning"],"source":["aws.ec2"]}`,
		`{"detail-type":["EC2 Capacity Reservation Instance Interruption Warning"],"source":["aws.ec2"]}`)
	for version, count := range map[string]int{"1.9": 4, "1.10": 5} {
		f := newFixture(t)
		f.newControllerIdentity(controllerProps{KarpenterVersion: version})
		assertEqualJSON(t, f.findResource("AWS::SQS::Queue", "").Properties, object{"MessageRetentionPeriod": 300, "SqsManagedSseEnabled": true})
		assertContains(t, marshalJSON(f.findResource("AWS::SQS::QueuePolicy", "").Properties), `{"Bool":{"aws:SecureTransport":"false"}},"Effect":"Deny"`)
		var patterns []string
		for _, rule := range f.listResources(eventRuleType) {
			patterns = append(patterns, marshalJSON(rule.Properties["EventPattern"]))
		}
		assertEqualJSON(t, slices.Sorted(slices.Values(patterns)), slices.Sorted(slices.Values(events[:count])))
		f.assertOnlyEventRulesCanSend()
	}
}

func TestOmitInterruptionQueueCreatesNoRules(t *testing.T) {
	f := newFixture(t)
	if f.newControllerIdentity(controllerProps{OmitInterruptionQueue: true}).InterruptionQueue() != nil {
		t.Error("InterruptionQueue is not nil with OmitInterruptionQueue")
	}
	f.assertResourceCount(eventRuleType, 0)
	f.assertDecision(audit.Denied, "controller", "sqs:ReceiveMessage", queueARN)
}

func TestProvidedQueueWithCustomerKeyIsGranted(t *testing.T) {
	for _, isInOtherStack := range []bool{false, true} {
		f := newFixture(t)
		queueStack := f.stack
		if isInOtherStack {
			queueStack = newStack(f.app, "Queues", region)
		}
		f.newControllerIdentity(controllerProps{InterruptionQueue: newEncryptedQueue(queueStack, "own", awskms.NewKey(queueStack, new("Key"), nil))})
		key := f.findResource("AWS::KMS::Key", "")
		f.assertOnlyEventRulesCanSend()
		f.assertDecision(audit.Allowed, "controller", "sqs:ReceiveMessage", queueARN)
		f.assertDecision(audit.Allowed, "controller", "kms:Decrypt", key.ARN, "kms:ViaService", "sqs."+region+".amazonaws.com")
		f.assertDecision(audit.Denied, "controller", "kms:Decrypt", key.ARN)
		assertContains(t, marshalJSON(key.Properties["KeyPolicy"]), "events.amazonaws.com", "kms:GenerateDataKey")
		assertEqualJSON(t, len(*queueStack.Dependencies()), 0)
		f.assertWarnings()
	}
}

func TestImportedQueueKeepsItsPolicy(t *testing.T) {
	f := newFixture(t)
	f.newControllerIdentity(controllerProps{InterruptionQueue: awssqs.Queue_FromQueueAttributes(f.stack, new("Q"), &awssqs.QueueAttributes{QueueArn: new(queueARN), KeyArn: new(keyARN)})})
	f.assertResourceCount("AWS::SQS::QueuePolicy", 0)
	f.assertDecision(audit.Allowed, "controller", "sqs:DeleteMessage", queueARN)
	f.assertWarnings(`"Action":"sqs:SendMessage"`, f.findResource(eventRuleType, "ControllerRebalance").ARN, "kms:GenerateDataKey")
}

func TestInterruptionQueueRejectsInvalidProps(t *testing.T) {
	withProps := func(props awssqs.QueueProps) func(*fixture) {
		return func(f *fixture) {
			f.newControllerIdentity(controllerProps{InterruptionQueue: awssqs.NewQueue(f.stack, new("Q"), &props)})
		}
	}
	runRejectionCases(t, map[string]rejectionCase{
		"AWS managed key": {withProps(awssqs.QueueProps{Encryption: awssqs.QueueEncryption_KMS_MANAGED}), stringSlice("EventBridge", "SQS_MANAGED")},
		"FIFO":            {withProps(awssqs.QueueProps{Fifo: new(true)}), stringSlice("FIFO")},
		"InterruptionQueue with OmitInterruptionQueue": {func(f *fixture) {
			f.newControllerIdentity(controllerProps{InterruptionQueue: importQueue(f), OmitInterruptionQueue: true})
		}, stringSlice("OmitInterruptionQueue")},
		"another region": {func(f *fixture) {
			f.newControllerIdentity(controllerProps{InterruptionQueue: awssqs.NewQueue(newStack(f.app, "Far", "us-east-1"), new("Q"), nil)})
		}, stringSlice("us-east-1")},
	})
}
