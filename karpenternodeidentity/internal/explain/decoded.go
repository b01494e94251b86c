package explain

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
)

// The fields of a decoded authorization message. It is not parsed as JSON, because it is often truncated or nested in a string.
var (
	deniedField    = regexp.MustCompile(`"allowed":\s*false`)
	explicitField  = regexp.MustCompile(`"explicitDeny":\s*true`)
	statementField = regexp.MustCompile(`"statementId":\s*"([^"]+)"`)
	conditionField = regexp.MustCompile(`"key":\s*"([^"]+)"`)
	actionField    = regexp.MustCompile(`"action":\s*"([^"]+)"`)
	resourceField  = regexp.MustCompile(`"resource":\s*"([^"]+)"`)
	matchedAction  = regexp.MustCompile(`"actions":\s*\{\s*"items":\s*\[\s*\{\s*"value":\s*"([^"]+)"`)
)

// readDecodedMessage records the denial in the output of `aws sts decode-authorization-message`, and reports whether there is one.
func (r *entryReader) readDecodedMessage() bool {
	denial := Denial{Explicit: explicitField.Match(r.text)}
	if !denial.Explicit && !deniedField.Match(r.text) {
		return false
	}
	// Exclude "context", which has the request's own condition keys. It comes last unless the keys are sorted.
	_, matched, _ := bytes.Cut(r.text, []byte(`"matchedStatements"`))
	matched, _, _ = bytes.Cut(matched, []byte(`"context"`))

	actions := slices.Concat(findFieldValues(actionField, r.text), findFieldValues(matchedAction, matched), []string{"ec2:RunInstances"})
	denial.Action = loadPatternTable().normalizeAction(actions[0])
	// EC2 sometimes reports the API operation, without a service prefix, instead of the IAM action.
	denial.IsAPIOnly = !strings.Contains(actions[0], ":") || len(actions) == 1
	if resources := findFieldValues(resourceField, r.text); len(resources) > 0 {
		denial.Resource = resources[0]
	}
	if strings.Contains(denial.Resource, ":role/") {
		denial.Action, denial.IsAPIOnly = "iam:PassRole", false
	}
	if denial.Explicit {
		denial.Statement = strings.Join(findFieldValues(statementField, matched), ", ")
		denial.Conditions = strings.Join(findFieldValues(conditionField, matched), ", ")
	}
	marker := r.byKind[decodedMessage][0]
	r.readCaller(&denial, marker.start)
	r.recordDenial(denial, marker)
	return true
}

// findFieldValues returns the distinct values among the first maxMatches matches of field.
func findFieldValues(field *regexp.Regexp, text []byte) []string {
	const maxMatches, maxValueLength = 10, 600
	var found []string
	for _, submatch := range field.FindAllSubmatch(text, maxMatches) {
		if value := string(submatch[1]); len(value) <= maxValueLength && !slices.Contains(found, value) {
			found = append(found, value)
		}
	}
	return found
}
