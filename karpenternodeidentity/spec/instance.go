package spec

// BlockDeviceMapping is one volume of a node.
type BlockDeviceMapping struct {
	// DeviceName is where the volume is attached, such as "/dev/xvda".
	DeviceName string `json:"deviceName,omitempty"`
	// EBS describes the volume.
	EBS EBS `json:"ebs,omitzero"`
	// RootVolume marks the volume that contains the kubelet's root directory. Default: determined by the AMI family.
	RootVolume bool `json:"rootVolume,omitempty"`
}

// EBS describes a volume. It needs a VolumeSize or a SnapshotID.
type EBS struct {
	// VolumeSize has one of the units Gi, G, Ti and T: "100Gi". From Karpenter 1.16, with the gate nodeClassCEL,
	// it may be a CEL expression in GiB: "vcpus * 5 + 30". Default: the snapshot's size.
	VolumeSize string `json:"volumeSize,omitempty"`
	// VolumeType is the EBS volume type. Default: the EC2 default.
	VolumeType VolumeType `json:"volumeType,omitempty"`
	// Encrypted enables EBS encryption. Default: determined by the account settings and the snapshot.
	Encrypted *bool `json:"encrypted,omitempty"`
	// KMSKeyID is the KMS key ARN or id. Add the key to EBSKeys too. Default: the account's default EBS key.
	KMSKeyID string `json:"kmsKeyID,omitempty"`
	// IOPS is the provisioned I/O operations per second. Required for io1, io2 and io2a. Default: the volume type's default.
	IOPS int `json:"iops,omitempty"`
	// Throughput is in MiB/s, for gp3 and gp3a. Default: the volume type's default.
	Throughput int `json:"throughput,omitempty"`
	// SnapshotID is the snapshot that the volume is created from. Default: the AMI's snapshot, or an empty volume.
	SnapshotID string `json:"snapshotID,omitempty"`
	// VolumeInitializationRate is the snapshot download rate, 100 to 300 MiB/s, from Karpenter 1.5. Default: the EC2 default.
	VolumeInitializationRate int `json:"volumeInitializationRate,omitempty"`
	// DeleteOnTermination controls whether the volume is deleted when its instance terminates. Default: the EC2 default.
	DeleteOnTermination *bool `json:"deleteOnTermination,omitempty"`
}

// VolumeType is an EBS volume type.
type VolumeType string

// The EBS volume types. GP3A and IO2A require Karpenter 1.16.
const (
	GP2      VolumeType = "gp2"
	GP3      VolumeType = "gp3"
	GP3A     VolumeType = "gp3a"
	IO1      VolumeType = "io1"
	IO2      VolumeType = "io2"
	IO2A     VolumeType = "io2a"
	SC1      VolumeType = "sc1"
	ST1      VolumeType = "st1"
	Magnetic VolumeType = "standard"
)

// InstanceStorePolicy selects how a node's instance store volumes are used.
type InstanceStorePolicy string

// RAID0 combines the instance store volumes into the node's ephemeral storage.
const RAID0 InstanceStorePolicy = "RAID0"

// NetworkInterface is one interface of a node. Its indexes are written even when they are 0.
type NetworkInterface struct {
	// NetworkCardIndex is the card that the interface is on.
	NetworkCardIndex int `json:"networkCardIndex"`
	// DeviceIndex is the index of the interface on its network card.
	DeviceIndex int `json:"deviceIndex"`
	// InterfaceType is required. Device 0 of card 0 must be an [InterfaceENA].
	InterfaceType InterfaceType `json:"interfaceType,omitempty"`
}

// InterfaceType is a kind of network interface.
type InterfaceType string

// The kinds of network interface.
const (
	InterfaceENA     InterfaceType = "interface"
	InterfaceEFAOnly InterfaceType = "efa-only"
)

// ConnectionTracking sets the idle timeouts of a node's interfaces, in seconds. Each defaults to the EC2 default.
type ConnectionTracking struct {
	// TCPEstablishedTimeout is from 60 to 432000.
	TCPEstablishedTimeout int `json:"tcpEstablishedTimeout,omitempty"`
	// UDPStreamTimeout is from 60 to 180.
	UDPStreamTimeout int `json:"udpStreamTimeout,omitempty"`
	// UDPTimeout is from 30 to 60.
	UDPTimeout int `json:"udpTimeout,omitempty"`
}

// CPUOptions configures a node's processors.
type CPUOptions struct {
	// NestedVirtualization lets a node run virtual machines. Default: the EC2 default.
	NestedVirtualization Switch `json:"nestedVirtualization,omitempty"`
}

// EnclaveOptions configures Nitro Enclaves.
type EnclaveOptions struct {
	// Enabled enables Nitro Enclaves. It is marshaled even when it is false.
	Enabled bool `json:"enabled"`
}

// MetadataOptions configures the instance metadata service.
type MetadataOptions struct {
	// HTTPEndpoint enables or disables the service. Default: [Enabled].
	HTTPEndpoint Switch `json:"httpEndpoint,omitempty"`
	// HTTPProtocolIPv6 enables or disables the service's IPv6 endpoint. Default: [Disabled].
	HTTPProtocolIPv6 Switch `json:"httpProtocolIPv6,omitempty"`
	// HTTPPutResponseHopLimit is from 1 to 64. With 2, pods can use the node's role. Default: 1.
	HTTPPutResponseHopLimit int `json:"httpPutResponseHopLimit,omitempty"`
	// HTTPTokens controls whether IMDSv2 is required. Default: [TokensRequired].
	HTTPTokens HTTPTokens `json:"httpTokens,omitempty"`
}

// Switch enables or disables an EC2 feature.
type Switch string

// The values of a [Switch].
const (
	Enabled  Switch = "enabled"
	Disabled Switch = "disabled"
)

// HTTPTokens controls whether the instance metadata service requires IMDSv2.
type HTTPTokens string

// TokensRequired allows only IMDSv2; TokensOptional allows IMDSv1 too.
const (
	TokensRequired HTTPTokens = "required"
	TokensOptional HTTPTokens = "optional"
)

// Kubelet has the kubelet settings that every Karpenter version accepts. Each defaults to the AMI family's value. For
// the additional settings that 1.15 accepts, pass the spec as a map.
type Kubelet struct {
	// MaxPods is the maximum number of pods per node.
	MaxPods int `json:"maxPods,omitempty"`
	// PodsPerCore is the maximum number of pods per CPU core.
	PodsPerCore int `json:"podsPerCore,omitempty"`
	// ClusterDNS has the addresses of the cluster's DNS service.
	ClusterDNS []string `json:"clusterDNS,omitempty"`
	// CPUCFSQuota controls whether container CPU limits are enforced.
	CPUCFSQuota *bool `json:"cpuCFSQuota,omitempty"`
	// KubeReserved is reserved for Kubernetes components: quantities of "cpu", "memory", "ephemeral-storage" and "pid".
	KubeReserved map[string]string `json:"kubeReserved,omitempty"`
	// SystemReserved is reserved for the operating system, with the same keys as KubeReserved.
	SystemReserved map[string]string `json:"systemReserved,omitempty"`
	// EvictionHard maps signals, such as "memory.available", to the quantity or percentage at which pods are evicted.
	EvictionHard map[string]string `json:"evictionHard,omitempty"`
	// EvictionSoft is like EvictionHard, but waits for each signal's grace period.
	EvictionSoft map[string]string `json:"evictionSoft,omitempty"`
	// EvictionSoftGracePeriod has a duration for each key of EvictionSoft.
	EvictionSoftGracePeriod map[string]string `json:"evictionSoftGracePeriod,omitempty"`
	// EvictionMaxPodGracePeriod is the maximum termination grace period of a soft eviction, in seconds.
	EvictionMaxPodGracePeriod *int `json:"evictionMaxPodGracePeriod,omitempty"`
	// ImageGCHighThresholdPercent is the disk usage at which image garbage collection starts.
	ImageGCHighThresholdPercent *int `json:"imageGCHighThresholdPercent,omitempty"`
	// ImageGCLowThresholdPercent is the disk usage at which image garbage collection stops.
	ImageGCLowThresholdPercent *int `json:"imageGCLowThresholdPercent,omitempty"`
}
