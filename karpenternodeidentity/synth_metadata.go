package karpenternodeidentity

import (
	"encoding/json"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil/core"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/metadata"
)

// A stackMetadata builds the template Metadata entry that records the constructs' props for the audit.
type stackMetadata struct {
	stack       *cdkutil.Stack
	controllers []*KarpenterControllerIdentity
	nodes       []*KarpenterNodeIdentity
	gitOps      []metadata.GitOps
}

// writeMetadata adds the entry to each stack. It runs after all user code, so replacing a stack's Metadata does not remove it.
func (s *stageState) writeMetadata() {
	byStack := map[*cdkutil.Stack]*stackMetadata{}
	getMetadata := func(stack *cdkutil.Stack) *stackMetadata {
		if byStack[stack] == nil {
			byStack[stack] = &stackMetadata{stack: stack}
			core.AddTemplateMetadata(stack.CDK, metadata.Key, cdkutil.NewLazy(byStack[stack].produce))
		}
		return byStack[stack]
	}
	// A placeholder role under Role_CustomizeRoles has no name, so it cannot be audited.
	for _, k := range s.controllers {
		if !k.role.IsPlaceholder() {
			m := getMetadata(k.stack)
			m.controllers = append(m.controllers, k)
		}
	}
	for _, k := range s.nodeIdentities {
		if !k.role.IsPlaceholder() && !k.controllerRole.IsPlaceholder() {
			m := getMetadata(k.stack)
			m.nodes = append(m.nodes, k)
		}
	}
	for _, k := range s.gitOps {
		m := getMetadata(k.target.stack)
		m.gitOps = append(m.gitOps, k.metadata)
	}
}

// produce is called while the template is written, after CDK has created the cross-stack references.
func (m *stackMetadata) produce() any {
	out := metadata.Section{Format: metadata.Format, GitOps: m.gitOps}
	if !cdkutil.HasToken(m.stack.Region) {
		out.Region = m.stack.Region
	}
	if !cdkutil.HasToken(m.stack.Account) {
		out.Account = m.stack.Account
	}
	for _, controller := range m.controllers {
		out.Controllers = append(out.Controllers, m.encodeController(controller))
	}
	for _, node := range m.nodes {
		out.Nodes = append(out.Nodes, m.encodeNodeIdentity(node))
	}
	return toObject(out)
}

// toObject converts a struct to the plain values that jsii can pass to CDK.
func toObject(value any) document.Object {
	var object document.Object
	if err := json.Unmarshal([]byte(document.EncodeJSON(value)), &object); err != nil {
		panic(err) // Unreachable: document.JSON returns valid JSON.
	}
	return object
}

var credentialsMetadata = map[Credentials]string{
	CredentialsPodIdentity: metadata.PodIdentity,
	CredentialsIRSA:        metadata.IRSA,
	CredentialsNone:        metadata.ExternalCredentials,
}

func (m *stackMetadata) encodeController(k *KarpenterControllerIdentity) metadata.Controller {
	s := k.settings
	out := metadata.Controller{
		Path:           k.path,
		Version:        s.Version.String(),
		Cluster:        m.encodeValue(s.Cluster),
		FinalCluster:   m.encodeFinalCluster(k.cluster),
		Role:           m.encodeRole(k.role),
		Credentials:    credentialsMetadata[k.credentials],
		Namespace:      k.namespace,
		ServiceAccount: k.serviceAccount,
		QueueKey:       m.encodeValue(s.QueueKey),
		EBSKeys:        m.encodeValues(s.EBSKeys),
		AMIParameters:  m.encodeValues(s.AMIParameters),
		LaunchVPC:      m.encodeValue(s.LaunchVPC),
		AMIOwners:      m.encodeValues(s.AMIOwners),

		Features:         s.Features,
		ExternalPolicies: k.arePoliciesExternal,
	}
	if !k.isRoleCreated {
		out.Conditional = m.encodeValue(cdkutil.FindConditionalRef(k))
	}
	for _, version := range s.OtherVersions {
		out.OtherVersion = version.String()
	}
	if k.queue != nil {
		out.Queue = metadata.ResourceRef{Name: m.encodeValue(k.queueName), ARN: m.encodeValue(s.Queue)}
	}
	return out
}

func (m *stackMetadata) encodeNodeIdentity(k *KarpenterNodeIdentity) metadata.Node {
	out := metadata.Node{
		Path:          k.path,
		Controller:    m.encodeRole(k.controllerRole),
		Role:          m.encodeRole(k.role),
		Profile:       m.encodeValue(k.profileName),
		Version:       k.declaredVersion,
		Windows:       k.os == OSWindows,
		IPv6:          k.isIPv6,
		AutoMode:      k.isAutoMode,
		EBSKeys:       m.encodeValues(k.imageGrants.ebsKeys),
		AMIParameters: m.encodeValues(k.imageGrants.amiParameters),

		ExternalPassRole:  k.isPassRoleExternal,
		ExternalAccess:    k.access == ClusterAccessNone,
		ExternalCNIPolicy: k.omitsCNIPolicy,
	}
	if !k.isRoleCreated {
		out.Conditional = m.encodeValue(cdkutil.FindConditionalRef(k))
	}
	if k.cluster != nil {
		out.Cluster = m.encodeValue(k.cluster.Name)
		out.FinalCluster = m.encodeFinalCluster(k.cluster)
	}
	return out
}

// encodeFinalCluster returns the cluster's Ref if its name is literal, so that the audit can detect an override of that name.
func (m *stackMetadata) encodeFinalCluster(cluster *cdkutil.Cluster) metadata.Value {
	if cluster.Name == cluster.Ref {
		return metadata.Value{}
	}
	return m.encodeValue(cluster.Ref)
}

func (m *stackMetadata) encodeRole(role *cdkutil.Role) metadata.ResourceRef {
	return metadata.ResourceRef{Name: m.encodeValue(role.Name), ARN: m.encodeValue(role.ARN)}
}

func (m *stackMetadata) encodeValues(inputs []string) []metadata.Value {
	var values []metadata.Value
	for _, text := range inputs {
		values = append(values, m.encodeValue(text))
	}
	return values
}

func (m *stackMetadata) encodeValue(text string) metadata.Value {
	if !cdkutil.HasToken(text) {
		return metadata.Value{Literal: text}
	}
	expression, contextStack := m.stack.BuildExpression(text)
	if contextStack == m.stack {
		return metadata.Value{Expression: expression}
	}
	return metadata.Value{Expression: expression, Template: contextStack.TemplateFile()}
}
