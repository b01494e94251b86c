package launch

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// The identifiers of EKS Auto Mode's node classes, and of the access and policies that their roles require.
const (
	AutoModeGroup     = "eks.amazonaws.com"
	AutoModeClassKind = "NodeClass"
	AutoModeEntryType = "EC2"
	// AutoModeService is the service principal that assumes the cluster role and tags the session with the cluster name.
	AutoModeService    = "eks.amazonaws.com"
	AutoModeSessionTag = ClusterNameTag
	// AutoModeAccessPolicy is the EKS access policy of a node's access entry. The next two are AWS managed IAM policies.
	AutoModeAccessPolicy = "AmazonEKSAutoNodePolicy"
	AutoModeWorkerPolicy = "AmazonEKSWorkerNodeMinimalPolicy"
	ComputePolicy        = "AmazonEKSComputePolicy"

	// BuiltInClass is the name of the NodeClass that EKS creates for its built-in NodePools.
	BuiltInClass = "default"
	// AutoModeExpiry and AutoModeGracePeriod are the defaults of a NodePool's expireAfter and terminationGracePeriod.
	AutoModeExpiry      = "336h"
	AutoModeGracePeriod = "24h"
)

// The tag keys that Auto Mode sets instead of [ClassTag] and [PoolTag].
const (
	AutoModeClassTag = "eks:kubernetes-node-class-name"
	AutoModePoolTag  = "eks:kubernetes-node-pool-name"
)

// IsAutoModePool reports whether the nodeClassRef in a NodePool spec refers to an Auto Mode NodeClass.
func IsAutoModePool(spec document.Object) bool {
	reference := document.Get(spec, "template", "spec", "nodeClassRef")
	group := document.GetString(reference, "group")
	return group == AutoModeGroup || document.GetString(reference, "kind") == AutoModeClassKind && group != "karpenter.k8s.aws"
}

// IsReservedAutoModeTag reports whether key is forbidden in spec.tags of an Auto Mode NodeClass.
func IsReservedAutoModeTag(key string) bool {
	return strings.HasPrefix(key, "kubernetes.io/cluster") || slices.Contains([]string{
		"", PoolTag, ClaimTag, "karpenter.sh/provisioner-name", "karpenter.sh/managed-by", AutoModeGroup + "/nodeclass",
	}, key)
}

// Auto Mode has Karpenter's instance labels, in its own domain, except for [TenancyLabel].
const (
	instanceLabelPrefix         = "karpenter.k8s.aws/instance-"
	autoModeInstanceLabelPrefix = AutoModeGroup + "/instance-"
)

var autoModeLabelReplacer = strings.NewReplacer(TenancyLabel, TenancyLabel, instanceLabelPrefix, autoModeInstanceLabelPrefix)

// WithAutoModeLabels replaces each Karpenter instance label in text with its Auto Mode equivalent.
func WithAutoModeLabels(text string) string { return autoModeLabelReplacer.Replace(text) }

// AsEC2NodeClass converts an Auto Mode NodeClass spec to the EC2NodeClass spec that produces equivalent launch requests.
func (s NodeClassSpec) AsEC2NodeClass() NodeClassSpec {
	storage := s["ephemeralStorage"]
	if symbolic.IsUnresolved(storage) {
		return nil
	}
	return NodeClassSpec{
		"amiSelectorTerms":                 []any{document.Object{"name": "*", "owner": OwnerAmazon}},
		"amiFamily":                        "Bottlerocket",
		"associatePublicIPAddress":         document.Get(s["advancedNetworking"], "associatePublicIPAddress"),
		"capacityReservationSelectorTerms": s["capacityReservationSelectorTerms"],
		"blockDeviceMappings": []any{document.Object{"deviceName": "ephemeralStorage", "ebs": document.Object{
			"volumeType": "gp3", "encrypted": true, "kmsKeyID": document.Get(storage, "kmsKeyID"),
			"volumeSize": cmp.Or(document.GetString(storage, "size"), "80Gi"),
			"iops":       cmp.Or(document.GetString(storage, "iops"), "3000"),
			"throughput": cmp.Or(document.GetString(storage, "throughput"), "125"),
		}}},
	}
}

// FindAutoModeField returns the path of the Auto Mode NodeClass field that corresponds to an EC2NodeClass field, or "" if EKS sets the
// value.
func FindAutoModeField(field string) string {
	if strings.HasPrefix(field, "spec.tags") || field == "spec.subnetSelectorTerms" || field == "spec.securityGroupSelectorTerms" {
		return field
	}
	return map[string]string{
		"spec.associatePublicIPAddress":             "spec.advancedNetworking.associatePublicIPAddress",
		"spec.blockDeviceMappings[].ebs.volumeSize": "spec.ephemeralStorage.size",
		"spec.blockDeviceMappings[].ebs.iops":       "spec.ephemeralStorage.iops",
		"spec.blockDeviceMappings[].ebs.throughput": "spec.ephemeralStorage.throughput",
	}[field]
}
