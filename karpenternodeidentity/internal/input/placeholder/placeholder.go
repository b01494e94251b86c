// Package placeholder replaces the template variables ${NAME}, <NAME> and {{ ... }} with symbols, so that they are not
// mistaken for literal names.
package placeholder

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

const doubleBraceSyntax = `\$?\{\{[^{}\n]*\}\}`

var (
	doubleBracePattern = regexp.MustCompile(doubleBraceSyntax)
	placeholderPattern = regexp.MustCompile(doubleBraceSyntax + `|\$\{[^{}\n]+\}|<[A-Za-z][\w .()-]*>`)

	// policyVariablePattern matches IAM policy variables, such as aws:username.
	policyVariablePattern = regexp.MustCompile(`^([\w.-]+:[A-Za-z].*|[\w.-]+/id/.*|[*?$])$`)
	// authenticatorVariables are the template variables of aws-iam-authenticator.
	authenticatorVariables = []string{"EC2PrivateDNSName", "SessionName", "SessionNameRaw", "AccountID", "AccessKeyID"}
	// shellDefaultPattern matches the end of ${NAME:-default} and ${NAME:=default}.
	shellDefaultPattern = regexp.MustCompile(`:[-=?].*`)
)

// wellKnownPlaceholders maps the variable names in Karpenter's and AWS's guides to the symbols for the current partition,
// region and account.
var wellKnownPlaceholders = map[string]string{
	"AWS_PARTITION": partition.UnknownEnv.Partition, "AWS::Partition": partition.UnknownEnv.Partition, "PARTITION": partition.UnknownEnv.Partition,
	"AWS_REGION": partition.UnknownEnv.Region, "AWS::Region": partition.UnknownEnv.Region, "AWS_DEFAULT_REGION": partition.UnknownEnv.Region,
	"AWS_ACCOUNT_ID": partition.UnknownEnv.Account, "AWS::AccountId": partition.UnknownEnv.Account,
}

// A Replacer replaces the placeholders of one file.
type Replacer struct {
	// Values contains the replacement for each placeholder name.
	Values map[string]string
	// Resolved has an entry for each placeholder found so far, which is true if Values contains it.
	Resolved map[string]bool
}

// NewReplacer returns a Replacer that substitutes values.
func NewReplacer(values map[string]string) *Replacer {
	return &Replacer{Values: values, Resolved: map[string]bool{}}
}

// ReplaceAll replaces every placeholder in s.
func (r *Replacer) ReplaceAll(s string) string {
	if !strings.ContainsAny(s, "{<") {
		return s
	}
	return placeholderPattern.ReplaceAllStringFunc(s, r.replaceMatch)
}

// ReplaceDoubleBraces replaces only the placeholders of the form {{ ... }}.
func (r *Replacer) ReplaceDoubleBraces(s string) string {
	return doubleBracePattern.ReplaceAllStringFunc(s, r.replaceMatch)
}

func (r *Replacer) replaceMatch(match string) string {
	name := strings.Trim(match, "${}<>- ")
	if strings.HasPrefix(match, "${") && (name == "" || policyVariablePattern.MatchString(name)) {
		return match
	}
	if strings.HasPrefix(match, "{{") && slices.Contains(authenticatorVariables, name) {
		return match
	}
	name = strings.TrimPrefix(shellDefaultPattern.ReplaceAllString(name, ""), ".")
	value, hasValue := r.Values[name]
	r.Resolved[name] = hasValue
	if hasValue {
		return value
	}
	return cmp.Or(wellKnownPlaceholders[name], symbolic.NewOpaque(name, "placeholder"))
}

// ReplaceInDocument returns a copy of a parsed document with every placeholder replaced.
func (r *Replacer) ReplaceInDocument(body any) any { return mapStrings(body, r.ReplaceAll) }

// ResolveSymbols returns a copy of body in which each symbol that overrides defines is replaced with its value.
func ResolveSymbols(body any, overrides partition.Overrides) any {
	env := overrides.ResolveEnv("", "")
	envValues := map[string]string{
		partition.UnknownEnv.Partition: env.Partition, partition.UnknownEnv.Region: env.Region, partition.UnknownEnv.Account: env.Account,
	}
	return mapStrings(body, func(s string) string {
		if !symbolic.ContainsSymbol(s) {
			return s
		}
		return symbolic.Replace(s, func(symbol string) string { return cmp.Or(envValues[symbol], overrides.Bindings[symbol], symbol) })
	})
}

func mapStrings(value any, transform func(string) string) any {
	switch value := value.(type) {
	case string:
		return transform(value)
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = mapStrings(item, transform)
		}
		return list
	case document.Object:
		object := make(document.Object, len(value))
		for key, item := range value {
			// User data has its own shell variables, and the last-applied annotation only duplicates the object.
			if key != "userData" && key != "kubectl.kubernetes.io/last-applied-configuration" {
				item = mapStrings(item, transform)
			}
			object[transform(key)] = item
		}
		return object
	}
	return value
}
