package pipeline

import "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input"

// Input is what to audit. Every setting defaults to the value in the files.
type Input struct {
	// Paths are files and directories: cdk.out, CloudFormation templates, Terraform plans, account snapshots, the output of
	// `aws eks describe-...`, eksctl's ClusterConfig, Kubernetes manifests, Helm values and policy documents.
	Paths []string
	// Files are in-memory files of the same formats. Default: none.
	Files []input.File
	// Policies contains the documents of managed policies and boundaries, by ARN. Default: none.
	Policies map[string]input.File
	// SCPs apply to every role. Each one that has an Allow statement must allow a request. Default: none.
	SCPs []input.File
	// SCPFolders are directories of more SCPs, with one level of the organization in each file. Default: none.
	SCPFolders []string
	// StackSCPs apply only to the roles of one stack, or of one stage's stacks. The
	// key is its construct path, such as "Prod/Cluster", or a stack's name. Default: none.
	StackSCPs map[string][]input.File

	// KarpenterVersion is a release, such as "1.14.1".
	KarpenterVersion string
	// Cluster is the cluster's name.
	Cluster string
	// ControllerRole is a role's name, ARN, logical ID or construct path.
	ControllerRole string
	// NodeRoles have the same form as ControllerRole.
	NodeRoles []string
	// Region and Account are where the stacks are deployed.
	Region, Account string
	// Parameters sets template parameters, and placeholders such as ${NAME} in other files. Default: their own defaults.
	Parameters map[string]string

	// ConstructsOnly skips installations that do not use this library's constructs,
	// as the audit at synth does. Default: check everything.
	ConstructsOnly bool
}
