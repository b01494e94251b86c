package permissions

import "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"

// SettingsByEnvVar maps each environment variable of the controller to its key under "settings" in the Helm values.
var SettingsByEnvVar = func() map[string]string {
	settings := map[string]string{
		"CLUSTER_NAME":                    "clusterName",
		"CLUSTER_ENDPOINT":                "clusterEndpoint",
		"INTERRUPTION_QUEUE":              "interruptionQueue",
		"EKS_CONTROL_PLANE":               "eksControlPlane",
		"DISABLE_DRY_RUN":                 "disableDryRun",
		"AMI_REFRESH_INTERVAL":            "amiRefreshInterval",
		"SUBNET_REFRESH_INTERVAL":         "subnetRefreshInterval",
		"SECURITY_GROUP_REFRESH_INTERVAL": "securityGroupRefreshInterval",
		"PRICING_ENDPOINT_REGION":         "pricingEndpointRegion",
		"FEATURE_GATES":                   karpenter.CoreGateGroup,
		"AWS_FEATURE_GATES":               karpenter.AWSGateGroup,
	}
	for _, f := range AllFeatures {
		if f.Setting != nil {
			settings[f.Setting.Variable] = f.Setting.Key
		}
	}
	return settings
}()
