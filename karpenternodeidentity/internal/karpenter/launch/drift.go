package launch

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/sliceutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// Drift lists the changed fields that make Karpenter replace running nodes.
type Drift struct {
	// Certain fields are part of the hash that each NodeClaim records, so a change replaces every node. Possible fields replace only
	// the nodes that no longer match.
	Certain, Possible []string
}

// DetectClassDrift compares two specs of an EC2NodeClass. It mirrors Hash in apis/v1/ec2nodeclass.go, and cloudprovider/drift.go.
func DetectClassDrift(beforeSpec, afterSpec NodeClassSpec) Drift {
	var drift Drift
	before, after := beforeSpec.withDefaults(), afterSpec.withDefaults()
	for _, spec := range []document.Object{before, after} {
		spec["blockDeviceMappings"] = normalizeVolumeSizes(spec["blockDeviceMappings"])
	}
	for _, field := range findChangedFields(before, after) {
		switch field {
		case "ipPrefixCount", "amiDriftAction":
		case "subnetSelectorTerms", "capacityReservationSelectorTerms":
			if !containsAll(after[field], before[field]) {
				drift.Possible = append(drift.Possible, "spec."+field)
			}
		case "amiSelectorTerms", "securityGroupSelectorTerms":
			drift.Possible = append(drift.Possible, "spec."+field)
		default:
			drift.Certain = append(drift.Certain, "spec."+field)
		}
	}
	return drift
}

// normalizeVolumeSizes returns a copy of mappings in which equal quantities, such as "1024Gi" and "1Ti", are equal strings, as in the hash.
func normalizeVolumeSizes(mappings any) []any {
	normalized := slices.Clone(document.GetList(mappings))
	for i, mapping := range normalized {
		if byteCount, isQuantity := ParseQuantity(document.GetString(mapping, "ebs", "volumeSize")); isQuantity {
			ebs, copied := maps.Clone(document.GetObject(mapping, "ebs")), maps.Clone(document.GetObject(mapping))
			ebs["volumeSize"], copied["ebs"] = strconv.FormatFloat(byteCount, 'f', -1, 64), ebs
			normalized[i] = copied
		}
	}
	return normalized
}

// withDefaults returns the spec with the API server's defaults, and with the amiFamily that its alias implies.
func (s NodeClassSpec) withDefaults() document.Object {
	spec := document.Object(maps.Clone(s))
	spec["amiFamily"] = s.Family()
	options := maps.Clone(DefaultMetadataOptions)
	if !symbolic.IsUnresolved(s["metadataOptions"]) {
		maps.Copy(options, document.GetObject(s["metadataOptions"]))
		spec["metadataOptions"] = options
	}
	return spec
}

// DetectPoolDrift compares two specs of a NodePool. It mirrors Hash in apis/v1/nodepool.go of sigs.k8s.io/karpenter.
func DetectPoolDrift(before, after document.Object) Drift {
	var drift Drift
	for _, field := range findChangedFields(document.GetObject(before, "template", "metadata"), document.GetObject(after, "template", "metadata")) {
		drift.Certain = append(drift.Certain, "spec.template.metadata."+field)
	}
	for _, field := range findChangedFields(completeNodeSpec(before), completeNodeSpec(after)) {
		if field != "requirements" {
			drift.Certain = append(drift.Certain, "spec.template.spec."+field)
			continue
		}
		for _, label := range ParseRequirements(after).findNarrowedLabels(ParseRequirements(before)) {
			drift.Possible = append(drift.Possible, "spec.template.spec.requirements ("+label+")")
		}
	}
	return drift
}

// completeNodeSpec returns a NodePool's spec.template.spec with the API server's defaults and with normalized durations.
func completeNodeSpec(pool document.Object) document.Object {
	spec := document.Object{"expireAfter": "720h"}
	if IsAutoModePool(pool) {
		spec = document.Object{"expireAfter": AutoModeExpiry, "terminationGracePeriod": AutoModeGracePeriod}
	}
	maps.Copy(spec, document.GetObject(pool, "template", "spec"))
	for _, field := range []string{"expireAfter", "terminationGracePeriod"} {
		if duration, err := time.ParseDuration(document.GetString(spec, field)); err == nil {
			spec[field] = duration.String()
		}
	}
	return spec
}

func findChangedFields(before, after document.Object) []string {
	fields := sliceutil.SortedUnique(slices.Concat(document.SortedKeys(before), document.SortedKeys(after)))
	return slices.DeleteFunc(fields, func(field string) bool {
		return karpenter.Canonicalize(before[field]) == karpenter.Canonicalize(after[field])
	})
}

// containsAll reports whether list contains every element of subset.
func containsAll(list, subset any) bool {
	elements := map[string]bool{}
	for _, element := range document.GetList(list) {
		elements[karpenter.Canonicalize(element)] = true
	}
	return !slices.ContainsFunc(document.GetList(subset), func(element any) bool { return !elements[karpenter.Canonicalize(element)] })
}

// enumLabelValues maps each label with a fixed set of values to those values.
var enumLabelValues = map[string][]string{
	archLabel:     {"amd64", "arm64"},
	TenancyLabel:  {"default", "dedicated"},
	osLabel:       {Linux, Windows},
	CapacityLabel: {"on-demand", "spot", "reserved"},
}

// findNarrowedLabels returns the labels for which before allows a value that rs rejects.
func (rs Requirements) findNarrowedLabels(before Requirements) []string {
	var labels []string
	for _, r := range rs {
		isNewlyRejected := func(value string) bool { return before.AllowValue(r.Key, value) && !r.mayMatch(value) }
		// A node has a custom label only if its NodePool specified it.
		isNewLabel := !before.HasLabel(r.Key) && !strings.Contains(r.Key, "karpenter.") && !strings.Contains(r.Key, "kubernetes.io/") &&
			r.Operator != "NotIn" && r.Operator != "DoesNotExist"
		isUnknown := r.isUnresolved() && !slices.ContainsFunc(before, func(other Requirement) bool { return other.String() == r.String() })
		if isNewLabel || isUnknown || slices.ContainsFunc(sampleLabelValues(r.Key, slices.Concat(before, rs)), isNewlyRejected) {
			labels = append(labels, r.Key)
		}
	}
	return sliceutil.SortedUnique(labels)
}

// sampleLabelValues returns enough values of label to distinguish any two of the requirements.
func sampleLabelValues(label string, requirements Requirements) []string {
	if values := enumLabelValues[label]; values != nil {
		return values
	}
	values := []string{"some other value"}
	for _, r := range requirements {
		if r.Key != label {
			continue
		}
		for _, value := range r.Values {
			values = append(values, value)
			if number, err := strconv.Atoi(value); err == nil {
				values = append(values, strconv.Itoa(max(number-1, 0)), strconv.Itoa(number+1))
			}
		}
	}
	return values
}

// FindNewlyAllowedValues returns the capacity types and architectures that rs allows and before does not.
func (rs Requirements) FindNewlyAllowedValues(before Requirements) []string {
	var added []string
	for _, label := range []string{CapacityLabel, archLabel} {
		for _, value := range enumLabelValues[label] {
			if before != nil && rs != nil && value != "reserved" && rs.AllowValue(label, value) && !before.AllowValue(label, value) {
				added = append(added, value)
			}
		}
	}
	return added
}

// WithDefaults returns spec with the API server's defaults. It is a NodePool spec if isPool, and otherwise an EC2NodeClass spec.
func WithDefaults(isPool bool, spec document.Object) document.Object {
	if spec == nil {
		return nil
	}
	if !isPool {
		return NodeClassSpec(spec).withDefaults()
	}
	completed := maps.Clone(spec)
	disruption := document.Object{
		"consolidationPolicy": "WhenEmptyOrUnderutilized", "consolidateAfter": "0s", "budgets": []any{document.Object{"nodes": "10%"}},
	}
	maps.Copy(disruption, document.GetObject(spec, "disruption"))
	disruption["budgets"] = withDefaultReasons(document.GetList(disruption, "budgets"))
	completed["disruption"] = disruption
	completed["template"] = document.Object{"metadata": document.Get(spec, "template", "metadata"), "spec": completeNodeSpec(spec)}
	return completed
}

// withDefaultReasons returns a copy of budgets with the default reasons that the API server adds from 1.16.
func withDefaultReasons(budgets []any) []any {
	completed := slices.Clone(budgets)
	for i, budget := range completed {
		if document.GetObject(budget) != nil {
			withReasons := document.Object{"reasons": []any{"Empty", "Drifted", "Underutilized"}}
			maps.Copy(withReasons, document.GetObject(budget))
			completed[i] = withReasons
		}
	}
	return completed
}
