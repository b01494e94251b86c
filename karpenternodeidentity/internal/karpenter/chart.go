package karpenter

import (
	"cmp"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// RoleAnnotation is the service account annotation that specifies the IRSA role.
const RoleAnnotation = "eks.amazonaws.com/role-arn"

// FullName returns the chart's fullname: the name of its Service, and the default name of its service account.
func FullName(release string, values any) string {
	if base := cmp.Or(document.GetString(values, "nameOverride"), "karpenter"); !strings.Contains(release, base) && !symbolic.ContainsSymbol(release) {
		release += "-" + base
	}
	return cmp.Or(document.GetString(values, "fullnameOverride"), release)
}

// ChartName is the name of Karpenter's Helm chart, and the default name of its Helm release and service account.
const ChartName = "karpenter"

// CRDChartName is the name of the Helm chart that contains only the CRDs.
const CRDChartName = ChartName + "-crd"
