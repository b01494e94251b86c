package tf

import (
	"encoding/json/jsontext"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

// stateValues is the state representation in `terraform show -json` output.
type stateValues struct {
	Root stateModule `json:"root_module"`
}

type stateModule struct {
	Address   string `json:"address"`
	Resources []struct {
		Change
		DeposedKey string         `json:"deposed_key"`
		Values     jsontext.Value `json:"values"`
		Sensitive  jsontext.Value `json:"sensitive_values"`
	} `json:"resources"`
	Children []stateModule `json:"child_modules"`
}

func (m stateModule) appendChanges(result []*Change) []*Change {
	for _, r := range m.Resources {
		if r.DeposedKey == "" {
			r.Module = m.Address
			result = append(result, r.newNoOpChange(r.Values, r.Sensitive))
		}
	}
	for _, child := range m.Children {
		result = child.appendChanges(result)
	}
	return result
}

// A stateFileResource is a resource in a state file, with all its instances.
type stateFileResource struct {
	Module    string `json:"module"`
	Mode      string `json:"mode"`
	Type      string `json:"type"`
	Name      string `json:"name"`
	Instances []struct {
		Key        jsontext.Value `json:"index_key"`
		Deposed    string         `json:"deposed"`
		Attributes jsontext.Value `json:"attributes"`
		Sensitive  [][]struct {
			Value any `json:"value"`
		} `json:"sensitive_attributes"`
	} `json:"instances"`
}

func convertStateFileResources(resources []stateFileResource) []*Change {
	var result []*Change
	for _, r := range resources {
		for _, instance := range r.Instances {
			c := Change{Module: r.Module, Mode: r.Mode, Type: r.Type, Name: r.Name, Key: instance.Key}
			c.Address = joinAddress(r.Module, c.blockAddress())
			if instance.Key != nil {
				c.Address += "[" + string(instance.Key) + "]"
			}
			// An attribute counts as sensitive if any part of it is.
			sensitive := map[string]bool{}
			for _, steps := range instance.Sensitive {
				if len(steps) > 0 {
					sensitive[document.GetString(steps[0].Value)] = true
				}
			}
			if instance.Deposed == "" {
				result = append(result, c.newNoOpChange(instance.Attributes, jsontext.Value(document.EncodeJSON(sensitive))))
			}
		}
	}
	return result
}

// blockAddress returns the module-relative address of the instance's configuration block.
func (c *Change) blockAddress() string {
	if c.IsDataSource() {
		return "data." + c.Type + "." + c.Name
	}
	return c.Type + "." + c.Name
}

func joinAddress(module, address string) string { return strings.TrimPrefix(module+"."+address, ".") }
