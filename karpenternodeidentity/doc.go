// Package karpenternodeidentity provides AWS CDK constructs for Karpenter and its IAM resources.
//
//   - [Karpenter] combines the next three constructs. Start with it.
//   - [KarpenterControllerIdentity] creates the controller's role, the policies for
//     its Karpenter version, its credentials and an interruption queue.
//   - [KarpenterNodeIdentity] selects one node role, and derives the instance profile,
//     the iam:PassRole grant, cluster access and spec.instanceProfile from it.
//   - [KarpenterAddOn] installs Karpenter with its node classes and pools.
//   - [KarpenterGitOps] replaces the add-on when Argo CD or Flux installs Karpenter.
//   - [NewNodeClass] and [NewNodePool] are for an app that does not contain the add-on.
//
// If props are invalid, a constructor panics with one error that lists every problem.
// Props that probably will not work produce a warning, which can be acknowledged. IAM
// that would fail after deployment fails the synthesis: see [AuditOf].
//
// Like CDK itself, the package is not safe for concurrent use.
package karpenternodeidentity
