package karpenternodeidentity

import (
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awslambda"
	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil/core"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/guard"
)

const (
	guardKind    = "KarpenterUpdateGuard"
	guardRuntime = "python3.14"
	// The handler answers within the function's timeout. CloudFormation's own covers a function that cannot start.
	guardFunctionTimeoutSeconds = 120
	guardServiceTimeoutSeconds  = 180
)

// An updateGuard is the custom resource that rejects destructive updates of one top-level stack, with its function and role.
// A constructor creates it, so that the user's aspects, such as tags and a permissions boundary, reach those resources.
type updateGuard struct {
	construct   constructs.Construct
	stack       *cdkutil.Stack
	stackID     string
	role        awsiam.CfnRole
	functionARN string
	resource    awscdk.CfnResource
	// allowed is the value of [guard.AllowedKey].
	allowed []guard.Kind
}

// requireGuards returns the guard of a construct's stack, or nil if it is turned off. The stack that defines or
// imports cluster gets one too, which is still there after our constructs have moved out of that stack.
func (s *stageState) requireGuards(stack *cdkutil.Stack, cluster *cdkutil.Cluster) *updateGuard {
	if cluster != nil {
		if owner := cluster.OwnerStack(); owner.Stage() == s.scope {
			s.requireGuard(owner.TopLevel())
		}
	}
	return s.requireGuard(stack.TopLevel())
}

func (s *stageState) requireGuard(stack *cdkutil.Stack) *updateGuard {
	if _, exists := s.guards[stack]; !exists {
		s.guards[stack] = newUpdateGuard(stack)
	}
	return s.guards[stack]
}

// newUpdateGuard returns nil if the context turns the guard off, or if the app may not create its role.
func newUpdateGuard(stack *cdkutil.Stack) *updateGuard {
	diags := stack.App.NewDiagnostics(guardKind, stack.CDK, guardKind)
	isEnabled, allowed := readGuardContext(diags)
	diags.PanicOnError()
	if !isEnabled || cdkutil.RolesAreCustomized(stack.CDK) {
		return nil
	}
	g := &updateGuard{construct: constructs.NewConstruct(stack.CDK, new(guardKind)), stack: stack, stackID: *stack.CDK.StackId(), allowed: allowed}
	g.role = awsiam.NewCfnRole(g.construct, new("Role"), &awsiam.CfnRoleProps{
		AssumeRolePolicyDocument: document.Object{"Version": iam.Version, "Statement": []any{document.Object{
			"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": document.Object{"Service": "lambda.amazonaws.com"},
		}}},
	})
	core.OverrideLogicalID(g.role, guard.LogicalIDPrefix+"Role")
	suppressNagRule(g.role, "AwsSolutions-IAM5", "The actions are read-only, and ec2:DescribeInstances takes no resource.")
	function := awslambda.NewCfnFunction(g.construct, new("Function"), &awslambda.CfnFunctionProps{
		Description: new("Rejects stack updates that would lose Karpenter nodes."),
		Role:        g.role.AttrArn(),
		Runtime:     new(guardRuntime),
		Handler:     new("index.handler"),
		Code:        &awslambda.CfnFunction_CodeProperty{ZipFile: &guard.Handler},
		Environment: &awslambda.CfnFunction_EnvironmentProperty{Variables: map[string]any{"STACK_ID": g.stackID}},
		MemorySize:  new(256.0),
		Timeout:     new(float64(guardFunctionTimeoutSeconds)),
	})
	core.OverrideLogicalID(function, guard.LogicalIDPrefix+"Function")
	suppressNagRule(function, "AwsSolutions-L1", "The library chooses the runtime that it tests the handler with.")
	g.functionARN = *function.AttrArn()
	g.resource = g.newCustomResource(g.construct, "Check", guard.ResourceType)
	core.OverrideLogicalID(g.resource, guard.LogicalIDPrefix)
	return g
}

// suppressNagRule keeps cdk-nag from stopping an app for a resource that the app did not ask for.
func suppressNagRule(resource awscdk.CfnResource, id, reason string) {
	core.AddResourceMetadata(resource, "cdk_nag", document.Object{"rules_to_suppress": []any{document.Object{"id": id, "reason": reason}}})
}

// readGuardContext accepts JSON's booleans, from cdk.json, and their text, from the CLI's --context.
func readGuardContext(diags *cdkutil.Diagnostics) (isEnabled bool, allowed []guard.Kind) {
	node := diags.Stack.CDK.Node()
	switch value := node.TryGetContext(new(guard.EnabledKey)); value {
	case nil, true, "true":
		isEnabled = true
	case false, "false":
	default:
		diags.AddError("context "+guard.EnabledKey, "%s is not a boolean; use true or false", document.EncodeJSON(value))
	}
	if value := node.TryGetContext(new(guard.AllowedKey)); value != nil {
		for kind := range strings.SplitSeq(fmt.Sprint(value), ",") {
			allowed = append(allowed, guard.Kind(strings.TrimSpace(kind)))
		}
		if slices.ContainsFunc(allowed, func(kind guard.Kind) bool { return !slices.Contains(guard.Kinds, kind) }) {
			diags.AddError("context "+guard.AllowedKey, "%s is not a comma-separated string of resource kinds; the valid kinds are %v",
				document.EncodeJSON(value), guard.Kinds)
		}
	}
	return isEnabled, allowed
}

// newCustomResource adds a resource that the guard's function serves. It is retained, so
// CloudFormation never sends it a Delete, and a function that cannot start blocks no deletion.
func (g *updateGuard) newCustomResource(scope constructs.Construct, id, resourceType string) awscdk.CfnResource {
	resource := core.NewCfnResource(scope, id, resourceType, document.Object{
		"ServiceToken": g.functionARN, "ServiceTimeout": fmt.Sprint(guardServiceTimeoutSeconds),
	})
	core.ApplyRemovalPolicy(resource, awscdk.RemovalPolicy_RETAIN)
	return resource
}

// inheritRoleSettings gives the guard's role the path and the imported boundary of an identity's role, since an organization
// that requires those of one role requires them of all. A boundary in the app could refer to a role that waits for the guard.
func (g *updateGuard) inheritRoleSettings(boundary awsiam.IManagedPolicy, path *string) {
	if g == nil {
		return
	}
	if boundary != nil && !cdkutil.IsDefined(boundary) && g.role.PermissionsBoundary() == nil {
		g.role.SetPermissionsBoundary(boundary.ManagedPolicyArn())
	}
	if path != nil && !cdkutil.HasToken(*path) && g.role.Path() == nil {
		g.role.SetPath(path)
	}
}

// setProperties completes one of the guard's custom resources.
func (g *updateGuard) setProperties(resource awscdk.CfnResource, properties guard.Properties) {
	properties.Allowed = g.allowed
	values := toObject(properties)
	for _, name := range document.SortedKeys(values) { // Sorted, so that every synthesis writes the same bytes.
		core.OverrideProperty(resource, name, values[name])
	}
}

// grantReadAccess gives the guard's role what the handler needs to decide on resources.
func (g *updateGuard) grantReadAccess(resources []guard.Resource) {
	allow := func(resource any, actions ...any) any {
		return document.Object{"Effect": "Allow", "Action": actions, "Resource": resource}
	}
	statements := []any{
		allow("*", "ec2:DescribeInstances"),
		allow(g.stackID, "cloudformation:DescribeStacks", "cloudformation:ListStackResources"),
	}
	environment := getEnvironment(g.stack)
	if g.stack.HasNestedStacks() { // CloudFormation names them after their parent.
		nested := environment.ExpandPattern("arn:{partition}:cloudformation:{region}:{account}:stack/") + g.stack.Name() + "-*"
		statements = append(statements, allow(nested, "cloudformation:ListStackResources"))
	}
	if slices.ContainsFunc(resources, func(r guard.Resource) bool { return r.ClusterName != "" }) {
		statements = append(statements, allow(environment.ExpandPattern("arn:{partition}:eks:{region}:{account}:access-entry/*"), "eks:DescribeAccessEntry"))
	}
	g.role.SetPolicies([]any{&awsiam.CfnRole_PolicyProperty{
		PolicyName: new("ReadOnly"), PolicyDocument: document.Object{"Version": iam.Version, "Statement": statements},
	}})
}
