package kubernetes

import (
	"errors"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

func readNodeClass(b *model.Builder, object *model.Object) {
	if !object.IsClass() {
		return
	}
	spec := document.GetObject(object.Body, "spec")
	if spec == nil && !object.Complete && !symbolic.IsUnresolved(object.Body["spec"]) {
		b.AddInputError(object.Source, errors.New(`"spec" must be an object`))
		return
	}
	b.Classes = append(b.Classes, &model.NodeClass{Object: object, Spec: spec, AutoMode: object.IsAutoModeClass()})
}

func readNodePool(b *model.Builder, object *model.Object) {
	pool := &model.NodePool{Object: object, Spec: document.GetObject(object.Body, "spec")}
	template := document.Get(pool.Spec, "template", "spec")
	pool.AutoMode = launch.IsAutoModePool(pool.Spec)
	pool.Class = document.GetString(template, "nodeClassRef", "name")
	for _, requirement := range document.GetList(template, "requirements") {
		values := document.GetStrings(requirement, "values")
		if document.GetString(requirement, "key") != launch.CapacityLabel || slices.ContainsFunc(values, symbolic.ContainsSymbol) {
			continue
		}
		switch document.GetString(requirement, "operator") {
		case "In":
			pool.CapacityTypes = values
		case "NotIn":
			excluded := func(capacityType string) bool { return slices.Contains(values, capacityType) }
			pool.CapacityTypes = slices.DeleteFunc([]string{"on-demand", "spot"}, excluded)
		}
	}
	b.Pools = append(b.Pools, pool)
}

func readNodeOverlay(b *model.Builder, object *model.Object) { b.Overlays = append(b.Overlays, object) }
