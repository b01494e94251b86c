package changeset

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// An Entity is a physical resource: something that AWS or a cluster identifies by name, whichever [Resource] declares it.
type Entity struct {
	model.Source
	Kind Kind
	// Name is unique for a kind and cluster. Cluster is empty for an entity that is not on a cluster.
	Name, Cluster string
	// Label is the display name.
	Label string
	// Resource is nil for an entity that another tool deploys, such as a GitOps controller.
	Resource *Resource
	// Chart is set for a release, and Object for a Kubernetes object.
	Chart  *model.Chart
	Object *model.Object

	// Action and Successors are set for an old entity. Successors are the matching next entities, or the renamed release.
	Action     Action
	Successors []*Entity
	// IsNew is set for a next entity that matches no old entity.
	IsNew bool
	// replacementChart is the name of the chart that replaces that of an old Karpenter release, or "".
	replacementChart string
}

// A Kind is the type of an entity. Its value is the display name.
type Kind string

// The kinds of entity.
const (
	Release       Kind = "Helm release"
	Object        Kind = "Kubernetes object"
	Entry         Kind = "access entry"
	Association   Kind = "Pod Identity association"
	Addon         Kind = "EKS add-on"
	Cluster       Kind = "cluster"
	Role          Kind = "role"
	Profile       Kind = "instance profile"
	ManagedPolicy Kind = "managed policy"
	InlinePolicy  Kind = "inline policy"
	Queue         Kind = "queue"
	Attachment    Kind = "attachment"
)

func (e *Entity) key() string { return JoinKey(string(e.Kind), strings.ToLower(e.Name)) }

// IsObject reports whether the entity is a Kubernetes object of a kind.
func (e *Entity) IsObject(kind string) bool {
	return e.Object != nil && strings.EqualFold(e.Object.Kind, kind)
}

// IsPool reports whether the entity is a node pool.
func (e *Entity) IsPool() bool { return e.IsObject("NodePool") }

// IsClass reports whether the entity is a node class.
func (e *Entity) IsClass() bool { return e.Object != nil && e.Object.IsClass() }

// IsAWSAuth reports whether the entity is the ConfigMap that maps roles.
func (e *Entity) IsAWSAuth() bool { return e.IsObject("ConfigMap") && e.Object.Name == "aws-auth" }

// IsController reports whether the entity is a release of Karpenter's main chart.
func (e *Entity) IsController() bool {
	return e.Chart != nil && e.Chart.ChartName == karpenter.ChartName
}

// IsCRDChart reports whether the entity is a release of Karpenter's CRD chart.
func (e *Entity) IsCRDChart() bool {
	return e.Chart != nil && e.Chart.ChartName == karpenter.CRDChartName
}

// OwnsCRDs reports whether deleting the entity deletes Karpenter's CRDs, and so every node pool or node class.
func (e *Entity) OwnsCRDs() bool {
	return e.IsCRDChart() && !karpenter.KeepsCRDs(e.Chart.CRDValues) ||
		e.IsObject("CustomResourceDefinition") && slices.Contains(karpenter.Version{}.CRDs(), e.Object.Name)
}

// BelongsToKarpenter reports whether the entity is a Karpenter release, CRD, node class or node pool.
func (e *Entity) BelongsToKarpenter() bool {
	return e.IsPool() || e.IsClass() || e.IsController() || e.IsCRDChart() || e.OwnsCRDs()
}

// Overwrites reports whether creating the entity's resource adopts an existing entity of the same name instead of failing.
func (e *Entity) Overwrites() bool { return e.Resource != nil && e.Resource.Apply.Overwrites }

// OwnerKey returns the key of the resource that declares the entity, or "".
func (e *Entity) OwnerKey() string {
	if e.Resource == nil {
		return ""
	}
	return e.Resource.Key
}

// An EntitySet contains the entities of one state.
type EntitySet struct {
	All            []*Entity
	byKey, byOwner map[string][]*Entity
	byObject       map[*model.Object]*Entity
}

func newEntitySet(all []*Entity) EntitySet {
	set := EntitySet{all, map[string][]*Entity{}, map[string][]*Entity{}, map[*model.Object]*Entity{}}
	for _, e := range all {
		set.byKey[e.key()] = append(set.byKey[e.key()], e)
		set.byOwner[e.OwnerKey()] = append(set.byOwner[e.OwnerKey()], e)
		if e.Object != nil {
			set.byObject[e.Object] = e
		}
	}
	return set
}

// ListByResource returns the entities that r declares.
func (set EntitySet) ListByResource(r *Resource) []*Entity { return set.byOwner[r.Key] }

// FindByObject returns the entity of object. It returns nil for a live object that a resource also declares.
func (set EntitySet) FindByObject(object *model.Object) *Entity { return set.byObject[object] }

// findExactMatches returns the entities with the same kind, name, cluster, account and region as e.
func (set EntitySet) findExactMatches(e *Entity) []*Entity {
	return model.Filter(set.byKey[e.key()], func(other *Entity) bool {
		return other.Cluster == e.Cluster && other.Env.Account == e.Env.Account && other.Env.Region == e.Env.Region
	})
}

func (s *State) findEntities() EntitySet {
	var all []*Entity
	for _, chart := range s.Model.Charts {
		if chart.DeployedBy != nil {
			all = append(all, newReleaseEntity(chart))
		}
	}
	for _, release := range s.Model.Releases {
		// A values file does not identify its release.
		if release.DeployedBy == nil && !symbolic.ContainsSymbol(release.Name+release.Namespace) {
			all = append(all, newReleaseEntity(release.Chart))
		}
	}
	for _, object := range s.Model.PatchedObjects() {
		all = append(all, newObjectEntity(object))
	}
	all = append(all, listAWSEntities(s.Model)...)
	for _, r := range s.Resources {
		if r.Attachment != "" {
			all = append(all, &Entity{Source: r.Source, Kind: Attachment, Name: r.Attachment, Label: "the attachment of " + r.Attachment})
		}
	}

	for _, e := range all {
		e.Resource = s.FindResource(e.Source)
	}
	return newEntitySet(all)
}

func newReleaseEntity(chart *model.Chart) *Entity {
	return &Entity{
		Source: chart.Source, Kind: Release, Name: chart.Namespace + "/" + chart.Name, Cluster: chart.Cluster,
		Label: fmt.Sprintf("Helm release %s in namespace %s", chart.Name, chart.Namespace), Chart: chart,
	}
}

func newObjectEntity(object *model.Object) *Entity {
	e := &Entity{Source: object.Source, Kind: Object, Cluster: object.Cluster, Object: object}
	group, _ := path.Split(object.APIVersion)
	namespace := cmp.Or(object.Namespace, "default")
	switch {
	case e.IsPool():
		e.Label, namespace = "node pool "+object.Name, ""
	case e.IsClass():
		e.Label, namespace = "node class "+object.Name, ""
	default:
		e.Label = object.Kind + " " + strings.TrimPrefix(object.Namespace+"/"+object.Name, "/")
	}
	e.Name = JoinKey(group, object.Kind, namespace, object.Name)
	return e
}

// listAWSEntities returns the IAM, SQS and EKS entities that resources create.
func listAWSEntities(m *model.Model) []*Entity {
	var all []*Entity
	add := func(source model.Source, kind Kind, name, cluster, label string) {
		if source.DeployedBy != nil {
			all = append(all, &Entity{Source: source, Kind: kind, Name: name, Cluster: cluster, Label: fmt.Sprintf(label, kind, name)})
		}
	}
	for _, r := range m.Roles {
		if r.Origin == model.Planned {
			add(r.Source, Role, r.Name, "", "%s %s")
		}
		for _, p := range r.Inline {
			if r.Origin != model.Planned || p.DeployedBy != r.DeployedBy {
				add(p.Source, InlinePolicy, p.InlineName+" of role "+r.Name, "", "%s %s")
			}
		}
	}
	for _, p := range m.Policies {
		if p.Body != nil {
			add(p.Source, ManagedPolicy, iam.BaseName(p.ARN), "", "%s %s")
		}
	}
	for _, p := range m.Profiles {
		add(p.Source, Profile, p.Name, "", "%s %s")
	}
	for _, q := range m.Queues {
		add(q.Source, Queue, q.Name, "", "%s %s")
	}
	for _, c := range m.Clusters {
		add(c.Source, Cluster, c.Name, "", "%s %s")
	}
	for _, a := range m.ClusterAccesses {
		if a.Method == model.ViaAccessEntry {
			add(a.Source, Entry, iam.BaseName(a.RoleARN), a.Cluster, "the %s of role %s")
		}
	}
	for _, b := range m.Bindings {
		if b.PodIdentity {
			add(b.Source, Association, b.String(), b.Cluster, "the %s of service account %s")
		}
	}
	for _, a := range m.Addons {
		if a.Managed {
			add(a.Source, Addon, a.Name, a.Cluster, "%s %s")
		}
	}
	return all
}

// removeDuplicates removes each assumed resource whose entity moves to a resource in the input.
// It also removes the live objects that a resource declares.
func (s *State) removeDuplicates() {
	isInInput := func(e *Entity) bool { return e.Resource != nil && !e.Resource.Assumed }
	moving := map[*Resource]bool{}
	for _, e := range s.Entities.All {
		if e.Resource != nil && e.Resource.Assumed && slices.ContainsFunc(s.Entities.findExactMatches(e), isInInput) {
			moving[e.Resource] = true
			e.Resource.Other.Other = nil
		}
	}
	s.Resources = model.Filter(s.Resources, func(r *Resource) bool { return !moving[r] })
	s.Entities = newEntitySet(model.Filter(s.Entities.All, func(e *Entity) bool {
		isDeclared := e.Live && slices.ContainsFunc(s.Entities.byKey[e.key()], isInInput)
		return !moving[e.Resource] && !isDeclared
	}))
}
