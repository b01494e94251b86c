package authz

import (
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/metadata"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// PodIdentityService is the principal that assumes a role for Pod Identity.
const PodIdentityService = "pods.eks.amazonaws.com"

// Trust contains the trust policy results for the installation's roles. An unknown trust policy counts as allowing
// everything.
type Trust struct {
	// AllowsEC2 records, for the controller role and each node role, whether EC2 may assume it.
	AllowsEC2 map[*model.Role]bool
	// AllowsPodAssumeRole is set if Pod Identity may call sts:AssumeRole on the controller role for any association.
	AllowsPodAssumeRole bool
	// AllowsPodTagSession is the same for sts:TagSession.
	AllowsPodTagSession bool
	// DeniedAutoModeActions lists the actions that Auto Mode requires and that the cluster role's trust policy denies.
	DeniedAutoModeActions []string
	// Denials contains a denial for each controller binding that the trust policy rejects.
	Denials []TrustDenial
}

// A TrustDenial is a request for a binding's credentials that the trust policy denies.
type TrustDenial struct {
	Binding *model.ServiceAccountBinding
	// Request is empty if the policy names no OIDC provider that could belong to the cluster.
	Request iam.Request
	Reason  iam.Reason
}

func (a authorizer) decideTrust() Trust {
	trust := Trust{
		AllowsEC2:           map[*model.Role]bool{a.Role: a.trustsEC2(a.Role)},
		AllowsPodAssumeRole: a.mayTrustService(a.Role, PodIdentityService, "sts:AssumeRole"),
		AllowsPodTagSession: a.mayTrustService(a.Role, PodIdentityService, "sts:TagSession"),
	}
	for _, n := range a.Nodes {
		trust.AllowsEC2[n.Role] = a.trustsEC2(n.Role)
	}
	for _, action := range []string{"sts:AssumeRole", "sts:TagSession"} {
		if a.AutoMode && !a.mayTrustService(a.Role, launch.AutoModeService, action) {
			trust.DeniedAutoModeActions = append(trust.DeniedAutoModeActions, action)
		}
	}
	if a.FindTrustPolicy(a.Role) == nil {
		return trust
	}
	for _, b := range a.ControllerBindings {
		if a.isOverriddenByPodIdentity(b) {
			continue
		}
		findDenial := a.findIRSADenial
		if b.PodIdentity {
			findDenial = a.findPodIdentityDenial
		}
		if denial := findDenial(b); denial != nil {
			trust.Denials = append(trust.Denials, *denial)
		}
	}
	return trust
}

// isOverriddenByPodIdentity reports whether b is an IRSA annotation on a service account that also has a Pod Identity
// association, as CDK generates for IdentityType POD_IDENTITY. The EKS webhook then ignores the annotation.
// CredentialsIRSA bypasses the webhook.
func (a authorizer) isOverriddenByPodIdentity(b *model.ServiceAccountBinding) bool {
	if b.PodIdentity || a.Metadata != nil && a.Metadata.Raw.Credentials == metadata.IRSA {
		return false
	}
	return slices.ContainsFunc(a.ControllerBindings, func(other *model.ServiceAccountBinding) bool {
		return other.PodIdentity && other.String() == b.String()
	})
}

func (a authorizer) trustsEC2(r *model.Role) bool {
	return a.mayTrustService(r, "ec2.amazonaws.com", "sts:AssumeRole") || a.mayTrustService(r, "ec2."+a.Env.URLSuffix, "sts:AssumeRole")
}

func (a authorizer) mayTrustService(r *model.Role, service, action string) bool {
	trust := a.FindTrustPolicy(r)
	return trust == nil || evaluateResourcePolicies([]iam.Policy{trust.Policy}, "Service:"+service, iam.Request{Action: action}) != iam.Denied
}

// findTrustDenial returns the denial of request by the controller role's trust policy, or nil.
func (a authorizer) findTrustDenial(b *model.ServiceAccountBinding, request iam.Request) *TrustDenial {
	verdict := iam.Evaluate(iam.Permissions{Policies: []iam.Policy{a.FindTrustPolicy(a.Role).Policy}}, request)
	if verdict.Outcome != iam.Denied {
		return nil
	}
	return &TrustDenial{Binding: b, Request: request, Reason: verdict.Reasons[0]}
}

func (a authorizer) findPodIdentityDenial(b *model.ServiceAccountBinding) *TrustDenial {
	hostCluster := a.ClusterEnvironment()
	hostCluster.Cluster = a.HostClusterName
	clusterARN := hostCluster.ExpandPattern(permissions.ClusterARN)
	values := map[string][]string{"aws:SourceAccount": {a.Env.Account}, "aws:SourceArn": {clusterARN}}
	actions := []string{"sts:AssumeRole"}
	if !b.NoSessionTags {
		actions = append(actions, "sts:TagSession")
		for tag, value := range map[string]string{
			"eks-cluster-arn": clusterARN, "eks-cluster-name": a.HostClusterName,
			"kubernetes-namespace": b.Namespace, "kubernetes-service-account": b.ServiceAccount,
			"kubernetes-pod-name": symbolic.NewSegment("pod", ""), "kubernetes-pod-uid": symbolic.NewSegment("uid", ""),
		} {
			values["aws:RequestTag/"+tag] = []string{value}
		}
	}
	context := iam.Context{Values: values, IsAbsent: isRequestTag}
	for _, action := range actions {
		request := iam.Request{Action: action, Principal: "Service:" + PodIdentityService, Context: context}
		if denial := a.findTrustDenial(b, request); denial != nil {
			return denial
		}
	}
	return nil
}

// findIRSADenial returns nil if the trust policy accepts b through any OIDC provider that may belong to the cluster.
func (a authorizer) findIRSADenial(b *model.ServiceAccountBinding) *TrustDenial {
	if a.FindTrustPolicy(a.Role).Unreadable {
		return nil
	}
	isClaim := func(key string) bool { return strings.HasSuffix(key, ":sub") || strings.HasSuffix(key, ":aud") }
	denial := &TrustDenial{Binding: b}
	for _, statement := range a.FindTrustPolicy(a.Role).Statements {
		for _, principal := range statement.Principals.Values {
			_, issuer, ok := strings.Cut(principal, ":oidc-provider/")
			if !ok {
				issuer = symbolic.NewOpaque("issuer", principal)
			}
			if !strings.HasPrefix(principal, "Federated:") || a.isOtherClusterIssuer(issuer) {
				continue
			}
			claims := map[string][]string{issuer + ":aud": {"sts.amazonaws.com"}, issuer + ":sub": {b.Subject()}}
			denial = a.findTrustDenial(b, iam.Request{
				Action: "sts:AssumeRoleWithWebIdentity", Principal: principal, Context: iam.Context{Values: claims, IsAbsent: isClaim},
			})
			if denial == nil {
				return nil
			}
		}
	}
	return denial
}

func (a authorizer) isOtherClusterIssuer(issuer string) bool {
	if a.Cluster != nil && a.Cluster.Live && a.Cluster.Issuer != "" {
		return !symbolic.MayEqual(issuer, a.Cluster.Issuer)
	}
	isOtherCluster := func(c *model.Cluster) bool { return c != a.Cluster }
	return a.Cluster != nil && slices.ContainsFunc(a.model.FindClustersByIssuer(issuer), isOtherCluster)
}
