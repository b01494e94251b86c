package cdkutil

import (
	"slices"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil/core"
)

// RunAfterAspects runs callback each time stage is synthesized: after all aspects, and before CDK resolves
// dependencies and references.
//
// An aspect cannot guarantee to run last, because CDK applies aspects one construct at a time. CDK's next step
// collects the dependencies of each construct, starting with the stage. The stage therefore gets an empty dependency
// whose DependencyRoots method runs callback.
func RunAfterAspects(stage awscdk.Stage, callback func()) {
	trait := &callbackDependable{callback: callback}
	constructs.NewDependable_Override(trait)
	dependency := constructs.NewDependencyGroup()
	constructs.Dependable_Implement(dependency, trait)
	stage.Node().AddDependency(dependency)
}

type callbackDependable struct {
	constructs.Dependable
	callback func()
}

func (d *callbackDependable) DependencyRoots() *[]constructs.IConstruct {
	d.callback()
	return &[]constructs.IConstruct{}
}

// NewLazy returns a token that calls produce each time CDK resolves it.
func NewLazy(produce func() any) awscdk.IResolvable {
	return core.NewLazy(func(awscdk.IResolveContext) any { return produce() })
}

// RemoveConstruct removes c from the construct tree.
func RemoveConstruct(c constructs.IConstruct) {
	node := c.Node()
	node.Scope().Node().TryRemoveChild(node.Id())
}

// GetPath returns a construct's path.
func GetPath(c constructs.IConstruct) string { return *c.Node().Path() }

// FindConditionalRef returns the Ref of the first resource under c if all resources under c have a condition, and otherwise "".
func FindConditionalRef(c constructs.IConstruct) string {
	var first awscdk.CfnResource
	for _, child := range *c.Node().FindAll(constructs.ConstructOrder_PREORDER) {
		resource, ok := child.(awscdk.CfnResource)
		if ok && resource.CfnOptions().Condition() == nil {
			return ""
		}
		if ok && first == nil {
			first = resource
		}
	}
	if first == nil {
		return ""
	}
	return *first.Ref()
}

// FindFirstResource returns the first resource at or below a construct, or nil.
func FindFirstResource(c constructs.IConstruct) awscdk.CfnResource {
	for _, child := range *c.Node().FindAll(constructs.ConstructOrder_PREORDER) {
		if resource, ok := child.(awscdk.CfnResource); ok {
			return resource
		}
	}
	return nil
}

// HasDependencies reports whether c or one of its ancestors has a construct dependency.
func HasDependencies(c constructs.IConstruct) bool {
	return slices.ContainsFunc(*c.Node().Scopes(), func(scope constructs.IConstruct) bool { return len(*scope.Node().Dependencies()) > 0 })
}

// IsDefined reports whether c has a resource in the app, as opposed to being imported.
func IsDefined(c constructs.IConstruct) bool {
	_, isResource := c.(awscdk.CfnResource)
	return isResource || c.Node().DefaultChild() != nil
}
