package explain

import (
	"bytes"
	"regexp"
	"slices"
	"sort"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
)

// Denial is a request that AWS denied. A field is empty if the entry does not contain it.
type Denial struct {
	Action, Resource string
	// IsAPIOnly is true if Action is only the API operation that was called. AWS may have denied another action that the operation requires.
	IsAPIOnly bool
	// Caller is the role name. IsInstanceSession is true if the role session name is an EC2 instance id.
	Caller            string
	IsInstanceSession bool
	// IsOtherCaller is true if the caller is a person, or a program other than Karpenter.
	IsOtherCaller bool
	// IsCloudFormation is true if the caller is CloudFormation, and IsAutoMode if it is EKS with the cluster role.
	IsCloudFormation, IsAutoMode bool
	// InRootVolumeTask is true if the API operation is CreateReplaceRootVolumeTask.
	InRootVolumeTask bool

	// Layer is the policy type in the AWS error message, such as "service control policy".
	Layer string
	// Explicit is set when a Deny matched. Policy is its ARN, Statement its Sid, and Conditions its condition keys.
	Explicit                      bool
	Policy, Statement, Conditions string
	// Encoded is true if the details are in an encoded authorization message.
	Encoded bool
}

// The most common policy types in AWS error messages.
const (
	IdentityLayer = "identity-based policy"
	BoundaryLayer = "permissions boundary"
	SCPLayer      = "service control policy"
	ResourceLayer = "resource-based policy"
	EndpointLayer = "VPC endpoint policy"
	SessionLayer  = "session policy"
)

// The maximum distances in bytes between the parts of a denial message, including line wrapping and terminal borders.
const (
	maxActionDistance = 300
	maxNameDistance   = 600
)

// readDenialMessages records each "User: ... is not authorized to perform: ..." in the entry.
func (r *entryReader) readDenialMessages() {
	verbs := r.byKind[denialVerb]
	for i, verb := range verbs {
		end := len(r.text)
		if i+1 < len(verbs) {
			end = verbs[i+1].start
		}
		denial, ok := r.parseDenialMessage(verb, end)
		// STS denials concern trust policies, not permissions, and have their own entries in credentialFailures.
		isTrustDenial := strings.HasPrefix(denial.Action, "sts:Assume") || denial.Action == "sts:TagSession"
		if ok && !isTrustDenial {
			r.recordDenial(denial, verb)
		}
	}
}

func (r *entryReader) recordDenial(denial Denial, position match) {
	denial.IsOtherCaller = r.hasOtherCaller()
	denial.IsCloudFormation = bytes.Contains(r.text, []byte("/AWSCloudFormation "))
	denial.IsAutoMode = eksUserAgent.Match(r.text)
	denial.InRootVolumeTask = bytes.Contains(r.text, []byte("CreateReplaceRootVolumeTask"))

	// Duplicates differ in resource ids and in truncation. The name of a role or key remains significant.
	normalized := denial
	normalized.Encoded = false
	if kind := permissions.ParseResourceType(denial.Resource); kind != "role" && kind != "key" {
		normalized.Resource = kind
		if kind == "" {
			normalized.Resource = buildFingerprint([]byte(denial.Resource))
		}
	}
	if occurrence := r.recordFailure(occurrenceKey{denial: normalized}, position); occurrence != nil {
		occurrence.Denial = new(denial)
	}
}

// parseDenialMessage parses the denial message that contains verb and ends before the offset end.
func (r *entryReader) parseDenialMessage(verb match, end int) (denial Denial, ok bool) {
	limit := min(end, verb.end+maxActionDistance+maxNameDistance)
	clause, hasClause := r.findFirstMatch(resourceClause, verb.end, min(limit, verb.end+maxActionDistance))
	reason, hasReason := r.findFirstMatch(implicitDenyClause, verb.end, limit)
	if explicit, ok := r.findFirstMatch(explicitDenyClause, verb.end, limit); ok && (!hasReason || explicit.start < reason.start) {
		reason, hasReason, denial.Explicit = explicit, true, true
	}

	actionEnd := min(limit, verb.end+maxActionDistance)
	if hasReason {
		actionEnd = min(actionEnd, reason.start)
	}
	if hasClause {
		actionEnd = min(actionEnd, clause.start)
	}
	denial.Action = parseAction(r.text[verb.end:actionEnd])
	if denial.Action == "" {
		return denial, false
	}
	switch {
	case hasClause && hasReason && clause.end <= reason.start:
		denial.Resource = parseResource(r.text[clause.end:reason.start])
	case hasClause && clause.end < limit:
		denial.Resource = parseName(r.text[clause.end:limit])
	}
	if hasReason && reason.end < end {
		denial.Layer, denial.Policy = parsePolicyType(r.text[reason.end:min(end, reason.end+maxNameDistance)])
	}
	r.readCaller(&denial, verb.start)
	return denial, true
}

// findFirstMatch returns the first match of kind that starts in the range [from, to).
func (r *entryReader) findFirstMatch(kind patternKind, from, to int) (match, bool) {
	matches := r.byKind[kind]
	index := sort.Search(len(matches), func(i int) bool { return matches[i].start >= from })
	if index < len(matches) && matches[index].start < to {
		return matches[index], true
	}
	return match{}, false
}

// parseAction parses "service:Name". It returns "" if the action is missing or truncated.
func parseAction(text []byte) string {
	table := loadPatternTable()
	action := parseName(text)
	if known := table.lookupAction(action); known != "" {
		return known
	}
	if known := table.lookupAction(joinWrappedName(text)); known != "" {
		return known
	}
	service, name, _ := strings.Cut(action, ":")
	rest := text[bytes.Index(text, []byte(action))+len(action):]
	isTruncated := len(bytes.TrimSpace(rest)) == 0 && !bytes.HasPrefix(rest, []byte(" ")) || hasAnyPrefix(rest, ellipses)
	if service == "" || name == "" || isTruncated && table.isActionPrefix(action) {
		return ""
	}
	return action
}

var ellipses = toByteSlices("...", "…")

func parseResource(text []byte) string {
	if name := joinWrappedName(text); strings.HasPrefix(name, "arn:") {
		return name
	}
	return strings.Trim(collapseWhitespace(text), `:"' `)
}

var layers = []string{IdentityLayer, SCPLayer, BoundaryLayer, ResourceLayer, EndpointLayer, SessionLayer}

// parsePolicyType parses "... policy allows the" or "in a ... policy: ARN". It also returns policy types that are not in layers.
func parsePolicyType(text []byte) (layer, policy string) {
	const maxLength = 160
	head := text[:min(len(text), maxLength)]
	if bytes.HasPrefix(head, []byte(" "+IdentityLayer+" ")) { // By far the most common.
		return IdentityLayer, ""
	}
	joined := joinWrappedName(head)
	for _, article := range []string{"", "ina", "inan"} {
		rest, ok := strings.CutPrefix(joined, article)
		if index := slices.IndexFunc(joinedLayers, func(name string) bool { return strings.HasPrefix(rest, name) }); ok && index >= 0 {
			layer = layers[index]
			if strings.HasPrefix(rest[len(joinedLayers[index]):], ":arn:") {
				policy = parseName(text[max(0, bytes.Index(head, []byte("arn:"))):])
			}
			return layer, policy
		}
	}
	if submatch := otherLayer.FindStringSubmatch(collapseWhitespace(head)); submatch != nil {
		layer = submatch[1]
	}
	return layer, ""
}

var (
	otherLayer   = regexp.MustCompile(`^(?:in an? )?((?:[\w-]+ ){1,3}policy)`)
	joinedLayers = func() (joined []string) {
		for _, layer := range layers {
			joined = append(joined, strings.ReplaceAll(layer, " ", ""))
		}
		return joined
	}()
)

// readCaller sets the caller of denial from the assumed-role ARN nearest before the offset before, or else from the next one.
func (r *entryReader) readCaller(denial *Denial, before int) {
	matches := r.byKind[assumedRole]
	index := sort.Search(len(matches), func(i int) bool { return matches[i].start >= before })
	for _, i := range [...]int{index - 1, index - 2, index, index + 1} {
		if i < 0 || i >= len(matches) {
			continue
		}
		text := r.text[matches[i].end:min(len(r.text), matches[i].end+maxActionDistance/2)]
		// CloudTrail's "type": "AssumedRole" matches the same pattern, but has no slash.
		rest, isARN := strings.CutPrefix(joinWrappedName(text), "/")
		name, session, complete := strings.Cut(rest, "/")
		if isARN && complete && !strings.ContainsAny(name, ":{}") {
			denial.Caller = name
			denial.IsInstanceSession = strings.HasPrefix(session, "i-")
			return
		}
	}
}

// readDenialCode records a denial that has only an error code, if the entry identifies the API operation.
func (r *entryReader) readDenialCode() {
	denial := Denial{Action: r.findOperation(), IsAPIOnly: true, Encoded: bytes.Contains(r.text, []byte("Encoded authorization"))}
	if denial.Action == "" {
		return
	}
	code := r.byKind[denialCode][0]
	r.readCaller(&denial, code.start)
	if !r.recordSTSDenial(denial.Action, code) {
		r.recordDenial(denial, code)
	}
}

// recordSTSDenial records the first known failure for action, and reports whether action is an STS action that has one.
func (r *entryReader) recordSTSDenial(action string, position match) bool {
	failures := loadPatternTable().failures
	index := slices.IndexFunc(failures, func(failure Failure) bool { return failure.Action == action })
	if index < 0 || !strings.HasPrefix(action, "sts:") {
		return false
	}
	r.recordFailure(occurrenceKey{failure: &failures[index]}, position)
	return true
}

// findOperation returns the API operation in the entry as an IAM action, or "".
func (r *entryReader) findOperation() string {
	table := loadPatternTable()
	var service, name []byte
	if matches := r.byKind[operationError]; len(matches) > 0 { // "operation error EC2: CreateFleet"; the innermost comes last.
		rest := r.text[matches[len(matches)-1].end:]
		if before, after, ok := bytes.Cut(rest[:min(len(rest), maxActionDistance/2)], []byte(":")); ok {
			service, name = bytes.ReplaceAll(bytes.TrimSpace(before), []byte(" "), []byte("-")), parseWord(after, 0)
		}
	}
	if matches := r.byKind[operationField]; len(name) == 0 && len(matches) > 0 {
		name = parseWord(r.text, matches[0].end)
	}
	if matches := r.byKind[serviceField]; len(service) == 0 && len(matches) > 0 {
		service, _, _ = bytes.Cut([]byte(parseName(bytes.TrimLeft(r.text[matches[0].end:], "="))), []byte("."))
	}
	switch hints := r.byKind[operationHintPattern]; {
	case len(name) > 0 && len(service) > 0:
		return table.normalizeAction(strings.ToLower(string(service)) + ":" + string(name))
	case len(name) > 0:
		return table.normalizeAction(string(name))
	case len(hints) > 0:
		return operationHints[table.infos[hints[len(hints)-1].pattern].index].Action
	}
	return ""
}

var (
	userAgent = regexp.MustCompile(`"userAgent\\?"\s*:\s*\\?"([^"]*)`)
	// The user agents of Karpenter, and of AWS services that call on its behalf.
	karpenterUserAgent = regexp.MustCompile(`(?i)karpenter|amazonaws\.com|AWS Internal|^aws-sdk-go`)
	eksUserAgent       = regexp.MustCompile(`"userAgent\\?"\s*:\s*\\?"eks\.amazonaws\.com`)
	// Most controllers log with these keys. Karpenter's are "time" and "message".
	otherControllerLog = regexp.MustCompile(`"ts":[^,]*,("logger":[^,]*,)?"msg":`)
	humanPrincipal     = regexp.MustCompile(`User: arn:[\w-]+:(iam::\w*:(user/|root)|sts::\w*:assumed-role/AWSReservedSSO_)`)
)

// hasOtherCaller reports whether the entry shows that the request did not come from the Karpenter controller.
func (r *entryReader) hasOtherCaller() bool {
	if agent := userAgent.FindSubmatch(r.text); agent != nil {
		return !karpenterUserAgent.Match(agent[1])
	}
	if otherControllerLog.Match(r.text) {
		return !karpenter.ContainsKeyword(string(r.text))
	}
	return humanPrincipal.Match(r.text) && !bytes.Contains(r.text, []byte("controller"))
}
