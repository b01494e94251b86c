package karpenter

// CRDs returns the names of the CRDs that the release's charts are known to contain.
func (v Version) CRDs() []string {
	names := []string{"ec2nodeclasses.karpenter.k8s.aws", "nodeclaims.karpenter.sh", "nodepools.karpenter.sh"}
	if v.AtLeast(OverlayGate.Since, 0) {
		names = append(names, "nodeoverlays.karpenter.sh")
	}
	if v.AtLeast(14, 0) {
		names = append(names, "capacitybuffers.autoscaling.x-k8s.io")
	}
	return names
}

// HasCRDAnnotations reports whether the CRD chart of a release has the value additionalAnnotations.
func (v Version) HasCRDAnnotations() bool { return v.AtLeast(2, 0) }
