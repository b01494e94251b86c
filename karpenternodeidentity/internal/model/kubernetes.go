package model

import (
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
)

// An Object is a Kubernetes object. Its cluster name is empty if it comes from a manifest file.
type Object struct {
	Source
	Cluster                           string
	APIVersion, Kind, Namespace, Name string
	// Body is the whole object, with its metadata, spec and status.
	Body document.Object
	// MergedSources contains the sources of the objects with the same name that were merged into this one.
	MergedSources []Source
}

// IsClass reports whether o is an EC2NodeClass or an Auto Mode NodeClass.
func (o *Object) IsClass() bool {
	return strings.EqualFold(strings.TrimSpace(o.Kind), "EC2NodeClass") || o.IsAutoModeClass()
}

// IsAutoModeClass reports whether o is an Auto Mode NodeClass. It checks the API group, as other projects use the same kind.
func (o *Object) IsAutoModeClass() bool {
	return strings.EqualFold(strings.TrimSpace(o.Kind), launch.AutoModeClassKind) && strings.HasPrefix(o.APIVersion, launch.AutoModeGroup+"/")
}

// A NodeClass is an EC2NodeClass or an Auto Mode NodeClass.
type NodeClass struct {
	*Object
	AutoMode bool
	// Spec is nil if it is unresolved until deployment.
	Spec launch.NodeClassSpec
	// Profile is the resolved spec.instanceProfile, and Role is the node role. Each is nil if it is missing from the
	// input. [Builder.Finish] sets both.
	Profile *InstanceProfile
	Role    *Role
}

// Field returns the scalar spec field called name, or "".
func (c *NodeClass) Field(name string) string { return document.GetString(c.Spec[name]) }

// LaunchSpec returns the spec in EC2NodeClass form, converting that of an Auto Mode NodeClass.
func (c *NodeClass) LaunchSpec() launch.NodeClassSpec {
	if c.AutoMode && c.Spec != nil {
		return c.Spec.AsEC2NodeClass()
	}
	return c.Spec
}

// SelectsReservations reports whether the class launches into capacity reservations.
func (c *NodeClass) SelectsReservations() bool {
	return len(document.GetList(c.Spec["capacityReservationSelectorTerms"])) > 0
}

// A NodePool is a Karpenter NodePool object.
type NodePool struct {
	*Object
	// AutoMode is set if the pool references an Auto Mode NodeClass.
	AutoMode bool
	Spec     document.Object
	Class    string
	// CapacityTypes is nil if the pool's requirements do not determine them.
	CapacityTypes []string
}

// A Patch modifies an existing object in a cluster.
type Patch struct {
	Source
	// Target is the patched object, as "kind/name". Applied is set if the class or pool in the model includes the patch.
	Target  string
	Applied bool
}

// PatchedObjects returns all Kubernetes objects, with patches applied to classes and pools.
func (m *Model) PatchedObjects() []*Object {
	objects := Filter(m.Objects, func(o *Object) bool {
		return !o.IsClass() && !strings.EqualFold(o.Kind, "NodePool")
	})
	for _, class := range m.Classes {
		objects = append(objects, class.Object)
	}
	for _, pool := range m.Pools {
		objects = append(objects, pool.Object)
	}
	return objects
}
