package explain

import (
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/rules"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

var (
	agentMissing = Cause{
		Text:    "The Pod Identity agent does not run on the controller's node: its add-on is missing, or the pod is on Fargate.",
		Command: "kubectl get daemonset eks-pod-identity-agent -n kube-system",
		Fix:     "Install the eks-pod-identity-agent add-on. On Fargate, use IRSA.",
		Rules:   newList("pod-identity-on-fargate", "controller-trust"),
	}
	serviceAccountUnbound = Cause{
		Text:     "The pod's service account has neither a Pod Identity association nor an IRSA annotation, or the pod started before one was added.",
		Command:  controllerPodCommand + " | grep AWS_",
		Fix:      "Bind the controller's role to the namespace and service account that Helm uses, and restart the controller.",
		Rules:    newList("role-missing", "controller-trust", "pod-identity-on-fargate"),
		Settings: []report.Subject{rules.ServiceAccountSetting},
	}
)

// usesNodeRole is the cause of a denied controller request whose role session name is an instance id.
var usesNodeRole = Cause{
	Text:    "The role session name is an instance id, so the pod uses its node's role: it has no working Pod Identity or IRSA binding.",
	Command: serviceAccountUnbound.Command, Fix: serviceAccountUnbound.Fix + " Do not add the permission to the node's role.",
	Rules: serviceAccountUnbound.Rules, Settings: serviceAccountUnbound.Settings,
}

// credentialFailures come from the SDKs, STS and the Pod Identity agent.
var credentialFailures = []Failure{
	{
		ID: "irsa-refused", Action: "sts:AssumeRoleWithWebIdentity",
		Patterns: newList("Not authorized to perform sts:AssumeRoleWithWebIdentity"),
		Summary:  "STS denied sts:AssumeRoleWithWebIdentity, so the controller has no credentials, regardless of its policies.",
		Causes: []Cause{
			{
				Text:     "The role's IRSA trust policy names another namespace, service account, audience or OIDC provider.",
				Command:  trustPolicyCommand,
				Fix:      "Trust this cluster's OIDC provider, with :sub equal to system:serviceaccount:NAMESPACE:NAME and :aud equal to sts.amazonaws.com.",
				Rules:    newList("controller-trust"),
				Settings: []report.Subject{rules.ServiceAccountSetting},
			},
			{
				Text:    "The service account's eks.amazonaws.com/role-arn annotation names a role that does not exist.",
				Command: controllerPodCommand + " | grep AWS_ROLE_ARN", Fix: "Correct the annotation, and restart the controller.",
				Rules: newList("role-missing"),
			},
		},
	},
	{
		ID: "oidc-provider-unusable", Action: "sts:AssumeRoleWithWebIdentity",
		Patterns: newList("InvalidIdentityToken", "No OpenIDConnect provider found", "Incorrect token audience", "IDPCommunicationError"),
		Summary:  "STS cannot verify the service account's token, so sts:AssumeRoleWithWebIdentity fails and IRSA provides no credentials.",
		Causes: []Cause{
			{
				Text:    "The role's account has no IAM OIDC provider for this cluster's issuer.",
				Command: "aws iam list-open-id-connect-providers",
				Fix:     "Create the provider for the cluster's issuer URL, and name it in the role's trust policy.",
				Rules:   newList("controller-trust"),
			},
			{
				Text:    "The provider lacks the audience sts.amazonaws.com, or has an outdated thumbprint.",
				Command: "aws iam get-open-id-connect-provider --open-id-connect-provider-arn ARN", Fix: "Correct the provider.",
			},
		},
	},
	{
		ID:       "role-arn-malformed",
		Patterns: newList("Request ARN is invalid", "minimum field size of 20, AssumeRoleWithWebIdentityInput.RoleArn"),
		Summary:  "STS received an invalid role ARN, so IRSA provides no credentials.",
		Causes: []Cause{{
			Text:    "The service account's eks.amazonaws.com/role-arn annotation is a name, has a typo or contains an unsubstituted variable.",
			Command: controllerPodCommand + " | grep AWS_ROLE_ARN", Fix: "Set it to the controller role's full ARN, and restart the controller.",
			Rules: newList("role-missing"),
		}},
	},
	{
		ID: "pod-identity-refused", Action: "sts:AssumeRole",
		Patterns: newList("EKS does not have permissions to assume the associated role", "not authorized to perform: sts:TagSession"),
		Summary:  "Pod Identity could not assume the associated role, so the pod has no credentials.",
		Causes: []Cause{{
			Text:    "The role's trust policy does not allow both sts:AssumeRole and sts:TagSession to pods.eks.amazonaws.com.",
			Command: trustPolicyCommand,
			Fix:     "Allow both actions to that service, and check any condition on the cluster, namespace or service account.",
			Rules:   newList("controller-trust", "role-missing"),
		}},
	},
	{
		ID: "pod-identity-unassociated", Patterns: newList("No pod identity association found", "no association found for"),
		Summary: "EKS has no Pod Identity association for the pod's service account.",
		Causes: []Cause{{
			Text:    "The association was deleted, or names another namespace or service account.",
			Command: "aws eks list-pod-identity-associations --cluster-name CLUSTER", Fix: serviceAccountUnbound.Fix,
			Settings: []report.Subject{rules.ServiceAccountSetting},
		}},
	},
	{
		ID: "assume-role-refused", Action: "sts:AssumeRole", Patterns: newList("not authorized to perform: sts:AssumeRole on"),
		Summary: "The caller has credentials, but was denied sts:AssumeRole on a second role.",
		Causes: []Cause{
			{
				Text:    "The Helm value settings.assumeRoleARN (ASSUME_ROLE_ARN), which 1.0 removed, names a role; often it is the controller's own.",
				Command: controllerPodCommand + " | grep ROLE_ARN",
				Fix:     "Remove that setting: IRSA or Pod Identity already gives the controller its role.",
			},
			{
				Text: "The second role does not trust the first, or the first is not allowed to assume it.", Command: trustPolicyCommand,
				Fix: "Allow sts:AssumeRole in the first role's policy and in the second role's trust policy.",
			},
		},
	},
	{
		ID: "pod-identity-agent-unreachable", Patterns: newList("169.254.170.23", "fd00:ec2::23"),
		With:    slices.Concat(networkErrorPatterns, newList("deadline exceeded", "failed to load credentials")),
		Summary: "The pod cannot reach the Pod Identity agent, so it has no credentials.", Fallback: true,
		Causes: []Cause{
			agentMissing,
			{Text: "An HTTP proxy intercepts the request.", Command: controllerPodCommand + " | grep -i proxy", Fix: "Add the agent's address to NO_PROXY."},
		},
	},
	{
		ID: "eks-auth-unreachable", Patterns: newList("unable to fetch credentials from EKS Auth"), Fallback: true,
		Summary: "The Pod Identity agent got no credentials from EKS Auth.",
		Causes: []Cause{
			{
				Text:    "The node has no route to the eks-auth endpoint, or the pod's request timed out.",
				Command: "aws ec2 describe-vpc-endpoints --query 'VpcEndpoints[].ServiceName'",
				Fix:     "Add a NAT gateway or an eks-auth VPC endpoint.",
			},
			{
				Text: "The role of the agent's node is denied eks-auth:AssumeRoleForPodIdentity.", Command: nodePolicyCommand,
				Fix:   "Attach " + permissions.WorkerPolicy + ", and allow the action in any boundary and SCP.",
				Rules: newList("node-role-permissions"),
			},
		},
	},
	{
		ID: "sts-unreachable", Patterns: networkErrorPatterns,
		With: newList("https://sts.", "lookup sts.", "operation error STS", "WebIdentityErr"), Fallback: true,
		Summary: "The controller cannot reach STS, so IRSA provides no credentials. IAM is not the cause.",
		Causes: []Cause{
			dnsNotReady,
			{
				Text:    "The subnets have no route to STS.",
				Command: "aws ec2 describe-vpc-endpoints --query 'VpcEndpoints[].ServiceName'",
				Fix:     "Add a NAT gateway, or a VPC endpoint for the regional STS.",
			},
		},
	},
	{
		ID: "region-unknown",
		Patterns: newList(
			"failed to get region from metadata server", "unable to determine region from IMDS", "MissingRegion",
			"operation error ec2imds: GetRegion",
		),
		Summary: "The controller has no region, and cannot read it from the instance metadata service.",
		Causes: []Cause{
			serviceAccountUnbound,
			{
				Text:    "The pod is on Fargate, or the node's metadata hop limit is 1, and nothing sets AWS_REGION.",
				Command: "kubectl get pods -n kube-system -l app.kubernetes.io/name=karpenter -o wide",
				Fix:     "Set AWS_REGION in the Helm value controller.env. On Fargate, use IRSA.",
				Rules:   newList("pod-identity-on-fargate"),
			},
		},
	},
	{
		ID: "metadata-unreachable", Fallback: true,
		Patterns: newList("no EC2 IMDS role found", "EC2RoleRequestError", "ec2imds: GetMetadata", "169.254.169.254/latest", "NoCredentialsError"),
		Without: newList(
			"karpenter", "NodeClaim", "panic", "api connectivity",
			`"logger":"controller`, `"message":"Reconciler error"`, "ERROR controller Reconciler", "ERROR controller failed",
		),
		Summary: "A pod without its own IAM role requested the node's credentials from the instance metadata service, and got no response.",
		Causes: []Cause{{
			Text:    "Karpenter's nodes have a hop limit of 1 by default, which blocks pods from reaching that service.",
			Command: "kubectl get ec2nodeclasses -o jsonpath={.items[*].spec.metadataOptions}",
			Fix: "Give that pod a role with Pod Identity or IRSA. Setting metadataOptions.httpPutResponseHopLimit to 2 works too, " +
				"but gives every pod the node's role, and replaces the nodes.",
			Rules: newList("hop-limit"),
		}},
	},
	{
		ID: "no-credentials", Fallback: true,
		Patterns: newList(
			"NoCredentialProviders", "no valid providers in chain", "failed to refresh cached credentials",
			"failed to retrieve credentials", "WebIdentityErr", "CredentialsEndpointError", "Unable to locate credentials",
		),
		Summary: "The pod found no AWS credentials.",
		Causes:  []Cause{serviceAccountUnbound, agentMissing},
		CausedBy: newList(
			"irsa-refused", "oidc-provider-unusable", "role-arn-malformed", "pod-identity-refused", "pod-identity-unassociated",
			"pod-identity-agent-unreachable", "sts-unreachable",
		),
	},
	{
		ID: "pricing-unavailable", IsWarning: true, Fallback: true,
		Patterns: slices.Concat(networkErrorPatterns, newList("UnrecognizedClientException")),
		With:     newList("api.pricing", "on-demand pricing", "Pricing: GetProducts"),
		Summary:  "The controller cannot use the pricing API, and chooses instances with its built-in price list.",
		Causes: []Cause{{
			Text: "GovCloud has no pricing endpoint, and a private VPC has no route to one. The credentials are not the cause.",
			Fix:  "Set IsolatedVPC (the Helm value settings.isolatedVPC).",
		}},
	},
	{
		ID: "credentials-rejected", Fallback: true,
		Patterns: newList(
			"AWS was not able to validate the provided access credentials", "security token included in the request is invalid",
			"security token included in the request is expired", "InvalidClientTokenId", "ExpiredToken", "RequestExpired",
		),
		Summary: "AWS rejects the caller's credentials, before it evaluates any policy.",
		Causes: []Cause{
			{
				Text:    "The role was deleted or replaced while the pod kept its session.",
				Command: "aws iam get-role --role-name ROLE --query Role.CreateDate",
				Fix:     "Restart the controller.",
			},
			{
				Text:    "The pod has static keys, or calls the global STS endpoint for an opt-in region.",
				Command: controllerPodCommand + " | grep AWS_",
				Fix:     "Remove the keys, and set AWS_STS_REGIONAL_ENDPOINTS to regional.",
			},
		},
	},
	{
		ID: "silent-start", Patterns: newList("discovered karpenter version"), OnlyInLastEntry: true, IsWarning: true,
		Summary: "The log ends right after the controller's version. If the pod then exited, it timed out waiting for credentials.",
		Causes:  []Cause{agentMissing},
	},
}
