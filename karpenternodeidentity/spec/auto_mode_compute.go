package spec

// AdvancedCompute tunes an Auto Mode node. A change replaces the nodes.
type AdvancedCompute struct {
	// Hugepages configures static and transparent hugepages. Default: none is reserved.
	Hugepages Hugepages `json:"hugepages,omitzero"`
	// Kernel has the kernel parameters. Default: the EKS default.
	Kernel Kernel `json:"kernel,omitzero"`
	// Kubelet overrides kubelet settings. Default: the EKS default.
	Kubelet AutoModeKubelet `json:"kubelet,omitzero"`
}

// Hugepages configures the hugepages of a node.
type Hugepages struct {
	// Pages has at most one reservation for each size. Default: none.
	Pages []HugepageReservation `json:"pages,omitempty"`
	// Transparent is the policy for transparent hugepages. Default: "madvise".
	Transparent TransparentHugepages `json:"transparent,omitzero"`
}

// HugepageReservation reserves static hugepages of one size.
type HugepageReservation struct {
	// Size is "2Mi" or "1Gi". Required.
	Size string `json:"size,omitempty"`
	// Count is the number of pages. Required.
	Count int `json:"count,omitempty"`
}

// TransparentHugepages is the kernel policy for transparent hugepages.
type TransparentHugepages struct {
	// Enabled is "always", "madvise" or "never". Default: "madvise".
	Enabled string `json:"enabled,omitempty"`
	// Defrag is "always", "defer", "defer+madvise", "madvise" or "never". Default: "madvise".
	Defrag string `json:"defrag,omitempty"`
}

// Kernel has the kernel parameters of a node.
type Kernel struct {
	// Sysctl maps a name such as "vm.swappiness" to a number or a string. Default: none is changed.
	Sysctl map[string]any `json:"sysctl,omitempty"`
}

// AutoModeKubelet has the kubelet settings that Auto Mode lets a class override.
type AutoModeKubelet struct {
	// MaxPods is from 1 to 110. Default: 110, or fewer if the node lacks addresses.
	MaxPods int `json:"maxPods,omitempty"`
	// PodPidsLimit is -1 for no limit, or at least 100. Default: the EKS default.
	PodPidsLimit int `json:"podPidsLimit,omitempty"`
	// IDsPerPod is a multiple of 65536, and requires the sysctl user.max_user_namespaces. Default: the EKS default.
	IDsPerPod int64 `json:"idsPerPod,omitempty"`
	// SingleProcessOOMKill kills one process instead of the whole container. Default: the EKS default.
	SingleProcessOOMKill *bool `json:"singleProcessOOMKill,omitempty"`
	// Eviction has the eviction thresholds. Default: the EKS default.
	Eviction KubeletEviction `json:"eviction,omitzero"`
	// Logging configures the rotation of container logs. Default: the EKS default.
	Logging KubeletLogging `json:"logging,omitzero"`
	// CPUManager assigns CPUs to containers. Default: the policy "none".
	CPUManager CPUManager `json:"cpuManager,omitzero"`
	// TopologyManager aligns resources with NUMA nodes. Default: the policy "none".
	TopologyManager TopologyManager `json:"topologyManager,omitzero"`
	// AllowedUnsafeSysctls lists up to 64 sysctls or patterns that pods may set. Default: none.
	AllowedUnsafeSysctls []string `json:"allowedUnsafeSysctls,omitempty"`
}

// KubeletEviction has thresholds by eviction signal, such as "memory.available".
type KubeletEviction struct {
	// Hard thresholds evict pods at once. Default: the EKS default.
	Hard map[string]string `json:"hard,omitempty"`
	// Soft thresholds evict pods after SoftGracePeriod. Default: none.
	Soft map[string]string `json:"soft,omitempty"`
	// SoftGracePeriod has a duration for each signal of Soft. Required with Soft.
	SoftGracePeriod map[string]string `json:"softGracePeriod,omitempty"`
	// MaxPodGracePeriod limits the termination grace period of a soft eviction, in seconds. Default: the EKS default.
	MaxPodGracePeriod *int `json:"maxPodGracePeriod,omitempty"`
}

// KubeletLogging configures the rotation of container logs.
type KubeletLogging struct {
	// ContainerLogMaxSize is a quantity, such as "10Mi". Default: the EKS default.
	ContainerLogMaxSize string `json:"containerLogMaxSize,omitempty"`
	// ContainerLogMaxFiles is at least 2. Default: the EKS default.
	ContainerLogMaxFiles int `json:"containerLogMaxFiles,omitempty"`
}

// CPUManager configures the kubelet's CPU manager.
type CPUManager struct {
	// Policy is "none" or "static". Required.
	Policy string `json:"policy,omitempty"`
	// PolicyOptions refine the policy "static", such as "full-pcpus-only". Default: none.
	PolicyOptions []string `json:"policyOptions,omitempty"`
}

// TopologyManager configures the kubelet's topology manager.
type TopologyManager struct {
	// Policy is "none", "best-effort", "restricted" or "single-numa-node". Required.
	Policy string `json:"policy,omitempty"`
	// Scope is "container" or "pod". Default: "container".
	Scope string `json:"scope,omitempty"`
}
