package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/upstream"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/sliceutil"
)

// Karpenter's module lists instance types, but not their vCPUs, memory or architecture. Cluster Autoscaler's has those for most types.
const (
	autoscalerModule  = "k8s.io/autoscaler/cluster-autoscaler"
	autoscalerVersion = "v0.0.0-20261211094147-4e39783b2c5c"
)

var (
	hypervisorEntry = regexp.MustCompile(`(?s)\n\t"([\w-]+)\.([\w-]+)": \{.*?Hypervisor: +"(\w*)"`)
	bandwidthEntry  = regexp.MustCompile(`"([\w-]+)\.([\w-]+)": +\d`)
	hardwareEntry   = regexp.MustCompile(`InstanceType: +"(\S+)",\s+VCPU: +(\d+),\s+MemoryMb: +(\d+),\s+GPU: +\d+,\s+Architecture: +"(\w+)"`)
	categoryPrefix  = regexp.MustCompile(`^[a-z]*`)
	gravitonFamily  = regexp.MustCompile(`^[a-z]+\d+g`)
)

type hardware struct {
	vCPUs, memoryMiB int
	architecture     string
}

// generateFamilies returns a line for each instance family that one of the releases lists.
func generateFamilies(ctx context.Context, releases []release) (string, error) {
	hardwareByType, err := readHardware(ctx)
	if err != nil {
		return "", err
	}
	sizes, hypervisors := map[string][]string{}, map[string]string{}
	for _, r := range releases {
		if r.minor < 6 { // Its tables have another layout.
			continue
		}
		dir := filepath.Join(r.Dir, "pkg", "providers", "instancetype")
		limits, limitsErr := findEntries(filepath.Join(dir, "zz_generated.vpclimits.go"), hypervisorEntry)
		bandwidths, bandwidthsErr := findEntries(filepath.Join(dir, "zz_generated.bandwidth.go"), bandwidthEntry)
		if err := cmp.Or(limitsErr, bandwidthsErr); err != nil {
			return "", err
		}
		for _, entry := range limits {
			hypervisors[entry[1]] = cmp.Or(entry[3], hypervisors[entry[1]])
		}
		for _, entry := range slices.Concat(limits, bandwidths) {
			if !strings.HasPrefix(entry[1], "mac") { // Karpenter has no image for them.
				sizes[entry[1]] = append(sizes[entry[1]], entry[2])
			}
		}
	}
	var output strings.Builder
	output.WriteString("# Family, hypervisor, architecture, and size:vCPUs:MiB for each size. ? is unknown.\n")
	for _, family := range document.SortedKeys(sizes) {
		architecture, columns := inferArchitecture(family), ""
		for _, size := range sliceutil.SortedUnique(sizes[family]) {
			if known, ok := hardwareByType[family+"."+size]; ok {
				architecture = known.architecture
				columns += fmt.Sprintf(" %s:%d:%d", size, known.vCPUs, known.memoryMiB)
			} else {
				columns += " " + size + ":" + estimateCapacity(family, size, hardwareByType, hypervisors)
			}
		}
		fmt.Fprintf(&output, "%s %s %s%s\n", family, cmp.Or(hypervisors[family], "?"), architecture, columns)
	}
	return output.String(), nil
}

func readHardware(ctx context.Context) (map[string]hardware, error) {
	modules, err := upstream.Download(ctx, autoscalerModule, autoscalerVersion)
	if err != nil {
		return nil, err
	}
	entries, err := findEntries(filepath.Join(modules[0].Dir, "cloudprovider", "aws", "ec2_instance_types.go"), hardwareEntry)
	byType := map[string]hardware{}
	for _, entry := range entries {
		vCPUs, _ := strconv.Atoi(entry[2]) // The pattern matches only digits.
		memoryMiB, _ := strconv.Atoi(entry[3])
		byType[entry[1]] = hardware{vCPUs, memoryMiB, entry[4]}
	}
	return byType, err
}

func findEntries(path string, pattern *regexp.Regexp) ([][]string, error) {
	data, err := os.ReadFile(path)
	entries := pattern.FindAllStringSubmatch(string(data), -1)
	if err == nil && entries == nil {
		err = fmt.Errorf("%s has no match for %s; update the pattern", path, pattern)
	}
	return entries, err
}

// inferArchitecture applies EC2's naming convention, in which "g" after the generation means Graviton.
func inferArchitecture(family string) string {
	switch {
	case gravitonFamily.MatchString(family):
		return "arm64"
	case strings.HasPrefix(family, "p") && strings.Contains(family, "-"): // The suffix may name one of NVIDIA's Arm processors.
		return "?"
	}
	return "amd64"
}

// estimateCapacity returns "vCPUs:MiB" for a type without hardware data, as the ranges among the Nitro types of the same size.
// Only the categories c, m, r and t have a stable ratio of memory to vCPUs.
func estimateCapacity(family, size string, hardwareByType map[string]hardware, hypervisors map[string]string) string {
	category := categoryPrefix.FindString(family)
	hasStableRatio := slices.Contains([]string{"c", "m", "r", "t"}, category)
	var vCPUs, memoryMiB []int
	for name, peer := range hardwareByType {
		peerFamily, peerSize, _ := strings.Cut(name, ".")
		if peerSize != size || size == "metal" || hypervisors[peerFamily] != "nitro" {
			continue
		}
		switch {
		case category == "hpc": // Most have one thread for each core.
			vCPUs = append(vCPUs, peer.vCPUs/2, peer.vCPUs)
		case !hasStableRatio:
			vCPUs = append(vCPUs, peer.vCPUs)
		case categoryPrefix.FindString(peerFamily) == category:
			vCPUs, memoryMiB = append(vCPUs, peer.vCPUs), append(memoryMiB, peer.memoryMiB)
		}
	}
	return formatRange(vCPUs) + ":" + formatRange(memoryMiB)
}

func formatRange(numbers []int) string {
	if len(numbers) == 0 {
		return "?"
	}
	if slices.Min(numbers) == slices.Max(numbers) {
		return strconv.Itoa(numbers[0])
	}
	return fmt.Sprint(slices.Min(numbers), "-", slices.Max(numbers))
}
