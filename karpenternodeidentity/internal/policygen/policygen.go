// Package policygen generates the IAM policy that a Karpenter installation needs, for the policy command.
package policygen

import (
	"errors"
	"fmt"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/pipeline"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// Generate returns the output of the policy command for in, which may consist of flags only, and the warnings for stderr.
func Generate(in pipeline.Input, o Options) (output string, warnings []string, err error) {
	r, err := buildRequirements(in, o)
	if err != nil {
		return "", nil, err
	}
	output, err = o.renderOutput(r)
	return output, textfmt.Deduplicate(r.warnings), err
}

func (o *Options) renderOutput(r *requirements) (string, error) {
	if o.Since != "" {
		return describeChangesSince(o.Since, r.Settings)
	}
	r.warnAboutWildcardEnvironment()
	switch {
	case o.Boundary:
		return renderBoundary(r)
	case r.Cluster == permissions.Wildcard:
		return "", errors.New("the policy requires a cluster name; set --cluster")
	case r.QueueKey != "" && r.Queue == "":
		return "", errors.New("--queue-key requires an interruption queue; set --queue")
	}
	statements := r.SelectStatements()
	if len(r.nodes.Roles) > 0 {
		statements = append(statements, r.BuildPassRoleStatement(r.nodes.Roles))
	} else {
		r.addWarning("the policy has no iam:PassRole, without which no node launches; set --node-role for each node role")
	}
	parts := permissions.SplitIntoPolicies(statements)
	if o.Split {
		documents := make([]policyDocument, len(parts))
		for i, part := range parts {
			documents[i] = newPolicyDocument(part)
		}
		return document.EncodeIndentedJSON(documents)
	}
	if size := permissions.MeasurePolicySize(statements); size > iam.MaxManagedPolicySize {
		message := fmt.Sprintf("the policy has %d characters, and the limit for a managed policy is %d; add --split to print it as %d documents",
			size, iam.MaxManagedPolicySize, len(parts))
		if size <= iam.MaxInlineSize {
			message += fmt.Sprintf(", or use it as an inline policy, whose limit is %d", iam.MaxInlineSize)
		}
		r.addWarning("%s", message)
	}
	return document.EncodeIndentedJSON(newPolicyDocument(statements))
}

func renderBoundary(r *requirements) (string, error) {
	if r.Queue == "" && !r.isQueueKnown {
		r.Queue = r.QueueARN(permissions.Wildcard)
		r.addWarning("the boundary allows reading any queue; set --queue or --no-queue")
	}
	if len(r.nodes.Roles) == 0 {
		r.addWarning("the boundary allows passing any role to EC2; set --node-role for each node role")
	}
	if r.Cluster == permissions.Wildcard {
		r.addWarning("the boundary applies to every cluster; set --cluster to restrict it")
	}
	statements := r.BuildBoundary(r.nodes)
	if size := permissions.MeasurePolicySize(statements); size > iam.MaxManagedPolicySize {
		statements = r.WithWildcardResources().BuildBoundary(r.nodes)
		r.addWarning("to stay within the limit of %d characters, the boundary allows any EBS key and AMI parameter", iam.MaxManagedPolicySize)
	}
	if size := permissions.MeasurePolicySize(statements); size > iam.MaxManagedPolicySize {
		return "", fmt.Errorf("the boundary has %d characters, and the IAM limit is %d; pass fewer --node-role or --ami-owner flags, or none",
			size, iam.MaxManagedPolicySize)
	}
	return document.EncodeIndentedJSON(newPolicyDocument(statements))
}

// A policyDocument is an IAM policy. Its fields are serialized in the conventional order.
type policyDocument struct {
	Version   string
	Statement []policyStatement
}

type policyStatement struct {
	Sid              string `json:",omitempty"`
	Effect           string
	Action, Resource any // A string or a list of strings.
	Condition        any `json:",omitempty"`
}

func newPolicyDocument(statements []permissions.Statement) policyDocument {
	doc := policyDocument{Version: iam.Version}
	for _, statement := range statements {
		object := statement.Object()
		doc.Statement = append(doc.Statement, policyStatement{statement.Sid, "Allow", object["Action"], object["Resource"], object["Condition"]})
	}
	return doc
}
