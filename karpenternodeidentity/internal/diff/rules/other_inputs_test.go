package rules_test

import (
	"regexp"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	cloudassembly "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/metadata/assembly"
)

const eksctlConfig template = `
apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata: {name: shop, region: eu-west-1}
iam:
  serviceAccounts:
    - metadata: {name: karpenter, namespace: kube-system}
      roleName: karpenter-one
      attachPolicy:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: ["ec2:CreateFleet", "pricing:GetProducts"], Resource: "*"}]
`

// A role that eksctl creates is in the input, but is not a stack resource.
func TestDiffReportsChangedEksctlRole(t *testing.T) {
	old := eksctlConfig.input("old.yaml")
	assertFindings(t, runDiff(t, old, eksctlConfig.input("new.yaml")))
	assertFindings(t, runDiff(t, old, eksctlConfig.replace(`, "pricing:GetProducts"`, "").input("new.yaml")),
		"info permissions-changed: loses pricing:GetProducts", "warning request-denied: pricing:GetProducts")

	values := audit.File{Name: "values.yaml", Data: []byte("settings: {clusterName: shop}\nserviceAccount: {name: karpenter}")}
	next := eksctlConfig.replace("karpenter-one", "karpenter-two").input("new.yaml")
	old.Files, next.Files = append(old.Files, values), append(next.Files, values)
	for _, f := range runDiff(t, old, next).Findings {
		if f.Rule == "credentials-stale" {
			return
		}
	}
	t.Error("another role, for pods that do not restart, is not reported")
}

func TestDiffAppliesSynthFilesToBothStates(t *testing.T) {
	d := loadDeployedTemplate(t)
	pool := template(regexp.MustCompile(`(?s)\[\{.*`).FindString(d.getResource("Web"))).replace(`"operator": "`, `"operator": "Very`)
	rest := d.removeResources("Web")
	app := writeAssembly(t, stacks{"Main": rest})
	synthFile := cloudassembly.SynthFile{Files: []cloudassembly.File{{Name: "pool.json", Data: []byte(pool)}}}
	if err := synthFile.Write(app.Paths[0]); err != nil {
		t.Fatal(err)
	}
	if report, err := audit.Check(app); err != nil || report.Count(audit.SeverityError) == 0 {
		t.Fatalf("the pool must have a finding of its own: %v, %v", report, err)
	}
	assertFindings(t, runDiff(t, app, app))
	assertFindings(t, runDiff(t, rest.input("deployed.yaml"), app))
}
