package rules_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/audittest"
)

// padPolicy returns a policy document of exactly size characters.
func padPolicy(size int, statement string) string {
	short := `{"Statement":[{"Sid":"",` + statement + `}]}`
	return strings.Replace(short, `""`, `"`+strings.Repeat("a", size-len(short))+`"`, 1)
}

func TestIAMQuotaBoundaries(t *testing.T) {
	const allow, trust = `"Effect":"Allow","Action":"a:b","Resource":"*"`, `"Effect":"Allow","Action":"a:b","Principal":"*"`
	attached := func(count int) string {
		var arns []string
		for i := range count {
			arns = append(arns, fmt.Sprintf(`"arn:aws:iam::111122223333:policy/p%d"`, i))
		}
		return `"ManagedPolicyArns":[` + strings.Join(arns, ",") + `]}}`
	}
	for name, c := range map[string]struct {
		limit     int
		role      func(size int) string
		at, above audit.Severity
	}{
		"managed policy": {
			limit: 6144,
			role: func(size int) string {
				return `"Path":"/"}},"P":{"Type":"AWS::IAM::ManagedPolicy","Properties":{"Roles":["r"],"PolicyDocument":` + padPolicy(size, allow) + `}}`
			},
			above: audit.SeverityError,
		},
		"inline policies": {
			limit: 10240,
			role: func(size int) string {
				return `"Policies":[{"PolicyName":"p","PolicyDocument":` + padPolicy(size, allow) + `}]}}`
			},
			above: audit.SeverityError,
		},
		"trust policy": {
			limit: 2048,
			role:  func(size int) string { return `"AssumeRolePolicyDocument":` + padPolicy(size, trust) + `}}` },
			above: audit.SeverityWarning,
		},
		"default attachments": {limit: 20, role: attached, above: audit.SeverityWarning},
		"most attachments":    {limit: 25, role: attached, at: audit.SeverityWarning, above: audit.SeverityError},
	} {
		for size, expected := range map[int]audit.Severity{c.limit: c.at, c.limit + 1: c.above} {
			template := audittest.NewFile("t.json", `{"Resources":{"R":{"Type":"AWS::IAM::Role","Properties":{"RoleName":"r",`+c.role(size)+`}}`)
			report, err := audit.Check(audit.Input{Files: []audit.File{template}, ControllerRole: "r", KarpenterVersion: "1.14"})
			if err != nil {
				t.Fatal(err)
			}
			var got audit.Severity
			for _, f := range report.Findings {
				if f.Rule == "iam-quota" {
					got = f.Severity
				}
			}
			if got != expected {
				t.Errorf("%s at %d: got %q, expected %q", name, size, got, expected)
			}
		}
	}
}
