package karpenter

import (
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

// RefreshIntervals maps each setting that must be at least a minute to the first minor release that has it.
var RefreshIntervals = map[string]int{"amiRefreshInterval": 13, "subnetRefreshInterval": 13, "securityGroupRefreshInterval": 15}

// PricingEndpointRegions are the values of settings.pricingEndpointRegion that the controller accepts.
var PricingEndpointRegions = []string{
	"ap-south-1", "cn-northwest-1", "eu-central-1", "eu-isoe-west-1", "eusc-de-east-1",
	"us-east-1", "us-iso-east-1", "us-isob-east-1", "us-isof-south-1",
}

// ParseGates converts a feature gate list such as "NodeRepair=true,..." to the equivalent object in the Helm values.
func ParseGates(list string) document.Object {
	gates := document.Object{}
	for gate := range strings.SplitSeq(list, ",") {
		if name, value, ok := strings.Cut(strings.TrimSpace(gate), "="); ok && name != "" {
			gates[strings.ToLower(name[:1])+strings.TrimSpace(name[1:])] = strings.TrimSpace(value)
		}
	}
	return gates
}
