package cdkutil

import (
	"sync"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awssqs"
	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil/core"
)

const roleType = "AWS::IAM::Role"

// A Reference is a token that refers to an attribute of a construct.
type Reference struct {
	*Target
	// Attribute is "Ref", or the attribute's name.
	Attribute string
}

// A Target is a construct that tokens refer to.
type Target struct {
	Stack *Stack
	// Resource is nil, and Type empty, unless the construct is a resource.
	Resource awscdk.CfnResource
	Type     string
	Path     func() string

	index int // Unique within the app.
}

// FindReference returns the reference that token encodes, or nil if it is not a reference token.
func (a *App) FindReference(token string) *Reference {
	if known, ok := a.references[token]; ok || !IsToken(token) {
		return known
	}
	var reference *Reference
	if found, ok := core.DecodeString(token).(awscdk.Reference); ok {
		reference = &Reference{Target: a.getTarget(found.Target()), Attribute: *found.DisplayName()}
	}
	a.references[token] = reference
	return reference
}

func (a *App) getTarget(c constructs.IConstruct) *Target {
	if known := a.targets[c]; known != nil {
		return known
	}
	t := &Target{Stack: a.StackOf(c), Path: sync.OnceValue(func() string { return GetPath(c) }), index: len(a.targets)}
	if resource, ok := c.(awscdk.CfnResource); ok {
		t.Resource = resource
		t.Type = *resource.CfnResourceType()
	}
	a.targets[c] = t
	return t
}

// FindResource returns the resource that a token refers to, or nil.
func (a *App) FindResource(token string) awscdk.CfnResource {
	if reference := a.FindReference(token); reference != nil {
		return reference.Resource
	}
	return nil
}

// RecordDefinitions caches that tokens refer to resources of s, which saves a call into CDK.
func (s *Stack) RecordDefinitions(tokens ...string) {
	for _, token := range tokens {
		s.App.definingStacks[token] = s
	}
}

// FindDefiningStack returns the stack of the construct that token refers to, or nil.
func (a *App) FindDefiningStack(token string) *Stack {
	if stack := a.definingStacks[token]; stack != nil {
		return stack
	}
	if reference := a.FindReference(token); reference != nil {
		return reference.Stack
	}
	return nil
}

// getPhysicalName returns the current name of the referenced role, cluster or queue, which may be a token. It returns
// "" for any other reference.
func (r *Reference) getPhysicalName() string {
	var name *string
	switch r.Type + "." + r.Attribute {
	case roleType + ".Ref", roleType + ".Arn":
		if role, ok := r.Resource.(awsiam.CfnRole); ok {
			name = role.RoleName()
		}
	case "AWS::SQS::Queue.QueueName":
		if queue, ok := r.Resource.(awssqs.CfnQueue); ok {
			name = queue.QueueName()
		}
	case "AWS::EKS::Cluster.Ref":
		if cluster, ok := r.Resource.(interface{ Name() *string }); ok {
			name = cluster.Name()
		}
	case "Custom::AWSCDK-EKS-Cluster.Ref":
		for _, scope := range *r.Resource.Node().Scopes() {
			if cluster, ok := scope.(awseks.Cluster); ok {
				name = cluster.PhysicalName()
			}
		}
	}
	if name == nil {
		return ""
	}
	return *name
}

// getLiteralName returns [Reference.getPhysicalName] if it contains no token, and otherwise "".
func (r *Reference) getLiteralName() string {
	if name := r.getPhysicalName(); !HasToken(name) {
		return name
	}
	return ""
}

// attributeSuffix distinguishes references to the same target. It is empty for a role, whose name and ARN are equivalent.
func (r *Reference) attributeSuffix() string {
	if r.Type == roleType {
		return ""
	}
	return "." + r.Attribute
}
