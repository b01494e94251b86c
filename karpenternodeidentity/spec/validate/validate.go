// Package validate validates a complete EC2NodeClass, NodePool or NodeOverlay manifest, as the constructs do at synth
// and `karpenter-identity check` does for files. It needs neither CDK nor a cluster.
package validate

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/schema"
)

// A Problem is one validation error or warning.
type Problem struct {
	// Path is the path of the value within the spec, such as "template.spec.taints[0].effect".
	Path string
	// Message continues a sentence that starts with Path, and ends with the fix.
	Message string
	// Warning is set when the API server might accept the value.
	Warning bool
}

// String returns the path and the message as one sentence.
func (p Problem) String() string { return p.Path + " " + p.Message }

// Manifest returns all problems in manifest, which is any value that marshals to a JSON object with kind and spec.
// karpenterVersion is a version such as "1.14"; if it is "", only values that every version rejects are reported.
// Tokens and placeholders are accepted.
func Manifest(manifest any, karpenterVersion string) ([]Problem, error) {
	var version karpenter.Version
	if karpenterVersion != "" {
		var err error
		if version, err = karpenter.ParseVersion(karpenterVersion); err != nil {
			return nil, fmt.Errorf("version %q: %w", karpenterVersion, err)
		}
	}
	data, err := json.Marshal(manifest)
	if err != nil {
		return nil, fmt.Errorf("cannot marshal the manifest to JSON: %w", err)
	}
	var object document.Object
	if err := json.Unmarshal(data, &object); err != nil || document.GetObject(object, "spec") == nil {
		return nil, errors.New("the manifest has no spec; pass a complete object, with kind and spec")
	}

	kind := document.GetString(object, "kind")
	if kind != "EC2NodeClass" && kind != "NodePool" && kind != "NodeOverlay" {
		return nil, fmt.Errorf("the manifest's kind is %q; expected EC2NodeClass, NodePool or NodeOverlay", kind)
	}
	var problems []Problem
	for _, problem := range schema.ValidateSpec(kind, document.GetObject(object, "spec"), version) {
		problems = append(problems, Problem{Path: problem.Path, Message: problem.Message, Warning: problem.Warning})
	}
	return problems, nil
}
