package changeset

import (
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/rules"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// AddName records a value by which other resources refer to r: its name, ID or ARN, or a symbol for one of those.
func (s *State) AddName(r *Resource, value string) {
	if strings.Contains(value, ":") {
		value = iam.BaseName(value)
	}
	if value != "" && !slices.Contains(r.names, value) {
		r.names = append(r.names, value)
		s.resourcesByName[value] = append(s.resourcesByName[value], r)
	}
}

// extractNames returns the tokens of value that may be resource names.
func extractNames(value any) []string {
	text := document.EncodeJSON(value)
	all := symbolic.FindSymbols(text)
	for word := range strings.FieldsFuncSeq(text, func(c rune) bool { return strings.ContainsRune("\"\\:,[]{} '", c) }) {
		all = append(all, word, iam.BaseName(word))
	}
	return all
}

// findByNames returns the resources that have one of names. If several stacks use a name, those nearest to from take precedence.
func (s *State) findByNames(extractNames []string, from model.Source) []*Resource {
	var all []*Resource
	for _, word := range extractNames {
		all = append(all, model.FindNearest(s.resourcesByName[word], from, model.SameStack, func(r *Resource) bool { return r.MayShareEnvironment(from) })...)
	}
	return all
}

// ListAttachmentTargets returns the resources that r is attached to.
func (s *State) ListAttachmentTargets(r *Resource) []*Resource {
	var all []*Resource
	for _, property := range r.Type.AttachesBy {
		all = append(all, s.findByNames(extractNames(r.Properties()[property]), r.Source)...)
	}
	return all
}

// A dependencySearch marks the resources that Karpenter and its nodes depend on: the roots,
// the resources that they refer to, and the resources that are attached to any of those.
type dependencySearch struct {
	*State
	attachments map[*Resource][]*Resource
	// clusters contains the cluster names. A queue or bucket often has the same name, which does not make it a dependency.
	clusters map[string]bool
}

func (s *State) markDependencies() {
	n := dependencySearch{s, map[*Resource][]*Resource{}, map[string]bool{}}
	for _, in := range s.Installations() {
		n.clusters[in.HostClusterName] = true
		if in.Cluster != nil { // The cluster is a root, and has no attachments.
			cluster := s.FindResource(in.Cluster.Source)
			s.resourcesByName[in.HostClusterName] = slices.DeleteFunc(s.resourcesByName[in.HostClusterName], func(r *Resource) bool { return r == cluster })
		}
	}
	for _, r := range s.Resources {
		for _, target := range s.ListAttachmentTargets(r) {
			n.attachments[target] = append(n.attachments[target], r)
		}
	}
	n.addObjects()
	for _, in := range s.Installations() {
		n.addInstallation(in)
	}
}

func (n dependencySearch) add(r *Resource) {
	if r == nil || r.Usage.IsRequired {
		return
	}
	r.Usage.IsRequired = true
	for _, property := range document.SortedKeys(r.Properties()) {
		// Skip analyzed properties: a policy refers to many resources that only workloads use, and the roots cover the others.
		if !slices.Contains(r.Type.NoImpact, property) && !slices.Contains(r.Type.Analyzed, property) {
			n.followProperty(r, r.Properties()[property])
		}
	}
	for _, attachment := range n.attachments[r] {
		n.add(attachment)
	}
}

// followProperty follows the references in a property value of r. It ignores r's own names, and a value that is a cluster name.
func (n dependencySearch) followProperty(r *Resource, value any) {
	if text, isScalar := document.FormatScalar(value); isScalar && n.clusters[text] {
		return
	}
	n.followNames(slices.DeleteFunc(extractNames(value), func(word string) bool { return slices.Contains(r.names, word) }), r.Source)
}

// followSettings follows a spec, Helm values or a trust policy, whose tags and settings repeat the cluster's name.
func (n dependencySearch) followSettings(value any, from model.Source) {
	n.followNames(slices.DeleteFunc(extractNames(value), func(word string) bool { return n.clusters[word] }), from)
}

func (n dependencySearch) followNames(all []string, from model.Source) {
	for _, word := range all {
		n.referencedNames[word] = true
	}
	for _, used := range n.findByNames(all, from) {
		if user := n.FindResource(from); user != nil && !slices.Contains(user.Usage.References, used) {
			user.Usage.References = append(user.Usage.References, used)
		}
		n.add(used)
	}
}

// addRoot marks the resource that deploys the entity at source as a direct dependency.
func (n dependencySearch) addRoot(source model.Source, isAudited bool) {
	if r := n.FindResource(source); r != nil {
		r.Usage.isRoot, r.Usage.IsAudited = true, r.Usage.IsAudited || isAudited
		n.add(r)
	}
}

// addObjects adds Karpenter's charts and objects, and the resources that their specs refer to or select.
func (n dependencySearch) addObjects() {
	for _, e := range n.Entities.All {
		if e.BelongsToKarpenter() || e.IsObject("NodeOverlay") {
			n.addRoot(e.Source, true)
		}
	}
	for _, class := range n.Model.Classes {
		n.followSettings(class.Spec, class.Source)
		for _, network := range slices.Concat(n.Model.FindSubnets(class), n.Model.FindSecurityGroups(class)) {
			n.addRoot(network.Source, true)
		}
	}
	for _, release := range n.Model.Releases {
		n.followSettings(release.Values, release.Source)
	}
	for _, patch := range n.Model.Patches {
		n.addRoot(patch.Source, patch.Applied)
	}
}

// NodeAddons are the add-ons without which no node becomes ready, or no pod on it works.
var NodeAddons = []string{"vpc-cni", "kube-proxy", "coredns"}

func (n dependencySearch) addInstallation(in *discovery.Installation) {
	m := n.Model
	for _, role := range in.Roles() {
		n.addRole(in.WithAssignedPolicies(role))
	}
	for _, node := range in.Nodes {
		for _, a := range node.Accesses {
			n.addRoot(a.Source, true)
		}
		if node.Metadata != nil {
			n.addProfile(m.FindProfile(node.Metadata.Profile, node.Metadata.Source))
		}
	}
	for _, class := range in.Classes {
		n.addProfile(class.Profile)
	}
	for _, binding := range slices.Concat(in.ControllerBindings, m.FindCNIBindings(in.HostClusterName, in.Source)) {
		n.addRoot(binding.Source, true)
	}
	for _, name := range append(slices.Clip(NodeAddons), permissions.PodIdentityAgent) {
		for _, addon := range m.FindAddons(in.HostClusterName, name, in.Source) {
			n.addRoot(addon.Source, addon.Managed)
		}
	}
	for _, host := range rules.FindControllerHosts(m, in) {
		n.addRoot(host, true)
	}
	if in.Cluster != nil {
		n.addRoot(in.Cluster.Source, true)
	}
	if in.Queue != nil {
		n.addRoot(in.Queue.Source, true)
		for _, p := range n.attachments[n.FindResource(in.Queue.Source)] {
			n.addRoot(p.Source, true)
		}
	}
	for _, route := range in.EventRules {
		n.addRoot(route.Source, true)
	}
	if in.Release != nil {
		for _, e := range n.Entities.byKey[formatNamespaceKey(in.Release.Namespace)] {
			n.addRoot(e.Source, true)
		}
	}
}

func formatNamespaceKey(name string) string {
	return newObjectEntity(&model.Object{Kind: "Namespace", Name: name}).key()
}

func (n dependencySearch) addProfile(p *model.InstanceProfile) {
	if p != nil {
		n.addRoot(p.Source, true)
	}
}

func (n dependencySearch) addRole(role *model.Role) {
	if role.Origin == model.Planned {
		n.addRoot(role.Source, true)
		for _, attachment := range n.attachments[n.FindResource(role.Source)] {
			n.addRoot(attachment.Source, attachment.Type.Lifecycle == Analyzed)
		}
	}
	if role.Trust != nil {
		n.followSettings(role.Trust.Body, role.Source)
	}
	for _, p := range append(role.Policies(), role.Boundary) {
		if p != nil && p.Body != nil {
			n.addRoot(p.Source, true)
		}
	}
}
