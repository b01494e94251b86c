package permissions

import (
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
)

// The condition keys that other packages use.
const (
	InstanceTypeKey = "ec2:InstanceType"
	MarketKey       = "ec2:InstanceMarketType"
	OwnerKey        = "ec2:Owner"
	VPCKey          = "ec2:Vpc"
	EncryptedKey    = "ec2:Encrypted"
)

// Groups of EC2's condition keys, without "ec2:".
const (
	zoneKeys           = "AvailabilityZone AvailabilityZoneId "
	templateKeys       = "IsLaunchTemplateResource LaunchTemplate "
	imageKeys          = "ImageID ImageType Owner Public RootDeviceType "
	subnetKeys         = zoneKeys + "SubnetID Vpc "
	securityGroupKeys  = "SecurityGroupID Vpc "
	placementGroupKeys = "PlacementGroupName PlacementGroupStrategy "
	volumeKeys         = zoneKeys + "Encrypted ParentSnapshot VolumeID VolumeIops VolumeSize VolumeThroughput VolumeType "
	interfaceKeys      = "AvailabilityZone NetworkInterfaceID Subnet Vpc "

	fleetInstanceKeys = zoneKeys + "CpuOptionsAmdSevSnp EbsOptimized InstanceBandwidthWeighting InstanceID InstanceProfile " +
		"InstanceType PlacementGroup RootDeviceType Tenancy "
	metadataKeys = "InstanceMetadataTags MetadataHttpEndpoint MetadataHttpPutResponseHopLimit MetadataHttpTokens "
	instanceKeys = fleetInstanceKeys + metadataKeys + "InstanceAutoRecovery InstanceMarketType ProductCode "
)

// ec2Keys maps each action and resource type to its condition keys, as in the AWS Service Authorization Reference of September 2026.
// Tag keys and ec2:Region are omitted. The entry "" applies to the other actions that Karpenter or a node calls.
var ec2Keys = map[string]map[string]string{
	"ec2:RunInstances": {
		"capacity-reservation": templateKeys,
		"image":                templateKeys + imageKeys,
		"instance":             templateKeys + instanceKeys,
		"launch-template":      templateKeys,
		"network-interface":    templateKeys + interfaceKeys + "AssociatePublicIpAddress AuthorizedService",
		"placement-group":      templateKeys + placementGroupKeys,
		"security-group":       templateKeys + securityGroupKeys,
		"snapshot":             templateKeys + "Owner ParentVolume SnapshotID SnapshotTime VolumeSize",
		"subnet":               templateKeys + subnetKeys,
		"volume":               templateKeys + volumeKeys + "VolumeInitializationRate",
	},
	"ec2:CreateFleet": {
		"image":           imageKeys,
		"instance":        fleetInstanceKeys,
		"placement-group": placementGroupKeys,
		"subnet":          subnetKeys,
		"volume":          volumeKeys + "KmsKeyId",
	},
	"ec2:CreateReplaceRootVolumeTask": {"image": imageKeys, "instance": instanceKeys, "volume": "VolumeID VolumeInitializationRate"},
	"ec2:CreateNetworkInterface":      {"network-interface": "NetworkInterfaceID", "security-group": securityGroupKeys, "subnet": subnetKeys},
	"": {
		"instance":          instanceKeys,
		"network-interface": interfaceKeys,
		"security-group":    securityGroupKeys,
		"volume":            volumeKeys + "ParentVolume VolumeInitializationRate",
	},
}

// normalizedEC2Keys is ec2Keys with prefixed, lowercase keys.
var normalizedEC2Keys = func() map[[2]string][]string {
	sets := map[[2]string][]string{}
	for action, types := range ec2Keys {
		for resourceType, keys := range types {
			for _, key := range strings.Fields(strings.ToLower(keys)) {
				sets[[2]string{action, resourceType}] = append(sets[[2]string{action, resourceType}], "ec2:"+key)
			}
		}
	}
	return sets
}()

// findEC2Keys returns the lowercase EC2 condition keys that action supports on resourceType.
func findEC2Keys(action, resourceType string) []string {
	if !strings.HasPrefix(action, "ec2:") {
		return nil
	}
	if ec2Keys[action] == nil {
		action = ""
	}
	return normalizedEC2Keys[[2]string{action, resourceType}]
}

// HasKey reports whether EC2 documents the condition key for the action and resource type of r.
func HasKey(r iam.Request, key string) bool {
	return slices.Contains(findEC2Keys(r.Action, ParseResourceType(r.Resource)), strings.ToLower(key))
}

// lacksKey reports whether the lowercase key is certainly absent from a request, because it belongs to another service, action or
// resource type.
func lacksKey(action, resourceType, key string) bool {
	service, _, isKey := strings.Cut(key, ":")
	switch {
	case !isKey, service == "aws", service == "sts", strings.Contains(service, "."): // These keys depend on the caller.
		return false
	case service == "ec2":
		return !slices.Contains(findEC2Keys(action, resourceType), key)
	}
	return !strings.HasPrefix(action, service+":")
}

// classFieldsByKey maps a lowercase condition key to the EC2NodeClass field that determines its value.
var classFieldsByKey = map[string]string{
	"ec2:metadatahttptokens":              "spec.metadataOptions.httpTokens",
	"ec2:metadatahttpendpoint":            "spec.metadataOptions.httpEndpoint",
	"ec2:metadatahttpputresponsehoplimit": "spec.metadataOptions.httpPutResponseHopLimit",
	"ec2:encrypted":                       "spec.blockDeviceMappings[].ebs.encrypted",
	"ec2:volumetype":                      "spec.blockDeviceMappings[].ebs.volumeType",
	"ec2:volumesize":                      "spec.blockDeviceMappings[].ebs.volumeSize",
	"ec2:volumeiops":                      "spec.blockDeviceMappings[].ebs.iops",
	"ec2:volumethroughput":                "spec.blockDeviceMappings[].ebs.throughput",
	"ec2:snapshotid":                      "spec.blockDeviceMappings[].ebs.snapshotID",
	"ec2:associatepublicipaddress":        "spec.associatePublicIPAddress",
	"ec2:owner":                           "spec.amiSelectorTerms",
	"ec2:public":                          "spec.amiSelectorTerms",
	"ec2:imageid":                         "spec.amiSelectorTerms",
	"ec2:vpc":                             "spec.subnetSelectorTerms",
	"ec2:subnetid":                        "spec.subnetSelectorTerms",
	"ec2:securitygroupid":                 "spec.securityGroupSelectorTerms",
}

// FindClassField returns the path of the EC2NodeClass field that determines the value of key in r, or "".
func FindClassField(r iam.Request, key string) string {
	prefix, tag, _ := strings.Cut(key, "/")
	resourceType := ParseResourceType(r.Resource)
	sendsClassTags := r.Context.Values["aws:RequestTag/"+launch.ClassTag] != nil || r.Context.Values["aws:RequestTag/"+launch.AutoModeClassTag] != nil
	key = strings.ToLower(key)
	switch {
	case strings.EqualFold(prefix, "aws:RequestTag") && sendsClassTags && !isKarpenterTag(tag):
		return "spec.tags." + tag
	case key == "aws:tagkeys" && sendsClassTags:
		return "spec.tags"
	case !HasKey(r, key):
		return ""
	case resourceType == "snapshot":
		return classFieldsByKey["ec2:snapshotid"]
	case resourceType == "security-group":
		return classFieldsByKey["ec2:securitygroupid"]
	}
	return classFieldsByKey[key]
}

// FindPoolLabel returns the label of the NodePool requirement that determines the value of key, or "".
func FindPoolLabel(key string) string {
	return map[string]string{
		"ec2:instancetype": launch.InstanceTypeLabel, "ec2:instancemarkettype": launch.CapacityLabel, "ec2:tenancy": launch.TenancyLabel,
	}[strings.ToLower(key)]
}
