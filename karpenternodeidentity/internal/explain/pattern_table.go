package explain

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
)

// A patternKind classifies what a pattern indicates about an entry.
type patternKind int

const (
	failurePattern patternKind = iota
	requiredPattern
	excludedPattern
	operationHintPattern
	denialCode
	expectedError
	nodeJoined

	// The parts of an AWS access denied message.
	denialVerb
	resourceClause
	implicitDenyClause
	explicitDenyClause
	assumedRole

	// Fields whose value is the next word.
	serviceField
	operationField
	operationError
	decodedMessage
	versionField

	// Markers that are common to the log formats.
	infoLevel
	errorLevel
	errorWord
	errorField
	messageField
	cloudTrailEvent
	knownFormat

	patternKindCount
)

// formatPatterns contains the patterns of log formats and of AWS error syntax. The patterns of specific errors are in ListFailures.
var formatPatterns = map[patternKind][]string{
	denialVerb:         {"not authorized to perform"},
	resourceClause:     {"on resource"},
	implicitDenyClause: {"because no"},
	explicitDenyClause: {"with an explicit deny"},
	assumedRole:        {"assumed-role/"},

	serviceField:   {"aws-service-name", "eventSource"},
	operationField: {"aws-operation-name", "eventName", "when calling the"},
	operationError: {"operation error"},
	decodedMessage: {"explicitDeny"},
	versionField:   {"discovered karpenter version"},

	infoLevel:       {"level info", "level debug"},
	errorLevel:      {"level error", "level fatal", "level panic", "level dpanic"},
	errorWord:       {"error", "errors", "failed", "fatal", "panic", "denied", "forbidden", "unauthorized", "exception", "errorCode"},
	errorField:      {"error", "err", "errorMessage"},
	messageField:    {"message", "msg", "reason"},
	cloudTrailEvent: {"eventVersion"},
	knownFormat: {
		"level warn", "lastTransitionTime", "Status condition transitioned", "LAST SEEN TYPE REASON", "READY AGE",
		"kubelet", "nodeadm", "involvedObject", "Events: []", "Records: []",
		"CREATE_COMPLETE", "UPDATE_COMPLETE", "DELETE_COMPLETE", "Deployment time:", "Apply complete!", "STATUS: deployed",
	},
}

// A patternInfo is the kind of a pattern, with its index in failures or operationHints.
type patternInfo struct {
	kind  patternKind
	index int
}

// A patternTable contains every pattern, and the matcher that finds them.
type patternTable struct {
	matcher  *matcher
	infos    []patternInfo // Indexed by pattern.
	failures []Failure
	// actions maps an action, its lower-case form, and its lower-case name without the service prefix, to its canonical form.
	actions map[string]string
}

var loadPatternTable = sync.OnceValue(func() *patternTable {
	t := &patternTable{failures: ListFailures(), actions: map[string]string{}}
	var patterns []string
	add := func(kind patternKind, index int, texts []string) {
		patterns = append(patterns, texts...)
		t.infos = append(t.infos, slices.Repeat([]patternInfo{{kind, index}}, len(texts))...)
	}
	for i, failure := range t.failures {
		add(failurePattern, i, failure.Patterns)
		add(requiredPattern, i, failure.With)
		add(excludedPattern, i, failure.Without)
	}
	for i, operationHint := range operationHints {
		add(operationHintPattern, i, operationHint.Patterns)
	}
	add(denialCode, 0, denialCodes)
	add(expectedError, 0, expectedErrors)
	add(nodeJoined, 0, nodeJoinPatterns)
	for kind := range patternKindCount {
		add(kind, 0, formatPatterns[kind])
	}
	t.matcher = newMatcher(patterns)

	addActions := func(actions []string) {
		for _, action := range actions {
			_, name, _ := strings.Cut(action, ":")
			if name != "" {
				t.actions[action] = action
				t.actions[strings.ToLower(action)] = action
				t.actions[strings.ToLower(name)] = action
			}
		}
	}
	for _, program := range nodePrograms {
		addActions(program.Actions)
	}
	for _, call := range permissions.ListCalls() {
		addActions(call.Actions)
	}
	return t
})

// lookupAction returns the canonical form of action, or "". SQS reports its actions in lower case.
func (t *patternTable) lookupAction(action string) string {
	if known, ok := t.actions[action]; ok {
		return known
	}
	return t.actions[strings.ToLower(action)]
}

// normalizeAction is [patternTable.lookupAction], but returns an unknown action unchanged.
func (t *patternTable) normalizeAction(action string) string {
	return cmp.Or(t.lookupAction(action), action)
}

// isActionPrefix reports whether text is a prefix of a known action.
func (t *patternTable) isActionPrefix(text string) bool {
	text = strings.ToLower(text)
	for action := range t.actions {
		if strings.HasPrefix(action, text) {
			return true
		}
	}
	return false
}
