// Package plans computes the update that Terraform plans describe.
//
// By default Terraform deletes a resource before it creates the replacement. It never rolls back.
package plans

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/pipeline"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/terraform/tf"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// Update returns the update that the plans in parsed describe. The other input files apply to both states.
func Update(parsed *pipeline.Parsed) (*changeset.Update, error) {
	if !slices.ContainsFunc(parsed.Files.TerraformFiles(), func(f *tf.File) bool { return f.IsPlan }) {
		return nil, errors.New("one input alone must be a Terraform plan, which contains both states; pass the output of " +
			"`terraform show -json plan.out`, or two paths, OLD and NEW")
	}
	before := *parsed
	before.Files = parsed.Files.WithPriorState()
	old, next := before.Build(nil), parsed.Build(nil)
	// If a plan creates or destroys everything, one state has no account or region.
	bindings := next.Discovery.InferSymbolBindings()
	for _, unit := range slices.Concat(next.Plans.Units, old.Plans.Units) {
		for placeholder, text := range map[string]string{partition.UnknownEnv.Account: unit.Env.Account, partition.UnknownEnv.Region: unit.Env.Region} {
			if !symbolic.ContainsSymbol(text) {
				bindings[placeholder] = text
			}
		}
	}
	old, next = before.Build(bindings), parsed.Build(bindings)
	if err := cmp.Or(old.Err(), next.Err()); err != nil {
		return nil, err
	}
	u := &changeset.Update{Remediation: remediation{}}
	changes := map[*changeset.Resource]*tf.Resource{}
	u.Old, u.Next = convertState(old, changes), convertState(next, changes)
	linkStates(u, changes)
	if err := u.Resolve(); err != nil {
		return nil, err
	}
	findOpaqueChanges(u, changes)
	return u, nil
}

func convertState(run *pipeline.Run, changes map[*changeset.Resource]*tf.Resource) *changeset.State {
	state := changeset.NewState(run)
	for _, unit := range run.Plans.Units {
		for _, r := range unit.Resources {
			if r.IsDataSource() || r.IsForgotten {
				continue
			}
			source := unit.FindSource(r)
			converted := &changeset.Resource{
				Source: source, Key: source.File + "\n" + r.Address, Group: source.File, StackLabel: source.File, Type: lookupType(r.Type),
				Properties: sync.OnceValue(r.Values), ReplacedBy: listReplacementCauses(r), Attachment: describeAttachment(r),
				Apply: changeset.Apply{
					Overwrites: slices.Contains(overwritingTypes, r.Type) || r.Type == "helm_release" && r.StringValue("upgrade_install") == "true",
					// A plan omits some dependencies, and a false positive would have no fix.
					WaitsFor: func(earlier *changeset.Resource) bool {
						return !strings.HasPrefix(r.Type, "aws_iam_") || earlier.Type.Name != "helm_release"
					},
				},
			}
			if r.Type == "aws_iam_openid_connect_provider" {
				converted.OIDCIssuer = r.StringValue("url")
			}
			state.Add(converted)
			changes[converted] = r
			if strings.HasPrefix(r.Type, "aws_") && len(converted.Type.AttachesBy) == 0 {
				state.AddName(converted, r.StringValue("id"))
				state.AddName(converted, r.StringValue("arn"))
			}
		}
	}
	return state
}

// overwritingTypes are the resource types whose creation succeeds if the entity already exists.
var overwritingTypes = []string{"kubectl_manifest", "aws_iam_role_policy", "aws_iam_role_policy_attachment", "aws_sqs_queue_policy"}

// describeAttachment returns [changeset.Resource.Attachment]. It returns "" for delete-then-create replacement, which leaves the policy attached.
func describeAttachment(r *tf.Resource) string {
	switch {
	case r.HasAction("create") && r.Detail.Actions[0] == "delete":
	case r.Type == "aws_iam_role_policy_attachment":
		return fmt.Sprintf("policy %s to role %s", path.Base(r.StringValue("policy_arn")), r.StringValue("role"))
	case r.Type == "aws_sqs_queue_policy":
		return "a policy to queue " + path.Base(r.StringValue("queue_url"))
	}
	return ""
}

func listReplacementCauses(r *tf.Resource) []string {
	if !r.HasAction("create") || !r.HasAction("delete") && !r.HasAction("forget") {
		return nil
	}
	var attributes []string
	for _, steps := range r.Detail.ReplacePaths {
		attributes = append(attributes, document.GetStrings(steps[:min(len(steps), 1)])...)
	}
	if len(attributes) == 0 {
		return []string{changeset.ForcedReplacement}
	}
	return textfmt.Deduplicate(attributes)
}

// linkStates pairs the old and next resources, and sets their Removal and Apply fields. A moved resource has its new address in both states.
func linkStates(u *changeset.Update, changes map[*changeset.Resource]*tf.Resource) {
	byKey := map[string]*changeset.Resource{}
	for _, next := range u.Next.Resources {
		byKey[next.Key] = next
		next.Retained = true // Nothing is rolled back.
		next.Apply.HasOpaqueManifest = isKnownAfterApply(changes[next].UnmaskedValue("yaml_body")) || isKnownAfterApply(changes[next].UnmaskedValue("manifest"))
	}
	for _, old := range u.Old.Resources {
		r := changes[old]
		old.Removal.Deletes = r.HasAction("delete") && r.StringValue("preserve") != "true" && r.StringValue("apply_only") != "true"
		old.Removal.Cause, old.Removal.Deleter = "resource "+r.Address+" is removed from the configuration", "Terraform"
		if old.IsReplaced() {
			old.Removal.Cause = old.DescribeReplacement()
			old.Removal.PrecedesCreation = r.Detail.Actions[0] == "delete"
		}
		if next := byKey[old.Key]; next != nil {
			old.Other, next.Other = next, old
			if old.IsReplaced() {
				next.Properties = sync.OnceValue(func() document.Object { return mergeComputedValues(changes[next], old.Properties()) })
			}
		}
	}
}

// mergeComputedValues returns the values of the replacement r, with those of old for attributes that the provider computes, such as a creation date.
func mergeComputedValues(r *tf.Resource, old document.Object) document.Object {
	values := r.Values()
	for attribute := range values {
		if r.IsUnknown(attribute) && !r.IsConfigured(attribute) {
			values[attribute] = old[attribute]
		}
	}
	return values
}

func isKnownAfterApply(value any) bool {
	return symbolic.ParseLabel(document.GetString(value)) == symbolic.AfterApply && symbolic.IsSymbol(document.GetString(value))
}

// findOpaqueChanges finds the required resources whose policy, manifest or Helm values are known only after apply.
func findOpaqueChanges(u *changeset.Update, changes map[*changeset.Resource]*tf.Resource) {
	for _, old := range u.Old.Resources {
		if !old.Usage.IsRequired || old.Other == nil {
			continue
		}
		for _, attribute := range []string{"policy", "assume_role_policy", "yaml_body", "manifest", "values"} {
			if slices.ContainsFunc(document.GetList(changes[old.Other].UnmaskedValue(attribute)), isKnownAfterApply) {
				u.OpaqueChanges = append(u.OpaqueChanges, changeset.OpaqueChange{
					Source:  old.Other.Source,
					Cause:   attribute,
					Message: fmt.Sprintf("the new %s of %s is known only after apply, so it was not compared.", attribute, old.LogicalID),
					Fix:     "Apply what it refers to first, with -target, and plan again.",
				})
			}
		}
	}
}
