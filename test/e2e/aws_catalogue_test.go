package e2e

import (
	"encoding/base64"
	"fmt"
	"hash/crc32"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// This file is what EC2 has to offer, and what it refuses, as AWS documents it. It shares no data with the rules.

var zones = []string{region + "a", region + "b", region + "c"}

type instanceType struct {
	name, architecture, maker, hypervisor string
	cpus, mebibytes                       int
	interfaceCount, addressesPerInterface int
	hasDisk, hasGPU                       bool
}

// instanceTypes holds the sizes from large upwards of common families, and t3a's sizes up to 2 GiB.
var instanceTypes = func() (all []instanceType) {
	for _, size := range []struct {
		name                             string
		mebibytes, addressesPerInterface int
	}{{"nano", 512, 2}, {"micro", 1024, 2}, {"small", 2048, 4}} {
		all = append(all, instanceType{
			name: "t3a." + size.name, architecture: "x86_64", maker: "AMD", hypervisor: "nitro",
			cpus: 2, mebibytes: size.mebibytes, interfaceCount: 2, addressesPerInterface: size.addressesPerInterface,
		})
	}
	for _, family := range []struct {
		names, architecture, maker string
		gibibytesPerCPU            int
	}{
		{"m5 m5d m4 m6i m7i t3 t2 g4dn", "x86_64", "Intel", 4}, {"c5 c5d c4 c6i c7i", "x86_64", "Intel", 2}, {"r5 r5d r6i r7i", "x86_64", "Intel", 8},
		{"m5a m6a t3a g5", "x86_64", "AMD", 4}, {"c5a c6a", "x86_64", "AMD", 2}, {"r6a", "x86_64", "AMD", 8},
		{"m6g m7g t4g", "arm64", "AWS", 4}, {"c6g c7g", "arm64", "AWS", 2}, {"r6g", "arm64", "AWS", 8},
	} {
		for name := range strings.FieldsSeq(family.names) {
			for i, size := range []string{"large", "xlarge", "2xlarge", "4xlarge"} {
				t := instanceType{
					name: name + "." + size, architecture: family.architecture, maker: family.maker, hypervisor: "nitro",
					cpus: 2 << i, mebibytes: family.gibibytesPerCPU << (11 + i), hasGPU: name[0] == 'g', hasDisk: name[0] == 'g' || name[len(name)-1] == 'd',
					interfaceCount: 3, addressesPerInterface: 10,
				}
				if slices.Contains([]string{"m4", "c4", "t2"}, name) {
					t.hypervisor = "xen"
				}
				if (!t.hasGPU || size != "large") && (name[0] != 't' || size != "4xlarge") {
					all = append(all, t)
				}
			}
		}
	}
	return all
}()

// price is proportional to memory.
func (t instanceType) price() float64 { return 0.012 * float64(t.mebibytes) / 1024 }

func (t instanceType) xml() string {
	text := fmt.Sprintf(`<instanceType>%s</instanceType><hypervisor>%s</hypervisor><bareMetal>false</bareMetal>
		<supportedUsageClasses><item>on-demand</item><item>spot</item></supportedUsageClasses>
		<processorInfo><supportedArchitectures><item>%s</item></supportedArchitectures><manufacturer>%s</manufacturer></processorInfo>
		<vCpuInfo><defaultVCpus>%d</defaultVCpus></vCpuInfo><memoryInfo><sizeInMiB>%d</sizeInMiB></memoryInfo>
		<placementGroupInfo><supportedStrategies><item>cluster</item></supportedStrategies></placementGroupInfo>
		<networkInfo><maximumNetworkInterfaces>%[7]d</maximumNetworkInterfaces><ipv4AddressesPerInterface>%[8]d</ipv4AddressesPerInterface>
		<defaultNetworkCardIndex>0</defaultNetworkCardIndex><networkCards><item><networkCardIndex>0</networkCardIndex>
		<maximumNetworkInterfaces>%[7]d</maximumNetworkInterfaces></item></networkCards></networkInfo>`,
		t.name, t.hypervisor, t.architecture, t.maker, t.cpus, t.mebibytes, t.interfaceCount, t.addressesPerInterface)
	if t.hasDisk {
		text += fmt.Sprintf("<instanceStorageInfo><nvmeSupport>required</nvmeSupport><totalSizeInGB>%d</totalSizeInGB></instanceStorageInfo>", t.cpus*37)
	}
	if t.hasGPU {
		text += "<gpuInfo><gpus><item><name>T4</name><manufacturer>NVIDIA</manufacturer><count>1</count>" +
			"<memoryInfo><sizeInMiB>16384</sizeInMiB></memoryInfo></item></gpus></gpuInfo>"
	}
	return text
}

// formatOfferings lists each type in each zone.
func formatOfferings(set, format string) string {
	var all []string
	for _, t := range instanceTypes {
		for _, zone := range zones {
			all = append(all, fmt.Sprintf(format, t.name, zone, t.price()))
		}
	}
	return items(set, all, func(text string) string { return text })
}

// staticResponses are the answers that never change.
var staticResponses = map[string]string{
	"DescribeInstanceTypes":         items("instanceTypeSet", instanceTypes, instanceType.xml),
	"DescribeInstanceTypeOfferings": formatOfferings("instanceTypeOfferingSet", "<instanceType>%[1]s</instanceType><location>%[2]s</location>"),
	"DescribeSpotPriceHistory": formatOfferings("spotPriceHistorySet", "<instanceType>%s</instanceType><availabilityZone>%s</availabilityZone>"+
		"<spotPrice>%f</spotPrice><timestamp>2026-01-01T00:00:00Z</timestamp>"),
	"DescribeInstanceStatus": "<instanceStatusSet/>",
}

type image struct {
	id, architecture, rootDevice string
	snapshotGibibytes            int
}

func (i image) xml() string {
	return fmt.Sprintf("<imageId>%s</imageId><name>node</name><architecture>%s</architecture><rootDeviceName>%s</rootDeviceName>"+
		"<imageState>available</imageState><creationDate>2026-01-01T00:00:00Z</creationDate>", i.id, i.architecture, i.rootDevice)
}

// ownImage is what a selector by name or by tag finds.
var ownImage = image{"ami-0123456789abcdef0", "x86_64", "/dev/xvda", 20}

// publishedImages matches the public parameters of the images for Kubernetes 1.34, which has no AL2 and no Windows Server 2025,
// and those of the recommended AL2023 images for 1.36.
var publishedImages = map[*regexp.Regexp]image{
	regexp.MustCompile(`^/aws/service/eks/optimized-ami/1\.36/amazon-linux-2023/(x86_64|arm64)/standard/recommended/image_id$`): {
		rootDevice: "/dev/xvda", snapshotGibibytes: 20,
	},
	regexp.MustCompile(`^/aws/service/eks/optimized-ami/1\.34/amazon-linux-2023/(x86_64/(standard|nvidia|neuron)|arm64/(standard|nvidia))/` +
		`(recommended|amazon-eks-node-al2023-\w+-\w+-1\.34-v(20251007|20251023|20251103))/image_id$`): {rootDevice: "/dev/xvda", snapshotGibibytes: 20},
	regexp.MustCompile(`^/aws/service/bottlerocket/aws-k8s-1\.34(-nvidia)?/(x86_64|arm64)/(latest|1\.(47|48|49|50)\.0)/image_id$`): {
		rootDevice: "/dev/xvda", snapshotGibibytes: 2,
	},
	regexp.MustCompile(`^/aws/service/ami-windows-latest/Windows_Server-(2019|2022)-English-Core-EKS_Optimized-1\.34/image_id$`): {
		rootDevice: "/dev/sda1", snapshotGibibytes: 50,
	},
}

func findImage(parameter string) (image, bool) {
	for pattern, found := range publishedImages {
		if pattern.MatchString(parameter) {
			found.id, found.architecture = fmt.Sprintf("ami-%017x", crc32.ChecksumIEEE([]byte(parameter))), "x86_64"
			if strings.Contains(parameter, "arm64") {
				found.architecture = "arm64"
			}
			return found, true
		}
	}
	return image{}, false
}

// validateLaunchTemplate returns the error of CreateLaunchTemplate, if any.
func validateLaunchTemplate(form url.Values) apiResponse {
	if data, err := base64.StdEncoding.DecodeString(form.Get("LaunchTemplateData.UserData")); err != nil || len(data) > 16384 {
		return apiResponse{"InvalidUserData.Malformed", "User data is limited to 16384 bytes."}
	}
	all := tagSpecifications(form, "TagSpecification.")["launch-template"]
	if len(all) > 50 {
		return apiResponse{"TagLimitExceeded", "The maximum number of Tags for a resource has been reached."}
	}
	for key, value := range all {
		if key == "" || strings.HasPrefix(key, "aws:") || utf8.RuneCountInString(key) > 128 || utf8.RuneCountInString(value) > 256 {
			return apiResponse{"InvalidParameterValue", "The tag is not valid, or its key is reserved for internal use."}
		}
	}
	return apiResponse{}
}

// validateVolumes returns why EC2 cannot launch the image with a template's volumes, if it cannot.
func validateVolumes(form url.Values, from image) apiResponse {
	var devices []string
	for i := 1; len(values(form, fmt.Sprint("LaunchTemplateData.BlockDeviceMapping.", i, "."), "")) > 0; i++ {
		field := func(name string) string {
			return form.Get(fmt.Sprint("LaunchTemplateData.BlockDeviceMapping.", i, ".", name))
		}
		number := func(name string) (int, bool) {
			value, err := strconv.Atoi(field("Ebs." + name))
			return value, err == nil
		}
		device, kind := field("DeviceName"), field("Ebs.VolumeType")
		size, hasSize := number("VolumeSize")
		iops, hasIOPS := number("Iops")
		throughput, hasThroughput := number("Throughput")
		isMagnetic, isProvisioned := kind == "st1" || kind == "sc1", kind == "io1" || kind == "io2"
		switch {
		case !deviceName.MatchString(device) || slices.Contains(devices, device):
			return apiResponse{"InvalidBlockDeviceMapping", "Invalid device name " + device}
		case device == from.rootDevice && hasSize && size < from.snapshotGibibytes:
			return apiResponse{"InvalidBlockDeviceMapping", fmt.Sprintf(
				"Volume of size %dGB is smaller than snapshot 'snap-1', expect size >= %dGB", size, from.snapshotGibibytes)}
		case isMagnetic && (device == from.rootDevice || size < 125), size > 65536, size > 16384 && kind != "gp3" && kind != "io2":
			return apiResponse{"InvalidParameterValue", "The volume's size or use does not fit the type " + kind}
		case isProvisioned && !hasIOPS, hasIOPS && kind != "gp3" && kind != "" && !isProvisioned, hasThroughput && kind != "gp3" && kind != "":
			return apiResponse{"InvalidParameterCombination", "The parameters iops and throughput do not fit the type " + kind}
		case hasIOPS && (iops < 100 || iops > 256000 || !isProvisioned && (iops < 3000 || iops > 80000) || kind == "io1" && iops > 50*size),
			hasThroughput && (throughput < 125 || throughput > 2000):
			return apiResponse{"InvalidParameterValue", "The volume's iops or throughput is out of range"}
		}
		devices = append(devices, device)
	}
	return apiResponse{}
}

var deviceName = regexp.MustCompile(`^(/dev/)?(xvd[a-z]{1,2}|sd[a-z]\d{0,2}|hd[a-z]\d{0,2})$`)
