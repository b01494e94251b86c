package cloudformation

import (
	"encoding/json/v2"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation/cfn"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/metadata"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// ReadMetadata returns the Metadata.KarpenterIdentity section of t, or the zero value if there is none.
func ReadMetadata(t *cfn.Template) (metadata.Section, error) {
	var record metadata.Section
	raw := document.Get(t.Body, "Metadata", metadata.Key)
	if raw == nil {
		return record, nil
	}
	// YAML numbers are parsed as strings, so the format version is read separately.
	if version := document.GetString(raw, "format"); version != fmt.Sprint(metadata.Format) {
		return record, fmt.Errorf("format %q is not supported by this version; upgrade karpenter-identity", version)
	}
	fields := maps.Clone(document.GetObject(raw))
	delete(fields, "format")
	err := json.Unmarshal([]byte(document.EncodeJSON(fields)), &record)
	return record, err
}

func (r *Reader) readMetadata(stack *cfn.Stack) {
	source := r.stackSource(stack).Child("Metadata", metadata.Key).WithDisplayName("Metadata." + metadata.Key)
	record, err := ReadMetadata(stack.Template)
	if err != nil {
		r.b.AddInputError(source, err)
	}
	disabledPaths := stack.FindDisabledPaths()
	for i, controller := range record.Controllers {
		source.ConstructPath = controller.Path
		e := metadataEntry{r, stack, source.Child("controllers", i)}
		if !disabledPaths[controller.Path] && !e.refersToMissingResource(controller.Role.Name, controller.Role.ARN, controller.Conditional) {
			e.readController(controller)
		}
	}
	for i, node := range record.Nodes {
		source.ConstructPath = node.Path
		e := metadataEntry{r, stack, source.Child("nodes", i)}
		hasMissingReference := e.refersToMissingResource(node.Role.Name, node.Role.ARN, node.Profile, node.Controller.Name, node.Controller.ARN, node.Conditional)
		if !disabledPaths[node.Path] && !hasMissingReference {
			e.readNode(node)
		}
	}
	for i, gitOps := range record.GitOps {
		source.ConstructPath = gitOps.Path
		metadataEntry{r, stack, source.Child("gitOps", i)}.readGitOps(gitOps)
	}
}

// A metadataEntry is the template metadata of one construct.
type metadataEntry struct {
	*Reader
	stack  *cfn.Stack
	source model.Source
}

func (e metadataEntry) readController(c metadata.Controller) {
	record := &model.ControllerMetadata{
		Source: e.source, Raw: c, Role: e.resolveRole(c.Role), Cluster: e.resolveValue(c.Cluster), FinalCluster: e.resolveValue(c.FinalCluster),
		QueueName: e.resolveValue(c.Queue.Name), QueueARN: e.resolveValue(c.Queue.ARN), QueueKey: e.resolveValue(c.QueueKey),
		EBSKeys: e.resolveValues(c.EBSKeys), AMIParameters: e.resolveValues(c.AMIParameters),
		LaunchVPC: e.resolveValue(c.LaunchVPC), AMIOwners: e.resolveValues(c.AMIOwners),
	}
	if c.ExternalPolicies {
		assumeExternalGrant(record.Role, "NotAction", model.PassRole, "*")
	}
	e.b.ControllerMetadata = append(e.b.ControllerMetadata, record)
}

func (e metadataEntry) readNode(n metadata.Node) {
	record := &model.NodeMetadata{
		Source: e.source, Raw: n, Controller: e.resolveRole(n.Controller), Role: e.resolveRole(n.Role),
		Cluster: e.resolveValue(n.Cluster), Profile: e.resolveValue(n.Profile),
		EBSKeys: e.resolveValues(n.EBSKeys), AMIParameters: e.resolveValues(n.AMIParameters),
	}
	// The access entry references the cluster resource, so its final name overrides the initial one.
	if finalCluster := e.resolveValue(n.FinalCluster); finalCluster != "" && e.findStack(n.FinalCluster) != nil && !symbolic.ContainsOpaque(finalCluster) {
		record.Cluster = finalCluster
	}
	if n.ExternalPassRole {
		assumeExternalGrant(record.Controller, "Action", model.PassRole, record.Role.ARN)
		if n.AutoMode {
			for _, action := range permissions.BuildAutoModeLaunchStatement("", nil).Actions {
				assumeExternalGrant(record.Controller, "Action", action, "*")
			}
		}
		for _, key := range record.EBSKeys {
			assumeExternalGrant(record.Controller, "Action", "kms:*", key)
		}
		for _, parameter := range record.AMIParameters {
			assumeExternalGrant(record.Controller, "Action", "ssm:GetParameter", parameter)
		}
	}
	if e.b.FindProfile(record.Profile, e.source) == nil {
		e.b.AddProfile(&model.InstanceProfile{Source: e.source, Name: record.Profile, Role: record.Role})
	}
	e.b.NodeMetadata = append(e.b.NodeMetadata, record)
}

// assumeExternalGrant assumes that the user attached the permissions that a construct could not: a node identity's grants,
// or everything except iam:PassRole. A role from a snapshot has its actual policies instead.
func assumeExternalGrant(resolveRole *model.Role, element, action, resource string) {
	if resolveRole.Origin != model.Deployed {
		resolveRole.ExternalGrants = append(resolveRole.ExternalGrants, model.NewAllowPolicy("attached elsewhere", element, []string{action}, resource))
	}
}

func (e metadataEntry) resolveRole(reference metadata.ResourceRef) *model.Role {
	return e.b.FindOrImportRole(e.resolveValue(reference.Name), e.resolveValue(reference.ARN), e.source)
}

func (e metadataEntry) resolveValues(values []metadata.Value) []string {
	var resolveValues []string
	for _, v := range values {
		resolveValues = append(resolveValues, e.resolveValue(v))
	}
	return resolveValues
}

// resolveValue resolves a metadata value to a string.
func (e metadataEntry) resolveValue(v metadata.Value) string {
	if v.Expression == "" {
		return v.Literal
	}
	expression, err := document.ParseOneEmbedded(v.Expression)
	if err != nil {
		e.b.AddInputError(e.source, fmt.Errorf("an expression in Metadata.%s: %w", metadata.Key, err))
	}
	stack := e.findStack(v)
	if stack == nil {
		return symbolic.NewOpaque("from."+v.Template, v.Expression)
	}
	return document.GetString(stack.Resolve(expression))
}

// refersToMissingResource reports whether one of the values refers to a resource that will not exist.
func (e metadataEntry) refersToMissingResource(values ...metadata.Value) bool {
	return slices.ContainsFunc(values, func(v metadata.Value) bool {
		expression, _ := document.ParseOneEmbedded(v.Expression) // A literal yields nil, and resolveValue reports syntax errors.
		stack := e.findStack(v)
		return stack != nil && stack.RefersToMissing(expression)
	})
}

// findStack returns the stack in which v.Expression is evaluated, or nil if that is not in the input.
func (e metadataEntry) findStack(v metadata.Value) *cfn.Stack {
	return findStackByTemplate(e.stack, v.Template, e.byFile)
}

// findStackByTemplate returns the stack for a template file name in the metadata of metadataStack, or nil. An empty name
// means metadataStack.
func findStackByTemplate(metadataStack *cfn.Stack, template string, byFile map[string]*cfn.Stack) *cfn.Stack {
	if template == "" {
		return metadataStack
	}
	return byFile[filepath.Join(filepath.Dir(assemblyFileName(metadataStack.Template)), template)]
}
