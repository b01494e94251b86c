package launch

import "regexp"

// FirstWithoutAL2 is the first minor release of Kubernetes for which EKS publishes no AL2 image.
const FirstWithoutAL2 = 33

// FirstWithWindows2025 is the first minor release of Kubernetes for which EKS publishes a Windows Server 2025 AMI.
const FirstWithWindows2025 = 35

// KubernetesReleaseDates maps each minor release of Kubernetes to its release date, in the format of an AMI alias version. No AMI for that
// release has an earlier date.
var KubernetesReleaseDates = map[int]string{
	28: "v20230815", 29: "v20231213", 30: "v20240417", 31: "v20240813", 32: "v20241211", 33: "v20250423", 34: "v20250827", 35: "v20251217",
	36: "v20260422", 37: "v20260826",
}

// An ImageFamily has the properties shared by all AMIs of an alias family.
type ImageFamily struct {
	// Release matches the valid versions after the "@" of an alias, except for "latest". Example is one valid version.
	Release *regexp.Regexp
	Example string
	// RootDevice is the device name of the AMI's snapshot. RootSize and UsualRootSize are its minimum and typical size in GiB.
	RootDevice              string
	RootSize, UsualRootSize int
}

var dateVersionPattern = regexp.MustCompile(`^v20\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])$`)

// ImageFamily returns the family of the spec's AMI alias, if it has one.
func (s NodeClassSpec) ImageFamily() (family ImageFamily, known bool) {
	switch name := s.Family(); {
	case len(s.Aliases()) == 0:
	case name == "al2", name == "al2023":
		return ImageFamily{dateVersionPattern, "v20251023", "/dev/xvda", 20, 20}, true
	case name == "bottlerocket":
		return ImageFamily{bottlerocketVersionPattern, "v1.49.0", "/dev/xvda", 2, 2}, true
	case s.OS() == Windows:
		return ImageFamily{nil, "", "/dev/sda1", 30, 50}, true
	}
	return ImageFamily{}, false
}

var bottlerocketVersionPattern = regexp.MustCompile(`^v*\d+\.\d+\.\d+(-[0-9a-f]+)?$`)

// The root snapshot of Bottlerocket's NVIDIA image, in GiB, and the first minor release of Kubernetes with that size.
const (
	LargeNVIDIARootSize  = 6
	LargeNVIDIARootSince = 37
)

// A VolumeType has the EBS limits of one volume type. A range with a maximum of 0 means that EBS rejects the setting.
type VolumeType struct {
	Size, IOPS, Throughput [2]int
	// IOPSPerGiB limits the IOPS above the minimum of their range, or above gp3's baseline. It is 0 if no ratio is known.
	IOPSPerGiB            int
	NeedsIOPS, IsBootable bool
}

// VolumeTypes follows the EBS User Guide and, for gp3a and io2a, Karpenter's API.
var VolumeTypes = map[string]VolumeType{
	"gp2":      {Size: [2]int{1, 16384}, IsBootable: true},
	"gp3":      {Size: [2]int{1, 65536}, IOPS: [2]int{3000, 80000}, Throughput: [2]int{125, 2000}, IOPSPerGiB: 500, IsBootable: true},
	"io1":      {Size: [2]int{4, 16384}, IOPS: [2]int{100, 64000}, IOPSPerGiB: 50, NeedsIOPS: true, IsBootable: true},
	"io2":      {Size: [2]int{4, 65536}, IOPS: [2]int{100, 256000}, IOPSPerGiB: 1000, NeedsIOPS: true, IsBootable: true},
	"gp3a":     {Size: [2]int{1, 65536}, IOPS: [2]int{1000, 80000}, Throughput: [2]int{125, 2000}, IsBootable: true},
	"io2a":     {Size: [2]int{4, 65536}, IOPS: [2]int{100, 256000}, NeedsIOPS: true, IsBootable: true},
	"st1":      {Size: [2]int{125, 16384}},
	"sc1":      {Size: [2]int{125, 16384}},
	"standard": {Size: [2]int{1, 1024}, IsBootable: true},
}
