package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
)

func diagnoseDenial(occurrence Occurrence, cluster string) *Diagnosis {
	denial := occurrence.Denial
	d := &Diagnosis{Occurrence: occurrence, Rule: DeniedRule, Summary: denial.describe(), Action: denial.Action}
	resource := denial.Resource
	if denial.InRootVolumeTask && denial.Action == "ec2:CreateTags" { // One statement covers the tags of the task and its volume; launches use another.
		resource = strings.Replace(resource, ":volume/", ":replace-root-volume-task/", 1)
	}
	calls := permissions.FindMatchingCalls(denial.Action, resource)
	program, isNodeAction := findNodeProgram(denial)
	switch {
	case denial.IsCloudFormation:
		d.Summary += " The caller is CloudFormation, so the deployment fails."
		d.Causes = []Cause{{
			Text: "The role that deploys the stack is not allowed to create this resource.",
			Fix:  fmt.Sprintf("Allow %s for %s, in the policy type that the error message specifies.", denial.Action, denial.describeRole()),
		}}
		return d
	case isNodeAction:
		d.Summary += fmt.Sprintf(" %s calls this action.", program.Program)
		d.Causes = denial.selectCauses(Cause{
			Text: "The node role, or the role of that program's service account, lacks the permission.",
			Fix:  fmt.Sprintf("Attach %s to %s.", program.Policy, denial.describeRole()), Rules: []string{"node-role-permissions"},
		})
		return d
	case denial.IsOtherCaller && !denial.IsInstanceSession:
		d.IsWarning = true
		d.Summary += " The caller is a person or another program, so this denial is unrelated to Karpenter."
		d.Causes = []Cause{{
			Text: "The request did not come from the controller.",
			Fix:  "Karpenter needs no change. To diagnose the controller, run explain on its log, or on the CloudTrail events of its role.",
		}}
		return d
	case len(calls) == 0:
		d.IsWarning = true
		d.Summary += fmt.Sprintf(" This is not a known request of Karpenter 1.0 to 1.%d.", karpenter.NewestMinor)
		d.Causes = denial.selectCauses(Cause{
			Text: "The caller is another program, or another Karpenter version.",
			Fix:  fmt.Sprintf("If the caller needs it, allow %s for %s.", denial.Action, denial.describeRole()),
		})
		return d
	}

	grants := permissions.FindGrants(denial.Action, resource, inferEnvironment(denial.Resource, cluster))
	d.Summary += " " + describePurpose(denial.Action, calls, grants)
	d.Effect = calls[0].Effect.Symptom
	d.IsWarning = !slices.ContainsFunc(calls, func(call permissions.Call) bool { return call.Effect.Blocks })
	d.Causes = denial.selectCauses(newMissingGrantCause(denial, grants))
	for _, call := range calls {
		d.Calls = append(d.Calls, call.ID)
	}
	if denial.IsAPIOnly {
		d.addDependentActions()
	}
	if denial.IsAutoMode {
		d.Summary, d.Effect = denial.describe()+" EKS Auto Mode calls this action with the cluster role.", ""
		d.Causes = denial.selectCauses(autoModeTagsDenied)
	}
	if denial.IsInstanceSession {
		d.Causes = []Cause{usesNodeRole}
		d.IsWarning = false
	}
	if slices.Contains(nodeBootstrap.Actions, denial.Action) && denial.IsInstanceSession {
		d.Causes = slices.Insert(d.Causes, 0, Cause{
			Text: fmt.Sprintf("If this is from a node: %s also calls this action, and the node role lacks it.",
				nodeBootstrap.Program),
			Fix:   fmt.Sprintf("Attach %s to %s.", nodeBootstrap.Policy, denial.describeRole()),
			Rules: []string{"node-role-permissions"},
		})
	}
	return d
}

// addDependentActions adds the other actions that AWS authorizes for the API operation.
func (d *Diagnosis) addDependentActions() {
	d.Calls = permissions.FindCallIDsForOperation(d.Action)
	var others []string
	for _, call := range permissions.ListCalls() {
		for _, action := range call.Actions {
			if slices.Contains(d.Calls, call.ID) && !slices.Contains(call.Actions, d.Action) && !slices.Contains(others, action) {
				others = append(others, action)
			}
		}
	}
	if len(others) > 0 {
		d.Summary += fmt.Sprintf(" That API call also requires %s, and the error does not specify which action was denied.",
			strings.Join(others, ", "))
	}
	if d.Denial.Explicit {
		return
	}
	if slices.Contains(others, "iam:PassRole") && d.Denial.Resource == "" {
		d.Causes = slices.Insert(d.Causes, 0, passRoleDenied)
	}
	if d.Denial.Encoded {
		d.Causes = slices.Clone(d.Causes)
		d.Causes[0].Command = decodeCommand
	}
}

func findNodeProgram(denial *Denial) (nodeProgram, bool) {
	service, _, _ := strings.Cut(denial.Action, ":")
	for _, program := range nodePrograms {
		if slices.Contains(program.Actions, denial.Action) || slices.Contains(program.Actions, service+":") {
			return program, true
		}
	}
	return nodeProgram{}, false
}

func (d *Denial) describeRole() string {
	if d.Caller == "" {
		return "the caller's role"
	}
	return "role " + d.Caller
}

// describe summarizes the AWS error message.
func (d *Denial) describe() string {
	text := "AWS denied " + d.Action
	if d.Resource != "" {
		text += " on " + d.Resource
	}
	if d.Caller != "" {
		text += " to role " + d.Caller
	}
	layer := d.Layer
	if layer == SCPLayer {
		layer += " (SCP)"
	}
	switch {
	case d.Statement != "":
		text += ": the Deny statement " + d.Statement + " matched"
	case d.Explicit && layer != "":
		text += ": a Deny in " + prependArticle(layer) + " matched"
	case d.Explicit:
		text += ": a Deny matched"
	case layer != "":
		text += ": no " + layer + " allows it"
	}
	if d.Policy != "" {
		text += ", in " + d.Policy
	}
	if d.Conditions != "" {
		text += ", with a condition on " + d.Conditions
	}
	return text + "."
}

func prependArticle(noun string) string {
	if strings.ContainsAny(noun[:1], "aeiou") {
		return "an " + noun
	}
	return "a " + noun
}

// describePurpose describes why Karpenter calls action, and since which version.
func describePurpose(action string, calls []permissions.Call, grants []permissions.Grant) string {
	since := calls[0].Since
	var features []string
	always := false
	for _, call := range calls {
		since = min(since, call.Since)
		always = always || call.Purpose == permissions.Always
		if !slices.Contains(features, string(call.Purpose)) {
			features = append(features, string(call.Purpose))
		}
	}
	for _, call := range permissions.FindMatchingCalls(action, "") {
		if always && call.Purpose == permissions.Always {
			since = min(since, call.Since)
		}
	}
	text := fmt.Sprintf("Karpenter calls this action since 1.%d", since)
	if !always {
		text += ", for " + strings.Join(features, " or ")
	}
	if len(grants) == 0 {
		return text + "."
	}
	return text + ". " + grants[0].Reason
}

// inferEnvironment reads the partition, region and account from the ARN resource, and uses placeholders for missing values.
func inferEnvironment(resource, cluster string) permissions.ClusterEnvironment {
	parts := make([]string, 6)
	if strings.HasPrefix(resource, "arn:") {
		copy(parts, strings.SplitN(resource, ":", len(parts)))
	}
	return permissions.ClusterEnvironment{
		Partition: cmp.Or(parts[1], "aws"), Region: cmp.Or(parts[3], "<region>"), Account: cmp.Or(parts[4], "<account>"),
		Cluster: cmp.Or(cluster, "<cluster>"),
	}
}

// newMissingGrantCause returns the cause in which the role's identity policies lack the statement.
func newMissingGrantCause(denial *Denial, grants []permissions.Grant) Cause {
	cause := Cause{
		Text: "The role's policies lack the action, or have it with another resource or a condition that does not match.",
		Fix:  fmt.Sprintf("Allow %s for %s.", denial.Action, denial.describeRole()), Settings: findRelatedSettings(denial.Action),
	}
	if len(grants) == 0 {
		return cause
	}
	var statements []string
	for _, grant := range grants {
		statements = append(statements, document.EncodeJSON(grant.Document))
	}
	cause.Fix = fmt.Sprintf("Add to %s: %s", denial.describeRole(), strings.Join(statements, " and "))
	if when := grants[0].When; strings.HasPrefix(when, "`") {
		cause.Fix = fmt.Sprintf("Set %s on the controller identity, or a%s", strings.Trim(when, "`"), cause.Fix[1:])
	}
	if denial.Action == "iam:PassRole" {
		cause.Text = "The controller's iam:PassRole statement omits the node class's role, omits its IAM path, or has a different iam:PassedToService."
		cause.Rules = nil
	}
	return cause
}

// selectCauses returns the possible causes for d.Layer. The cause missingAllow applies if the identity policies lack an Allow.
func (d *Denial) selectCauses(missingAllow Cause) []Cause {
	boundary := Cause{
		Text:    "The role's permissions boundary does not allow the request, regardless of the role's policies.",
		Command: fmt.Sprintf("aws iam get-role --role-name %s --query Role.PermissionsBoundary", d.formatCallerForShell()),
		Fix:     fmt.Sprintf("Ask the boundary's owner to allow %s. To print the required statements, run: karpenter-identity policy --boundary", d.Action),
	}
	scp := Cause{
		Text:    "A service control policy (SCP) denies the request, so no change to the role can help.",
		Command: "aws organizations list-policies-for-target --filter SERVICE_CONTROL_POLICY --target-id ACCOUNT",
		Fix: "Set what the SCP requires in the node class, such as a tag or encryption, or exempt the role. To find the statement, " +
			"run explain with the templates and --scp.",
	}
	identityDeny := Cause{
		Text:    "An identity-based policy of the role has the Deny.",
		Command: "aws iam get-account-authorization-details", Fix: "Remove that Deny, or narrow it.",
	}
	resource := Cause{
		Text: "The KMS key policy or SQS queue policy does not allow the role.",
		Fix:  fmt.Sprintf("Allow %s for %s in that policy, and remove any matching Deny.", d.Action, d.describeRole()),
	}
	if d.Explicit {
		boundary.Fix = fmt.Sprintf("Ask the boundary's owner to narrow its Deny of %s.", d.Action)
	}
	if d.Conditions != "" {
		scp.Fix = fmt.Sprintf("Make the request meet the condition on %s; set tags in the node class's spec.tags. Or exempt the role from the SCP.", d.Conditions)
	}
	switch {
	case d.Layer == IdentityLayer && d.Explicit:
		return []Cause{identityDeny}
	case d.Layer == IdentityLayer:
		return []Cause{missingAllow}
	case d.Layer == BoundaryLayer:
		return []Cause{boundary}
	case d.Layer == SCPLayer:
		return []Cause{scp}
	case d.Layer == ResourceLayer:
		return []Cause{resource}
	case d.Layer != "":
		return []Cause{{
			Text: fmt.Sprintf("The %s blocks the request, regardless of the role's identity-based policies.", d.Layer),
			Fix:  fmt.Sprintf("Ask that policy's owner to allow %s.", d.Action),
		}}
	case d.Explicit:
		scp.Text = "The Deny is in a service control policy (SCP)."
		return []Cause{scp, boundary, identityDeny}
	case strings.HasPrefix(d.Action, "kms:"):
		return []Cause{missingAllow, resource, boundary}
	}
	scp.Text = "A service control policy (SCP) does not allow it."
	return []Cause{missingAllow, boundary, scp}
}

// formatCallerForShell returns the role name, or "ROLE" if it is unknown or unsafe in a shell command.
func (d *Denial) formatCallerForShell() string {
	valid := func(r rune) bool { return r < 128 && isAlphanumeric(byte(r)) || strings.ContainsRune("_+=,.@-", r) }
	if d.Caller == "" || strings.ContainsFunc(d.Caller, func(r rune) bool { return !valid(r) }) {
		return "ROLE"
	}
	return d.Caller
}
