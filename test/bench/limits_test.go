package bench

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

// An oversizedInput is an input that exceeds a limit.
type oversizedInput struct {
	name string
	// expectedError is a substring of the error.
	expectedError string
	write         func(f inputDirectory) audit.Input
}

const (
	aliasLimit    = "YAML aliases expand past the limit"
	functionLimit = "expand past the limit of 1000000 values"
	inputLimit    = "the input exceeds the limit of 5000000 values"
)

// maxAllocatedBytes includes garbage.
const maxAllocatedBytes = 400 << 20

var oversizedInputs = []oversizedInput{
	{name: "aliases-that-double", expectedError: aliasLimit, write: func(f inputDirectory) audit.Input {
		return newPathsInput(f.writeText("stack.yaml", buildDoublingAliases(40)))
	}},
	{name: "aliases-of-a-long-string", expectedError: aliasLimit, write: func(f inputDirectory) audit.Input {
		return newPathsInput(f.writeText("stack.yaml", buildAliasedString(10_000)))
	}},
	{name: "aliases-in-many-files", expectedError: inputLimit, write: func(f inputDirectory) audit.Input {
		return newPathsInput(writeCopies(f, 100, buildAliasedString(50))...)
	}},
	{name: "aliases-in-a-directory", expectedError: inputLimit, write: func(f inputDirectory) audit.Input {
		writeCopies(f, 100, buildAliasedString(50))
		return newPathsInput(f.path)
	}},
	{name: "aliases-in-many-manifests", expectedError: aliasLimit, write: embedAliases("Custom::AWSCDK-EKS-KubernetesResource", "Manifest")},
	{name: "Sub-that-doubles", expectedError: functionLimit, write: func(f inputDirectory) audit.Input {
		return newPathsInput(f.writeDocuments("stack.json", buildDoublingNames(60)))
	}},
	{name: "Join-with-a-long-separator", expectedError: functionLimit, write: func(f inputDirectory) audit.Input {
		long := strings.Repeat("x", 100_000)
		name := object{"Fn::Join": list{long, object{"Fn::Split": list{"x", long}}}}
		return newPathsInput(f.writeDocuments("stack.json", object{"Resources": object{"Role": newResource("AWS::IAM::Role", object{"RoleName": name})}}))
	}},
	{name: "nested-stacks-that-each-expand", expectedError: functionLimit, write: func(f inputDirectory) audit.Input {
		f.writeDocuments("cdk.out/child.json", buildDoublingNames(20))
		return newPathsInput(f.writeAssembly("cdk.out", object{"Main": buildParentTemplate("child.json", 100)}))
	}},
	{name: "stacks-that-multiply", expectedError: functionLimit, write: func(f inputDirectory) audit.Input {
		f.writeDocuments("cdk.out/child.json", buildParentTemplate("grandchild.json", 90))
		f.writeDocuments("cdk.out/grandchild.json", newPaddedBlueprint(f, 500).template)
		return newPathsInput(f.writeAssembly("cdk.out", object{"Main": buildParentTemplate("child.json", 90)}))
	}},
	{name: "lists-inside-lists", expectedError: "the limit of 200 levels", write: func(f inputDirectory) audit.Input {
		return newPathsInput(f.writeText("stack.json", strings.Repeat("[", 1<<20)))
	}},
	{name: "small-objects-in-JSON", expectedError: inputLimit, write: func(f inputDirectory) audit.Input {
		return newPathsInput(f.writeText("account.json", `{"RoleDetailList": [`+strings.Repeat("{},", 3<<20)+"{}]}"))
	}},
	{name: "small-roles", expectedError: "the limit of 400000 roles and policies", write: func(f inputDirectory) audit.Input {
		return newPathsInput(f.writeText("account.json", `{"RoleDetailList": [`+strings.Repeat("{},", 1<<19)+"{}]}"))
	}},
	{name: "small-values-in-YAML", expectedError: "the limit of 2000000 keys and values", write: func(f inputDirectory) audit.Input {
		return newPathsInput(f.writeText("account.yaml", "RoleDetailList: ["+strings.Repeat("a,", 2<<20)+"a]"))
	}},
	{name: "overlays-that-double", expectedError: "kustomizations expand past the limit", write: func(f inputDirectory) audit.Input {
		for i := range 60 {
			f.writeText(fmt.Sprintf("c%d/kustomization.yaml", i), fmt.Sprintf("components: [../c%d, ../c%[1]d]", i+1))
		}
		return newPathsInput(f.path)
	}},
	{name: "pools", expectedError: "the limit of 5000 controllers, node pools", write: func(f inputDirectory) audit.Input { return generatePools(f, 5000) }},
}

// buildDoublingAliases returns YAML in which each list contains the previous list twice.
func buildDoublingAliases(count int) string {
	var text strings.Builder
	text.WriteString("a0: &a0 [x, x]\n")
	for i := 1; i < count; i++ {
		fmt.Fprintf(&text, "a%d: &a%d [*a%d, *a%d]\n", i, i, i-1, i-1)
	}
	return text.String()
}

// buildAliasedString returns a template that has count aliases of a 100 KB string.
func buildAliasedString(count int) string {
	return "Text: &t " + strings.Repeat("x", 100_000) + "\nResources:\n  Role:\n    Type: AWS::IAM::Role\n" +
		"    Properties: {ManagedPolicyArns: [" + strings.Repeat("*t, ", count) + "]}\n"
}

func writeCopies(f inputDirectory, count int, text string) (files []string) {
	for i := range count {
		files = append(files, f.writeText(fmt.Sprintf("copy-%d.yaml", i), text))
	}
	return files
}

// embedAliases embeds YAML with doubling aliases in property of 1,000 resources.
func embedAliases(kind, property string) func(inputDirectory) audit.Input {
	return func(f inputDirectory) audit.Input {
		resources := object{}
		for _, name := range generateNames("Copy", 1000) {
			resources[name] = newResource(kind, object{property: buildDoublingAliases(14)})
		}
		return newPathsInput(f.writeDocuments("stack.json", object{"Resources": resources}))
	}
}

// buildDoublingNames returns a template in which each role's name is the previous role's name repeated twice.
func buildDoublingNames(count int) object {
	resources := object{"R0": newResource("AWS::IAM::Role", object{"RoleName": "xx"})}
	for i := 1; i <= count; i++ {
		name := object{"Fn::Sub": fmt.Sprintf("${R%d}${R%d}", i-1, i-1)}
		resources[fmt.Sprint("R", i)] = newResource("AWS::IAM::Role", object{"RoleName": name})
	}
	return object{"Resources": resources}
}

// buildParentTemplate returns a template that has count nested stacks with the template in file.
func buildParentTemplate(file string, count int) object {
	resources := object{}
	for _, name := range generateNames("Nested", count) {
		resources[name] = newNestedStack(file)
	}
	return object{"Resources": resources}
}

func TestCheckRejectsOversizedInputWithBoundedMemory(t *testing.T) {
	for _, e := range oversizedInputs {
		t.Run(e.name, func(t *testing.T) {
			in := e.write(newInputDirectory(t))
			var err error
			_, bytes := measureAllocations(func() { _, err = audit.Check(in) })
			if err == nil || !strings.Contains(err.Error(), e.expectedError) {
				t.Errorf("got %.300v, expected %q", err, e.expectedError)
			}
			if bytes > maxAllocatedBytes {
				t.Errorf("allocated %.0f MiB", bytes/(1<<20))
			}
		})
	}
}

func TestCheckIgnoresUnrelatedOversizedFiles(t *testing.T) {
	f := newInputDirectory(t)
	f.writeText("a-fixture.yaml", buildDoublingAliases(40))
	f.writeText("b-data.json", "["+strings.Repeat("{},", 3<<20)+"{}]")
	writeCopies(f, 100, strings.Replace(buildAliasedString(50), "Resources:", "Other:", 1))
	embedAliases("AWS::IAM::ManagedPolicy", "PolicyDocument")(f)
	f.writeDocuments("karpenter.json", newInstallationTemplate(f, faultyName))
	if _, bytes := measureAllocations(func() { measureCheckAllocations(t, newPathsInput(f.path)) }); bytes > maxAllocatedBytes {
		t.Errorf("allocated %.0f MiB", bytes/(1<<20))
	}
}

func TestCheckAcceptsSmallExpansion(t *testing.T) {
	f := newInputDirectory(t)
	f.writeDocuments("cdk.out/child.json", buildDoublingNames(5))
	in := newPathsInput(f.writeAssembly("cdk.out", object{"Main": f.loadBlueprint().template, "Other": buildParentTemplate("child.json", 100)}))
	in.Paths = append(in.Paths, f.writeText("aliases.yaml", buildDoublingAliases(12)+"Resources: {}"))
	if _, err := audit.Check(in); err != nil {
		t.Error(err)
	}
}
