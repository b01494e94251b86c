package schema

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// kubeletSettings are the fields of KubeletConfiguration in Kubernetes 1.37, against which Karpenter 1.15 checks a class.
var kubeletSettings = strings.Fields(`
	address allowedUnsafeSysctls apiVersion authentication authorization cgroupDriver cgroupRoot cgroupsPerQOS clusterDNS clusterDomain
	configMapAndSecretChangeDetectionStrategy containerLogMaxFiles containerLogMaxSize containerLogMaxWorkers
	containerLogMonitorInterval containerRuntimeEndpoint contentType cpuCFSQuota cpuCFSQuotaPeriod cpuManagerPolicy
	cpuManagerPolicyOptions cpuManagerReconcilePeriod crashLoopBackOff defaultPodSysctls enableContentionProfiling
	enableControllerAttachDetach enableDebugFlagsHandler enableDebuggingHandlers enableProfilingHandler enableServer
	enableSystemLogHandler enableSystemLogQuery enforceNodeAllocatable eventBurst eventRecordQPS evictionHard evictionMaxPodGracePeriod
	evictionMinimumReclaim evictionPressureTransitionPeriod evictionSoft evictionSoftGracePeriod failCgroupV1 failSwapOn featureGates
	fileCheckFrequency hairpinMode healthzBindAddress healthzPort httpCheckFrequency imageGCHighThresholdPercent
	imageGCLowThresholdPercent imageMaximumGCAge imageMinimumGCAge imagePullCredentialsVerificationPolicy imageServiceEndpoint
	iptablesDropBit iptablesMasqueradeBit kernelMemcgNotification kind kubeAPIBurst kubeAPIQPS kubeReserved kubeReservedCgroup
	kubeletCgroups localStorageCapacityIsolation logging makeIPTablesUtilChains maxOpenFiles maxParallelImagePulls maxPods
	memoryManagerPolicy memoryReservationPolicy memorySwap memoryThrottlingFactor mergeDefaultEvictionSettings nodeLeaseDurationSeconds
	nodeStatusMaxImages nodeStatusReportFrequency nodeStatusUpdateFrequency oomScoreAdj podCIDR podLogsDir podPidsLimit podsPerCore port
	preloadedImagesVerificationAllowlist protectKernelDefaults providerID qosReserved readOnlyPort registerNode registerWithTaints
	registryBurst registryPullQPS reservedMemory reservedSystemCPUs resolvConf rotateCertificates runOnce runtimeRequestTimeout
	seccompDefault serializeImagePulls serverTLSBootstrap showHiddenMetricsForVersion shutdownGracePeriod
	shutdownGracePeriodByPodPriority shutdownGracePeriodCriticalPods singleProcessOOMKill staticPodPath staticPodURL staticPodURLHeader
	streamingConnectionIdleTimeout syncFrequency systemCgroups systemReserved systemReservedCgroup tlsCertFile tlsCipherSuites
	tlsCurvePreferences tlsMinVersion tlsPrivateKeyFile topologyManagerPolicy topologyManagerPolicyOptions topologyManagerScope tracing
	userNamespaces volumePluginDir volumeStatsAggPeriod`)

// ValidateKubeletAtRuntime returns the problems in spec.kubelet that the CRD accepts and the controller rejects. It also returns the paths of
// the settings that are CEL expressions.
func ValidateKubeletAtRuntime(spec launch.NodeClassSpec, version karpenter.Version) (problems []Problem, expressions []string) {
	// The controller applies the rules of the last CRD that had them.
	const crdMinor = anyKubeletSettingSince - 1
	v := &validation{root: nodeClass(crdMinor), minor: crdMinor, mayBeNewer: version.Newer}
	kubeletSchema := v.root.fields["kubelet"]
	p := position{validation: v}.field("kubelet")
	settings, family := document.GetObject(spec["kubelet"]), spec.BootstrapFamily()
	// The controller parses these two signals to compute a node's allocatable resources.
	for _, signal := range []string{"memory.available", "nodefs.available"} {
		if document.Get(settings, "evictionHard", signal) == "" {
			p.field("evictionHard").key(signal).addError("is empty", `use a percentage or a quantity, such as "5%", or remove it`)
		}
	}
	if version.Minor < anyKubeletSettingSince {
		return v.problems, nil
	}
	appliesAllSettings := family == "al2023" || family == "custom" || family == "" || isUnresolved(family)
	supported := document.Object{}
	for _, name := range filterSetKeys(settings, document.SortedKeys(settings)...) {
		switch settingPosition := p.field(name); {
		case isUnresolved(name):
		case name == "podsPerCore" && family == "bottlerocket":
			settingPosition.addError("is not applied by Bottlerocket", "remove it, or set maxPods")
		case kubeletSchema.fields[name] != nil:
			supported[name], expressions = removeExpressions(name, settings[name], expressions)
		case name == "registerWithTaints":
			settingPosition.addError("is set by Karpenter", "set taints on the NodePool instead")
		case !slices.Contains(kubeletSettings, name):
			settingPosition.addUnknownName("is not a kubelet setting", cmp.Or(suggestNearest(name, kubeletSettings), "remove it"))
		case !appliesAllSettings:
			settingPosition.addError("is not applied by the AMI family "+family, "set it in userData, or use AL2023")
		}
	}
	if servers, _ := asResolvedList(settings["clusterDNS"]); len(servers) > 1 && !appliesAllSettings {
		cause := fmt.Sprintf("has %d entries, but the AMI family %s supports only one", len(servers), family)
		p.field("clusterDNS").addError(cause, "keep only the first")
	}
	kubeletSchema.check(p, supported)
	return v.problems, expressions
}

func suggestNearest(name string, candidates []string) string {
	if suggestion := textfmt.FindNearest(name, candidates); suggestion != "" {
		return "use " + suggestion
	}
	return ""
}

// removeExpressions returns value without the CEL expressions that the controller evaluates for each instance type, and appends their
// paths to paths.
func removeExpressions(name string, value any, paths []string) (any, []string) {
	if _, isString := asResolvedString(value); isString && name == "maxPods" {
		return nil, append(paths, "kubelet.maxPods")
	}
	if name != "kubeReserved" && name != "systemReserved" || document.GetObject(value) == nil {
		return value, paths
	}
	amounts := maps.Clone(document.GetObject(value))
	for _, resource := range document.SortedKeys(amounts) {
		amount, isString := asResolvedString(amounts[resource])
		if _, isValidQuantity := launch.ParseQuantity(amount); isString && !isValidQuantity && amount != "" {
			delete(amounts, resource)
			paths = append(paths, "kubelet."+name+"."+resource)
		}
	}
	return amounts, paths
}
