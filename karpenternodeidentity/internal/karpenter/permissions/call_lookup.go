package permissions

import (
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
)

// FindCallIDs returns the IDs of the calls that include action.
func FindCallIDs(action string) []CallID {
	var ids []CallID
	for _, c := range calls {
		if slices.Contains(c.actions, action) {
			ids = append(ids, c.id)
		}
	}
	return ids
}

// FindCallIDsForOperation returns the IDs of the calls that AWS authorizes when the controller invokes the API operation of action.
func FindCallIDsForOperation(action string) []CallID {
	switch action {
	case "ec2:CreateFleet":
		return slices.Concat(runCalls, fleetCalls)
	case "ec2:RunInstances":
		return runCalls
	case "ec2:CreateLaunchTemplate":
		return templateCalls
	case "iam:AddRoleToInstanceProfile":
		return slices.Concat(passRoleCalls, FindCallIDs(action))
	case "iam:CreateInstanceProfile":
		return append(FindCallIDs(action), "tag-profile")
	}
	return FindCallIDs(action)
}

// FindMatchingCalls returns the calls with action whose resource patterns best match resource, which may be empty.
func FindMatchingCalls(action, resource string) []Call {
	var found []Call
	bestScore := 0
	for i, entry := range ListCalls() {
		if !slices.Contains(entry.Actions, action) {
			continue
		}
		score := scoreResourceMatch(calls[i].resources, resource)
		if score > bestScore {
			found, bestScore = nil, score
		}
		if score == bestScore {
			entry.Since = calls[i].findFirstRelease()
			found = append(found, entry)
		}
	}
	return found
}

// findFirstRelease returns the first minor release that sends the call in any configuration.
func (c call) findFirstRelease() int {
	for minor := c.since; minor <= karpenter.NewestMinor; minor++ {
		if c.unless == nil || !c.unless(Scenario{Version: karpenter.Version{Minor: minor}, RoleMode: true}) {
			return minor
		}
	}
	return c.since
}

// scoreResourceMatch returns 1 if a pattern has the resource's type, 2 if both also agree on whether the resource exists yet, and
// otherwise 0.
func scoreResourceMatch(patterns []string, resource string) int {
	bestScore := 0
	for _, pattern := range patterns {
		if resourceType := ParseResourceType(resource); resourceType == "" || resourceType != ParseResourceType(pattern) {
			continue
		}
		bestScore = max(bestScore, 1)
		if strings.HasSuffix(pattern, "/*") == strings.HasSuffix(resource, "/*") {
			bestScore = 2
		}
	}
	return bestScore
}

// ParseResourceType returns the resource type in arn, such as "launch-template", or "".
func ParseResourceType(arn string) string {
	before, _, ok := strings.Cut(arn, "/")
	if !ok || !strings.HasPrefix(arn, "arn:") {
		return ""
	}
	return before[strings.LastIndexByte(before, ':')+1:]
}

// NewSettingsWithAllFeatures returns the settings of the newest release with every feature that adds statements.
func NewSettingsWithAllFeatures(environment ClusterEnvironment) Settings {
	return Settings{ClusterEnvironment: environment, Version: karpenter.Version{Minor: karpenter.NewestMinor}, Features: AllFeatures.MergePermissions(nil)}
}

// A Grant is a statement of the controller's policy, reduced to one action.
type Grant struct {
	// Reason and When are copied from the [Statement].
	Reason, When string
	Document     document.Object
}

// FindGrants returns the statements of the newest release that allow action on resource, which may be empty. A value that the user must
// supply is a placeholder in angle brackets.
func FindGrants(action, resource string, environment ClusterEnvironment) []Grant {
	resourceOr := func(placeholder string) string {
		if strings.HasPrefix(resource, "arn:") {
			return resource
		}
		return placeholder
	}
	if action == "iam:PassRole" {
		statement := environment.BuildPassRoleStatement([]string{resourceOr("<node role ARN>")})
		statement.Sid = ""
		return []Grant{{Reason: statement.Reason, Document: statement.Object()}}
	}
	settings := NewSettingsWithAllFeatures(environment)
	settings.Queue = resourceOr("<queue ARN>")
	settings.QueueKey = resourceOr("<key ARN>")
	settings.EBSKeys = []string{settings.QueueKey}
	isCustomParameter := ParseResourceType(resource) == "parameter" && !strings.Contains(resource, "parameter/aws/service/")
	if isCustomParameter {
		settings.AMIParameters = []string{resource}
	}
	var grants []Grant
	bestScore := 0
	for _, policy := range Policies {
		for _, item := range document.GetList(settings.BuildDocument(policy), "Statement") {
			statement := document.GetObject(item)
			index := slices.IndexFunc(Statements, func(candidate Statement) bool { return candidate.Sid == statement["Sid"] })
			if index < 0 || !slices.Contains(Statements[index].Actions, action) {
				continue
			}
			score := min(1, scoreResourceMatch(document.GetStrings(statement, "Resource"), resource))
			if isCustomParameter && statement["Resource"] == resource {
				score++
			}
			if score > bestScore {
				grants, bestScore = nil, score
			}
			// A launch also tags volumes, and that denial does not require the statement of an opt-in feature.
			isRedundant := len(grants) > 0 && action == "ec2:CreateTags" && Statements[index].When.Feature != nil
			if score == bestScore && !isRedundant {
				statement["Action"] = action
				delete(statement, "Sid") // The user's policy may already contain this Sid.
				grants = append(grants, Grant{Reason: Statements[index].Reason, When: Statements[index].When.Text, Document: statement})
			}
		}
	}
	return grants
}
