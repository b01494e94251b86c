// Package modeltest provides fixtures for tests that build a model without parsing input files.
package modeltest

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

// Env is the environment of every stack fixture.
var Env = partition.Env{Partition: "aws", Region: "eu-west-1", Account: "111122223333", URLSuffix: "amazonaws.com"}

// NewStackSource returns a source in a new top-level stack called name. stage is "" for the app's top level.
func NewStackSource(stage, name string) model.Source {
	stack := &model.Stack{File: name + ".template.json", Name: name, Stage: stage, Path: strings.TrimPrefix(stage+"/"+name, "/")}
	stack.Root = stack
	return model.Source{File: stack.File, Stack: stack, Env: Env, Complete: true}
}

// NewFileSource returns a source in a standalone file, whose environment is unknown.
func NewFileSource(file string) model.Source {
	return model.Source{File: file, Env: partition.UnknownEnv}
}

// NewSnapshotSource returns a source in a snapshot of the account of [Env].
func NewSnapshotSource() model.Source {
	return model.Source{File: "account.json", Env: Env, Live: true}
}

// FormatIAMARN returns the ARN of resource, such as "role/nodes", in the account of [Env].
func FormatIAMARN(resource string) string { return "arn:aws:iam::" + Env.Account + ":" + resource }

// FormatAllow returns the JSON of a statement that allows action on resource.
func FormatAllow(action, resource string) string {
	return fmt.Sprintf(`{"Effect": "Allow", "Action": "%s", "Resource": "%s"}`, action, resource)
}

// MustParsePolicy returns a policy of statements, each a JSON object. It panics if they are invalid.
func MustParsePolicy(source model.Source, statements ...string) *model.Policy {
	p := &model.Policy{Source: source}
	err := json.Unmarshal([]byte(`{"Version": "2012-10-17", "Statement": [`+strings.Join(statements, ",")+`]}`), &p.Body)
	if err == nil {
		p.Policy, err = iam.Parse("policy", p.Body)
	}
	if err != nil {
		panic(err)
	}
	return p
}

// AddRole adds a role with an inline policy of statements, if any. name is also its logical id if source is in a stack.
func AddRole(b *model.Builder, source model.Source, name string, statements ...string) *model.Role {
	r := &model.Role{Source: source, Origin: model.Deployed, Name: name, ARN: FormatIAMARN("role/" + name)}
	if source.Stack != nil {
		r.Origin, r.LogicalID = model.Planned, name
	}
	if len(statements) > 0 {
		r.Inline = model.Policies{MustParsePolicy(source, statements...)}
	}
	return b.AddRole(r)
}

// AddClass adds an EC2NodeClass with spec.
func AddClass(b *model.Builder, source model.Source, name string, spec launch.NodeClassSpec) *model.NodeClass {
	class := &model.NodeClass{Object: &model.Object{Source: source, Kind: "EC2NodeClass", Name: name}, Spec: spec}
	b.Classes = append(b.Classes, class)
	return class
}

// AddPool adds a NodePool that references the class called className.
func AddPool(b *model.Builder, source model.Source, name, className string) *model.NodePool {
	pool := &model.NodePool{Object: &model.Object{Source: source, Kind: "NodePool", Name: name}, Class: className}
	b.Pools = append(b.Pools, pool)
	return pool
}
