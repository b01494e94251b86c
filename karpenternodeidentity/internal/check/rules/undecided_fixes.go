package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/authz"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

const reviewManually = "review the statement manually."

// suggestInput returns a fix that names the input which would decide whether reason applies to d, or states that there is none.
func suggestInput(in *installation, d authz.Decision, reason iam.Reason, terms *model.Terms) string {
	if reason.Condition == nil {
		return suggestSymbolValues(in, reason.Statement.Resources.Values, []string{d.Resource}, terms)
	}
	key := reason.Condition.Key
	values, present := d.Context.Lookup(key)
	if present != symbolic.Maybe || symbolic.ContainsSymbol(key) {
		return suggestSymbolValues(in, append([]string{key}, reason.Condition.Values...), values, terms)
	}
	field, label := findClassField(d, key), permissions.FindPoolLabel(key)
	hasClassTags := d.Context.Values["aws:ResourceTag/"+launch.ClassTag] != nil
	switch lowerKey := strings.ToLower(key); {
	case d.DryRun && slices.ContainsFunc(d.UncertainKeys, func(uncertainKey string) bool { return strings.EqualFold(uncertainKey, key) }):
		return "No input can decide this: the value is allowed, but the dry run that validates a node class may omit " +
			`the key. If the node class shows "RunInstancesAuthCheckFailed", set the Helm value settings.disableDryRun ` +
			"(from " + karpenter.SkipDryRunSince + ")."
	case lowerKey == "aws:requestedregion" && symbolic.ContainsSymbol(in.Env.Region):
		return "Specify the region with --region."
	case strings.HasPrefix(lowerKey, "aws:principal") && (lowerKey == "aws:principalarn" || strings.Contains(lowerKey, "tag/")) && d.Call != "" &&
		in.Role.Tags == nil:
		return "Add the output of `aws iam get-account-authorization-details`, which has the role's ARN and tags."
	case d.Call == "": // A node sends the request, so no node class or node pool affects it.
	case label != "" && d.Pool == nil:
		return "Add the NodePool manifests, with those of their node classes."
	case label != "":
		return fmt.Sprintf("In node pool %s, add a requirement on %s whose values are known before deployment.", d.Pool.Name, label)
	case d.Class == nil && (field != "" || strings.Contains(lowerKey, "resourcetag/") && hasClassTags):
		return "Add the EC2NodeClass manifests."
	case lowerKey == "ec2:owner" || lowerKey == "ec2:public":
		return fmt.Sprintf("No input can decide this while node class %s selects an AMI or a snapshot without its owner; "+
			"select AMIs by alias, or by name and owner, or %s", d.Class.Name, reviewManually)
	case field != "" && !strings.HasSuffix(field, "Terms"):
		return fmt.Sprintf("Set %s in node class %s, to a value that is known before deployment.", field, d.Class.Name)
	}
	return fmt.Sprintf("No input can decide this, as AWS sets %s at request time; %s", key, reviewManually)
}

// suggestSymbolValues returns a fix that names the inputs which resolve the symbols in policyValues and requestValues.
func suggestSymbolValues(in *installation, policyValues, requestValues []string, terms *model.Terms) string {
	requestSymbols, policySymbols := symbolic.FindSymbols(strings.Join(requestValues, " ")), symbolic.FindSymbols(strings.Join(policyValues, " "))
	var inputs, unresolvable []string
	for _, symbol := range textfmt.Deduplicate(slices.Concat(policySymbols, requestSymbols)) {
		if slices.Contains(requestSymbols, symbol) && slices.Contains(policySymbols, symbol) {
			continue // A symbol equals itself.
		}
		if description := findInputForSymbol(in, symbol); description != "" {
			inputs = append(inputs, description)
		} else {
			unresolvable = append(unresolvable, symbol)
		}
	}
	if placeholders := findPlaceholders(strings.Join(policyValues, " ")); len(placeholders) > 0 {
		inputs = append(inputs, "the policy with "+textfmt.FormatList(placeholders)+" substituted")
	}
	switch {
	case len(inputs) > 0:
		return "Provide " + textfmt.FormatList(inputs) + "."
	case len(unresolvable) > 0:
		return fmt.Sprintf("No input can decide this, as %s is known only %s or at launch; %s", textfmt.FormatList(unresolvable), terms.AtDeployment, reviewManually)
	}
	return "No input can decide this; " + reviewManually
}

// findPlaceholders returns the ${...} expressions in value that are not IAM policy variables.
func findPlaceholders(value string) []string {
	var placeholders []string
	for _, rest := range strings.Split(value, "${")[1:] {
		if name, _, isClosed := strings.Cut(rest, "}"); isClosed && len(name) > 1 && !strings.Contains(name, ":") {
			placeholders = append(placeholders, "${"+name+"}")
		}
	}
	return placeholders
}

// findInputForSymbol describes the input that resolves symbol, or returns "".
func findInputForSymbol(in *installation, symbol string) string {
	label := symbolic.ParseLabel(symbol)
	switch {
	case symbol == partition.UnknownEnv.Region || symbol == partition.UnknownEnv.Partition || symbol == partition.UnknownEnv.URLSuffix:
		return "the region with --region"
	case symbol == partition.UnknownEnv.Account:
		return "the account with --account"
	case symbol == in.ClusterName:
		return "the cluster's name with --cluster"
	case label == "node-class" || label == "node-pool":
		return "the manifests of the node classes and node pools"
	case label == symbolic.AfterApply:
		return "a later plan, created after this one is applied"
	case label == "stack-name":
		return "the cdk.out directory, which has the stack's name"
	case strings.HasPrefix(label, "key-of-"):
		return "the template that defines the key's alias, or the key's ARN instead of the alias"
	case label == "path":
		return "an account snapshot, which has the role's path"
	case slices.ContainsFunc(in.Model.Stacks, func(stack *model.Stack) bool { return slices.Contains(stack.Parameters, label) }):
		return fmt.Sprintf("the parameter with --parameter %s=VALUE", label)
	case slices.ContainsFunc(in.Model.Inputs, func(file *model.Input) bool { return slices.Contains(file.Placeholders, label) }):
		return fmt.Sprintf("the file with %[1]s substituted, or --parameter %[1]s=VALUE", label)
	}
	return ""
}
