package schema

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"strings"
	"time"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// autoModeClass mirrors the CRD of January 2025 and, for newer fields, the EKS User Guide. The current CRD is not public, so an
// unknown name is only a warning.
var autoModeClass = newObjectSchema(fields{
	"role":                          newStringSchema(requireNonEmpty, limitLength(64)),
	"instanceProfile":               newStringSchema(requireNonEmpty),
	"subnetSelectorTerms":           reuseClassField("subnetSelectorTerms").withRequired(addTermFix),
	"securityGroupSelectorTerms":    reuseClassField("securityGroupSelectorTerms").withRequired(addTermFix),
	"podSubnetSelectorTerms":        reuseClassField("subnetSelectorTerms"),
	"podSecurityGroupSelectorTerms": reuseClassField("securityGroupSelectorTerms"),
	"snatPolicy":                    newStringSchema(requireEnum("Random", "Disabled")),
	"networkPolicy":                 newStringSchema(requireEnum("DefaultAllow", "DefaultDeny")),
	"networkPolicyEventLogs":        newStringSchema(requireEnum("Enabled", "Disabled")),
	"ephemeralStorage": newObjectSchema(fields{
		"size": newStringSchema(checkLegacyVolumeSize), "iops": newIntegerSchema(3000, 16000),
		"throughput": newIntegerSchema(125, 1000), "kmsKeyID": newStringSchema(),
	}),
	"advancedNetworking": newObjectSchema(fields{
		"associatePublicIPAddress": booleanSchema, "httpsProxy": newStringSchema(), "noProxy": newListSchema(newStringSchema()),
		"ipv4PrefixSize": newStringSchema(requireEnum("Auto", "32")), "enableV4Egress": booleanSchema,
		"networkInterfaces": downgradeToWarnings(newListSchema(autoModeInterface, requirePrimaryInterface)),
	}),
	"advancedSecurity":       newObjectSchema(fields{"fips": booleanSchema, "kernelLockdown": newStringSchema(requireEnum("integrity", "none"))}),
	"advancedCompute":        downgradeToWarnings(autoModeCompute),
	"placementGroupSelector": newObjectSchema(fields{"id": newStringSchema(), "name": newStringSchema()}),
	"certificateBundles":     newListSchema(newObjectSchema(fields{"name": newStringSchema(), "data": newStringSchema()})),
	"capacityReservationSelectorTerms": newListSchema(newObjectSchema(fields{
		"id": newStringSchema(), "owner": newStringSchema(), "ownerID": newStringSchema(),
		"tags": newMapSchema(checkTagKey, newStringSchema(checkTagValue), limitKeys(20)),
	})),
	"tags": newMapSchema(checkAutoModeTagNotReserved, newStringSchema()),
}, requireRoleOrProfile, forbidCombination("role", "instanceProfile"),
	reportAsWarnings(requireDependency("podSubnetSelectorTerms", "podSecurityGroupSelectorTerms")),
	reportAsWarnings(requireDependency("podSecurityGroupSelectorTerms", "podSubnetSelectorTerms")))

var autoModeInterface = newObjectSchema(fields{
	"networkCardIndex": countSchema, "deviceIndex": countSchema, "interfaceType": newStringSchema(requireEnum("interface", "efa-only")),
	"secondaryIPv4Count": countSchema, "secondaryIPv4PrefixCount": countSchema,
}, forbidCombination("secondaryIPv4Count", "secondaryIPv4PrefixCount"), checkSecondaryAddresses)

var autoModeCompute = newObjectSchema(fields{
	"hugepages": newObjectSchema(fields{
		"pages": newListSchema(newObjectSchema(fields{"size": newStringSchema(requireEnum("2Mi", "1Gi")), "count": countSchema}), limitItems(2)),
		"transparent": newObjectSchema(fields{
			"enabled": newStringSchema(requireEnum("always", "madvise", "never")),
			"defrag":  newStringSchema(requireEnum("always", "defer", "defer+madvise", "madvise", "never")),
		}),
	}),
	// EKS lists the supported sysctls and their ranges, and extends that list.
	"kernel": newObjectSchema(fields{"sysctl": newMapSchema(nil, &valueSchema{check: func(position, any) {}})}),
	"kubelet": newObjectSchema(fields{
		"maxPods": newIntegerSchema(1, 110), "podPidsLimit": newIntegerSchema(-1, math.MaxInt64), "idsPerPod": newIntegerSchema(1<<16, math.MaxUint32),
		"singleProcessOOMKill": booleanSchema, "allowedUnsafeSysctls": newListSchema(newStringSchema(), limitItems(64)),
		"eviction": newObjectSchema(fields{
			"hard": newMapSchema(nil, newStringSchema()), "soft": newMapSchema(nil, newStringSchema()),
			"softGracePeriod": newMapSchema(nil, newStringSchema()), "maxPodGracePeriod": countSchema,
		}, requireDependency("soft", "softGracePeriod")),
		"logging": newObjectSchema(fields{
			"containerLogMaxSize": newStringSchema(checkQuantity), "containerLogMaxFiles": newIntegerSchema(2, math.MaxInt32),
		}),
		"cpuManager": newObjectSchema(fields{
			"policy": newStringSchema(requireEnum("none", "static")).withRequired("use none or static"), "policyOptions": newListSchema(newStringSchema()),
		}),
		"topologyManager": newObjectSchema(fields{
			"policy": newStringSchema(requireEnum("none", "best-effort", "restricted", "single-numa-node")).withRequired("use a policy such as best-effort"),
			"scope":  newStringSchema(requireEnum("container", "pod")),
		}),
	}),
})

// autoModeLabels are the label names in Auto Mode's domain that awsLabels lacks.
var autoModeLabels = names{
	"compute-type": 0, "nodeclass": 0, "device-manager-efa": 0, "device-manager-nvidia": 0,
	"instance-numa-nodes": 0, "instance-min-cpus-per-numa": 0, "instance-min-memory-per-numa": 0,
}

// reportAsWarnings reports the problems of check as warnings. It is for constraints that only the EKS User Guide states.
func reportAsWarnings[T any](check rule[T]) rule[T] {
	return func(p position, value T) {
		firstIndex := len(p.problems)
		check(p, value)
		for i := firstIndex; i < len(p.problems); i++ {
			p.problems[i].Warning = true
		}
	}
}

// downgradeToWarnings is [reportAsWarnings] for a schema.
func downgradeToWarnings(original *valueSchema) *valueSchema {
	downgraded := *original
	downgraded.check = reportAsWarnings(original.check)
	return &downgraded
}

func requirePrimaryInterface(p position, interfaces []any) {
	for i, item := range interfaces {
		cardIndex, hasCard := asResolvedNumber(document.Get(item, "networkCardIndex"))
		deviceIndex, hasDevice := asResolvedNumber(document.Get(item, "deviceIndex"))
		isPrimary := hasCard && hasDevice && cardIndex == 0 && deviceIndex == 0
		if isPrimary && document.GetString(item, "interfaceType") == "efa-only" {
			p.item(i).field("interfaceType").addError("is efa-only on device 0 of card 0", `use "interface"`)
		}
	}
}

func checkSecondaryAddresses(p position, networkInterface document.Object) {
	cardIndex, _ := asResolvedNumber(networkInterface["networkCardIndex"])
	for _, field := range []string{"secondaryIPv4Count", "secondaryIPv4PrefixCount"} {
		addressCount, _ := asResolvedNumber(networkInterface[field])
		if addressCount > 0 && (cardIndex > 0 || document.GetString(networkInterface, "interfaceType") == "efa-only") {
			p.field(field).addError(`requires networkCardIndex 0 and interfaceType "interface"`, "remove it")
		}
	}
}

// reuseClassField returns the schema of an EC2NodeClass field, without the constraints that Auto Mode is not known to share.
func reuseClassField(name string) *valueSchema {
	return &valueSchema{check: func(p position, value any) { nodeClass(emptyTermsRejectedSince - 1).fields[name].check(p, value) }}
}

// ValidateAutoModeNodeClass returns all problems in the spec of an Auto Mode NodeClass.
func ValidateAutoModeNodeClass(spec document.Object) []Problem {
	return validateForAutoMode(autoModeClass, spec)
}

func validateForAutoMode(root *valueSchema, spec document.Object) []Problem {
	v := &validation{root: root, minor: karpenter.NewestMinor, mayBeNewer: true, autoMode: true}
	root.check(position{validation: v}, spec)
	return v.problems
}

func checkAutoModeTagNotReserved(p position, key string) {
	if launch.IsReservedAutoModeTag(key) {
		p.addError("is a tag that EKS reserves", "remove it")
	}
}

// checkAutoModeLabel is [checkLabel] for an Auto Mode NodePool. It returns false if checkLabel must still check key.
func checkAutoModeLabel(p position, key, subject string) bool {
	domain, name, _ := strings.Cut(key, "/")
	labels := maps.Clone(awsLabels)
	maps.Copy(labels, autoModeLabels)
	_, known := labels[name]
	switch {
	case key == launch.TenancyLabel:
	case key == launch.AutoModeGroup+"/instance-tenancy":
		p.addUnknownName(subject+"is not an Auto Mode label", "use "+launch.TenancyLabel)
	case domain == awsDomain && strings.HasPrefix(name, "instance-"):
		p.addError(subject+"is restricted in EKS Auto Mode", "use "+launch.WithAutoModeLabels(key))
	case domain == awsDomain:
		p.addError(subject+"is restricted in EKS Auto Mode", "remove it")
	case key == "node.kubernetes.io/windows-build":
		p.addWarning(subject+"is not supported in EKS Auto Mode, whose nodes all run Linux", "remove it")
	case domain != launch.AutoModeGroup:
		return false
	case !known:
		fix := "use a supported label, or a custom domain"
		if suggestion := textfmt.FindNearest(name, labels.listForRelease(p.minor)); suggestion != "" {
			fix = "use " + domain + "/" + suggestion
		}
		p.addUnknownName(subject+"is in Auto Mode's reserved domain, but is not a supported label", fix)
	}
	return true
}

// checkAutoModeNodeLifetime limits the sum of expireAfter and terminationGracePeriod in Auto Mode.
func checkAutoModeNodeLifetime(p position, node document.Object) {
	const maxLifetime = 21 * 24 * time.Hour
	if !p.autoMode {
		return
	}
	expiryText := cmp.Or(document.GetString(node, "expireAfter"), launch.AutoModeExpiry)
	expiry, expiryErr := time.ParseDuration(expiryText)
	grace, graceErr := time.ParseDuration(cmp.Or(document.GetString(node, "terminationGracePeriod"), launch.AutoModeGracePeriod))
	if expiryText == "Never" || expiryErr == nil && graceErr == nil && expiry+grace > maxLifetime {
		cause := fmt.Sprintf("is %s, but EKS Auto Mode limits its sum with terminationGracePeriod, which defaults to %s, to 21 days",
			formatValue(expiryText), launch.AutoModeGracePeriod)
		p.field("expireAfter").addError(cause, "reduce the sum to at most 504h")
	}
}
