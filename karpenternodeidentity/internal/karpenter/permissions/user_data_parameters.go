package permissions

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// A ParameterRead is a command in user data that reads an SSM parameter.
type ParameterRead struct {
	// Name is the parameter or path as written. It is empty if the script computes it.
	Name    string
	Request iam.Request
}

// parameterCommands match the commands that read parameters. The first group starts at the parameter's name.
var parameterCommands = []struct {
	action  string
	pattern *regexp.Regexp
}{
	{GetParameter, regexp.MustCompile(`\baws\b.*?\sssm\s+get-parameter(?:\s.*?)?\s--name[\s=]+(.+)`)},
	{GetParameters, regexp.MustCompile(`\baws\b.*?\sssm\s+get-parameters(?:\s.*?)?\s--names?[\s=]+(.+)`)},
	{GetParametersByPath, regexp.MustCompile(`\baws\b.*?\sssm\s+get-parameters-by-path(?:\s.*?)?\s--path[\s=]+(.+)`)},
	{GetParameter, regexp.MustCompile(`(?i)\bGet-SSMParameter(?:\s.*?)?\s-Name\s+(.+)`)},
	{GetParameters, regexp.MustCompile(`(?i)\bGet-SSMParameterValue(?:\s.*?)?\s-Names?\s+(.+)`)},
	{GetParametersByPath, regexp.MustCompile(`(?i)\bGet-SSMParametersByPath(?:\s.*?)?\s-Path\s+(.+)`)},
	{GetParameter, regexp.MustCompile(`amazon-cloudwatch-agent-ctl\b.*\s-c\s+["']?ssm:(.+)`)},
}

var (
	lineContinuation = regexp.MustCompile("(\\\\| `)\r?\n")
	scriptComment    = regexp.MustCompile(`(?s:<#.*?#>)|(?m:(^|\s)#.*)`)
	commandSeparator = regexp.MustCompile(`[\n;|&]`)
	// substitutionStart starts a new command at each substitution, and leaves a "$" that marks the preceding word as computed.
	substitutionStart = strings.NewReplacer("$(", "$\n", "`", "$\n")
	// printedText matches the literal arguments of a command that only prints them.
	printedText = regexp.MustCompile("(?i)\\b(echo|printf|logger|Write-\\w+)\\s+(-\\w+\\s+)*('[^']*'|\"([^\"$`]|\\$[^(\"])*\"|[^\n;|&$`]*)")
	// otherCredentials matches the commands and options that make a script use credentials other than the node role's.
	otherCredentials = regexp.MustCompile(`(?i)assume-role|Use-STSRole|AWS_PROFILE|AWS_ACCESS_KEY_ID|--profile\b|-ProfileName\b|AWSCredential|role_arn`)
	literalName      = regexp.MustCompile(`^[\w./:-]+$`)
	// bootstrapScript matches the base64 script of a Bottlerocket bootstrap or host container.
	bootstrapScript = regexp.MustCompile(`(?m)^\s*"?user-data"?\s*=\s*["']([\w+/=]+)["']`)
)

// FindParameterReads returns the SSM parameter reads that userData makes with the node role, on a node in p.
// It returns none for a script that switches credentials.
func FindParameterReads(userData string, p ClusterEnvironment) []ParameterRead {
	for _, match := range bootstrapScript.FindAllStringSubmatch(userData, -1) {
		if script, err := base64.StdEncoding.DecodeString(match[1]); err == nil {
			userData += "\n" + string(script)
		}
	}
	script := lineContinuation.ReplaceAllString(scriptComment.ReplaceAllString(userData, "\n"), " ")
	if otherCredentials.MatchString(script) {
		return nil
	}
	if strings.Contains(strings.ToLower(script), "region") {
		p.Region = symbolic.NewSegment("region", "user data")
	}
	var reads []ParameterRead
	for _, command := range commandSeparator.Split(substitutionStart.Replace(printedText.ReplaceAllString(script, "")), -1) {
		for _, c := range parameterCommands {
			if match := c.pattern.FindStringSubmatch(command); match != nil {
				for _, name := range splitParameterNames(match[1], c.action == GetParameters) {
					reads = append(reads, newParameterRead(c.action, name, p))
				}
			}
		}
	}
	return reads
}

// splitParameterNames returns the first of arguments or, if isList, all that precede the next option or redirection.
func splitParameterNames(arguments string, isList bool) []string {
	arguments, _, _ = strings.Cut(arguments, ")")
	names := strings.FieldsFunc(arguments, func(r rune) bool { return strings.ContainsRune(" \t\r,", r) })
	if end := slices.IndexFunc(names, func(name string) bool { return name[0] == '-' || strings.ContainsAny(name, "<>") }); end >= 0 {
		names = names[:end]
	}
	if !isList {
		names = names[:min(len(names), 1)]
	}
	return names
}

func newParameterRead(action, argument string, p ClusterEnvironment) ParameterRead {
	name := strings.Trim(argument, `"'\`)
	if !literalName.MatchString(name) {
		resource := "arn:" + p.Partition + ":ssm:" + symbolic.NewOpaque("parameter", argument)
		return ParameterRead{Request: iam.Request{Action: action, Resource: resource}}
	}
	resource := p.ParameterARN(name)
	if action == GetParametersByPath { // A policy may name the path with or without a trailing "/*".
		resource = strings.TrimSuffix(resource, "/") + symbolic.NewOpaque("suffix", argument)
	}
	return ParameterRead{Name: name, Request: iam.Request{Action: action, Resource: resource}}
}
