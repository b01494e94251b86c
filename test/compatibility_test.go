package test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2/awskms"
	"github.com/aws/constructs-go/constructs/v10"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

// Deployed stacks depend on these ids and names. Add to the list; never change it.
func TestLogicalIDsAndPhysicalNames(t *testing.T) {
	f := newFixture(t)
	i := f.installAddOn(controllerProps{EBSKeys: []awskms.IKey{importKey(f, "Key", keyARN)}}, k.KarpenterAddOnProps{})
	i.AddNodePool("default", &k.NodePoolProps{NodeClass: i.addDefaultClass(object{})})
	unnamed := newCfnCluster(constructs.NewConstruct(f.stack, new("Unnamed")), "API")
	unnamed.SetName(nil)
	second := k.NewKarpenterControllerIdentity(f.stack, "Second", &controllerProps{Cluster: unnamed, KarpenterVersion: "1.0", InterruptionQueue: importQueue(f)})
	f.newNodeIdentity("Brought", nodeProps{Cluster: unnamed, ControllerRole: second.Role(), Role: importRole(f.stack, "Role", "role/own")})
	var actual []string
	resources, _ := (*f.synthTemplate().ToJSON())["Resources"].(object)
	for id, resource := range resources {
		properties, _ := resource.(object)["Properties"].(object)
		for _, key := range stringSlice("PolicyName", "Name", "Release") {
			if properties[key] != nil {
				id += fmt.Sprint(" ", properties[key])
			}
		}
		actual = append(actual, id)
	}
	slices.Sort(actual)
	if expected := strings.Split(strings.TrimSpace(readTextFile(t, "testdata/logical-ids.txt")), "\n"); !slices.Equal(actual, expected) {
		t.Errorf("upgrading would replace resources; testdata/logical-ids.txt differs from:\n%s", strings.Join(actual, "\n"))
	}
}

// An earlier release synthesized each of these templates. Never regenerate them.
func TestEarlierTemplatesStayReadable(t *testing.T) {
	for name, checked := range map[string][]string{
		"format-1.json":        {"Karpenter 1.14.1 as role controller", "node roles: Nodes"},
		"format-1-gitops.json": {"Karpenter 1.14.1 as role ControllerRole", "node classes: general"},
	} {
		report := must(audit.Check(audit.Input{Paths: stringSlice(filepath.Join("testdata", name))}))
		assertEqualJSON(t, report.Count(audit.SeverityError)+report.Count(audit.SeverityWarning), 0)
		assertContains(t, strings.Join(report.Checked, "\n"), checked...)
	}
}

// Programs rely on these names. Add to the lists; never change them.
func TestJSONKeysAndRuleIDs(t *testing.T) {
	finding := audit.Finding{
		Rule: "rule", Severity: "severity", Location: "location", Message: "message", Fix: "fix",
		Action: "action", File: "file", LogicalID: "logicalId", ConstructPath: "constructPath",
	}
	report := audit.Report{Findings: []audit.Finding{finding}, Checked: stringSlice("checked"), NotChecked: stringSlice("notChecked")}
	text := string(must(json.Marshal(report)))
	assertContains(t, text, `"findings":[{`, `"checked":["checked"]`, `"notChecked":["notChecked"]`)
	for _, key := range strings.Fields("rule severity location message fix action file logicalId constructPath") {
		assertContains(t, text, fmt.Sprintf("%q:%q", key, key))
	}

	var ids []string
	for _, rule := range audit.AllRules() {
		ids = append(ids, rule.ID)
	}
	pinned := strings.Fields(readTextFile(t, "testdata/rule-ids.txt"))
	for _, id := range slices.Concat(pinned, ids) {
		if !slices.Contains(ids, id) {
			t.Errorf("the rule %s was removed", id)
		}
		if !slices.Contains(pinned, id) {
			t.Errorf("add the new rule %s to testdata/rule-ids.txt", id)
		}
	}
}
