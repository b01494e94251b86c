package spec

// NodeClass is the spec of an EC2NodeClass. It has neither role nor instanceProfile, because the class's node identity
// provides them.
type NodeClass struct {
	// AMISelectorTerms select the image. Required; see [AMIAlias].
	AMISelectorTerms []AMISelectorTerm `json:"amiSelectorTerms,omitempty"`
	// AMIFamily selects how a node is bootstrapped. Default: the alias's family. Required without an alias.
	AMIFamily AMIFamily `json:"amiFamily,omitempty"`
	// AMIDriftAction is how a node gets a new image, from Karpenter 1.16. Default: [ReplaceNode].
	AMIDriftAction AMIDriftAction `json:"amiDriftAction,omitempty"`
	// SubnetSelectorTerms select the subnets. Default: the cluster's private subnets.
	SubnetSelectorTerms []SubnetSelectorTerm `json:"subnetSelectorTerms,omitempty"`
	// SecurityGroupSelectorTerms select the security groups. Default: the cluster's security group.
	SecurityGroupSelectorTerms []SecurityGroupSelectorTerm `json:"securityGroupSelectorTerms,omitempty"`
	// CapacityReservationSelectorTerms select reservations to launch into, from Karpenter 1.3. Default: none.
	CapacityReservationSelectorTerms []CapacityReservationSelectorTerm `json:"capacityReservationSelectorTerms,omitempty"`
	// PlacementGroupSelector selects a placement group, from Karpenter 1.11. Default: none.
	PlacementGroupSelector PlacementGroupSelector `json:"placementGroupSelector,omitzero"`

	// BlockDeviceMappings are the EBS volumes. Default: the AMI family's volumes.
	BlockDeviceMappings []BlockDeviceMapping `json:"blockDeviceMappings,omitempty"`
	// InstanceStorePolicy selects how instance store volumes are used. Default: they are not used.
	InstanceStorePolicy InstanceStorePolicy `json:"instanceStorePolicy,omitempty"`

	// AssociatePublicIPAddress controls whether nodes get a public IP address. Default: the subnet's setting.
	AssociatePublicIPAddress *bool `json:"associatePublicIPAddress,omitempty"`
	// IPPrefixCount is how many IP prefixes a node starts with, from Karpenter 1.8. Default: the EC2 default.
	IPPrefixCount *int `json:"ipPrefixCount,omitempty"`
	// NetworkInterfaces configures a node's network interfaces, from Karpenter 1.11. Default: chosen by Karpenter.
	NetworkInterfaces []NetworkInterface `json:"networkInterfaces,omitempty"`
	// ConnectionTracking sets idle timeouts, from Karpenter 1.13. Default: the EC2 defaults.
	ConnectionTracking ConnectionTracking `json:"connectionTracking,omitzero"`

	// CPUOptions configures the processors, from Karpenter 1.13. Default: the EC2 defaults.
	CPUOptions CPUOptions `json:"cpuOptions,omitzero"`
	// EnclaveOptions configures Nitro Enclaves, from Karpenter 1.15. Default: chosen by Karpenter.
	EnclaveOptions *EnclaveOptions `json:"enclaveOptions,omitempty"`
	// MetadataOptions configures the instance metadata service. Default: IMDSv2 only, with one hop.
	MetadataOptions MetadataOptions `json:"metadataOptions,omitzero"`
	// DetailedMonitoring enables EC2 detailed monitoring. Default: false.
	DetailedMonitoring bool `json:"detailedMonitoring,omitempty"`
	// Kubelet configures each node's kubelet. Default: the AMI family's settings.
	Kubelet Kubelet `json:"kubelet,omitzero"`
	// UserData is merged with the user data that Karpenter generates. Default: none.
	UserData string `json:"userData,omitempty"`
	// Tags are applied to instances, volumes and launch templates. Changing them replaces the nodes. Default: none.
	Tags map[string]string `json:"tags,omitempty"`
	// Context is the field of that name in EC2's CreateFleet, which AWS reserves. Default: none.
	Context string `json:"context,omitempty"`
}

// AMISelectorTerm selects AMIs. Alias and ID cannot be combined with other fields, and an Alias must be the class's only term.
type AMISelectorTerm struct {
	// Alias is an EKS-optimized image, as family@release: "al2023@latest".
	Alias string `json:"alias,omitempty"`
	// ID is an image's id.
	ID string `json:"id,omitempty"`
	// Name is an image's name, which may have wildcards.
	Name string `json:"name,omitempty"`
	// Owner restricts a Name or Tags match to an account id, "self" or "amazon".
	Owner string `json:"owner,omitempty"`
	// SSMParameter is the name of an SSM parameter that contains an AMI id, from Karpenter 1.4.
	SSMParameter string `json:"ssmParameter,omitempty"`
	// Tags must all be on the image. The value "*" matches any.
	Tags map[string]string `json:"tags,omitempty"`
}

// AMIAlias returns the AMISelectorTerms for an EKS-optimized AMI, such as "al2023@latest". With a pinned version
// instead of "latest", nodes are replaced only when you change it.
func AMIAlias(alias string) []AMISelectorTerm { return []AMISelectorTerm{{Alias: alias}} }

// AMIFamily selects how a node is bootstrapped.
type AMIFamily string

// The AMI families. Windows2025 needs Karpenter 1.9.
const (
	AL2          AMIFamily = "AL2"
	AL2023       AMIFamily = "AL2023"
	Bottlerocket AMIFamily = "Bottlerocket"
	Windows2019  AMIFamily = "Windows2019"
	Windows2022  AMIFamily = "Windows2022"
	Windows2025  AMIFamily = "Windows2025"
	CustomAMI    AMIFamily = "Custom"
)

// AMIDriftAction is how a node whose image has drifted gets the new one.
type AMIDriftAction string

// The actions for image drift. ReplaceRootVolume keeps the instance, and needs the gates inPlaceDrift and replaceRootVolume.
const (
	ReplaceNode       AMIDriftAction = "ReplaceNode"
	ReplaceRootVolume AMIDriftAction = "ReplaceRootVolume"
)

// SubnetSelectorTerm selects subnets by one of its fields.
type SubnetSelectorTerm struct {
	// ID is a subnet's id.
	ID string `json:"id,omitempty"`
	// Tags must all be on the subnet. The value "*" matches any.
	Tags map[string]string `json:"tags,omitempty"`
}

// SecurityGroupSelectorTerm selects security groups by one of its fields.
type SecurityGroupSelectorTerm struct {
	// ID is a security group's id.
	ID string `json:"id,omitempty"`
	// Name is a security group's name, which is not its Name tag.
	Name string `json:"name,omitempty"`
	// Tags must all be on the security group. The value "*" matches any.
	Tags map[string]string `json:"tags,omitempty"`
}

// CapacityReservationSelectorTerm selects capacity reservations. ID cannot be combined with other fields.
type CapacityReservationSelectorTerm struct {
	// ID is a reservation's id.
	ID string `json:"id,omitempty"`
	// Tags must all be on the reservation. The value "*" matches any.
	Tags map[string]string `json:"tags,omitempty"`
	// OwnerID restricts the term to an account. Default: any account.
	OwnerID string `json:"ownerID,omitempty"`
	// InstanceMatchCriteria restricts the term to open or targeted reservations, from Karpenter 1.8. Default: both.
	InstanceMatchCriteria InstanceMatchCriteria `json:"instanceMatchCriteria,omitempty"`
}

// InstanceMatchCriteria specifies which launches a capacity reservation accepts.
type InstanceMatchCriteria string

// The kinds of capacity reservation.
const (
	MatchOpen     InstanceMatchCriteria = "open"
	MatchTargeted InstanceMatchCriteria = "targeted"
)

// PlacementGroupSelector selects a placement group by one of its fields.
type PlacementGroupSelector struct {
	// ID is the group's id.
	ID string `json:"id,omitempty"`
	// Name is the group's name.
	Name string `json:"name,omitempty"`
}
