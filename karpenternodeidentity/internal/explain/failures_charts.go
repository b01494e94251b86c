package explain

// karpenterKinds identify a kubectl or Helm message about a Karpenter resource.
var karpenterKinds = newList("NodePool", "EC2NodeClass", "NodeClass", "NodeOverlay", "NodeClaim")

const helmHistoryCommand = "helm history -n kube-system karpenter"

// chartFailures are Helm and kubectl errors, which CloudFormation forwards from CDK's handlers.
var chartFailures = []Failure{
	{
		ID: "helm-ownership", Patterns: newList("invalid ownership metadata"),
		Summary: "Helm cannot adopt a CRD or another object that is already in the cluster.",
		Causes: []Cause{
			{
				Text:    "If it is a CRD: Karpenter's main chart, kubectl or another release installed it, or EKS Auto Mode owns it.",
				Command: "kubectl get crd nodepools.karpenter.sh -o jsonpath={.metadata}",
				Fix: "Transfer ownership of the CRDs as described in docs/migrating.md, or disable Auto Mode. Never delete them: " +
					"that deletes every NodePool and its nodes.",
				Rules: newList("auto-mode"),
			},
			{
				Text:    "The release's name or namespace changed, or another tool created its service account.",
				Command: "helm list --all-namespaces --filter karpenter",
				Fix:     "Keep the release's name and namespace, and use an unused service account name.",
			},
		},
	},
	{
		ID: "helm-release-stuck", Patterns: newList("another operation (install/upgrade/rollback) is in progress", "has no deployed releases"),
		Summary: "Helm's last operation on the release did not complete, which blocks further operations.",
		Causes: []Cause{{
			Text: "The handler timed out or was stopped, and left the release pending or failed.", Command: helmHistoryCommand,
			Fix: "Run `helm rollback` to the last deployed revision, and deploy again. If there is none, " +
				"delete Helm's secret of the pending revision. Never uninstall the CRD chart.",
		}},
	},
	{
		ID: "helm-conflict", Patterns: newList("conflict occurred while applying object"),
		Summary: "Helm cannot change a field that another field manager owns.",
		Causes: []Cause{{
			Text: "Helm 4 uses server-side apply, and the quoted manager, such as kubectl-edit, owns the field.",
			Fix:  "Set the Helm value to the value in the cluster, or undo the other change, and deploy again.",
		}},
	},
	{
		ID: "cluster-unreachable", Patterns: newList("Kubernetes cluster unreachable", "Unable to connect to the server"),
		Without: newList("the server has asked for the client to provide credentials"),
		Summary: "Helm or kubectl could not reach the cluster's API server.",
		Causes: []Cause{{
			Text:    "The client, such as CDK's kubectl handler, has no route to the endpoint, or a security group or CIDR allowlist blocks it.",
			Command: "aws eks describe-cluster --name CLUSTER --query cluster.resourcesVpcConfig",
			Fix:     "Run it in the cluster's private subnets with the cluster's security group, or allow its address on the public endpoint.",
		}},
	},
	{
		ID:       "deployer-unauthorized",
		Patterns: newList("You must be logged in to the server", "cluster unreachable: the server has asked for the client"),
		Without:  newList("kubelet", "nodeadm"),
		Summary:  "The cluster does not authorize the role that runs Helm or kubectl.",
		Causes: []Cause{{
			Text:    "That role, such as the kubectl role of an imported cluster, has no access entry.",
			Command: "aws eks list-access-entries --cluster-name CLUSTER",
			Fix:     "Create an access entry for it with AmazonEKSClusterAdminPolicy.",
		}},
	},
	{
		ID: "helm-name-taken", Patterns: newList("cannot re-use a name that is still in use", "cannot reuse a name that is still in use"),
		Summary: "The cluster already has a release of that name.",
		Causes: []Cause{{
			Text: "The resource that installs it was renamed, or the release was installed by other means.", Command: helmHistoryCommand,
			Fix: "In Terraform, add a moved or an import block. Run `karpenter-identity diff` on the plan before you apply it.",
		}},
	},
	{
		ID: "chart-not-pulled", Fallback: true,
		Patterns: newList(
			"403 Forbidden", "401 Unauthorized", "authorization token has expired", "toomanyrequests", "429 Too Many Requests",
			"failed to authorize", "response status code 403", "ecr-public:GetAuthorizationToken", "not found", "i/o timeout", "failed to download",
		),
		With:    newList("public.ecr.aws", "oci://", "ecr-public", "helm pull"),
		Without: newList("pull image", "ImagePull"),
		Summary: "Helm could not pull the chart from its registry.",
		Causes: []Cause{
			{
				Text:    "The registry login has expired, the request was rate-limited, or the chart version does not exist. Versions have no leading v.",
				Command: "helm show chart oci://public.ecr.aws/karpenter/karpenter --version VERSION",
				Fix:     "Correct the version, or deploy again. Where you run Helm yourself, first run `helm registry logout public.ecr.aws`.",
			},
			{
				Text:    "The handler has no route to the registry, or is not authorized to log in to it.",
				Command: "aws lambda get-function-configuration --function-name HANDLER --query '[VpcConfig,Role]'",

				Fix: "Mirror the charts into a registry that it can reach, and set Repository on the add-on.",
			},
		},
	},
	{
		ID: "helm-timeout", Fallback: true,
		Patterns: newList("timed out waiting for the condition", "context deadline exceeded", "resource not ready", "not ready. status: InProgress"),
		With:     newList("Installing it now", "UPGRADE FAILED", "INSTALLATION FAILED", "helm_release", "Error: b'", "Error: timed out waiting"),
		Without:  newList("for the condition on"), // That is kubectl wait.
		Summary:  "Helm waited for the release's pods, and they never became ready.",
		Causes: []Cause{
			{
				Text: "The pods are Pending: the chart needs two nodes that Karpenter does not manage, or a Fargate profile.", Command: controllerPodCommand,
				Fix: "Add a node group with two nodes, or set the Helm value replicas to 1.", Rules: newList("no-compute"),
			},
			{
				Text: "The controller exits at start-up, usually because credentials or DNS are unavailable.", Command: controllerLogCommand,
				Fix:   "Deploy with --no-rollback, to keep the pods, and run explain on their log.",
				Rules: newList("controller-trust", "controller-dns", "pod-identity-agent-missing", "pod-identity-on-fargate", "helm-value-invalid"),
			},
			{
				Text:    "The release is not Karpenter's, and its pods fail, or wait for a node that never launches.",
				Command: "kubectl get pods --all-namespaces --field-selector status.phase!=Running",
				Fix:     "Make that release depend on the node pool. If no node launches, run explain on the controller's log.",
			},
		},
	},
	{
		ID: "crds-missing", With: karpenterKinds, Without: newList("eks.amazonaws.com/v1"),
		Patterns: newList("no matches for kind", "ensure CRDs are installed first", "the server doesn't have a resource type"),
		Summary:  "The cluster has no CRD for that kind and apiVersion.",
		Causes: []Cause{
			{
				Text:    "The object was applied before the CRD chart, karpenter-crd, or that chart is too old to include the kind.",
				Command: "kubectl api-resources --api-group karpenter.sh",
				Fix:     "Make the object depend on the CRD chart. AddNodeClass and AddNodePool do that.",
			},
			{
				Text: "Its apiVersion is v1beta1, which Karpenter serves only up to 1.0.", Command: "kubectl api-versions",
				Fix: "Rewrite it for v1.", Rules: newList("spec-invalid"),
			},
		},
	},
	{
		ID: "object-refused", Fallback: true, With: karpenterKinds, Without: newList(`"logger"`, "lastTransitionTime"),
		Patterns: newList("Unsupported value", "Required value", "Invalid value", "unknown field", "field not declared in schema"),
		Summary:  "The API server rejected a node class or a NodePool.",
		Causes: []Cause{{
			Text:    "The quoted field is wrong, or the cluster's CRDs are from a different Karpenter version than the spec.",
			Command: "karpenter-identity check --karpenter-version VERSION MANIFESTS",
			Fix:     "Correct the field, or upgrade the CRD chart with the controller.", Rules: newList("spec-invalid"),
		}},
	},
	{
		ID: "object-exists", Patterns: newList("Error from server (AlreadyExists)"), With: karpenterKinds,
		Summary: "The cluster already has an object of that name.",
		Causes: []Cause{{
			Text: "Its construct's logical id changed, or the object was created outside the stack.", Command: "karpenter-identity diff OLD NEW",
			Fix:   "Deploy once with AdoptExisting and RemovalPolicy_RETAIN, as described in docs/changing.md. If EKS Auto Mode owns the object, rename yours.",
			Rules: newList("auto-mode"),
		}},
	},
	{
		ID: "node-group-image-retired", Patterns: newList("is only supported for kubernetes versions"),
		Summary: "EKS has no image of the node group's type for this version of Kubernetes.",
		Causes: []Cause{{
			Text: "AL2 supports Kubernetes up to 1.32, and CDK's default capacity may still use it.",
			Fix:  "Set DefaultCapacity to 0, and add a node group with AmiType: NodegroupAmiType_AL2023_X86_64_STANDARD.",
		}},
	},
}
