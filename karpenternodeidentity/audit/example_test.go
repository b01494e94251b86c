package audit_test

import (
	"fmt"
	"log"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

func ExampleCheck() {
	report, err := audit.Check(audit.Input{Paths: []string{"testdata/sound.yaml"}, Region: "cn-north-1"})
	if err != nil {
		log.Fatal(err)
	}
	for _, finding := range report.Findings {
		fmt.Println(finding.Severity, finding.Rule, finding.Location)
	}
	// Output: error role-not-passable testdata/sound.yaml: EC2NodeClass default
}

func ExampleModel_Decide() {
	const template = "testdata/sound.yaml"
	model, err := audit.Load(audit.Input{Paths: []string{template}})
	if err != nil {
		log.Fatal(err)
	}
	decision, err := model.Decide("controller", audit.Request{Action: "iam:CreateUser", Resource: "*"})
	fmt.Println(decision.Outcome, decision.Reason, err)
	// Output: denied No policy of the role allows it. <nil>
}
