package terraform

import (
	"cmp"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/terraform/tf"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

func (u *Unit) readQueue(r *tf.Resource, source model.Source) {
	queue := &model.Queue{Source: source, Name: r.StringValue("name"), ARN: r.StringValue("arn"), Key: r.StringValue("kms_master_key_id")}
	// If an aws_sqs_queue_policy resource exists, the policy attribute is a stale copy.
	isSeparate := func(c *tf.Change) bool {
		return c.Type == "aws_sqs_queue_policy" && c.PriorValue("queue_url") == r.StringValue("url")
	}
	if r.StringValue("policy") != "" && (r.IsConfigured("policy") || !slices.ContainsFunc(u.listQueuePolicyChanges(), isSeparate)) {
		queue.Policies = append(queue.Policies, u.newPolicy(r, r.Address, r.Value("policy")).Policy)
	}
	u.b.AddQueue(queue)
}

func (u *Unit) listQueuePolicyChanges() []*tf.Change {
	if u.queuePolicyChanges == nil {
		u.queuePolicyChanges = append([]*tf.Change{}, model.Filter(u.File.Changes, func(c *tf.Change) bool { return c.Type == "aws_sqs_queue_policy" })...)
	}
	return u.queuePolicyChanges
}

func (u *Unit) readQueuePolicy(r *tf.Resource, source model.Source) {
	url, p := r.StringValue("queue_url"), u.newPolicy(r, r.Address, r.Value("policy")).Policy
	queues := []*model.Queue{u.b.FindQueueByName(iam.BaseName(url), source)}
	if symbolic.IsSymbol(url) { // The policy may belong to any queue.
		queues, p = u.b.Queues, iam.Policy{Name: r.Address, Unreadable: true}
	}
	for _, queue := range queues {
		if queue != nil {
			queue.Policies = append(queue.Policies, p)
		}
	}
}

func (u *Unit) readEventRule(r *tf.Resource, source model.Source) {
	route := &model.EventRule{Source: source, ARN: r.StringValue("arn")}
	if r.StringValue("event_pattern") != "" {
		route.Pattern = u.parseYAMLAttribute(r, "event_pattern", r.StringValue("event_pattern"))
	}
	if r.StringValue("state") == "DISABLED" || r.StringValue("is_enabled") == "false" && r.StringValue("state") == "" {
		route.InactiveReason = "is disabled"
	} else if !symbolic.MayEqual(iam.BaseName(cmp.Or(r.StringValue("event_bus_name"), "default")), "default") {
		route.InactiveReason = "is not on the default bus, which receives AWS service events"
	}
	u.routes[r.StringValue("name")] = route
	u.b.EventRules = append(u.b.EventRules, route)
}

func (u *Unit) readEventTarget(r *tf.Resource, _ model.Source) {
	name := r.StringValue("rule")
	if route := u.routes[name]; route != nil {
		route.Targets = append(route.Targets, r.StringValue("arn"))
	} else if symbolic.IsSymbol(name) && !u.hasUnknownRule { // Any rule may then have any target.
		u.hasUnknownRule = true
		for _, route := range u.routes {
			route.Targets = append(route.Targets, name)
		}
	}
}

func (u *Unit) readKey(r *tf.Resource, source model.Source) {
	key := &model.KMSKey{Source: source, ARN: r.StringValue("arn")}
	if r.StringValue("policy") != "" {
		key.Policy = u.newPolicy(r, r.Address, r.Value("policy"))
	}
	u.b.Keys = append(u.b.Keys, key)
}

func (u *Unit) readKeyPolicy(r *tf.Resource, _ model.Source) {
	for _, key := range u.b.Keys {
		if id := r.StringValue("key_id"); iam.BaseName(key.ARN) == iam.BaseName(id) {
			key.Policy = u.newPolicy(r, r.Address, r.Value("policy"))
		} else if symbolic.ContainsOpaque(id) {
			key.Policy = u.newPolicy(r, r.Address, id)
		}
	}
}

func (u *Unit) readAlias(r *tf.Resource, _ model.Source) {
	u.b.KeyAliases[r.StringValue("name")] = r.StringValue("target_key_id")
}

func (u *Unit) readNetwork(r *tf.Resource, source model.Source) {
	network := &model.NetworkResource{Source: source, ID: r.StringValue("id"), Name: r.StringValue("name"), VPC: r.StringValue("vpc_id"), Tags: collectTags(r)}
	u.networks[network.ID] = network
	if r.Type == "aws_subnet" {
		u.b.Subnets = append(u.b.Subnets, network)
	} else {
		u.b.SecurityGroups = append(u.b.SecurityGroups, network)
	}
}

func (u *Unit) readTag(r *tf.Resource, _ model.Source) {
	if network := u.networks[r.StringValue("resource_id")]; network != nil && network.Tags != nil {
		network.Tags[r.StringValue("key")] = r.StringValue("value")
	}
}
