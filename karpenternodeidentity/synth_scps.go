package karpenternodeidentity

import (
	"fmt"
	"slices"

	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil/core"
)

// AddSCPTo adds a service control policy that applies only to the roles of one stack, or of the stacks of one stage.
// For a nested stack it applies to the top-level stack, which has the same account. It panics if scope is not a stage
// or stack of this app, or if document is not a valid policy.
func (a *Audit) AddSCPTo(scope constructs.IConstruct, name string, document []byte) {
	cdkutil.RequireScope("AddSCPTo", scope)
	path := cdkutil.GetPath(scope)
	switch {
	case AuditOf(scope) != a:
		panic(fmt.Errorf("AddSCPTo: scope %q belongs to another app; call AuditOf(scope).AddSCPTo instead", path))
	case path == "":
		a.AddSCP(name, document)
		return
	case core.IsStack(scope):
		path = a.app.StackOf(scope).TopLevel().Path()
	case !core.IsStage(scope):
		panic(fmt.Errorf("AddSCPTo: scope %s is neither a stage nor a stack, but an SCP applies to a whole account; pass "+
			"awscdk.Stack_Of(scope)", path))
	}
	file := audit.File{Name: name, Data: slices.Clone(document)}
	mustLoad(audit.Input{SCPs: []audit.File{file}})
	if a.input.StackSCPs == nil {
		a.input.StackSCPs = map[string][]audit.File{}
	}
	a.input.StackSCPs[path] = append(a.input.StackSCPs[path], file)
	a.rerunAfterInputChange()
}
