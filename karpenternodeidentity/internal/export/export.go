// Package export converts the template metadata of each KarpenterGitOps construct into files for a
// GitOps tool: Helm values, manifests and a kustomization.
package export

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation/cfn"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/schema"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/metadata"
)

// Options selects the constructs to export, and provides their deployment-time values.
type Options struct {
	// Path is a cloud assembly or one of its templates.
	Path string
	// Only selects the constructs at or below a construct path. Default: all.
	Only string
	// Outputs are files written by `cdk deploy --outputs-file`. A later file overrides an earlier one.
	Outputs []string
	// Region, Account and Parameters are the environment and the template parameters, if the app does not set them.
	Region, Account string
	Parameters      map[string]string
}

// A Bundle contains the exported files of one KarpenterGitOps.
type Bundle struct {
	// Construct is the construct's path.
	Construct string
	// Files maps each file name to its content.
	Files map[string][]byte
}

// An AbortedError lists the problems that prevented an export. No file was written.
type AbortedError struct {
	// Summary is a sentence that introduces the Reasons.
	Summary string
	Reasons []string
}

// Error returns the summary and the reasons on one line.
func (e *AbortedError) Error() string { return e.Summary + " " + strings.Join(e.Reasons, " ") }

// BuildBundles returns a Bundle for each selected construct, sorted by construct path.
func BuildBundles(options Options) ([]Bundle, error) {
	deployment, err := readDeployment(options)
	if err != nil {
		return nil, err
	}
	sources, err := findSources(deployment, options)
	if err != nil {
		return nil, err
	}
	outputValues, err := readOutputs(options.Outputs)
	if err != nil {
		return nil, err
	}
	stacksByFile := map[string]*cfn.Stack{}
	for _, stack := range deployment.Stacks {
		stacksByFile[filepath.Clean(stack.Template.File)] = stack
	}

	var bundles []Bundle
	var specErrors []string
	for _, source := range sources {
		documents, err := source.substituteOutputs(stacksByFile, outputValues)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", source.stack.Template.File, err)
		}
		bundle, err := source.renderBundle(documents)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", source.stack.Template.File, err)
		}
		bundles = append(bundles, bundle)
		specErrors = append(specErrors, source.validateSpecs(documents.manifests)...)
	}
	switch {
	case deployment.Err() != nil:
		return nil, deployment.Err()
	case len(outputValues.missing) > 0:
		return nil, outputValues.newMissingValuesError()
	case len(specErrors) > 0:
		return nil, &AbortedError{"Nothing was written. These specs are invalid after their tokens are resolved:", specErrors}
	}
	return bundles, nil
}

// A source is the template metadata of one KarpenterGitOps, with the stack that contains it.
type source struct {
	metadata.GitOps
	stack *cfn.Stack
}

func findSources(deployment *cfn.Deployment, options Options) ([]source, error) {
	only := strings.Trim(strings.TrimSpace(options.Only), "/")
	var selected []source
	var paths []string
	for _, stack := range deployment.Stacks {
		stackMetadata, err := cloudformation.ReadMetadata(stack.Template)
		if err != nil {
			return nil, fmt.Errorf("%s: Metadata.%s: %w", stack.Template.File, metadata.Key, err)
		}
		for _, gitOps := range stackMetadata.GitOps {
			paths = append(paths, gitOps.Path)
			if only == "" || strings.HasPrefix(gitOps.Path+"/", only+"/") {
				selected = append(selected, source{gitOps, stack})
			}
		}
	}
	switch {
	case len(paths) == 0:
		return nil, fmt.Errorf("%s has no KarpenterGitOps; add one with NewKarpenterGitOps, and synthesize again", options.Path)
	case len(selected) == 0:
		return nil, fmt.Errorf("--only %q matches no KarpenterGitOps; the app has %s", options.Only, strings.Join(paths, ", "))
	}
	slices.SortFunc(selected, func(a, b source) int { return strings.Compare(a.Path, b.Path) })
	return selected, nil
}

// documents contains the Helm values and manifests of a source, with the stack outputs substituted.
type documents struct {
	values    document.Object
	manifests []document.Object
}

func (s source) substituteOutputs(stacksByFile map[string]*cfn.Stack, outputValues *stackOutputs) (filled documents, err error) {
	constructPath := s.Path
	filler := cloudformation.NewOutputSubstituter(s.stack, s.GitOps, stacksByFile, func(use cloudformation.OutputReference) string {
		return outputValues.resolveOutput(use, constructPath)
	})
	if filled.values, err = filler.Substitute(s.Values); err != nil {
		return filled, err
	}
	for _, object := range s.Objects {
		constructPath = object.Path
		manifest, err := filler.Substitute(object.Manifest)
		if err != nil {
			return filled, err
		}
		filled.manifests = append(filled.manifests, manifest)
	}
	return filled, nil
}

// validateSpecs validates the spec of each manifest again, because validation at synth time skips tokens.
func (s source) validateSpecs(manifests []document.Object) (specErrors []string) {
	version, _ := karpenter.ParseVersion(s.Version) // The zero version matches any release.
	for i, manifest := range manifests {
		for _, problem := range schema.ValidateSpec(document.GetString(manifest, "kind"), document.GetObject(manifest, "spec"), version) {
			if !problem.Warning {
				specErrors = append(specErrors, fmt.Sprintf("%s: spec.%s.", s.Objects[i].Path, problem))
			}
		}
	}
	return specErrors
}
