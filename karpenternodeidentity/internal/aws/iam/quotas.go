package iam

import "unicode"

// IAM's quotas.
const (
	MaxManagedPolicySize       = 6144
	MaxInlineSize              = 10240 // The total for all inline policies of a role.
	DefaultMaxTrustPolicySize  = 2048  // The size of a trust policy; adjustable.
	DefaultMaxAttachedPolicies = 20    // Managed policies per role; adjustable up to MaxAttached.
	MaxAttachedPolicies        = 25
)

// MeasurePolicySize returns the number of characters in a policy document, excluding white space, as IAM counts it.
func MeasurePolicySize(policyJSON string) int {
	size := 0
	for _, r := range policyJSON {
		if !unicode.IsSpace(r) {
			size++
		}
	}
	return size
}
