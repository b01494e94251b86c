package rules

import (
	"cmp"
	"fmt"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/authz"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

var ebsKeyUnreachable = installationRule{
	ID: "ebs-key-unreachable", Severity: report.Error,
	Summary: "The controller cannot use a volume's KMS key.",
	Description: "EC2 encrypts a volume with the controller's credentials, not the node's. When the role lacks the permissions and the key " +
		"policy is not in the input, this is a warning, because that policy may grant them. For a key in another " +
		"account, both the role's policies and the key policy must allow them.",
	Run: checkEBSKeys,
}

func checkEBSKeys(pass *report.Pass, in *installation) {
	for _, d := range groupDenialsByResource(in, func(d authz.Decision) bool { return d.Purpose == permissions.EBSKey }) {
		source, actions := cmp.Or(d.classSource(), in.Source), textfmt.FormatList(d.actions)
		fix := newTextFix("Add the key to EBSKeys of the node class's KarpenterNodeIdentity.")
		if !in.usesConstructs() {
			fix = newStatementFix("Allow %s on the key's ARN in %s of %s.", actions, source.Terms().RolePolicy, in.Role)
		}
		symptom := d.Symptom
		if d.ResourceMayGrant {
			symptom = "Unless the key policy grants it: " + symptom
		}
		reportDenial(pass, in, d, in.Role, fix, report.Finding{
			Source: source, Subject: newResourceSubject(d.Resource), Symptom: symptom,
			Message: fmt.Sprintf("%s is denied %s on the EBS key %s: %s", in.Role, actions, d.Resource, d.formatReason()),
		})
	}
}
