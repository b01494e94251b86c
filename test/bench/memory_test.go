//go:build linux

package bench

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

// repeatWithIndex returns count copies of pattern, with each "#" replaced by the index.
func repeatWithIndex(pattern string, count int) string {
	var out strings.Builder
	for i := range count {
		out.WriteString(strings.ReplaceAll(pattern, "#", fmt.Sprint(i)))
	}
	return out.String()
}

// writeLargeSnapshot repeats a role of [newAccountSnapshot] up to a file size of megabytes, and adds the blueprint.
func writeLargeSnapshot(file string, megabytes int) func(inputDirectory) audit.Input {
	return func(f inputDirectory) audit.Input {
		one := string(newInputDirectory(f).writeAuditFile(file, newAccountSnapshot([]string{"Role#"})).Data)
		start, end, separator := strings.Index(one, "  - "), len(one), ""
		if strings.HasSuffix(file, ".json") {
			start, end, separator = strings.Index(one, "[")+1, strings.LastIndex(one, "]"), ","
		}
		role := one[start:end]
		roles := repeatWithIndex(role+separator, megabytes<<20/len(role)) + strings.ReplaceAll(role, "Role#", faultyName)
		return newInputWithSnapshot(f, f.writeText(file, one[:start]+roles+one[end:]))
	}
}

// addFaultyBlueprint returns an input with file and a blueprint that has an error.
func addFaultyBlueprint(f inputDirectory, file string) audit.Input {
	return newPathsInput(file, f.writeDocuments("stack.json", newInstallationTemplate(f, faultyName)))
}

// BenchmarkLargest runs inputs that are just under the limits, in the shapes that take the most memory.
func BenchmarkLargest(b *testing.B) {
	binary := buildBinary(b, commandPackage)
	for _, input := range []struct {
		name  string
		write func(f inputDirectory) audit.Input
	}{
		{"snapshot-in-JSON", writeLargeSnapshot("account.json", 100)},
		{"snapshot-in-YAML", writeLargeSnapshot("account.yaml", 28)},
		{"empty-roles", func(f inputDirectory) audit.Input {
			const role = `{"RoleName":"r#","Arn":"arn:aws:iam::444455556666:role/r#"}`
			return addFaultyBlueprint(f, f.writeText("account.json", `{"RoleDetailList":[`+repeatWithIndex(role+",", 330_000)+role+"]}"))
		}},
		{"empty-resources", func(f inputDirectory) audit.Input {
			const role = `"R#":{"Type":"AWS::IAM::Role"}`
			return addFaultyBlueprint(f, f.writeText("roles.json", `{"Resources":{`+repeatWithIndex(role+",", 200_000)+role+"}}"))
		}},
		{"pools", func(f inputDirectory) audit.Input { return generatePools(f, 4990) }},
	} {
		b.Run(input.name, func(b *testing.B) {
			f := newInputDirectory(b)
			c := measureMedianUsage(b, 1, 1, buildCheckCommand(binary, buildArguments(input.write(f))...)...)
			reportUsage(b, f, c)
			if c.megabytes*(1<<20) > 2e9 {
				b.Errorf("took %.0f MiB, which is over 2 GB", c.megabytes)
			}
		})
	}
}

// BenchmarkOversizedInput runs inputs that exceed a limit.
func BenchmarkOversizedInput(b *testing.B) {
	binary := buildBinary(b, commandPackage)
	for _, e := range append(oversizedInputs, oversizedInput{name: "snapshot-in-YAML", write: writeLargeSnapshot("account.yaml", 104)}) {
		b.Run(e.name, func(b *testing.B) {
			f := newInputDirectory(b)
			reportUsage(b, f, measureMedianUsage(b, 3, 2, buildCheckCommand(binary, buildArguments(e.write(f))...)...))
		})
	}
}
