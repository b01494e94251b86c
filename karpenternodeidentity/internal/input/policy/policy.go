// Package policy reads IAM policy documents, standalone or embedded in other formats.
package policy

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation/cfn"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/format"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// Document is the format of a standalone identity policy.
var Document = format.Format{
	Name: "a policy document",
	Matches: func(d format.Document) (bool, error) {
		body, err := Unwrap(d.Body)
		if err != nil {
			return true, err
		}
		if document.Get(body, "Statement") == nil {
			return false, nil
		}
		parsed, err := iam.Parse(d.File, body)
		if err == nil && slices.ContainsFunc(parsed.Statements, func(s iam.Statement) bool { return s.Principals.IsSet }) {
			err = errors.New("seems to be a resource-based policy, because it has a Principal; " +
				"pass the template or the account snapshot that contains it")
		}
		return true, err
	},
	Read: format.ReadEach(func(b *model.Builder, body any, source model.Source) {
		body, _ = Unwrap(body) // Matches has reported the error.
		b.AddPolicy("", New(source.File, body, source))
	}),
}

// Trust is the format of a standalone trust policy.
var Trust = format.Format{
	Name: "a trust policy",
	Matches: func(d format.Document) (bool, error) {
		p, err := Parse(d)
		return err == nil && len(p.Statements) > 0 && !slices.ContainsFunc(p.Statements, func(s iam.Statement) bool {
			isNonSTSAction := func(action string) bool { return !strings.HasPrefix(strings.ToLower(action), "sts:") }
			return !s.Principals.IsSet || slices.ContainsFunc(s.Actions.Values, isNonSTSAction)
		}), nil
	},
	Read: func(b *model.Builder, documents []format.Document) {
		for _, d := range documents {
			p, _ := Parse(d) // Matches has parsed it successfully.
			b.TrustPolicies = append(b.TrustPolicies, p)
		}
	},
}

// DescribedSCP is the output of `aws organizations describe-policy`. It needs no --scp, because it includes the policy type.
var DescribedSCP = format.Format{
	Name: "a service control policy",
	Matches: func(d format.Document) (bool, error) {
		if document.Get(d.Body, "Policy", "Content") == nil {
			return false, nil
		}
		_, err := MergeSCPs([]format.Document{d})
		return true, err
	},
	Read: func(b *model.Builder, documents []format.Document) {
		for len(documents) > 0 {
			count := 1
			for count < len(documents) && documents[count].File == documents[0].File {
				count++
			}
			merged, _ := MergeSCPs(documents[:count]) // Matches has reported the error.
			b.SCPs = append(b.SCPs, merged)
			documents = documents[count:]
		}
	},
	IsCommandOutput: true,
}

// New parses a policy from an object or a string. A malformed policy is marked Unreadable and keeps its error, which is
// reported only if one of Karpenter's roles uses it.
func New(name string, body any, source model.Source) *model.Policy {
	p := &model.Policy{Source: source}
	var err error
	p.Body, err = decodeEmbeddedPolicy(body)
	if err == nil {
		p.Policy, err = iam.Parse(name, p.Body)
	}
	if err != nil {
		if !strings.HasSuffix(source.String(), name) {
			err = fmt.Errorf("policy %s: %w", name, err)
		}
		p.Policy = iam.Policy{Name: name, Unreadable: true}
		p.Err = fmt.Errorf("%s: %w", source, err)
	}
	return p
}

// Parse parses d as a policy, and names it after its file.
func Parse(d format.Document) (*model.Policy, error) {
	body, err := Unwrap(d.Body)
	if err != nil {
		return nil, err
	}
	parsed, err := iam.Parse(d.File, body)
	return &model.Policy{Source: d.Source, Policy: parsed, Body: body}, err
}

// MergeSCPs merges the SCPs of one file. They represent one level of the organization, so an Allow in any of them applies.
func MergeSCPs(documents []format.Document) (*model.Policy, error) {
	var merged *model.Policy
	for i, d := range documents {
		summary := document.Get(d.Body, "Policy", "PolicySummary")
		if kind := document.GetString(summary, "Type"); kind != "" && kind != "SERVICE_CONTROL_POLICY" {
			return nil, fmt.Errorf("is an AWS Organizations policy of type %s; only service control policies are evaluated", kind)
		}
		scp, err := Parse(d)
		if err != nil {
			return nil, err
		}
		if len(documents) > 1 {
			name := cmp.Or(document.GetString(summary, "Name"), fmt.Sprint("document ", i+1))
			for j := range scp.Statements {
				scp.Statements[j].Label += " (" + name + ")"
			}
		}
		if merged == nil {
			merged = scp
			continue
		}
		merged.Statements = append(merged.Statements, scp.Statements...)
		merged.Unreadable = merged.Unreadable || scp.Unreadable
	}
	return merged, nil
}

// Unwrap extracts the policy document from the AWS CLI or SDK response of get-policy-version, get-role-policy or
// organizations describe-policy.
func Unwrap(body any) (any, error) {
	for _, keys := range [][]string{{"PolicyVersion", "Document"}, {"PolicyDocument"}, {"Policy", "Content"}, {"Document"}} {
		if inner := document.Get(body, keys...); inner != nil {
			decoded, err := decodeEmbeddedPolicy(inner)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", strings.Join(keys, "."), err)
			}
			return decoded, nil
		}
	}
	if content, ok := body.(string); ok && (IsURLEncoded(content) || strings.HasPrefix(content, "{")) {
		return decodeEmbeddedPolicy(content)
	}
	return body, nil
}

// IsURLEncoded reports whether content starts with a URL-encoded "{".
func IsURLEncoded(content string) bool {
	return strings.HasPrefix(content, "%7B") || strings.HasPrefix(content, "%7b")
}

// decodeEmbeddedPolicy parses body if it is a string, which the SDKs return URL-encoded.
func decodeEmbeddedPolicy(body any) (any, error) {
	content, ok := body.(string)
	if !ok || symbolic.IsSymbol(content) {
		return body, nil
	}
	content = strings.TrimSpace(content)
	if strings.HasPrefix(content, "%") {
		unescape := url.PathUnescape
		if !strings.Contains(content, "%20") { // Some encoders write a space as "+".
			unescape = url.QueryUnescape
		}
		decoded, err := unescape(content)
		if err != nil {
			return nil, fmt.Errorf("the URL-encoded document is malformed: %w", err)
		}
		content = decoded
	}
	return cfn.ParseEmbedded(content)
}
