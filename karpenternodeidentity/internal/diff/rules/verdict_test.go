package rules_test

import (
	"slices"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

func TestVerdicts(t *testing.T) {
	d := loadDeployedTemplate(t)
	secondProfile := d.appendYAML(d.renameResource("Profile").getResource("OtherProfile"))
	const bothPools = "those of pools batch and web."
	for _, c := range []struct {
		name      string
		old, next template
		expected  string
		hasError  bool
	}{
		{name: "a weight", old: d, next: d.replace(`"weight": 1`, `"weight": 2`), expected: "Nodes stay."},
		{name: "a pool is removed", old: d, next: d.removeResources("Web"), expected: "Nodes are drained: those of pool web."},
		{
			name: "a pool is removed and another drifts", old: d, next: d.removeResources("Web").replace(`"team": "a"`, `"team": "b"`),
			expected: "Nodes are drained: those of pool web. Nodes are replaced: those of pool batch.",
		},
		{name: "a requirement", old: d, next: d.replace(`["4"]`, `["5"]`), expected: "Some nodes may be replaced: those of pool web."},
		{name: "a collision", old: d, next: d.renameResource("Batch"), expected: "The deployment fails.", hasError: true},
		{
			name: "an unknown property", old: d, next: d.replace("Type: EC2_LINUX", "Type: EC2_LINUX, Later: 1"),
			expected: "Whether nodes stay is not known: a change is not judged.",
		},
		{
			name: "a controller permission", old: d, next: d.replace(`"ec2:CreateFleet", `, ""),
			expected: "Running nodes are not replaced, but Karpenter or its nodes stop working.", hasError: true,
		},
		{
			name: "Karpenter is removed with its CRDs", old: d, next: d.removeResources("Definitions", "Main", "General", "Web", "Batch"),
			expected: "Nodes are lost: " + bothPools, hasError: true,
		},
		{
			name: "Karpenter is removed and its CRDs are retained", old: d.retainResources("Definitions"),
			next: d.removeResources("Definitions", "Main", "General", "Web", "Batch"), expected: "Nodes are drained: " + bothPools,
		},
		{
			name:     "Karpenter is removed and Helm keeps its CRDs",
			old:      d.replace("Release: crds,", `Release: crds, Values: '{"additionalAnnotations": {"helm.sh/resource-policy": "keep"}}',`),
			next:     d.removeResources("Definitions", "Main", "General", "Web", "Batch"),
			expected: "Nodes are drained: " + bothPools,
		},
		{
			name: "the node role stops trusting EC2", old: d, next: d.replace("{Service: ec2.amazonaws.com}", "{Service: ssm.amazonaws.com}"),
			expected: "Nodes are lost: " + bothPools, hasError: true,
		},
		{
			name: "the entry of a role that no pool uses", old: d.replace(`"name": "general"}, "requirements"`, `"name": "other"}, "requirements"`),
			next:     d.replace(`"name": "general"}, "requirements"`, `"name": "other"}, "requirements"`).removeResources("Door"),
			expected: "Running nodes are not replaced, but Karpenter or its nodes stop working.", hasError: true,
		},
		{
			name: "a pool is adopted without Retain", old: d.retainResources("Web"), next: d.renameResource("Web"),
			expected: "Nodes are lost if the deployment is rolled back: those of pool web.", hasError: true,
		},
		{
			name: "a class switches to a profile of the same update", old: d, next: secondProfile.replace("${Profile}", "${OtherProfile}"),
			expected: "Nodes are lost if the deployment is rolled back: " + bothPools, hasError: true,
		},
		{
			name: "a class switches to a deployed profile", old: secondProfile, next: secondProfile.replace("${Profile}", "${OtherProfile}"),
			expected: "Nodes are replaced: " + bothPools,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			report := runDiff(t, c.old.input("old.yaml"), c.next.input("new.yaml"))
			if hasError := report.Count(audit.SeverityError) > 0; report.Verdict != c.expected || hasError != c.hasError {
				t.Errorf("got %q and hasError=%t, expected %q and %t: %v", report.Verdict, hasError, c.expected, c.hasError, report.Findings)
			}
			losesNodes := slices.ContainsFunc(report.Findings, func(f audit.Finding) bool { return f.LosesNodes })
			for _, f := range report.Findings {
				if err := report.Ignore(f.Rule); err != nil {
					t.Fatal(err)
				}
			}
			if hasError := report.Count(audit.SeverityError) > 0; hasError != losesNodes {
				t.Errorf("with every rule ignored, hasError=%t, but losesNodes=%t", hasError, losesNodes)
			}
		})
	}
}
