package permissions

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// A variant is one possible set of condition keys for a resource in a launch request. A key that it omits is unknown.
type variant struct {
	keys map[string]string
	// assumedKeys lists the keys whose values are likely, but not certain.
	assumedKeys []string
	// isAlternative is true if a launch may send only one of the resource's alternative variants.
	isAlternative bool
	// id replaces the resource ID in the ARN.
	id string
	// classPart describes the part of the node class that the variant represents, such as "volume /dev/xvda".
	classPart string
	purpose   Purpose
}

// set sets key to value, unless value is empty.
func (v *variant) set(key, value string) {
	if value == "" {
		return
	}
	if v.keys == nil {
		v.keys = map[string]string{}
	}
	v.keys[key] = value
}

// assume sets key to a value that is likely, but not certain.
func (v *variant) assume(key, value string) {
	v.set(key, value)
	v.assumedKeys = append(slices.Clip(v.assumedKeys), key)
}

func (v variant) clone() variant {
	v.keys = maps.Clone(v.keys)
	return v
}

// listVariants returns the variants of resourceType in a launch request. It returns at least one.
func (s Scenario) listVariants(resourceType string) []variant {
	var variants []variant
	switch resourceType {
	case "instance":
		variants = s.listInstanceVariants()
	case "volume":
		variants = s.listVolumeVariants()
	case "network-interface":
		variants = s.listInterfaceVariants()
	case "image":
		variants = s.listImageVariants()
	case "snapshot":
		variants = s.listSnapshotVariants()
	case "subnet":
		variants = s.listVPCVariants(s.SubnetVPCs)
	case "security-group":
		variants = s.listVPCVariants(s.SecurityGroupVPCs)
	}
	if len(variants) == 0 {
		return []variant{{}}
	}
	return variants
}

// readClassValue returns the scalar field of parent in lowercase, defaultValue if the field is omitted, or "" if it is unresolved.
func (s Scenario) readClassValue(parent any, field, defaultValue string) string {
	switch {
	case s.Spec == nil || symbolic.IsUnresolved(parent):
		return ""
	case document.Get(parent, field) == nil:
		return defaultValue
	}
	return strings.ToLower(document.GetString(parent, field))
}

func (s Scenario) listInstanceVariants() []variant {
	var v variant
	option := func(field string) string {
		return s.readClassValue(s.Spec["metadataOptions"], field, document.GetString(launch.DefaultMetadataOptions, field))
	}
	v.set("ec2:MetadataHttpTokens", option("httpTokens"))
	v.set("ec2:MetadataHttpEndpoint", option("httpEndpoint"))
	v.set("ec2:MetadataHttpPutResponseHopLimit", option("httpPutResponseHopLimit"))
	v.set("ec2:RootDeviceType", "ebs")
	if s.Spec != nil { // The IAM path of the profile is unknown.
		v.set("ec2:InstanceProfile", s.ExpandPattern(profileARNPrefix)+symbolic.NewOpaque("instance-profile", ""))
	}
	if s.Version.Minor >= 1 {
		v.set("ec2:InstanceMetadataTags", "disabled")
	}
	if s.Requirements != nil && !s.Requirements.HasLabel(launch.TenancyLabel) {
		v.set("ec2:Tenancy", "default")
	} else if tenancies, isListed := s.Requirements.FindListedValues(launch.TenancyLabel); isListed && len(tenancies) == 1 {
		v.set("ec2:Tenancy", tenancies[0])
	}
	onDemand, spot := v.clone(), v.clone()
	onDemand.set(MarketKey, "on-demand")
	spot.set(MarketKey, "spot")
	spot.purpose = Spot
	switch {
	case s.Requirements.AllowValue(launch.CapacityLabel, "on-demand"):
	case s.Requirements.AllowValue(launch.CapacityLabel, "reserved"): // A Capacity Block has a different market type.
		onDemand.assume(MarketKey, "on-demand")
	default:
		return []variant{spot}
	}
	return []variant{onDemand, spot}
}

// A defaultVolume is a volume of an AMI family, with Karpenter's default size in GiB.
type defaultVolume struct{ device, size string }

func (s Scenario) listDefaultVolumes() []defaultVolume {
	switch {
	case s.Spec.Family() == "bottlerocket" && s.Version.Minor < 15:
		return []defaultVolume{{"/dev/xvda", "4"}, {"/dev/xvdb", "20"}}
	case s.Spec.Family() == "bottlerocket":
		return []defaultVolume{{"/dev/xvda", "6"}, {"/dev/xvdb", "20"}}
	case s.Spec.OS() == launch.Windows:
		return []defaultVolume{{"/dev/sda1", "50"}}
	case s.Spec.OS() == launch.Linux:
		return []defaultVolume{{"/dev/xvda", "20"}}
	}
	return nil
}

func (s Scenario) listVolumeVariants() []variant {
	mappings := document.GetList(s.Spec["blockDeviceMappings"])
	var variants []variant
	var devices []string
	for _, mapping := range mappings {
		devices = append(devices, document.GetString(mapping, "deviceName"))
		if symbolic.IsUnresolved(mapping) {
			return append(variants, variant{})
		}
		variants = append(variants, s.newVolumeVariant(mapping))
	}
	for _, volume := range s.listDefaultVolumes() {
		v := variant{classPart: "volume " + volume.device}
		switch {
		case len(mappings) == 0:
			v.set(EncryptedKey, "true")
			v.set("ec2:VolumeType", "gp3")
			v.set("ec2:VolumeSize", volume.size)
		case slices.Contains(devices, volume.device) || len(s.Spec.Aliases()) == 0:
			continue
		default: // Any mapping replaces all default mappings, and AWS's AMIs are not encrypted.
			v.classPart += ", which has no entry in blockDeviceMappings"
			v.assume(EncryptedKey, "false")
		}
		variants = append(variants, v)
	}
	return variants
}

func (s Scenario) newVolumeVariant(mapping any) variant {
	ebs := document.Get(mapping, "ebs")
	v := variant{classPart: strings.TrimSpace("volume " + document.GetString(mapping, "deviceName"))}
	if encrypted := s.readClassValue(ebs, "encrypted", "false"); encrypted == "false" {
		v.assume(EncryptedKey, encrypted) // The account may encrypt by default, or the snapshot may be encrypted.
	} else {
		v.set(EncryptedKey, encrypted)
	}
	v.set("ec2:VolumeType", s.readClassValue(ebs, "volumeType", ""))
	if size := launch.ParseGibibytes(document.GetString(ebs, "volumeSize")); size > 0 {
		v.set("ec2:VolumeSize", strconv.Itoa(size))
	}
	v.set("ec2:VolumeIops", s.readClassValue(ebs, "iops", ""))
	v.set("ec2:VolumeThroughput", s.readClassValue(ebs, "throughput", ""))
	return v
}

// listInterfaceVariants leaves the public address unknown if associatePublicIPAddress is omitted, because the subnet then determines
// it.
func (s Scenario) listInterfaceVariants() []variant {
	variants := s.listVPCVariants(s.SubnetVPCs)
	for i := range variants {
		variants[i].id = ""
		variants[i].set("ec2:AssociatePublicIpAddress", s.readClassValue(document.Object(s.Spec), "associatePublicIPAddress", ""))
	}
	return variants
}

// listVPCVariants returns a variant for each distinct VPC ID in vpcs, which is keyed by subnet or security group.
func (s Scenario) listVPCVariants(vpcs map[string]string) []variant {
	var variants []variant
	var seen []string
	for _, name := range document.SortedKeys(vpcs) {
		if !slices.Contains(seen, vpcs[name]) {
			seen = append(seen, vpcs[name])
			variants = append(variants, s.newVPCVariant(vpcs[name], name))
		}
	}
	if len(variants) == 0 {
		return []variant{s.newVPCVariant(s.LaunchVPC, "")}
	}
	return variants
}

func (s Scenario) newVPCVariant(id, classPart string) variant {
	v := variant{classPart: classPart}
	if id != "" {
		v.set(VPCKey, s.ExpandPattern("arn:{partition}:ec2:{region}:{account}:vpc/")+id)
	}
	return v
}

// FindImageOwners returns the possible values of ec2:Owner for the AMIs that one of amiSelectorTerms selects, or nil if term does not
// determine them.
func (p ClusterEnvironment) FindImageOwners(term any) []string {
	owner := document.GetString(term, "owner")
	switch {
	case strings.Contains(document.GetString(term, "ssmParameter"), "/aws/service/marketplace/"):
		return []string{launch.OwnerMarketplace}
	case document.GetString(term, "alias") != "", strings.Contains(document.GetString(term, "ssmParameter"), "/aws/service/"):
		return []string{launch.OwnerAmazon}
	case document.GetString(term, "name") == "" || launch.IsAliasedAccount(owner): // Karpenter uses owner only together with name.
		return nil
	case owner == "":
		return p.ResolveOwners([]string{launch.OwnerSelf, launch.OwnerAmazon})
	}
	return p.ResolveOwners([]string{owner})
}

func (s Scenario) listImageVariants() []variant {
	terms := document.GetList(s.Spec["amiSelectorTerms"])
	if len(terms) == 0 {
		return s.expandAssumedOwners(variant{})
	}
	var variants []variant
	for _, term := range terms {
		v := variant{id: document.GetString(term, "id")}
		v.set("ec2:ImageID", v.id)
		v.set("ec2:ImageType", "machine")
		owners := s.FindImageOwners(term)
		if len(owners) == 0 {
			variants = append(variants, s.expandAssumedOwners(v)...)
		}
		for _, owner := range owners {
			withOwner := v.clone()
			withOwner.isAlternative = len(owners) > 1
			withOwner.set(OwnerKey, owner)
			switch owner {
			case launch.OwnerAmazon, launch.OwnerMarketplace:
				withOwner.set("ec2:Public", "true")
			case s.Account:
				withOwner.assume("ec2:Public", "false")
			}
			variants = append(variants, withOwner)
		}
	}
	return variants
}

func (s Scenario) listSnapshotVariants() []variant {
	var variants []variant
	for _, id := range s.Spec.Snapshots() {
		v := variant{id: id}
		v.set("ec2:SnapshotID", id)
		variants = append(variants, s.expandAssumedOwners(v)...)
	}
	if len(variants) == 0 {
		return s.expandAssumedOwners(variant{})
	}
	return variants
}

// expandAssumedOwners returns a copy of v, whose owner is unknown, for each of AMIOwners.
func (s Scenario) expandAssumedOwners(v variant) []variant {
	var variants []variant
	for _, owner := range s.ResolveOwners(s.AMIOwners) {
		withOwner := v.clone()
		withOwner.isAlternative = true
		withOwner.set(OwnerKey, owner)
		variants = append(variants, withOwner)
	}
	if len(variants) == 0 {
		return []variant{v}
	}
	return variants
}
