package rules_test

import (
	"fmt"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

// The old app declares all resources. The new app adopts the node class, with a different tag and no hop limit.
func TestDiffTracksTransferBetweenApps(t *testing.T) {
	d := loadDeployedTemplate(t).replace(`"tags": {"team": "a"}`, `"tags": {"team": "a"}, "metadataOptions": {"httpPutResponseHopLimit": 2}`)
	d = d.replace("{Roles: [!Ref Worker]}", "{InstanceProfileName: workers, Roles: [!Ref Worker]}", "${Profile}", "workers")
	adopter := d.extractResource("General").renameResource("General").retainResources("OtherGeneral").replace("      Manifest:", "      Overwrite: true\n      Manifest:")
	dropping := adopter.replace(`, "metadataOptions": {"httpPutResponseHopLimit": 2}`, "")
	files := func(texts ...template) (in audit.Input) {
		for i, text := range texts {
			in.Files = append(in.Files, text.input(fmt.Sprint(i, ".yaml")).Files...)
		}
		return in
	}
	retained := d.retainResources("General")
	assertFindings(t, runDiff(t, files(retained), writeAssembly(t, stacks{"Ours": adopter})), "info declared-twice: adopts node class general")
	assertFindings(t, runDiff(t, files(retained), writeAssembly(t, stacks{"Ours": dropping})),
		"warning settings-dropped: metadataOptions.httpPutResponseHopLimit", "warning nodes-replaced: pools batch and web")
	assertFindings(t, runDiff(t, files(d), writeAssembly(t, stacks{"Ours": adopter})), "warning declared-twice: will delete it; Retain", "warning change-unread")
	assertFindings(t, runDiff(t, files(retained, adopter), files(d.removeResources("General"))))
	assertFindings(t, runDiff(t, files(d, adopter), files(d.removeResources("General"))), "error deleted-while-declared: class general")

	// The old role is deleted after the node class has switched to another.
	moved, released := adopter.replace(`"workers"`, `"others"`), d.removeResources("General", "Door")
	claim := func(drifted string) template {
		return template(`{kind: List, items: [{kind: NodePool, metadata: {name: x, uid: a}, spec: {}}, {kind: NodeClaim, metadata: {name: n1, uid: b}, ` +
			`spec: {nodeClassRef: {name: general}}, status: {conditions: [{type: Drifted, status: "` + drifted + `"}]}}]}`)
	}
	for expected, old := range map[string]audit.Input{
		"warning": files(retained, moved), "error": files(retained, moved, claim("True")), "": files(retained, moved, claim("False")),
	} {
		got := ""
		for _, f := range runDiff(t, old, files(released)).Findings {
			if f.Rule == "access-lost" {
				got = string(f.Severity)
			}
		}
		if got != expected {
			t.Errorf("access-lost is %q, want %q", got, expected)
		}
	}
}
