// Package launch models the nodes that Karpenter and EKS Auto Mode launch: node class specs, NodePool requirements,
// instance types, AMIs, tags and drift.
package launch
