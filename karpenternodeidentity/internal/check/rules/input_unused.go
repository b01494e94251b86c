package rules

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

var inputUnused = inputRule{
	ID: "input-unused", Severity: report.Warning,
	Summary: "A policy, an SCP or a node class in the input was not used.",
	Description: "The permissions that it allows, denies or requires were not checked. The usual cause is a mistyped ARN after `--policy`, or several " +
		"controllers of which none was selected. The report also lists how each other file and flag was used.",
	Run: checkUnusedInput,
}

func checkUnusedInput(pass *report.Pass, input *AuditInput) {
	usage := newFileUsage(input)
	byDirectory := map[string][]*model.Input{}
	for _, file := range input.Model.Inputs {
		if file.Directory != "" {
			byDirectory[file.Directory] = append(byDirectory[file.Directory], file)
		} else {
			reportFileUsage(pass, usage, file)
		}
		if len(file.Placeholders) > 0 && usage.isUsed(file) {
			pass.Skipf("Values that depend on the unresolved placeholders of %s: %s. Set each with --parameter NAME=VALUE.",
				file.Name, strings.Join(file.Placeholders, ", "))
		}
	}
	for _, directory := range document.SortedKeys(byDirectory) {
		reportDirectoryUsage(pass, usage, directory, byDirectory[directory])
	}
	checkPoliciesInDirectories(pass, usage)
	reportUnassignedObjects(pass, input)
	reportFlagUsage(pass, input)
}

// fileUsage records how the input files were used. Its maps are keyed by file name.
type fileUsage struct {
	model *model.Model
	used  map[string]bool
	// isPolicy is set for standalone policy documents.
	isPolicy map[string]bool
	// objectNames lists the Kubernetes objects in each manifest.
	objectNames map[string][]string
	// formatPolicyARNFix returns the fix for a --policy flag whose ARN matches no policy.
	formatPolicyARNFix func() string
}

func newFileUsage(input *AuditInput) *fileUsage {
	usage := &fileUsage{
		model: input.Model, used: input.CollectUsedFiles(input.Model), isPolicy: map[string]bool{}, objectNames: map[string][]string{},
		formatPolicyARNFix: sync.OnceValue(func() string { return formatPolicyARNFix(input.Installations) }),
	}
	for _, policy := range input.Model.Policies {
		if policy.ARN == "" {
			usage.isPolicy[policy.File] = true
		}
	}
	for _, object := range input.Model.Objects {
		if !object.Complete {
			usage.objectNames[object.File] = append(usage.objectNames[object.File], object.DisplayName)
		}
	}
	return usage
}

func (u *fileUsage) isUsed(file *model.Input) bool {
	if file.Flag == "--policy" { // One file may be passed for several ARNs.
		return u.used[file.Name] && u.model.UsedPolicyOverrides[file.ARN]
	}
	return len(file.Formats) > 0 && (u.used[file.Name] || slices.ContainsFunc(file.Files, func(name string) bool { return u.used[name] }))
}

func reportFileUsage(pass *report.Pass, usage *fileUsage, file *model.Input) {
	source := model.Source{File: file.Name}
	switch isUsed, isPolicy := usage.isUsed(file), usage.isPolicy[file.Name]; {
	case file.Flag == "--scp" && isUsed:
		pass.Checkedf("%s: applied as a service control policy.", file.Name)
	case file.Flag == "--scp":
		pass.Report(report.Finding{
			Source: source, Variant: file.Flag,
			Message: "This service control policy was not used, because it applies to no controller in the input.",
			Fix:     "Add the stack that defines the controller, or remove the policy from the input.",
		})
	case file.Flag == "--policy" && isUsed:
		pass.Checkedf("%s: used as the policy %s.", file.Name, file.ARN)
	case file.Flag == "--policy":
		pass.Report(report.Finding{
			Source: source, Variant: file.ARN, Fix: usage.formatPolicyARNFix(),
			Message: fmt.Sprintf("The document for %s was not used: no controller or node role has that policy or permissions boundary.", file.ARN),
		})
	case isPolicy && isUsed:
		pass.Checkedf("%s: counted as a policy of the controller.", file.Name)
	case isPolicy:
		reportUnusedPolicy(pass, file.Name)
	case slices.Contains(usage.model.SupersededFiles, file.Name):
		pass.Skipf("%s: not used, as the input has a plan for the same resources.", file.Name)
	case isUsed:
		pass.Checkedf("%s: read as %s.", file.Name, textfmt.FormatList(file.Formats))
	default:
		objects := ""
		if names := usage.objectNames[file.Name]; len(names) > 0 {
			objects = " (it has " + textfmt.FormatList(names) + ")"
		}
		pass.Skipf("%s: read as %s, but nothing in it relates to the controller or its nodes%s.", file.Name, textfmt.FormatList(file.Formats), objects)
	}
}

// checkPoliciesInDirectories reports the unused standalone policies in directories that may affect the controller.
func checkPoliciesInDirectories(pass *report.Pass, usage *fileUsage) {
	hasUsedPolicy := map[string]bool{}
	for name := range usage.isPolicy {
		hasUsedPolicy[filepath.Dir(name)] = hasUsedPolicy[filepath.Dir(name)] || usage.used[name]
	}
	for _, policy := range usage.model.Policies {
		mayExtendSibling := hasUsedPolicy[filepath.Dir(policy.File)] && hasOnlyControllerActions(policy)
		if policy.FromDirectory && policy.ARN == "" && !usage.used[policy.File] && (mayAffectController(policy) || mayExtendSibling) {
			reportUnusedPolicy(pass, policy.File)
		}
	}
}

func reportUnusedPolicy(pass *report.Pass, fileName string) {
	pass.Report(report.Finding{
		Source:  model.Source{File: fileName},
		Message: "This policy was not used, because the role to which it is attached is unknown.",
		Fix: "Pass it with --scp FILE or --policy ARN=FILE or, if it is a controller policy, " +
			"pass the file as an argument with one --controller-role.",
	})
}

// mayAffectController reports whether policy may be a guardrail or a controller policy.
func mayAffectController(policy *model.Policy) bool {
	return policy.AllowsExplicitly("ec2:CreateFleet") || slices.ContainsFunc(policy.Statements, func(s iam.Statement) bool {
		return s.Deny && (s.Actions.Not || slices.ContainsFunc(s.Actions.Values, matchesControllerAction))
	})
}

func hasOnlyControllerActions(policy *model.Policy) bool {
	isUnrelated := func(action string) bool { return action == "*" || !matchesControllerAction(action) }
	return !slices.ContainsFunc(policy.Statements, func(s iam.Statement) bool { return slices.ContainsFunc(s.Actions.Values, isUnrelated) })
}

func matchesControllerAction(pattern string) bool {
	return slices.ContainsFunc(permissions.ListControllerActions(), func(action string) bool {
		return symbolic.Match(pattern, strings.ToLower(action)) != symbolic.No
	})
}

func formatPolicyARNFix(installations []*discovery.Installation) string {
	var arns []string
	for _, in := range installations {
		for _, role := range in.Roles() {
			for _, policy := range append(slices.Clone(role.Managed), role.Boundary) {
				if policy != nil && policy.Body == nil && !policy.IsAWSManaged() {
					arns = append(arns, policy.ARN)
				}
			}
		}
	}
	if len(arns) == 0 {
		return "Correct the ARN, or remove the policy from the input."
	}
	return "Correct the ARN. The input lacks the documents of " + textfmt.FormatList(arns) + "."
}

func reportDirectoryUsage(pass *report.Pass, usage *fileUsage, directory string, files []*model.Input) {
	var usedNames, unusedNames []string
	for _, file := range files {
		name, err := filepath.Rel(directory, file.Name)
		if err != nil {
			name = file.Name
		}
		if usage.isUsed(file) {
			usedNames = append(usedNames, name)
		} else {
			unusedNames = append(unusedNames, name)
		}
	}
	if len(usedNames) > 0 {
		pass.Checkedf("%s: used %d of its %d files: %s.", directory, len(usedNames), len(files), strings.Join(usedNames, ", "))
	}
	if len(unusedNames) > 0 {
		pass.Skipf("%s: %d of its %d files, in which nothing relates to the controller or its nodes: %s.",
			directory, len(unusedNames), len(files), textfmt.FormatList(unusedNames))
	}
}

// reportUnassignedObjects reports the node classes, node pools and roles that belong to no checked installation.
func reportUnassignedObjects(pass *report.Pass, input *AuditInput) {
	isControllerSelected := input.Flags.ConstructsOnly || input.Flags.Cluster != "" || input.Flags.ControllerRole != ""
	for _, class := range input.UnassignedClasses {
		if isControllerSelected || class.Complete {
			pass.Skipf("Node class %s: its controller is ambiguous; select one with --cluster.", class.Name)
			continue
		}
		pass.Report(report.Finding{
			Source:  class.Source,
			Message: fmt.Sprintf("The IAM permissions for node class %s were not checked, because its controller is ambiguous.", class.Name),
			Fix:     "Select the controller with --cluster or --controller-role.",
		})
	}
	classNames := map[string]bool{}
	for _, class := range input.Model.Classes {
		classNames[class.Name] = true
	}
	for _, pool := range input.Model.Pools {
		if !classNames[pool.Class] {
			reportClassNotInInput(pass, pool)
		}
	}
	for _, role := range input.ExcludedRoles {
		pass.Skipf("%s, which appears to belong to another controller; to check it, set --controller-role.", textfmt.Capitalize(role.String()))
	}
}

// reportFlagUsage covers the flags that [reportSettingOrigins] does not.
func reportFlagUsage(pass *report.Pass, input *AuditInput) {
	if region := input.Model.Overrides.Region; region != "" {
		pass.Checkedf("--region: the stacks and the controller were assumed to be in %s.", region)
	}
	if account := input.Model.Overrides.Account; account != "" {
		pass.Checkedf("--account: the stacks and the controller were assumed to be in account %s.", account)
	}
	if role := input.Flags.ControllerRole; role != "" {
		pass.Checkedf("--controller-role: %s was checked as the controller's role.", role)
	}
	for _, role := range input.Flags.NodeRoles {
		pass.Checkedf("--node-role: %s was checked as a node role.", strings.TrimSpace(role))
	}
	for _, name := range input.Model.Parameters {
		pass.Checkedf("--parameter: %s was applied to every template parameter and placeholder of that name.", name)
	}
}
