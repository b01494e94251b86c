package iam

import (
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// ARN is a parsed Amazon Resource Name.
type ARN struct{ Partition, Service, Region, Account, Resource string }

// ParseARN splits s into its fields, and reports whether s is an ARN.
func ParseARN(s string) (ARN, bool) {
	f := strings.SplitN(s, ":", 6)
	if len(f) < 6 || f[0] != "arn" {
		return ARN{}, false
	}
	return ARN{f[1], f[2], f[3], f[4], f[5]}, true
}

// String joins the fields with colons.
func (a ARN) String() string {
	return strings.Join([]string{"arn", a.Partition, a.Service, a.Region, a.Account, a.Resource}, ":")
}

// BaseName returns the part of an ARN or path after the last "/".
func BaseName(s string) string { return s[strings.LastIndexByte(s, '/')+1:] }

// matchARN compares field by field, as the ARN operators do.
func matchARN(pattern, value string) symbolic.Truth {
	p, v := strings.SplitN(pattern, ":", 6), strings.SplitN(value, ":", 6)
	if len(p) < 6 || len(v) < 6 {
		return symbolic.MatchFields(pattern, value)
	}
	result := symbolic.Yes
	for i := 0; i < len(p) && result != symbolic.No; i++ {
		result = min(result, symbolic.Match(p[i], v[i]))
	}
	return result
}

// matchResource matches value as the Resource element does. It assumes that an opaque symbol in an ARN contains no colon.
func matchResource(pattern, value string) symbolic.Truth {
	if padded, isPartial := padARNPattern(pattern); isPartial {
		return max(matchResource(padded, value), symbolic.MatchFields(pattern, value))
	}
	if symbolic.ContainsOpaque(pattern) || symbolic.ContainsOpaque(value) {
		return matchARN(pattern, value)
	}
	return symbolic.MatchFields(pattern, value)
}

// padARNPattern appends "*" for each field that pattern omits, as IAM does for "arn:aws:sqs". It returns false if pattern omits no field.
func padARNPattern(pattern string) (string, bool) {
	missing := 5 - strings.Count(pattern, ":")
	if missing <= 0 || !strings.HasPrefix(pattern, "arn:") || symbolic.ContainsOpaque(pattern) {
		return "", false
	}
	if strings.HasSuffix(pattern, ":") {
		pattern += "*"
	}
	return pattern + strings.Repeat(":*", missing), true
}
