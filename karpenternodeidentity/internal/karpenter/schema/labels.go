package schema

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

const (
	dnsLabel        = `[a-z\d]([a-z\d-]*[a-z\d])?`
	labelName       = `([A-Za-z\d][\w.-]*)?[A-Za-z\d]`
	labelNameFormat = `letters, digits, "-", "_" and ".", with a letter or digit at each end`

	awsDomain = "karpenter.k8s.aws"
	// anyKubernetesLabelSince is the minor release that stops restricting the domains kubernetes.io and k8s.io.
	anyKubernetesLabelSince = 9
)

var (
	checkLabelValue    = requirePattern(`^(`+labelName+`)?$`, labelNameFormat)
	checkQualifiedName = requirePattern(`^(`+dnsLabel+`(\.`+dnsLabel+`)*/)?`+labelName+`$`, qualifiedNameFormat)
)

// awsLabels are the labels in awsDomain that a NodePool may use.
var awsLabels = names{
	"instance-accelerator-count": 0, "instance-accelerator-manufacturer": 0, "instance-accelerator-name": 0,
	"instance-category": 0, "instance-family": 0, "instance-generation": 0, "instance-size": 0, "instance-hypervisor": 0,
	"instance-cpu": 0, "instance-cpu-manufacturer": 0, "instance-memory": 0, "instance-local-nvme": 0,
	"instance-ebs-bandwidth": 0, "instance-network-bandwidth": 0, "instance-encryption-in-transit-supported": 0,
	"instance-gpu-count": 0, "instance-gpu-manufacturer": 0, "instance-gpu-memory": 0, "instance-gpu-name": 0,

	"ec2nodeclass":                           1,
	"instance-cpu-sustained-clock-speed-mhz": 1,
	"capacity-reservation-id":                3,
	"capacity-reservation-type":              6,
	"instance-capability-flex":               7,
	"instance-tenancy":                       9,
	"capacity-reservation-interruptible":     10,
	"placement-group-id":                     11,
	"placement-group-partition":              11,
}

// kubernetesLabels are the labels in Kubernetes' own domains that every release allows.
var kubernetesLabels = []string{
	"kubernetes.io/arch", "kubernetes.io/os", "topology.kubernetes.io/region", "topology.kubernetes.io/zone",
	"beta.kubernetes.io/arch", "beta.kubernetes.io/os", "beta.kubernetes.io/instance-type",
	"failure-domain.beta.kubernetes.io/region", "failure-domain.beta.kubernetes.io/zone",
}

func checkLabelKey(p position, key string) { checkLabel(p, key, "") }

func checkRequirementKey(p position, key string) {
	checkLabel(p, key, "is "+formatValue(key)+", which ")
}

// checkLabel rejects the labels that a NodePool may neither set nor require. subject is the prefix of each message.
func checkLabel(p position, key, subject string) {
	if p.autoMode && checkAutoModeLabel(p, key, subject) {
		return
	}
	domain, name, _ := strings.Cut(key, "/")
	inDomain := func(suffixes ...string) bool {
		return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(domain, suffix) })
	}
	switch since, known := awsLabels[name]; {
	case key == "karpenter.sh/nodepool" || key == "kubernetes.io/hostname":
		p.addError(subject+"is set on each node automatically", "remove it")
	case domain == awsDomain && known:
		p.checkRelease(since, subject)
	case inDomain(awsDomain):
		fix := "use a supported label, or a custom domain"
		if suggestion := textfmt.FindNearest(name, awsLabels.listForRelease(p.minor)); suggestion != "" {
			fix = "use " + awsDomain + "/" + suggestion
		}
		p.addUnknownName(subject+"is in Karpenter's reserved domain, but is not a supported label", fix)
	case inDomain("karpenter.sh") && key != launch.CapacityLabel:
		p.addUnknownName(subject+"is in Karpenter's reserved domain", "use karpenter.sh/capacity-type, or a custom domain")
	case inDomain("node.kubernetes.io", "node-restriction.kubernetes.io", "kops.k8s.io") || slices.Contains(kubernetesLabels, key):
	case inDomain("kubernetes.io", "k8s.io") && p.minor < anyKubernetesLabelSince:
		fix := "use a custom domain"
		if suggestion := textfmt.FindNearest(key, kubernetesLabels); suggestion != "" {
			fix = "use " + suggestion
		}
		p.addError(fmt.Sprintf("%sis in a domain that is restricted before Karpenter 1.%d", subject, anyKubernetesLabelSince), fix)
	}
}
