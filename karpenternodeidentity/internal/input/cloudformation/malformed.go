package cloudformation

import (
	"maps"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation/cfn"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

// ResourceErrors contains the errors of resources whose properties failed to resolve. Facts read from such resources are
// invalid, so the stacks are read again without them.
type ResourceErrors map[resourceKey]error

// A resourceKey identifies a resource across several passes over the same templates.
type resourceKey struct {
	template  *cfn.Template
	logicalID string
}

func newResourceKey(resource *cfn.Resource) resourceKey {
	return resourceKey{resource.Stack.Template, resource.LogicalID}
}

// recordResourceError records the resolution error, if any, of the resource that was just read.
func (r *Reader) recordResourceError(resource *cfn.Resource) {
	if err := r.Deployment.TakeRecoverableError(); err != nil {
		r.malformed[newResourceKey(resource)] = err
	}
}

// readMalformed adds each malformed resource as a problem, and as a gap for the facts that it would have provided.
func (r *Reader) readMalformed() {
	for _, stack := range r.Deployment.Stacks {
		if err := stack.Template.Err; err != nil {
			r.b.InputErrors = append(r.b.InputErrors, &model.InputError{Source: r.stackSource(stack), Err: err, MayAffectKarpenter: true})
		}
		for _, resource := range stack.Resources() {
			if err := r.malformed[newResourceKey(resource)]; err != nil {
				r.addMalformed(resource, err)
			}
		}
	}
}

func (r *Reader) addMalformed(resource *cfn.Resource, err error) {
	source := r.FindSource(resource)
	gap := &model.OpaqueSection{Source: source, Kinds: classifyResourceType(resource.Type), ParameterTokens: map[string]bool{}}
	for _, name := range resource.PropertyNames() {
		if name != "PolicyDocument" { // Roles in a policy document are not the roles that it is attached to.
			maps.Copy(gap.ParameterTokens, tokenize(document.EncodeJSON(resource.Property(name))))
			_ = r.Deployment.TakeRecoverableError() // The resource's error is already recorded.
		}
	}
	r.b.OpaqueSections = append(r.b.OpaqueSections, gap)
	r.b.InputErrors = append(r.b.InputErrors, &model.InputError{Source: source, Err: err, MayAffectKarpenter: containsKarpenter(resource)})
}

func containsKarpenter(resource *cfn.Resource) bool {
	return karpenter.ContainsKeyword(resource.LogicalID + document.EncodeJSON(resource.Definition()))
}
