package rules

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/schema"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

var volumeInvalid = installationRule{
	ID: "volume-invalid", Severity: report.Error,
	Summary: "EC2 would reject a volume of a node class.",
	Description: "A root volume that is smaller than the snapshot of its alias's AMI is an error. A size, IOPS or throughput outside the " +
		"range of the volume type is a warning, as AWS raises those limits occasionally.",
	Run: checkVolumes,
}

// A volumeProblem is a problem in one block device mapping.
type volumeProblem struct {
	// message follows the volume's name.
	message, fix string
	// field is the key of the invalid field in the mapping. Default: "ebs".
	field string
	// symptom defaults to an error from EC2.
	symptom string
	// isCertain makes the finding an error, and lacksIOPS is set if the volume type requires iops.
	isCertain, lacksIOPS bool
}

func checkVolumes(pass *report.Pass, in *installation) {
	if in.AutoMode {
		return
	}
	for _, class := range in.Classes {
		crdRequiresIOPS := !class.Live && in.Version != nil && in.Version.Minor >= schema.VolumeRulesSince
		seenDevices := map[string]bool{}
		for i, mapping := range document.GetList(class.Spec["blockDeviceMappings"]) {
			device := document.GetString(mapping, "deviceName")
			problem := findVolumeProblem(class.Spec, mapping)
			if device != "" && seenDevices[device] {
				problem = &volumeProblem{field: "deviceName", message: "twice.", fix: "Keep one mapping for each device."}
			} else if problem == nil || problem.lacksIOPS && crdRequiresIOPS { // spec-invalid reports the latter.
				problem = findNVIDIARootVolumeProblem(in, class, mapping)
			}
			seenDevices[device] = true
			if problem == nil || symbolic.IsUnresolved(mapping) {
				continue
			}
			reportSpecField(pass, class.Object, report.Finding{
				Severity: chooseSeverity(problem.isCertain), Fix: problem.fix,
				Message: fmt.Sprintf("has the volume %s %s", cmp.Or(device, "#"+strconv.Itoa(i+1)), problem.message),
				Symptom: cmp.Or(problem.symptom, `No node launches from it: EC2 returns "InvalidBlockDeviceMapping" or "InvalidParameterCombination".`),
			}, "blockDeviceMappings", i, cmp.Or(problem.field, "ebs"))
		}
	}
}

// findNVIDIARootVolumeProblem returns a problem if mapping is too small for Bottlerocket's NVIDIA image, or else nil.
func findNVIDIARootVolumeProblem(in *installation, class *model.NodeClass, mapping any) *volumeProblem {
	image, hasAlias := class.Spec.ImageFamily()
	volumeSize := document.GetString(mapping, "ebs", "volumeSize")
	size := launch.ParseGibibytes(volumeSize)
	isRoot := hasAlias && document.GetString(mapping, "deviceName") == image.RootDevice && document.Get(mapping, "ebs", "snapshotID") == nil
	hasLargeImage := class.Spec.Family() == "bottlerocket" && karpenter.ParseKubernetesMinor(in.kubernetesVersion()) >= launch.LargeNVIDIARootSince
	if !isRoot || !hasLargeImage || size == 0 || size >= launch.LargeNVIDIARootSize {
		return nil
	}
	var problem *volumeProblem
	for _, pool := range in.Model.FindPools(class) {
		if allowed, required := launch.ParseRequirements(pool.Spec).AllowNVIDIA(); allowed && (problem == nil || !problem.isCertain) {
			problem = &volumeProblem{
				isCertain: required,
				message: fmt.Sprintf("of %s, but node pool %s allows NVIDIA instances, whose Bottlerocket image for Kubernetes %s has %d GiB.",
					volumeSize, pool.Name, in.kubernetesVersion(), launch.LargeNVIDIARootSize),
				symptom: `No NVIDIA node launches from it: EC2 returns "InvalidBlockDeviceMapping".`,
				fix:     fmt.Sprintf("Set volumeSize to %dGi or more.", launch.LargeNVIDIARootSize),
			}
		}
	}
	return problem
}

// deviceNamePattern follows "Device names for volumes" in the EC2 User Guide.
var deviceNamePattern = regexp.MustCompile(`^(/dev/)?(xvd[a-z]{1,2}|[sh]d[a-z]\d{0,2})$`)

// findVolumeProblem returns the first problem in mapping, or nil.
func findVolumeProblem(class launch.NodeClassSpec, mapping any) *volumeProblem {
	const panicSymptom = `No node launches from it: the controller logs "nil pointer dereference".`
	device, ebs := document.GetString(mapping, "deviceName"), document.Get(mapping, "ebs")
	image, hasAlias := class.ImageFamily()
	isRoot := hasAlias && device == image.RootDevice
	volumeSize := document.GetString(ebs, "volumeSize")
	size := launch.ParseGibibytes(volumeSize)
	switch {
	case document.Get(mapping, "deviceName") == nil:
		return &volumeProblem{field: "deviceName", message: "without a deviceName.", fix: "Set deviceName, for example to /dev/xvda.", symptom: panicSymptom}
	case !deviceNamePattern.MatchString(device) && !symbolic.ContainsSymbol(device):
		return &volumeProblem{field: "deviceName", message: "with a deviceName that EC2 does not document.", fix: "Use a name such as /dev/xvda or /dev/sdf."}
	case ebs == nil:
		return &volumeProblem{field: "deviceName", message: "without ebs.", fix: "Set ebs.volumeSize, or remove the mapping.", symptom: panicSymptom}
	case isRoot && size > 0 && size < image.UsualRootSize && document.Get(ebs, "snapshotID") == nil:
		return &volumeProblem{
			isCertain: size < image.RootSize,
			message:   fmt.Sprintf("of %s, but its AMI's snapshot has %d GiB.", volumeSize, image.UsualRootSize),
			fix:       fmt.Sprintf("Set volumeSize to %dGi or more.", image.UsualRootSize),
		}
	case document.Get(ebs, "kmsKeyID") != nil && document.GetString(ebs, "encrypted") == "false":
		return &volumeProblem{message: "with a kmsKeyID, but encrypted is false.", fix: "Set encrypted to true."}
	}
	return findVolumeTypeProblem(ebs, size, isRoot)
}

// findVolumeTypeProblem returns the first limit of its volume type that ebs violates, or nil. The size is in GiB, or 0 if unknown.
func findVolumeTypeProblem(ebs any, size int, isRoot bool) *volumeProblem {
	volumeType := document.GetString(ebs, "volumeType")
	limits, isKnown := launch.VolumeTypes[volumeType]
	if !isKnown { // The AMI's block device mapping then sets the type.
		return nil
	}
	newProblem := func(fix, format string, args ...any) *volumeProblem {
		return &volumeProblem{message: fmt.Sprintf("of type %s, which %s.", volumeType, fmt.Sprintf(format, args...)), fix: fix}
	}
	iops, iopsErr := strconv.Atoi(document.GetString(ebs, "iops"))
	throughput, throughputErr := strconv.Atoi(document.GetString(ebs, "throughput"))
	isOutOfRange := func(value int, bounds [2]int) bool { return value < bounds[0] || value > bounds[1] }
	switch {
	case isRoot && !limits.IsBootable:
		return newProblem("Use gp3.", "cannot be a root volume")
	case size > 0 && isOutOfRange(size, limits.Size):
		return newProblem("Change volumeSize, or use gp3.", "supports %d to %d GiB", limits.Size[0], limits.Size[1])
	case limits.NeedsIOPS && document.Get(ebs, "iops") == nil:
		problem := newProblem("Set iops, or use gp3.", "requires iops")
		problem.lacksIOPS = true
		return problem
	case iopsErr == nil && limits.IOPS[1] == 0:
		return newProblem("Remove iops, or use gp3.", "does not support iops")
	case throughputErr == nil && limits.Throughput[1] == 0:
		return newProblem("Remove throughput, or use gp3.", "does not support throughput")
	case iopsErr == nil && isOutOfRange(iops, limits.IOPS):
		return newProblem("Change iops.", "supports %d to %d iops", limits.IOPS[0], limits.IOPS[1])
	case throughputErr == nil && isOutOfRange(throughput, limits.Throughput):
		return newProblem("Change throughput.", "supports a throughput of %d to %d", limits.Throughput[0], limits.Throughput[1])
	case limits.IOPSPerGiB == 0: // No ratio is known.
	case iopsErr == nil && size > 0 && iops > max(limits.IOPS[0], size*limits.IOPSPerGiB):
		return newProblem("Decrease iops, or increase volumeSize.", "supports at most %d iops for each GiB", limits.IOPSPerGiB)
	case throughputErr == nil && throughput > max(iops, limits.IOPS[0])/4:
		return newProblem("Decrease throughput, or increase iops.", "supports a throughput of at most a quarter of its iops")
	}
	return nil
}
