package karpenter

import (
	"regexp"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// CABundleDriftSince is the first minor release in which the cluster's CA bundle is part of the EC2NodeClass drift hash.
const CABundleDriftSince = 12

// UpgradeCausesDrift reports whether, according to Karpenter's upgrade guide, the upgrade marks existing nodes as drifted.
func UpgradeCausesDrift(from, to Version) bool {
	return from.Minor < CABundleDriftSince && to.Minor >= CABundleDriftSince
}

// FindRemovedCRDs returns the CRDs that the charts of release from contain, and those of release to do not.
func FindRemovedCRDs(from, to Version) []string {
	return slices.DeleteFunc(from.CRDs(), func(name string) bool { return slices.Contains(to.CRDs(), name) })
}

// ClassRoleChangesSince is the first minor release for which [Version.ChangesClassRole] is true.
const ClassRoleChangesSince = 7

// ChangesClassRole reports whether spec.role of an existing class may be set, changed or removed.
func (v Version) ChangesClassRole() bool { return v.Minor >= ClassRoleChangesSince }

// nonPodValues are the Helm values that do not affect the controller's pod template.
var nonPodValues = []string{
	"additionalAnnotations", "additionalClusterRoleRules", "additionalLabels", "podDisruptionBudget", "replicas",
	"revisionHistoryLimit", "service", "serviceAccount", "serviceMonitor", "strategy",
}

// FilterPodValues returns the Helm values whose change restarts the controller, except for the service account name.
func FilterPodValues(values any) any {
	if symbolic.IsUnresolved(values) {
		return values
	}
	kept := document.Object{}
	for key, value := range document.GetObject(values) {
		if !slices.Contains(nonPodValues, key) && Canonicalize(value) != "" {
			kept[key] = value
		}
	}
	return kept
}

// AnalyzedValues are the Helm values whose change has no impact, or whose impact the diff rules analyze.
var AnalyzedValues = append(strings.Fields(`
	controller.healthProbe controller.image.digest controller.image.tag controller.metrics controller.resources dnsPolicy
	imagePullPolicy logErrorOutputPaths logLevel logOutputPaths nodeSelector podAnnotations podLabels postInstallHook priorityClassName
	settings.batchIdleDuration settings.batchMaxDuration settings.clusterName settings.enableZonalShift settings.interruptionQueue
	settings.featureGates.nodeOverlay settings.featureGates.staticCapacity settings.isolatedVPC
	terminationGracePeriodSeconds tolerations webhook`), nonPodValues...)

var irsaEntryPattern = regexp.MustCompile(`"name":"(AWS_ROLE_ARN|AWS_WEB_IDENTITY_TOKEN_FILE|AWS_STS_REGIONAL_ENDPOINTS|aws-iam-token)"`)

// WithoutIRSA returns the Helm values without the environment variables and the volume that configure IRSA.
func WithoutIRSA(values any) any {
	if list, isList := values.([]any); isList {
		return slices.DeleteFunc(slices.Clone(list), func(entry any) bool { return irsaEntryPattern.MatchString(document.EncodeJSON(entry)) })
	}
	if document.GetObject(values) == nil {
		return values
	}
	kept := document.Object{}
	for key, value := range document.GetObject(values) {
		kept[key] = WithoutIRSA(value)
	}
	return kept
}

// KeepsCRDs reports whether the CRD chart's values make Helm retain the CRDs when the chart is uninstalled.
func KeepsCRDs(values any) bool {
	return document.GetString(values, "additionalAnnotations", "helm.sh/resource-policy") == "keep"
}
