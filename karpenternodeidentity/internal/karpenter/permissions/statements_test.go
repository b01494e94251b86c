package permissions

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the generated table")

// A moved statement would be missing temporarily during an upgrade. Only append to these lists.
func TestStatementsKeepTheirPolicy(t *testing.T) {
	sidsByPolicy := map[string]string{
		NodesPolicy: "UseLaunchInputs UseCapacityReservations UsePlacementGroups UseOwnLaunchTemplates CreateTaggedResources " +
			"TagOnCreation NameOwnInstances DeleteOwnResources RebootOwnInstances CreateSpotRole ReadZonalShift " +
			"UseNetworks ValidateWithoutSubnets UseImages MigrateOwnInstances MigrateIntoReservations",
		ClusterPolicy: "DescribeEC2 DescribeCapacityReservations DescribePlacementGroups DescribeInstanceStatus DescribeCluster " +
			"ReadPublicAMIParameters ReadPrices ListProfiles ReadOwnProfiles CreateTaggedProfiles TagOwnProfiles ChangeOwnProfiles " +
			"ReadInterruptions DecryptInterruptions ReadAnyProfile",
		ImagesPolicy: "UseEBSKeys GrantEBSKeys ReadOwnAMIParameters ReplaceOwnRootVolumes UseRootVolumeImages CreateRootVolumes " +
			"CreateTaggedRootVolumeTasks TagRootVolumesOnCreation DescribeRootVolumeTasks",
	}
	for _, s := range Statements {
		if !strings.Contains(" "+sidsByPolicy[s.Policy]+" ", " "+s.Sid+" ") {
			t.Errorf("%s is not recorded as part of policy %s", s.Sid, s.Policy)
		}
	}
}

func formatCodeList(values []string) string { return "`" + strings.Join(values, "`<br>`") + "`" }

func renderTable() string {
	var out strings.Builder
	for _, policy := range Policies {
		fmt.Fprintf(&out, "\n### %s policy\n\n| Statement | Included | Actions | Resources and conditions |\n| --- | --- | --- | --- |\n", policy)
		for _, s := range Statements {
			if s.Policy != policy {
				continue
			}
			var scope []string
			for _, resource := range s.Resources {
				scope = append(scope, strings.TrimPrefix(resource, "arn:{partition}:"))
			}
			for _, c := range s.Conditions {
				scope = append(scope, fmt.Sprintf("%s %s = %s", c.Operator, c.Key, strings.Join(c.Values, ", ")))
			}
			included := strings.TrimSuffix(fmt.Sprintf("from 1.%d, %s", s.Since, s.When.Text), ", ")
			fmt.Fprintf(&out, "| **%s**: %s | %s | %s | %s |\n", s.Sid, s.Reason, included, formatCodeList(s.Actions), formatCodeList(scope))
		}
	}
	return out.String()
}

func TestGeneratedTableIsCurrent(t *testing.T) {
	const page, marker = "../../../../docs/permissions.md", "<!-- `make docs` generates the rest of this page. -->\n"
	content, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	introduction, _, _ := strings.Cut(string(content), marker)
	if expected := introduction + marker + renderTable(); *update {
		if err := os.WriteFile(page, []byte(expected), 0o600); err != nil {
			t.Fatal(err)
		}
	} else if string(content) != expected {
		t.Error("docs/permissions.md is stale; run `make docs`")
	}
}
