package rules_test

import (
	"path/filepath"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

// writeOrderedAssembly writes an assembly in which the stack later depends on the stack earlier.
func writeOrderedAssembly(t *testing.T, templates stacks, earlier, later string) audit.Input {
	t.Helper()
	input := writeAssembly(t, templates)
	manifest, err := document.ParseFile(filepath.Join(input.Paths[0], "manifest.json"))
	if err != nil {
		t.Fatal(err)
	}
	document.GetObject(manifest, "artifacts", later)["dependencies"] = []any{earlier}
	writeFile(t, input.Paths[0], "manifest.json", document.EncodeJSON(manifest))
	return input
}

func TestDiffUsesStackOrderForMoves(t *testing.T) {
	d := loadDeployedTemplate(t)
	preserving := d.replace("AddonName: eks-pod-identity-agent", "AddonName: eks-pod-identity-agent, PreserveOnDelete: true")
	for _, c := range []struct {
		name           string
		old            template
		movedID        string
		earlier, later string
		expected       []string
	}{
		{
			name: "a pool, source first", old: d, movedID: "Batch", earlier: "Main", later: "Team",
			expected: listFindings("error deleted-while-declared: That happens first, as stack Team depends on stack Main"),
		},
		{name: "a pool, target first", old: d, movedID: "Batch", earlier: "Team", later: "Main", expected: listFindings("error already-exists: pool batch")},
		{name: "a preserved add-on, source first", old: preserving, movedID: "Agent", earlier: "Main", later: "Team"},
		{
			name: "a preserved add-on, target first", old: preserving, movedID: "Agent", earlier: "Team", later: "Main",
			expected: listFindings("error already-exists: eks-pod-identity-agent"),
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			next := writeOrderedAssembly(t, stacks{"Main": c.old.removeResources(c.movedID), "Team": c.old.extractResource(c.movedID)}, c.earlier, c.later)
			assertFindings(t, runDiff(t, writeAssembly(t, stacks{"Main": c.old}), next), c.expected...)
		})
	}
}

func TestReferencesBetweenStacks(t *testing.T) {
	d := loadDeployedTemplate(t)
	const output = "Outputs:\n  ProfileName: {Value: !Ref Profile, Export: {Name: profile}}\n"
	withSpare := d.appendYAML(d.renameResource("Profile").getResource("OtherProfile")).removeResources("General")
	producer, switched := withSpare.appendYAML(output), withSpare.appendYAML(output).replace("!Ref Profile", "!Ref OtherProfile")
	newConsumer := func(expression string) template {
		return d.extractResource("General").replace("Manifest: !Sub |", "Manifest: !Sub\n      - |") + template("      - Profile: "+expression+"\n")
	}
	weak := newConsumer(`{"Fn::GetStackOutput": {StackName: Main, OutputName: ProfileName}}`)
	strong := newConsumer(`{"Fn::ImportValue": profile}`)
	for _, c := range []struct {
		name                       string
		oldConsumer                template
		nextProducer, nextConsumer template
		expected                   []string
	}{
		{name: "weak, unchanged output", oldConsumer: weak, nextProducer: producer, nextConsumer: weak},
		{
			name: "weak, skipped consumer", oldConsumer: weak, nextProducer: switched, nextConsumer: weak,
			expected: listFindings("warning reference-stale: ProfileName; General keeps the old value"),
		},
		{
			name: "weak, updated consumer", oldConsumer: weak, nextProducer: switched, nextConsumer: weak.addAttribute("Metadata: {revision: 2}", "General"),
			expected: listFindings("warning nodes-replaced: spec.instanceProfile"),
		},
		{
			name: "weak, deleted target", oldConsumer: weak, nextProducer: switched.removeResources("Profile"), nextConsumer: weak,
			expected: listFindings("warning reference-stale: ProfileName", "error deleted-while-used: node class general"),
		},
		{name: "strong, unchanged export", oldConsumer: strong, nextProducer: producer, nextConsumer: weak},
		{
			name: "strong, changed export", oldConsumer: strong, nextProducer: switched, nextConsumer: strong,
			expected: listFindings("error export-in-use: changes the export profile", "warning nodes-replaced: spec.instanceProfile"),
		},
		{
			name: "strong, export removed with its import", oldConsumer: strong, nextProducer: producer.replace(", Export: {Name: profile}", ""), nextConsumer: weak,
			expected: listFindings("error export-in-use: removes the export profile"),
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			old, next := writeAssembly(t, stacks{"Main": producer, "Team": c.oldConsumer}), writeAssembly(t, stacks{"Main": c.nextProducer, "Team": c.nextConsumer})
			assertFindings(t, runDiff(t, old, next), c.expected...)
		})
	}
}
