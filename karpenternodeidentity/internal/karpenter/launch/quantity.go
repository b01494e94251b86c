package launch

import (
	"math"
	"regexp"
	"strconv"
)

// ParseGibibytes converts a volumeSize to GiB, rounded up as Karpenter does. It returns 0 if size is not a quantity.
func ParseGibibytes(size string) int {
	bytes, _ := ParseQuantity(size)
	return int(math.Ceil(min(bytes/(1<<30), math.MaxInt32)))
}

var (
	quantityPattern = regexp.MustCompile(`^([+-]?[\d.]+(?:[eE][+-]?\d+)?)([KMGTP]i|[mkMGTP])?$`)
	unitMultipliers = map[string]float64{
		"": 1, "m": 1e-3, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15,
		"Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30, "Ti": 1 << 40, "Pi": 1 << 50,
	}
)

// ParseQuantity parses a Kubernetes quantity, such as "500m" or "64Gi".
func ParseQuantity(quantity string) (amount float64, known bool) {
	parts := quantityPattern.FindStringSubmatch(quantity)
	if parts == nil {
		return 0, false
	}
	number, err := strconv.ParseFloat(parts[1], 64)
	return number * unitMultipliers[parts[2]], err == nil
}
