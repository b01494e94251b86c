package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/authz"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// NodeClassFailingID is the ID of the rule that reports a node class's status conditions.
const NodeClassFailingID = "node-class-failing"

var nodeClassFailing = installationRule{
	ID: NodeClassFailingID, Severity: report.Error,
	Summary: "A node class's status conditions show that it is not Ready.",
	Description: "Applies to a node class that was read from the cluster. A condition that is False is an error, even if the input allows " +
		"every request, since an SCP or the role that is actually used may not be in the input. A condition that is Unknown, or that " +
		"refers to an earlier generation, is a warning.",
	Run: checkClassStatuses,
}

func checkClassStatuses(pass *report.Pass, in *installation) {
	classNames := map[string]bool{}
	for _, class := range in.Classes {
		classNames[class.Name] = true
	}
	for _, object := range in.Model.ObjectsWithStatus() {
		if object.IsClass() && object.IsAutoModeClass() == in.AutoMode && classNames[object.Name] {
			checkClassStatus(pass, in, object)
		}
	}
}

func checkClassStatus(pass *report.Pass, in *installation, class *model.Object) {
	conditions := document.GetList(class.Body, "status", "conditions")
	index := findFailingCondition(conditions)
	if index < 0 {
		return
	}
	condition := conditions[index]
	status, reason := document.GetString(condition, "status"), document.GetString(condition, "reason")
	observedGeneration := document.GetString(condition, "observedGeneration")
	isStale := observedGeneration != "" && observedGeneration != document.GetString(class.Body, "metadata", "generation")
	pass.Report(report.Finding{
		Severity: chooseSeverity(strings.EqualFold(status, "False") && !isStale),
		Source:   class.Source, Related: class.Child("status", "conditions", index), Subject: newObjectSubject(class, reason),
		Message: fmt.Sprintf(`Node class %s has the status condition %s=%s, with the reason %s: "%s".%s`,
			class.Name, document.GetString(condition, "type"), status, reason, document.GetString(condition, "message"), explainStatusReason(in, reason, class.Name)),
		Symptom: "No node launches from this node class.",
		Fix:     "Run karpenter-identity explain on this input and the controller's log.",
	})
}

// findFailingCondition returns the index of the most specific condition that is False or Unknown, or -1.
func findFailingCondition(conditions []any) int {
	for _, status := range []string{"False", "Unknown"} {
		for _, matchAggregate := range []bool{false, true} {
			index := slices.IndexFunc(conditions, func(condition any) bool {
				isAggregate := document.GetString(condition, "type") == "Ready" || document.GetString(condition, "reason") == "DependenciesNotReady"
				return isAggregate == matchAggregate && strings.EqualFold(document.GetString(condition, "status"), status)
			})
			if index >= 0 {
				return index
			}
		}
	}
	return -1
}

// explainStatusReason returns a sentence, with a leading space, on whether the input allows the API calls whose failure sets reason, or "".
func explainStatusReason(in *installation, reason, className string) string {
	decisions := model.Filter(in.Decisions.Controller, func(d authz.Decision) bool {
		return slices.Contains(permissions.ValidationCalls[reason], d.Call) && d.Need == authz.Required && (d.Class == nil || d.Class.Name == className)
	})
	var deniedActions []string
	for _, decision := range decisions {
		if decision.Outcome == iam.Denied {
			deniedActions = append(deniedActions, decision.Action)
		}
	}
	switch {
	case len(deniedActions) > 0:
		return fmt.Sprintf(" The input explains that: %s is denied %s.", in.Role, textfmt.FormatList(deniedActions))
	case len(decisions) == 0 || slices.ContainsFunc(decisions, func(d authz.Decision) bool { return d.Outcome != iam.Allowed }):
		return ""
	}
	return " The input allows that call, so the cause is not in the input: for example an SCP, a cached validation result " +
		"or a different controller role."
}
