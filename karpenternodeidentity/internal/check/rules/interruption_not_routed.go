package rules

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

var interruptionNotRouted = installationRule{
	ID: "interruption-not-routed", Severity: report.Warning,
	Summary: "An event that the controller handles is not delivered to its interruption queue.",
	Description: "Each event requires an enabled EventBridge rule on the default bus with the exact source and detail-type, and a queue that " +
		"EventBridge may write to. Checked when the input contains the queue or a rule that targets it. The capacity reservation " +
		"event is only info unless a node class selects reservations.",
	Run: checkInterruptionRouting,
}

const notDrainedSymptom = "Nodes are interrupted without being drained, and nothing is logged."

func checkInterruptionRouting(pass *report.Pass, in *installation) {
	if in.QueueARN == "" || in.IsPassRoleOnly() || in.Queue == nil && len(in.EventRules) == 0 {
		return
	}
	source := in.Source
	if in.Metadata == nil && in.Queue != nil {
		source = in.Queue.Source
	}
	for _, event := range permissions.Events {
		if event.Since <= in.minimumVersion().Minor {
			checkEventRoute(pass, in, source, event)
		}
	}
	if in.Queue != nil {
		checkQueueDelivery(pass, in, source)
	}
}

func checkEventRoute(pass *report.Pass, in *installation, source model.Source, event permissions.Event) {
	routes := model.Filter(in.EventRules, func(route *model.EventRule) bool { return route.MayMatchEvent(event) })
	if slices.ContainsFunc(routes, func(route *model.EventRule) bool { return route.InactiveReason == "" }) {
		return
	}
	if inactive := model.First(routes); inactive != nil {
		var detailTypes []string
		for _, matched := range inactive.MatchingEvents() {
			detailTypes = append(detailTypes, strconv.Quote(matched.DetailType))
		}
		pass.Report(report.Finding{
			Source: source, Related: inactive.Source, Subject: newResourceSubject(inactive.LogicalID),
			Message: fmt.Sprintf("EventBridge rule %s, which would send %s to the interruption queue, %s.", inactive.LogicalID, textfmt.FormatList(detailTypes), inactive.InactiveReason),
			Symptom: notDrainedSymptom, Fix: "Enable the rule, on the default event bus.",
		})
		return
	}
	finding := report.Finding{
		Source: source, Subject: newResourceSubject(event.ID),
		Message: fmt.Sprintf("No EventBridge rule sends %q to the interruption queue.", event.DetailType),
		Symptom: notDrainedSymptom,
		Fix:     fmt.Sprintf("Add a rule that targets the queue, with the event pattern source %q, detail-type %q.", event.Source, event.DetailType),
	}
	if event.Purpose != permissions.Always && !slices.ContainsFunc(in.Classes, (*model.NodeClass).SelectsReservations) {
		finding.Severity = report.Info
	}
	if route := findMisspelledRoute(in.EventRules, event); route != nil {
		finding.Resources = []string{route.LogicalID}
		finding.Message += fmt.Sprintf(` Rule %s has the detail-type "%s", which Karpenter does not handle.`,
			route.LogicalID, textfmt.FormatList(document.GetStrings(route.Pattern, "detail-type")))
	}
	pass.Report(finding)
}

// findMisspelledRoute returns a rule that has the source of event, but matches no event that Karpenter handles, or nil.
func findMisspelledRoute(routes []*model.EventRule, event permissions.Event) *model.EventRule {
	return model.First(model.Filter(routes, func(route *model.EventRule) bool {
		return event.Purpose == permissions.Always && len(route.MatchingEvents()) == 0 && slices.Contains(document.GetStrings(route.Pattern, "source"), event.Source)
	}))
}

func checkQueueDelivery(pass *report.Pass, in *installation, source model.Source) {
	finding := report.Finding{Source: source, Related: in.Queue.Source, Symptom: notDrainedSymptom}
	switch {
	case permissions.IsAWSQueueKey(in.Queue.Key):
		finding.Message = "The interruption queue is encrypted with the AWS managed key, which EventBridge cannot use."
		finding.Fix = "Use SQS-managed encryption, or a customer managed key that EventBridge may use."
	case len(in.Decisions.DeniedEventRules) > 0:
		for _, route := range in.Decisions.DeniedEventRules {
			finding.Resources = append(finding.Resources, route.LogicalID)
		}
		finding.Message = fmt.Sprintf("The interruption queue's policy does not allow sqs:SendMessage to EventBridge for %s.", textfmt.FormatList(finding.Resources))
		finding.Fix = "Allow sqs:SendMessage to events.amazonaws.com in the queue's policy, with the rules' ARNs as aws:SourceArn."
	default:
		return
	}
	pass.Report(finding)
}
