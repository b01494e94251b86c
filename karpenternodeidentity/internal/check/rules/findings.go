package rules

import (
	"fmt"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

// The controller settings that must match its IAM configuration, whether they come from Helm values or a Deployment.
var (
	ClusterNameSetting    = newSettingSubject("settings.clusterName")
	QueueSetting          = newSettingSubject("settings.interruptionQueue")
	ServiceAccountSetting = newSettingSubject("serviceAccount.name")
)

// Symptoms that several rules report.
const (
	noCredentialsSymptom = "The controller gets no credentials and exits at start-up."
	noLaunchSymptom      = "No node launches from it, and its pods stay Pending."
)

func newSettingSubject(path string) report.Subject {
	return report.Subject{Kind: report.SettingSubject, Name: path}
}

func newRoleSubject(role *model.Role, part string) report.Subject {
	return report.Subject{Kind: report.RoleSubject, Name: role.Name, Part: part}
}

func newObjectSubject(object *model.Object, part string) report.Subject {
	return report.Subject{Kind: report.ObjectSubject, Name: object.Kind + "/" + object.Name, Part: part}
}

func newResourceSubject(name string) report.Subject {
	return report.Subject{Kind: report.ResourceSubject, Name: name}
}

// chooseSeverity returns Error for a failure that is certain, and otherwise Warning.
func chooseSeverity(isCertain bool) report.Severity {
	if isCertain {
		return report.Error
	}
	return report.Warning
}

var kindLabels = map[string]string{
	"EC2NodeClass": "Node class", launch.AutoModeClassKind: "Node class", "NodePool": "Node pool", "NodeOverlay": "Node overlay",
}

// formatObject returns the kind and name of a Karpenter object, for the start of a sentence.
func formatObject(object *model.Object) string { return kindLabels[object.Kind] + " " + object.Name }

// reportSpecField reports finding at the field of object's spec that keys select. It prefixes the message with the object's name.
func reportSpecField(pass *report.Pass, object *model.Object, finding report.Finding, keys ...any) {
	finding.Source, finding.Related = object.Source, object.Child("spec").Child(keys...)
	finding.Subject = newObjectSubject(object, fmt.Sprintf("%v", keys))
	finding.Message = formatObject(object) + " " + finding.Message
	pass.Report(finding)
}

// reportOnRelease reports finding at release or, if finding.Related is in another values file, at that file.
func reportOnRelease(pass *report.Pass, release *model.Release, finding report.Finding) {
	finding.Source = release.Source
	if finding.Related.File != "" && finding.Related.File != release.File {
		finding.Source = finding.Related
	}
	pass.Report(finding)
}

// listRoleLabels returns the label of each node's role.
func listRoleLabels(nodes []*discovery.Node) (labels []string) {
	for _, node := range nodes {
		labels = append(labels, node.Role.Label())
	}
	return labels
}

// listRoleIDs returns the logical ID of each node's role.
func listRoleIDs(nodes ...*discovery.Node) (logicalIDs []string) {
	for _, node := range nodes {
		logicalIDs = append(logicalIDs, node.Role.LogicalID)
	}
	return logicalIDs
}
