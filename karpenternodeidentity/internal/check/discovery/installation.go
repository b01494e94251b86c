package discovery

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// An Installation is one Karpenter controller with its settings and node roles. Its source is the location for
// findings about the controller.
type Installation struct {
	model.Source
	Role *model.Role
	// AutoMode is set if EKS runs the controller with the cluster role. HasBuiltInPools is set if built-in node pools are
	// enabled.
	AutoMode, HasBuiltInPools bool
	// AssignedPolicies are the controller policies that the input attaches to no role. They are evaluated as if attached to Role.
	AssignedPolicies model.Policies
	// AssignedTrustPolicies maps a role to the standalone trust policy document assigned to it.
	AssignedTrustPolicies map[*model.Role]*model.Policy
	// DetachedPolicies are the policies in the account snapshot that are intended for this controller but attached to no role.
	DetachedPolicies model.Policies
	// Metadata is nil unless a KarpenterControllerIdentity defines the controller.
	Metadata     *model.ControllerMetadata
	NodeMetadata []*model.NodeMetadata
	// Release is nil unless the input contains the Helm release.
	Release *model.Release

	// HostClusterName is the name of the cluster that the controller runs on. In a misconfigured installation it differs from
	// [Settings.ClusterName]. Cluster is nil unless the input defines that cluster.
	HostClusterName string
	Cluster         *model.Cluster
	Settings

	// Bindings are the role's service account bindings on the cluster.
	Bindings []*model.ServiceAccountBinding
	// ControllerBindings is the subset for the controller's service account, without other workloads that share the role.
	ControllerBindings []*model.ServiceAccountBinding
	// Queue is nil unless the input defines the interruption queue.
	Queue *model.Queue
	// EventRules are the EventBridge rules that may target the queue.
	EventRules []*model.EventRule

	Classes []*model.NodeClass
	Nodes   []*Node

	// problem is the error that prevents checking the installation, or nil.
	problem *model.InputError
	// releases are all definitions of this controller's release. splitByRelease creates one installation for each.
	releases []*model.Release
	// assignedPoliciesComplete is set if the assigned policies are treated as the role's only policies.
	assignedPoliciesComplete bool
}

// Policies returns the controller role's policies, followed by [Installation.AssignedPolicies].
func (inst *Installation) Policies() model.Policies {
	return slices.Concat(inst.Role.Policies(), inst.AssignedPolicies)
}

// FindTrustPolicy returns the trust policy of r, a role of the installation, or nil if unknown.
func (inst *Installation) FindTrustPolicy(r *model.Role) *model.Policy {
	return cmp.Or(r.Trust, inst.AssignedTrustPolicies[r])
}

// IsPassRoleOnly reports whether the controller is known only from node identities, so that only iam:PassRole can be checked.
func (inst *Installation) IsPassRoleOnly() bool {
	return inst.Version == nil && !inst.AutoMode && len(inst.NodeMetadata) > 0
}

// LacksVersion reports whether specifying the Karpenter version would enable more checks of the controller's requests.
func (inst *Installation) LacksVersion() bool {
	return inst.Version == nil && !inst.AutoMode && inst.HasKnownRole()
}

// Roles returns the controller role, followed by the node roles.
func (inst *Installation) Roles() []*model.Role {
	roles := []*model.Role{inst.Role}
	for _, n := range inst.Nodes {
		roles = append(roles, n.Role)
	}
	return roles
}

// WithAssignedPolicies returns a copy of r that includes [Installation.AssignedPolicies] if r is the controller role, and otherwise r.
func (inst *Installation) WithAssignedPolicies(r *model.Role) *model.Role {
	if r != inst.Role || len(inst.AssignedPolicies) == 0 {
		return r
	}
	effective := *r
	effective.Managed = slices.Concat(r.Managed, inst.AssignedPolicies)
	if inst.assignedPoliciesComplete {
		effective.Origin = model.Synthetic
	}
	return &effective
}

// ClusterEnvironment returns the partition, region, account and cluster name used in the controller's requests.
func (inst *Installation) ClusterEnvironment() permissions.ClusterEnvironment {
	return permissions.ClusterEnvironment{Partition: inst.Env.Partition, Region: inst.Env.Region, Account: inst.Env.Account, Cluster: inst.ClusterName}
}

// FindReadableQueues returns the resources on which the controller's policies allow sqs:ReceiveMessage.
func (inst *Installation) FindReadableQueues() []string {
	return textfmt.Deduplicate(inst.Policies().FindAllowedResources("sqs:ReceiveMessage"))
}

// ResolveParameterARN returns the ARN of an SSM parameter. name is a parameter name or an ARN.
func (inst *Installation) ResolveParameterARN(name string) string {
	if symbolic.IsSymbol(name) && symbolic.ContainsOpaque(name) { // The symbol may be a name or an ARN.
		return name
	}
	return inst.ClusterEnvironment().ParameterARN(name)
}

// ResolveKeyARN returns the ARN of a KMS key. id is a key id, an ARN or an alias.
func (inst *Installation) ResolveKeyARN(m *model.Model, id string) string {
	if i := strings.Index(id, "alias/"); i >= 0 {
		id = cmp.Or(m.KeyAliases[id[i:]], symbolic.NewSegment("key-of-"+id[i:], ""))
	}
	if strings.HasPrefix(id, "arn:") || symbolic.ContainsOpaque(id) {
		return id
	}
	return inst.ClusterEnvironment().KeyARN(id)
}

// A Node is a node role that the controller launches instances with. Its source is the node identity, class or role
// that it was discovered from.
type Node struct {
	model.Source
	Role *model.Role
	// ARN is the role ARN, derived from the name if the input does not specify it.
	ARN string
	// OperatingSystems are the operating systems of the nodes that are known to use the role.
	OperatingSystems []string
	// Metadata is nil unless a KarpenterNodeIdentity specifies the role.
	Metadata *model.NodeMetadata
	// Classes are the node classes that use the role. Class is the first of them, or nil.
	Classes []*model.NodeClass
	Class   *model.NodeClass
	// Accesses are the access entries and aws-auth mappings that definitely refer to the role on the controller's cluster.
	Accesses []*model.ClusterAccess
}

// String returns the role's description for use in messages, with the node class that references it, if any.
func (n *Node) String() string {
	switch {
	case n.Class == nil:
		return "node " + n.Role.String()
	case n.Class.Field("role") != "":
		return fmt.Sprintf("%s (spec.role of node class %s)", n.Role, n.Class.Name)
	}
	return fmt.Sprintf("%s (from spec.instanceProfile of node class %s)", n.Role, n.Class.Name)
}
