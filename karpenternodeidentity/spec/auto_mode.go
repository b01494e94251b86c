package spec

// AutoModeNodeClass is the spec of an EKS Auto Mode NodeClass. It has neither role nor instanceProfile, because the
// class's node identity provides them.
type AutoModeNodeClass struct {
	// SubnetSelectorTerms select the nodes' subnets. Default: the cluster's private subnets.
	SubnetSelectorTerms []SubnetSelectorTerm `json:"subnetSelectorTerms,omitempty"`
	// SecurityGroupSelectorTerms select the nodes' security groups. Default: the cluster's security group.
	SecurityGroupSelectorTerms []SecurityGroupSelectorTerm `json:"securityGroupSelectorTerms,omitempty"`
	// PodSubnetSelectorTerms select separate subnets for pods, and require PodSecurityGroupSelectorTerms. Default: the
	// node's subnet.
	PodSubnetSelectorTerms []SubnetSelectorTerm `json:"podSubnetSelectorTerms,omitempty"`
	// PodSecurityGroupSelectorTerms select separate security groups for pods, and require PodSubnetSelectorTerms.
	// Default: the node's security groups.
	PodSecurityGroupSelectorTerms []SecurityGroupSelectorTerm `json:"podSecurityGroupSelectorTerms,omitempty"`
	// CapacityReservationSelectorTerms select reservations to launch into. Default: none.
	CapacityReservationSelectorTerms []AutoModeReservationTerm `json:"capacityReservationSelectorTerms,omitempty"`
	// PlacementGroupSelector selects the placement group to launch into. Default: none.
	PlacementGroupSelector PlacementGroupSelector `json:"placementGroupSelector,omitzero"`
	// SNATPolicy is "Random" or "Disabled". Default: "Random".
	SNATPolicy string `json:"snatPolicy,omitempty"`
	// NetworkPolicy is "DefaultAllow" or "DefaultDeny". Default: "DefaultAllow".
	NetworkPolicy string `json:"networkPolicy,omitempty"`
	// NetworkPolicyEventLogs is "Enabled" or "Disabled". Default: "Disabled".
	NetworkPolicyEventLogs string `json:"networkPolicyEventLogs,omitempty"`
	// EphemeralStorage is a node's data volume. Default: 80Gi.
	EphemeralStorage EphemeralStorage `json:"ephemeralStorage,omitzero"`
	// AdvancedNetworking configures a node's IP addresses, interfaces and proxy. Default: the subnet's settings, and no proxy.
	AdvancedNetworking AdvancedNetworking `json:"advancedNetworking,omitzero"`
	// AdvancedSecurity sets FIPS and kernel lockdown. Default: the standard image.
	AdvancedSecurity AdvancedSecurity `json:"advancedSecurity,omitzero"`
	// AdvancedCompute tunes the kubelet, the kernel and hugepages. Default: the settings of EKS.
	AdvancedCompute AdvancedCompute `json:"advancedCompute,omitzero"`
	// CertificateBundles are additional certificate authorities that nodes trust. Default: none.
	CertificateBundles []CertificateBundle `json:"certificateBundles,omitempty"`
	// Tags are applied to instances and volumes. The cluster's IAM role is allowed to set these keys. Default: none.
	Tags map[string]string `json:"tags,omitempty"`
}

// AutoModeReservationTerm selects capacity reservations, by ID or by Tags.
type AutoModeReservationTerm struct {
	// ID is a reservation's id.
	ID string `json:"id,omitempty"`
	// Tags must all match.
	Tags map[string]string `json:"tags,omitempty"`
	// Owner restricts a Tags match to an account id. Default: any account.
	Owner string `json:"owner,omitempty"`
}

// EphemeralStorage is the data volume of an Auto Mode node.
type EphemeralStorage struct {
	// Size is a quantity in Gi, G, Ti or T. Default: "80Gi".
	Size string `json:"size,omitempty"`
	// IOPS is from 3000 to 16000. Default: 3000.
	IOPS int `json:"iops,omitempty"`
	// Throughput is in MiB/s, from 125 to 1000. Default: 125.
	Throughput int `json:"throughput,omitempty"`
	// KMSKeyID is the KMS key id or ARN. Add the key to the identity's EBSKeys too. Default: the account's default EBS key.
	KMSKeyID string `json:"kmsKeyID,omitempty"`
}

// AdvancedNetworking is the network configuration of an Auto Mode node.
type AdvancedNetworking struct {
	// AssociatePublicIPAddress controls whether nodes get a public IP address. Default: the subnet's setting.
	AssociatePublicIPAddress *bool `json:"associatePublicIPAddress,omitempty"`
	// HTTPSProxy is a proxy's URL. Default: none.
	HTTPSProxy string `json:"httpsProxy,omitempty"`
	// NoProxy lists the hosts that bypass HTTPSProxy. Default: none.
	NoProxy []string `json:"noProxy,omitempty"`
	// IPv4PrefixSize is "Auto" for prefix delegation, or "32" for one secondary address per pod. Default: "Auto".
	IPv4PrefixSize string `json:"ipv4PrefixSize,omitempty"`
	// EnableV4Egress gives the pods of an IPv6 cluster an IPv4 egress interface. Default: true.
	EnableV4Egress *bool `json:"enableV4Egress,omitempty"`
	// NetworkInterfaces are attached at launch, and none is added later. Default: EKS attaches them on demand.
	NetworkInterfaces []AutoModeNetworkInterface `json:"networkInterfaces,omitempty"`
}

// AutoModeNetworkInterface is a static network interface of an Auto Mode node.
type AutoModeNetworkInterface struct {
	// NetworkCardIndex is the index of the network card. Default: 0.
	NetworkCardIndex int `json:"networkCardIndex"`
	// DeviceIndex is the index of the interface on its card. Default: 0.
	DeviceIndex int `json:"deviceIndex"`
	// InterfaceType is required. Device 0 of card 0 must be an [InterfaceENA].
	InterfaceType InterfaceType `json:"interfaceType,omitempty"`
	// SecondaryIPv4Count is the number of pod addresses, on card 0 only. Default: none.
	SecondaryIPv4Count int `json:"secondaryIPv4Count,omitempty"`
	// SecondaryIPv4PrefixCount is the number of /28 prefixes, instead of SecondaryIPv4Count. Default: none.
	SecondaryIPv4PrefixCount int `json:"secondaryIPv4PrefixCount,omitempty"`
}

// AdvancedSecurity hardens an Auto Mode node.
type AdvancedSecurity struct {
	// FIPS selects the FIPS image, which only some regions have. Default: false.
	FIPS bool `json:"fips,omitempty"`
	// KernelLockdown is "integrity" or "none". Default: the EKS default.
	KernelLockdown string `json:"kernelLockdown,omitempty"`
}

// CertificateBundle is a set of certificate authorities.
type CertificateBundle struct {
	// Name must be unique among the class's bundles. Required.
	Name string `json:"name,omitempty"`
	// Data is PEM, in Base64. Required.
	Data string `json:"data,omitempty"`
}
