// Package spec has Go types for the spec of an EC2NodeClass, a NodePool, a NodeOverlay and an Auto Mode NodeClass.
// Pass them as the Spec prop of a node class, pool or overlay, which is validated at synth.
//
// The types mirror the names and nesting of Karpenter's YAML. A zero value omits the field, so a field is a pointer
// only if 0 or false differs from omitting it; write new(0) or new(false). Any string may contain a CDK token.
//
// The package imports only the standard library.
package spec
