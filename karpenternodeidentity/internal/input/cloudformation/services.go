package cloudformation

import (
	"cmp"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation/cfn"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/policy"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

func readQueue(b *model.Builder, r *cfn.Resource, source model.Source) {
	b.AddQueue(&model.Queue{Source: source, Name: ResolveAttribute(r, "QueueName"), ARN: ResolveAttribute(r, "Arn"), Key: r.StringProperty("KmsMasterKeyId")})
}

func readQueuePolicy(b *model.Builder, r *cfn.Resource, source model.Source) {
	p := newPolicy(r, source)
	r.EmbeddedProperty("PolicyDocument") // A queue does not keep the error of its policy, so report a duplicate key here.
	for _, queueURL := range append(document.GetStrings(r.Property("Queues")), document.GetStrings(r.Property("Queue"))...) {
		if queue := b.FindQueueByName(iam.BaseName(queueURL), source); queue != nil {
			queue.Policies = append(queue.Policies, p.Policy)
		}
	}
}

func readEventRule(b *model.Builder, r *cfn.Resource, source model.Source) {
	route := &model.EventRule{Source: source, ARN: ResolveAttribute(r, "Arn"), Pattern: r.EmbeddedProperty("EventPattern")}
	if r.StringProperty("State") == "DISABLED" {
		route.InactiveReason = "is disabled"
	} else if !symbolic.MayEqual(iam.BaseName(cmp.Or(r.StringProperty("EventBusName"), "default")), "default") {
		route.InactiveReason = "is not on the default bus, which receives AWS service events"
	}
	for _, target := range document.GetList(r.Property("Targets")) {
		route.Targets = append(route.Targets, cmp.Or(document.GetString(target, "Arn"), document.GetString(target)))
	}
	b.EventRules = append(b.EventRules, route)
}

func readKey(b *model.Builder, r *cfn.Resource, source model.Source) {
	key := &model.KMSKey{Source: source, ARN: ResolveAttribute(r, "Arn")}
	if body := r.EmbeddedProperty("KeyPolicy"); body != nil {
		key.Policy = policy.New("KeyPolicy", body, source.Child("Properties", "KeyPolicy"))
	}
	b.Keys = append(b.Keys, key)
}

func readAlias(b *model.Builder, r *cfn.Resource, _ model.Source) {
	b.KeyAliases[r.StringProperty("AliasName")] = r.StringProperty("TargetKeyId")
}
