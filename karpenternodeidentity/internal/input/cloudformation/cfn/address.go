package cfn

import (
	"cmp"
	"strconv"
)

func (d *Deployment) assignAddress(t *Template, parent *Resource) string {
	if parent != nil {
		return parent.Address()
	}
	return cmp.Or(t.Address, strconv.Itoa(len(d.Stacks)))
}

// Address uniquely identifies the resource in its deployment by stack and logical id, as CloudFormation does.
func (r *Resource) Address() string { return r.Stack.id + "/" + r.LogicalID }

// Parent returns the AWS::CloudFormation::Stack resource that creates the stack, or nil for a top-level stack.
func (s *Stack) Parent() *Resource { return s.parent }
