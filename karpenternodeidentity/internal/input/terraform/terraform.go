// Package terraform reads the resources of Terraform's plans and state.
package terraform

import (
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/format"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/terraform/tf"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// Files are plans and states. A [Reader] adds their facts.
var Files = format.Format{
	Name: "a Terraform plan or state",
	Matches: func(d format.Document) (bool, error) {
		_, matches := d.Body.(*tf.File)
		return matches, nil
	},
	Read:            func(*model.Builder, []format.Document) {},
	IsCommandOutput: true,
}

// A Reader adds the facts of Terraform plans and states to a model.
type Reader struct {
	// Units has one entry for each file, in input order.
	Units []*Unit
}

// A Unit is a state, or the prior or planned state of a plan. The model represents it as a stack.
type Unit struct {
	*tf.ResourceSet
	File *tf.File

	b       *model.Builder
	source  model.Source
	sources map[*tf.Resource]model.Source
	roles   map[*tf.Resource]*model.Role
	routes  map[string]*model.EventRule
	// separateResources is the set of resource types and role names of standalone attachments and inline policies, before or
	// after the plan.
	separateResources  map[[2]string]bool
	queuePolicyChanges []*tf.Change
	networks           map[string]*model.NetworkResource
	// These are set after the first attachment with an unknown role, or event target with an unknown rule.
	hasUnknownTargetRole, hasUnknownRule bool
}

// NewReader prepares documents for reading. If before is set, it reads the prior state of each plan.
func NewReader(b *model.Builder, documents []format.Document, before bool) *Reader {
	reader := &Reader{}
	for _, d := range documents {
		file, _ := d.Body.(*tf.File)
		isSupersedingPlan := func(other format.Document) bool {
			plan, _ := other.Body.(*tf.File)
			return plan.Supersedes(file)
		}
		if slices.ContainsFunc(documents, isSupersedingPlan) { // The state would mask the resources that the plan destroys.
			b.SupersededFiles = append(b.SupersededFiles, d.File)
			continue
		}
		u := &Unit{

			ResourceSet: file.NewResourceSet(d.File, before, b.Overrides), File: file, b: b, source: d.Source,
			sources: map[*tf.Resource]model.Source{}, roles: map[*tf.Resource]*model.Role{}, routes: map[string]*model.EventRule{},
			networks: map[string]*model.NetworkResource{},
		}
		stack := &model.Stack{File: d.File, DeriveRoleName: func(string) string { return "" }, Terms: terms, Generated: true}
		stack.Root = stack
		u.source.Stack, u.source.Env, u.source.Complete = stack, u.Env, true
		b.Stacks = append(b.Stacks, stack)
		reader.Units = append(reader.Units, u)
	}
	return reader
}

// FindSource returns the source of the facts that a resource deploys.
func (u *Unit) FindSource(r *tf.Resource) model.Source {
	source, isCached := u.sources[r]
	if !isCached {
		source = u.source
		source.LogicalID, source.DeployedBy = r.Address, &model.Resource{}
		if strings.HasPrefix(r.Type, "aws_") {
			source.Env = r.Env(u.b.Overrides)
		}
		u.sources[r] = source
	}
	return source
}

// A step reads the resources of the space-separated types.
type step struct {
	types string
	read  func(*Unit, *tf.Resource, model.Source)
}

var (
	definitionSteps = []step{
		{"aws_iam_role", (*Unit).readRole},
		{"aws_iam_policy", (*Unit).readManagedPolicy},
		{"aws_iam_instance_profile", (*Unit).readInstanceProfile},
		{"aws_eks_cluster", (*Unit).readCluster},
		{"aws_sqs_queue", (*Unit).readQueue},
		{"aws_cloudwatch_event_rule", (*Unit).readEventRule},
		{"aws_kms_key", (*Unit).readKey},
		{"aws_kms_alias", (*Unit).readAlias},
		{"aws_subnet aws_security_group", (*Unit).readNetwork},
	}
	referenceSteps = []step{
		{inlineType, (*Unit).readInlinePolicy},
		{attachmentTypes, (*Unit).readAttachment},
		{"aws_iam_role", (*Unit).readRolePolicyAttributes},
		{"aws_iam_role_policy_attachments_exclusive", (*Unit).readExclusiveAttachments},
		{"aws_iam_role_policies_exclusive", (*Unit).readExclusiveInlinePolicies},

		{"aws_eks_access_entry", (*Unit).readAccessEntry},
		{"aws_eks_access_policy_association", (*Unit).readAccessPolicy},
		{"aws_eks_pod_identity_association", (*Unit).readAssociation},
		{"aws_eks_node_group", (*Unit).readNodeGroup},
		{"aws_autoscaling_group aws_instance", (*Unit).readInstances},
		{"aws_eks_fargate_profile", (*Unit).readFargateProfile},
		{"aws_eks_addon", (*Unit).readAddon},
		{"aws_sqs_queue_policy", (*Unit).readQueuePolicy},
		{"aws_cloudwatch_event_target", (*Unit).readEventTarget},
		{"aws_kms_key_policy", (*Unit).readKeyPolicy},
		{"aws_ec2_tag", (*Unit).readTag},
		{"helm_release", (*Unit).readRelease},
		{"kubectl_manifest kubernetes_manifest", (*Unit).readManifest},
		{"kubernetes_service_account kubernetes_service_account_v1 kubernetes_config_map kubernetes_config_map_v1 " +
			"kubernetes_config_map_v1_data", (*Unit).readTypedObject},
	}
)

// ReadDefinitions adds the roles, clusters and other resources that facts refer to.
func (r *Reader) ReadDefinitions() { r.read(definitionSteps) }

// ReadReferences adds the remaining resources. Call it after all definitions have been read.
func (r *Reader) ReadReferences() { r.read(referenceSteps) }

func (r *Reader) read(steps []step) {
	for _, step := range steps {
		for _, u := range r.Units {
			for _, name := range strings.Fields(step.types) {
				for _, resource := range u.FindByType(name) {
					if !resource.IsDataSource() {
						step.read(u, resource, u.FindSource(resource))
					}
				}
			}
		}
	}
}

// recordIfUnknown records the address of r if value is entirely unknown or sensitive.
func (u *Unit) recordIfUnknown(r *tf.Resource, value any) {
	if s := document.GetString(value); symbolic.IsSymbol(s) && symbolic.ContainsOpaque(s) {
		u.source.Stack.UnresolvedResources = append(u.source.Stack.UnresolvedResources, r.Address)
	}
}

// collectTags merges the tags of r with the provider's default tags. It returns nil if they are unknown.
func collectTags(r *tf.Resource) map[string]string {
	tags := map[string]string{}
	for _, attribute := range []string{"tags_all", "tags"} {
		if symbolic.IsUnresolved(r.Value(attribute)) {
			return nil
		}
		for key, value := range document.GetObject(r.Value(attribute)) {
			tags[key] = document.GetString(value)
		}
	}
	return tags
}
