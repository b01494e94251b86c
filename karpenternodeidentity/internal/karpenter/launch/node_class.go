package launch

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

// NodeClassSpec is the spec of an EC2NodeClass, or of Auto Mode's NodeClass.
type NodeClassSpec document.Object

func (s NodeClassSpec) collectStrings(list string, keys ...string) []string {
	var values []string
	for _, item := range document.GetList(s[list]) {
		if value := document.GetString(item, keys...); value != "" {
			values = append(values, value)
		}
	}
	return values
}

// Aliases returns the AMI aliases, such as "al2023@latest".
func (s NodeClassSpec) Aliases() []string { return s.collectStrings("amiSelectorTerms", "alias") }

// Parameters returns the SSM parameters that name AMIs.
func (s NodeClassSpec) Parameters() []string {
	return s.collectStrings("amiSelectorTerms", "ssmParameter")
}

// Snapshots returns the snapshot IDs in blockDeviceMappings.
func (s NodeClassSpec) Snapshots() []string {
	return s.collectStrings("blockDeviceMappings", "ebs", "snapshotID")
}

// KMSKeys returns the KMS keys of the volumes, except for the AWS managed key, which requires no grant.
func (s NodeClassSpec) KMSKeys() []string {
	var keys []string
	for _, key := range append(s.collectStrings("blockDeviceMappings", "ebs", "kmsKeyID"), document.GetString(s["ephemeralStorage"], "kmsKeyID")) {
		if key != "" && !strings.HasSuffix(key, "alias/aws/ebs") {
			keys = append(keys, key)
		}
	}
	return keys
}

// Family returns the AMI family in lower case, from the alias or from amiFamily.
func (s NodeClassSpec) Family() string {
	family := document.GetString(s["amiFamily"])
	if aliases := s.Aliases(); len(aliases) > 0 {
		family, _, _ = strings.Cut(aliases[0], "@")
	}
	return strings.ToLower(strings.TrimSpace(family))
}

// BootstrapFamily returns the lowercase AMI family that determines how user data and kubelet settings are interpreted. It may be
// "custom".
func (s NodeClassSpec) BootstrapFamily() string {
	return cmp.Or(strings.ToLower(document.GetString(s["amiFamily"])), s.Family())
}

// NodeOS returns the kubernetes.io/os label of the nodes, which is [Linux] for a custom family, or "" if the spec does not determine
// it.
func (s NodeClassSpec) NodeOS() string {
	if s.BootstrapFamily() == "custom" && s.OS() == "" {
		return Linux
	}
	return s.OS()
}

// BlocksIMDSForPods reports whether spec.metadataOptions prevents pods without hostNetwork from reaching the instance metadata
// service.
func (s NodeClassSpec) BlocksIMDSForPods() bool {
	options := s.withDefaults()["metadataOptions"]
	return document.GetString(options, "httpEndpoint") == "disabled" ||
		document.GetString(options, "httpPutResponseHopLimit") == "1" && document.GetString(options, "httpTokens") == "required"
}

// The values of the label kubernetes.io/os.
const (
	Linux   = "linux"
	Windows = "windows"
)

// OS returns [Linux] or [Windows], or "" if the spec does not determine the operating system.
func (s NodeClassSpec) OS() string {
	switch family := s.Family(); {
	case strings.HasPrefix(family, Windows):
		return Windows
	case family == "al2", family == "al2023", family == "bottlerocket":
		return Linux
	}
	return ""
}

// DefaultMetadataOptions are the CRD's defaults for spec.metadataOptions. The caller must not modify them.
var DefaultMetadataOptions = document.Object{
	"httpEndpoint": "enabled", "httpProtocolIPv6": "disabled", "httpPutResponseHopLimit": "1", "httpTokens": "required",
}

// ReplacesRootVolume reports whether spec.amiDriftAction is ReplaceRootVolume.
func (s NodeClassSpec) ReplacesRootVolume() bool { return s["amiDriftAction"] == "ReplaceRootVolume" }

var instanceIDNodeNamePattern = regexp.MustCompile(`InstanceIdNodeName["']?\s*:\s*true|hostname-override-source\s*=\s*["']instance-id`)

// NamesNodesByInstance reports whether spec.userData configures nodeadm or Bottlerocket to use the instance ID as the node name.
func (s NodeClassSpec) NamesNodesByInstance() bool {
	return instanceIDNodeNamePattern.MatchString(document.GetString(s["userData"]))
}
