package karpenternodeidentity

import (
	"regexp"
	"time"

	"github.com/aws/aws-cdk-go/awscdk/v2/awsevents"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awssqs"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil/core"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
)

var queueNamePattern = regexp.MustCompile(`^[\w-]{1,80}$`)

func (k *KarpenterControllerIdentity) checkQueue(diags *cdkutil.Diagnostics, props *KarpenterControllerIdentityProps) {
	if name := props.InterruptionQueueName; name != nil {
		if props.InterruptionQueue != nil || props.OmitInterruptionQueue {
			diags.AddError("InterruptionQueueName", "applies only to a queue that the construct creates; remove it, or remove "+
				"InterruptionQueue and OmitInterruptionQueue")
		} else if !queueNamePattern.MatchString(cdkutil.MaskTokens(*name)) {
			diags.UnlessLookupDummy(*name).AddError("InterruptionQueueName", "%q is not a valid name for a standard SQS queue; use "+
				`up to 80 letters, digits, "-" and "_"`, *name)
		}
	}
	if props.InterruptionQueue == nil {
		return
	}
	const field = "InterruptionQueue"
	k.queue = props.InterruptionQueue
	k.queueName = *k.queue.QueueName()
	k.settings.Queue = *k.queue.QueueArn()
	if props.OmitInterruptionQueue {
		diags.AddError(field+", OmitInterruptionQueue", "these props are mutually exclusive; remove one of them")
	}
	diags = diags.UnlessLookupDummy(k.settings.Queue)
	if *k.queue.Fifo() {
		diags.AddError(field, "%s is a FIFO queue, but Karpenter's events have no message group id; use a standard queue", k.queueName)
	}
	if account := *k.queue.Env().Account; k.stack.IsOtherAccount(account) {
		diags.AddError(field, "the queue is in account %s, but the controller resolves the queue name in its own account; use a "+
			"queue in this stack's account",
			account)
	}
	checkRegionalARN(diags, field, k.settings.Queue)

	key, keyID := k.queue.EncryptionMasterKey(), ""
	if resource, ok := k.queue.Node().DefaultChild().(awssqs.CfnQueue); ok && resource.KmsMasterKeyId() != nil {
		keyID = *resource.KmsMasterKeyId()
	} else if key != nil {
		keyID = *key.KeyArn()
	}
	if permissions.IsAWSQueueKey(keyID) {
		diags.AddError(field, "the queue is encrypted with the AWS managed KMS key (KMS_MANAGED), which EventBridge cannot use, so "+
			"no event would be delivered; use QueueEncryption_SQS_MANAGED or a customer managed key")
	} else if key != nil {
		k.settings.QueueKey = checkKey(diags, field+"'s key", key)
	}
}

// routeInterruptions creates the EventBridge rules for the Karpenter version, and allows only those rules to send to the queue.
func (k *KarpenterControllerIdentity) routeInterruptions(props *KarpenterControllerIdentityProps) {
	isLocal := k.queue == nil || cdkutil.IsDefined(k.queue) && k.queue.Stack() == k.stack.CDK
	if k.queue == nil {
		k.createQueue(props.InterruptionQueueName)
	}
	k.prerequisites.definedOnly = append(k.prerequisites.definedOnly, k.queue)

	k.allowEventBridge("queue", k.queue.AddToResourcePolicy, document.Object{
		"Action": "sqs:SendMessage", "Resource": k.settings.Queue,
		"Condition": document.Object{"ArnEquals": document.Object{"aws:SourceArn": k.createEventRules(isLocal)}},
	})
	if k.settings.QueueKey == "" {
		return
	}
	addToKey := func(statement awsiam.PolicyStatement) *awsiam.AddToResourcePolicyResult {
		return k.queue.EncryptionMasterKey().AddToResourcePolicy(statement, new(true))
	}
	k.allowEventBridge("key", addToKey, document.Object{
		"Action": []any{"kms:Decrypt", "kms:GenerateDataKey"}, "Resource": "*",
		"Condition": document.Object{"StringEquals": document.Object{"aws:SourceAccount": k.settings.Account}},
	})
}

func (k *KarpenterControllerIdentity) createQueue(name *string) {
	k.queue = awssqs.NewQueue(k, new("InterruptionQueue"), &awssqs.QueueProps{
		QueueName:       name,
		RetentionPeriod: core.NewDuration(5 * time.Minute), // An interruption event is obsolete once its instance has terminated.
		Encryption:      awssqs.QueueEncryption_SQS_MANAGED,
		EnforceSSL:      new(true),
	})
	k.queueName = *k.queue.QueueName()
	k.settings.Queue = *k.queue.QueueArn()
	k.stack.RecordDefinitions(k.queueName, k.settings.Queue)
}

// createEventRules creates the EventBridge rules, and returns their ARNs for the queue policy. A queue policy in
// another stack cannot reference the rules, because they reference its queue. In that case the rules get physical
// names, and the result includes the rules of every Karpenter version.
func (k *KarpenterControllerIdentity) createEventRules(queueIsLocal bool) []any {
	var arns []any
	for _, event := range permissions.Events {
		var name *string
		if !queueIsLocal {
			name = new("Karpenter-" + k.stack.PathDigest(k.path) + "-" + event.ID)
			arns = append(arns, k.settings.ExpandPattern("arn:{partition}:events:{region}:{account}:rule/")+*name)
		}
		if event.Since > k.settings.NewestVersion().Minor {
			continue
		}
		rule := awsevents.NewCfnRule(k, new(event.ID+"Rule"), &awsevents.CfnRuleProps{
			Name:         name,
			EventPattern: document.Object{"source": []any{event.Source}, "detail-type": []any{event.DetailType}},
			Targets:      []any{&awsevents.CfnRule_TargetProperty{Id: new("InterruptionQueue"), Arn: &k.settings.Queue}},
		})
		k.prerequisites.resources = append(k.prerequisites.resources, rule)
		if queueIsLocal {
			arns = append(arns, *rule.AttrArn())
		}
	}
	return arns
}

func (k *KarpenterControllerIdentity) allowEventBridge(
	kind string, add func(awsiam.PolicyStatement) *awsiam.AddToResourcePolicyResult, statement document.Object,
) {
	statement["Effect"] = "Allow"
	statement["Principal"] = document.Object{"Service": "events.amazonaws.com"}
	if !*add(awsiam.PolicyStatement_FromJson(statement)).StatementAdded && !cdkutil.IsLookupDummy(k.settings.Queue) {
		k.stack.EarlyView().AddWarning(k, kind+"-policy-not-changed",
			"InterruptionQueue: the %s is imported, so its resource policy was not modified. EventBridge cannot deliver events until "+
				"its owner adds this statement: %s",
			kind, document.EncodeJSON(statement))
	}
}
