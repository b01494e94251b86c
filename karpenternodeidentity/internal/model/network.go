package model

import (
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// A NetworkResource is a subnet or a security group.
type NetworkResource struct {
	Source
	// Name is the security group name, or "" for a subnet.
	ID, Name, VPC string
	// Tags is nil if unknown.
	Tags map[string]string
}

// IsSelectedBy reports whether any of terms, the selector terms of a node class, definitely matches n.
func (n *NetworkResource) IsSelectedBy(terms any) bool {
	return slices.ContainsFunc(document.GetList(terms), func(term any) bool {
		if id := document.GetString(term, "id"); id != "" {
			return id == n.ID
		}
		if name := document.GetString(term, "name"); name != "" {
			return name == n.Name
		}
		tags := document.GetObject(term, "tags")
		for key := range tags {
			value, ok := n.Tags[key]
			if !ok || symbolic.Match(document.GetString(tags, key), value) != symbolic.Yes {
				return false
			}
		}
		return len(tags) > 0
	})
}

// FindSubnets returns the subnets in the input that class definitely selects.
func (m *Model) FindSubnets(class *NodeClass) []*NetworkResource {
	return findSelectedNetworkResources(m.Subnets, class, "subnetSelectorTerms")
}

// FindSecurityGroups returns the security groups in the input that class definitely selects.
func (m *Model) FindSecurityGroups(class *NodeClass) []*NetworkResource {
	return findSelectedNetworkResources(m.SecurityGroups, class, "securityGroupSelectorTerms")
}

func findSelectedNetworkResources(resources []*NetworkResource, class *NodeClass, field string) []*NetworkResource {
	return FindNearest(resources, class.Source, SameStage, func(n *NetworkResource) bool {
		return n.MayShareEnvironment(class.Source) && n.IsSelectedBy(class.Spec[field])
	})
}
