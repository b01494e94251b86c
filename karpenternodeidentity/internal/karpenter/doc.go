// Package karpenter describes each Karpenter release: its version, Helm chart, feature gates and supported Kubernetes versions.
//
// Its subpackages build on it. launch models the nodes that a NodePool launches, permissions has the IAM statements and requests,
// and schema validates specs.
package karpenter
