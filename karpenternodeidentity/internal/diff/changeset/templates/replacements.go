package templates

import (
	_ "embed"
	"slices"
	"strings"
	"sync"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation/cfn"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// createOnlyText has a line for each type, with the properties whose change replaces a resource.
//
//go:embed create_only.txt
var createOnlyText string

var createOnly = sync.OnceValue(func() map[string][]string {
	// CDK's custom resources have no schema, so these follow their handlers.
	byType := map[string][]string{
		customClusterType:                   append([]string{"Config.name", "Config.roleArn"}, trueByDefault...),
		"Custom::AWSCDK-EKS-FargateProfile": {"Config.selectors", "Config.subnets", "Config.podExecutionRoleArn", "Config.fargateProfileName"},
	}
	for line := range strings.Lines(createOnlyText) {
		if fields := strings.Fields(line); fields[0] != "#" {
			byType[fields[0]] = fields[1:]
		}
	}
	return byType
})

// trueByDefault are the properties that CDK's cluster handler takes to be true when they are left out.
var trueByDefault = []string{"Config.accessConfig.bootstrapClusterCreatorAdminPermissions", "Config.bootstrapSelfManagedAddons"}

// formatProperty returns the value of property as a string, or "".
func formatProperty(r *cfn.Resource, property string) string {
	value := r.Property(strings.Split(property, ".")...)
	text, isScalar := document.FormatScalar(value)
	switch {
	case value == nil && slices.Contains(trueByDefault, property):
		return "true"
	case value == nil || isScalar:
		return text
	}
	return document.EncodeJSON(value)
}

// findReplaced records the replaced resources in a.replaced, and returns those that were not recorded before.
func (a *adapter) findReplaced() []*cfn.Resource {
	var found []*cfn.Resource
	for address, next := range a.next.resources {
		old := a.old.resources[address]
		if old == nil || old.Type != next.Type {
			continue
		}
		changed := model.Filter(createOnly()[next.Type], func(property string) bool {
			return symbolic.IsDifferent(formatProperty(old, property), formatProperty(next, property))
		})
		if changed != nil && a.replaced[address] == nil {
			found = append(found, next)
		}
		a.replaced[address] = changed
	}
	return found
}
