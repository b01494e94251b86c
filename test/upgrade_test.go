package test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

type upgradeTemplate struct {
	Resources map[string]struct {
		Type       string
		Properties object
	}
}

// replacingProperties lists the create-only properties that the resources of upgradeApps have, and
// those by which CDK's kubectl handler identifies a release. It is independent of audit.Diff's table.
var replacingProperties = stringSlice(
	"AddonName", "ClusterName", "Description", "InstanceProfileName", "ManagedPolicyName", "Name", "Namespace", "NodeRole", "Path",
	"PolicyName", "PrincipalArn", "QueueName", "Release", "ResourceName", "RoleName", "ServiceAccount", "ServiceToken", "Type")

// Each template in testdata/releases was synthesized by the commit that its directory names, and then minified.
func TestReleasedStacksUpgradeInPlace(t *testing.T) {
	for name := range upgradeApps {
		currentPath := synthUpgradeApp(name, t.TempDir())
		current := decodeJSON[upgradeTemplate](t, readTextFile(t, currentPath)).Resources
		releasedPaths := must(filepath.Glob(filepath.Join("testdata", "releases", "*", name+".json")))
		if len(releasedPaths) == 0 {
			t.Errorf("testdata/releases has no template of %s", name)
		}
		for _, releasedPath := range releasedPaths {
			t.Run(strings.TrimPrefix(filepath.ToSlash(releasedPath), "testdata/releases/"), func(t *testing.T) {
				for id, released := range decodeJSON[upgradeTemplate](t, readTextFile(t, releasedPath)).Resources {
					if current[id].Type != released.Type {
						t.Errorf("%s %s is removed, or has the type %q", released.Type, id, current[id].Type)
						continue
					}
					for _, property := range replacingProperties {
						if before, after := marshalJSON(released.Properties[property]), marshalJSON(current[id].Properties[property]); before != after {
							t.Errorf("%s of %s changes from %s to %s", property, id, before, after)
						}
					}
				}
				for _, finding := range must(audit.Diff(audit.Input{Paths: stringSlice(releasedPath)}, audit.Input{Paths: stringSlice(currentPath)})).Findings {
					// The default pool's memory bound replaces the nodes below it, as the changelog says.
					isExpected := finding.Rule == "nodes-replaced" && strings.Contains(finding.Message, "instance-memory")
					if finding.Severity == audit.SeverityError || finding.Severity == audit.SeverityWarning && !isExpected {
						t.Errorf("%s %s: %s", finding.Severity, finding.Rule, finding.Message)
					}
				}
			})
		}
	}
}
