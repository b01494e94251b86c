// Package cloudformation adds the resources of CloudFormation stacks, and this library's template metadata, to a model.
package cloudformation

import (
	"cmp"
	"fmt"
	"path/filepath"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation/cfn"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// A Reader adds the facts of a set of stacks to a model.
type Reader struct {
	// Deployment resolves any other value of the stacks.
	Deployment *cfn.Deployment

	b         *model.Builder
	malformed ResourceErrors
	stacks    map[*cfn.Stack]*model.Stack
	byFile    map[string]*cfn.Stack
	resources map[*model.Resource]*cfn.Resource
	sources   map[*cfn.Resource]model.Source
	// isDiscovered is true for files that were found in a directory instead of passed explicitly.
	isDiscovered map[string]bool
}

// NewReader prepares top-level templates for reading. It skips the resources in malformed, and adds to that map each further
// resource that fails to resolve.
func NewReader(b *model.Builder, templates []*cfn.Template, parameters map[string]string, malformed ResourceErrors) *Reader {
	for _, t := range templates {
		stackMetadata, _ := ReadMetadata(t) // ReadReferences reports the error.
		t.Region, t.Account = cmp.Or(t.Region, stackMetadata.Region), cmp.Or(t.Account, stackMetadata.Account)
	}
	options := cfn.Options{
		Region: b.Overrides.Region, Account: b.Overrides.Account, Bindings: b.Overrides.Bindings,
		Parameters: parameters, Attribute: ResolveAttribute,
	}
	r := &Reader{
		Deployment: cfn.NewDeployment(templates, options), b: b, malformed: malformed,
		stacks: map[*cfn.Stack]*model.Stack{}, byFile: map[string]*cfn.Stack{},
		resources: map[*model.Resource]*cfn.Resource{}, sources: map[*cfn.Resource]model.Source{},
	}
	r.isDiscovered = map[string]bool{}
	for _, in := range b.Inputs {
		for _, file := range append([]string{in.Name}, in.Files...) {
			r.isDiscovered[file] = in.Directory != ""
		}
	}
	for _, stack := range r.Deployment.Stacks {
		r.addStack(stack)
	}
	return r
}

func (r *Reader) addStack(stack *cfn.Stack) {
	t := stack.Template
	modelStack := &model.Stack{File: t.File, Name: t.StackName, Stage: t.Stage, DeriveRoleName: func(arn string) string {
		return document.GetString(stack.Resolve(newSelectExpression(1, "/", newSelectExpression(5, ":", arn)))) // The expression that CDK uses.
	}}
	modelStack.Path, modelStack.Parameters = t.Path, document.SortedKeys(document.GetObject(t.Body, "Parameters"))
	r.stacks[stack], r.byFile[assemblyFileName(t)] = modelStack, stack
	modelStack.Root = r.stacks[stack.Root]
	r.b.Stacks = append(r.b.Stacks, modelStack)
	if r.Deployment.Err() == nil {
		stack.Resources() // This evaluates the stack's conditions.
		if err := r.Deployment.TakeRecoverableError(); err != nil {
			r.b.InputErrors = append(r.b.InputErrors, &model.InputError{Source: r.stackSource(stack), Err: err})
		}
	}
}

// assemblyFileName returns the file name by which the metadata of other stacks references t.
func assemblyFileName(t *cfn.Template) string { return filepath.Clean(cmp.Or(t.AssemblyFile, t.File)) }

func newSelectExpression(index int, separator string, joined any) document.Object {
	return document.Object{"Fn::Select": []any{fmt.Sprint(index), document.Object{"Fn::Split": []any{separator, joined}}}}
}

// FindResource returns the resource that deploys the fact at source, or nil.
func (r *Reader) FindResource(source model.Source) *cfn.Resource {
	return r.resources[source.DeployedBy]
}

// FindSource returns the source of the facts that a resource deploys.
func (r *Reader) FindSource(resource *cfn.Resource) model.Source {
	if source, ok := r.sources[resource]; ok {
		return source
	}
	source := r.stackSource(resource.Stack).Child("Resources", resource.LogicalID)
	source.LogicalID, source.ConstructPath = resource.LogicalID, resource.Path()
	source.DeployedBy = &model.Resource{Conditional: resource.Exists() != symbolic.Yes}
	r.sources[resource], r.resources[source.DeployedBy] = source, resource
	return source
}

func (r *Reader) stackSource(stack *cfn.Stack) model.Source {
	return model.Source{File: stack.Template.File, Stack: r.stacks[stack], Env: stack.Env, Complete: true, FromDirectory: r.isDiscovered[stack.Template.File]}
}

// resourceReaders maps resource types to their readers.
type resourceReaders map[string]func(*model.Builder, *cfn.Resource, model.Source)

var (
	definitionReaders = resourceReaders{
		"AWS::IAM::Role":             readRole,
		"AWS::IAM::ManagedPolicy":    readManagedPolicy,
		"AWS::IAM::InstanceProfile":  readInstanceProfile,
		"AWS::EKS::Cluster":          readCluster,
		"Custom::AWSCDK-EKS-Cluster": readCustomCluster,
		"AWS::SQS::Queue":            readQueue,
		"AWS::KMS::Key":              readKey,
		"AWS::EC2::Subnet":           readSubnet,
		"AWS::EC2::SecurityGroup":    readSecurityGroup,
		"AWS::KMS::Alias":            readAlias,
	}
	referenceReaders = resourceReaders{
		"AWS::IAM::Policy":                      readInlinePolicy,
		"AWS::IAM::RolePolicy":                  readInlinePolicy,
		"AWS::IAM::ManagedPolicy":               readAttachments,
		"AWS::EKS::AccessEntry":                 readAccessEntry,
		"AWS::AutoScaling::AutoScalingGroup":    readInstances,
		"AWS::EC2::Instance":                    readInstances,
		"AWS::EKS::Nodegroup":                   readNodegroup,
		"AWS::EKS::PodIdentityAssociation":      readAssociation,
		"AWS::EKS::FargateProfile":              readFargateProfile,
		"Custom::AWSCDK-EKS-FargateProfile":     readCustomFargateProfile,
		"AWS::EKS::Addon":                       readAddon,
		"Custom::AWSCDK-EKS-HelmChart":          readChart,
		"Custom::AWSCDK-EKS-KubernetesResource": readManifest,
		"AWS::SQS::QueuePolicy":                 readQueuePolicy,
		"AWS::SQS::QueueInlinePolicy":           readQueuePolicy,
		"AWS::Events::Rule":                     readEventRule,
	}
)

// ReadDefinitions adds the roles, clusters and other resources that facts refer to.
func (r *Reader) ReadDefinitions() { r.read(definitionReaders) }

// ReadReferences adds the template metadata and the remaining resources. Call it after all definitions have been read.
func (r *Reader) ReadReferences() {
	for _, stack := range r.Deployment.Stacks {
		r.readMetadata(stack)
		if err := r.Deployment.TakeRecoverableError(); err != nil {
			r.b.InputErrors = append(r.b.InputErrors, &model.InputError{Source: r.stackSource(stack), Err: err, MayAffectKarpenter: true})
		}
	}
	r.read(referenceReaders)
	r.read(resourceReaders{"Custom::AWSCDK-EKS-KubernetesPatch": readPatch})
	r.readMalformed()
	r.readGaps()
	r.readDanglingReferences()
}

func (r *Reader) read(byType resourceReaders) {
	for _, stack := range r.Deployment.Stacks {
		for _, resource := range stack.Resources() {
			if read := byType[resource.Type]; read != nil && r.malformed[newResourceKey(resource)] == nil {
				read(r.b, resource, r.FindSource(resource))
				r.recordResourceError(resource)
			}
		}
	}
}
