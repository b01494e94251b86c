package model

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// A Source is the location of an entity in the input. Every entity embeds one.
type Source struct {
	File string
	// Document is the zero-based index of the document in the file. Pointer is a JSON pointer into that document, such as
	// "/Resources/Role".
	Document int
	Pointer  string
	// DisplayName is the display name of an entity without a logical id, such as "EC2NodeClass default".
	DisplayName string

	// Stack is nil outside templates.
	Stack                    *Stack
	LogicalID, ConstructPath string
	// DeployedBy is the stack resource with that logical id, or nil.
	DeployedBy *Resource

	// Env is the entity's account and region.
	Env partition.Env
	// Live is set for data read from an account or a cluster, as opposed to planned configuration.
	Live bool
	// Complete is set if the source contains everything that is deployed with the entity, as a stack does. A standalone
	// file is partial: other files may patch or extend it.
	Complete bool
	// FromDirectory is set if the file was found by scanning a directory, and not passed explicitly.
	FromDirectory bool
}

// A Stack is a unit of deployment: a template in an environment, or a Terraform plan or state.
type Stack struct {
	File string
	// Name is empty if unknown. Stage is the directory of the stack's cloud assembly.
	Name, Stage string
	// Path is the construct path of a top-level stack in a cloud assembly, or "".
	Path string
	// Parameters are the names of the template's parameters.
	Parameters []string
	// Root is the top-level stack that this one is nested in, or the stack itself.
	Root *Stack
	// DeriveRoleName returns the role name that the stack derives from arn, a role ARN that is unresolved until deployment.
	DeriveRoleName func(arn string) string
	// UnresolvedResources lists the resources whose entire policy, manifest or Helm values are unknown in a Terraform plan.
	UnresolvedResources []string
	// Generated is set if the file is tool output, for which line numbers are not reported.
	Generated bool
	// Terms are those of the tool that deploys the stack. It is nil for CloudFormation.
	Terms *Terms
}

// Label returns the stack name or, if that is unknown, the file name.
func (s *Stack) Label() string { return cmp.Or(s.Name, s.File) }

// MayShareStage reports whether s and other can be deployed together. A nil stack matches any stage.
func (s *Stack) MayShareStage(other *Stack) bool {
	return s == nil || other == nil || s.Root.Stage == other.Root.Stage
}

// A Resource identifies the stack resource that deploys an entity. All entities of one resource share the pointer.
type Resource struct {
	// Conditional is set if the resource has a condition that may be false.
	Conditional bool
}

// InputSource returns s, so that every type that embeds a Source implements [Entity].
func (s Source) InputSource() Source { return s }

// String returns the location as "file: address".
func (s Source) String() string {
	return strings.TrimSuffix(s.File+": "+s.Address(), ": ")
}

// Address returns the entity's logical id, construct path or display name, or "".
func (s Source) Address() string { return cmp.Or(s.LogicalID, s.ConstructPath, s.DisplayName) }

var jsonPointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

// Child returns the source of the nested value at the path keys, which are object keys and array indexes.
func (s Source) Child(keys ...any) Source {
	for _, key := range keys {
		s.Pointer += "/" + jsonPointerEscaper.Replace(fmt.Sprint(key))
	}
	return s
}

// WithDisplayName returns a copy of s with [Source.DisplayName] set to displayName.
func (s Source) WithDisplayName(displayName string) Source {
	s.DisplayName = displayName
	return s
}

// WithAccountFromARN returns a copy of s with the account from arn, or s unchanged if arn cannot be parsed.
func (s Source) WithAccountFromARN(arn string) Source {
	if parsed, ok := iam.ParseARN(arn); ok {
		s.Env.Account = parsed.Account
	}
	return s
}

// MayShareEnvironment reports whether s and other may be in the same account and region.
func (s Source) MayShareEnvironment(other Source) bool {
	return symbolic.MayEqual(s.Env.Region, other.Env.Region) && symbolic.MayEqual(s.Env.Account, other.Env.Account)
}

// MayShareCluster reports whether the cluster name at source and the cluster at from may be the same cluster. An empty name,
// as in a manifest file, matches any cluster.
func MayShareCluster(name string, source Source, cluster string, from Source) bool {
	return (name == "" || cluster == "" || symbolic.MayEqual(name, cluster)) && source.MayShareEnvironment(from)
}
