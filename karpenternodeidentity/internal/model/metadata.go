package model

import "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/metadata"

// A ControllerMetadata is the template metadata of a KarpenterControllerIdentity, with its expressions resolved.
type ControllerMetadata struct {
	Source
	// Raw is the metadata as stored. Use it for literal settings, and the fields below for its expressions.
	Raw metadata.Controller

	Role                                   *Role
	Cluster, QueueName, QueueARN, QueueKey string
	EBSKeys, AMIParameters                 []string
	// FinalCluster is the cluster's name in the synthesized template if the app defines and names the cluster, or "".
	FinalCluster string
	LaunchVPC    string
	AMIOwners    []string
}

// A NodeMetadata is the template metadata of a KarpenterNodeIdentity, with its expressions resolved.
type NodeMetadata struct {
	Source
	// Raw is the metadata as stored. Use it for literal settings, and the fields below for its expressions.
	Raw metadata.Node

	Controller, Role       *Role
	Cluster, Profile       string
	EBSKeys, AMIParameters []string
}
