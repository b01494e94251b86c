package e2e

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/test/e2e/cloudformation"
)

const (
	roleType        = "AWS::IAM::Role"
	profileType     = "AWS::IAM::InstanceProfile"
	policyType      = "AWS::IAM::ManagedPolicy"
	entryType       = "AWS::EKS::AccessEntry"
	associationType = "AWS::EKS::PodIdentityAssociation"
	nodeGroupType   = "AWS::EKS::Nodegroup"
	addOnType       = "AWS::EKS::Addon"
	// selfManagedAddOnType is the software of an add-on that was deleted with PreserveOnDelete.
	selfManagedAddOnType = "SelfManagedAddOn"
	podIdentityAgent     = "eks-pod-identity-agent"

	issuer       = "oidc.eks." + region + ".amazonaws.com/id/EXAMPLE"
	oidcProvider = inIAM + "oidc-provider/" + issuer
)

// createOnly lists the properties whose change replaces a resource.
var createOnly = map[string][]string{
	roleType:            {"RoleName", "Path"},
	profileType:         {"InstanceProfileName", "Path"},
	policyType:          {"ManagedPolicyName", "Path", "Description"},
	entryType:           {"ClusterName", "PrincipalArn", "Type"},
	associationType:     {"ClusterName", "Namespace", "ServiceAccount"},
	nodeGroupType:       {"ClusterName", "NodeRole"},
	addOnType:           {"ClusterName", "AddonName"},
	"AWS::EKS::Cluster": {"Name"},
	"AWS::SQS::Queue":   {"QueueName"},
}

func property(r *cloudformation.Resource, path ...string) string {
	text, _, _ := unstructured.NestedString(r.Properties, path...)
	return text
}

// services is the provider behind CloudFormation. It keeps the fake AWS's resources, and calls CDK's handlers.
type services struct {
	aws     *fakeAWS
	kubectl *kubectlFunction
	guard   *guardRuntime
	kube    client.Client
}

// invokeKubectl calls CDK's handler, and then lets EKS read aws-auth as the cluster has it.
func (s *services) invokeKubectl(requestType string, previous, r *cloudformation.Resource) error {
	err := s.kubectl.invoke(requestType, previous, r)
	if !strings.Contains(property(r, "Manifest"), "aws-auth") {
		return err
	}
	var awsAuth corev1.ConfigMap
	var mappings []roleMapping
	err = errors.Join(err, client.IgnoreNotFound(s.kube.Get(s.kubectl.t.Context(), client.ObjectKey{Namespace: "kube-system", Name: "aws-auth"}, &awsAuth)),
		yaml.Unmarshal([]byte(awsAuth.Data["mapRoles"]), &mappings))
	s.aws.Lock()
	defer s.aws.Unlock()
	s.aws.mappings = mappings
	s.aws.applyResourceChange(r)
	return err
}

type roleMapping struct {
	RoleARN, Username string
	Groups            []string
}

func (s *services) CreateOnly(resourceType string) []string { return createOnly[resourceType] }

func (s *services) Create(r *cloudformation.Resource) error {
	if slices.Contains(guardTypes, r.Type) {
		return s.guard.invoke("Create", nil, r)
	}
	if err := readWithLock(s.aws, func() error { return s.aws.add(r) }); err != nil {
		return err
	}
	return s.invokeKubectl("Create", nil, r)
}

func (s *services) Update(from, to *cloudformation.Resource) error {
	if slices.Contains(guardTypes, to.Type) {
		return s.guard.invoke("Update", from, to)
	}
	s.aws.replace(from, to)
	return s.invokeKubectl("Update", from, to)
}

func (s *services) Delete(r *cloudformation.Resource) error {
	switch {
	case slices.Contains(guardTypes, r.Type):
		return s.guard.invoke("Delete", nil, r)
	case r.CreateFailed: // CDK's provider framework answers without calling the handler.
		return nil
	case r.Type == addOnType && r.Properties["PreserveOnDelete"] == true:
		s.aws.replace(r, &cloudformation.Resource{Type: selfManagedAddOnType, PhysicalID: r.PhysicalID})
		return nil
	}
	s.aws.replace(r)
	err := s.invokeKubectl("Delete", nil, r)
	// Helm does not wait for the pods to go, and what they are denied in their last moments does not count.
	if property(r, "Chart") == "karpenter" {
		s.aws.endSessions()
	}
	return err
}

func (s *services) Attribute(r *cloudformation.Resource, name string) any {
	switch name {
	case "Value":
		var parsed any
		if r.Type == "Custom::AWSCDKCfnJson" && json.Unmarshal([]byte(property(r, "Value")), &parsed) == nil {
			return parsed
		}
	case "Endpoint":
		return s.aws.endpoint
	case "ClusterSecurityGroupId":
		return "sg-00000001"
	case "OpenIdConnectIssuerUrl":
		return "https://" + issuer
	case "QueueName":
		return r.PhysicalID
	case "Arn":
		return formatARN(r)
	}
	return r.PhysicalID + "." + name
}

func formatARN(r *cloudformation.Resource) string {
	path := cmp.Or(property(r, "Path"), "/")
	switch r.Type {
	case roleType:
		return inIAM + "role" + path + r.PhysicalID
	case profileType:
		return inIAM + "instance-profile" + path + r.PhysicalID
	case "AWS::SQS::Queue":
		return "arn:aws:sqs:" + region + ":" + account + ":" + r.PhysicalID
	case "AWS::EKS::Cluster", "Custom::AWSCDK-EKS-Cluster":
		return "arn:aws:eks:" + region + ":" + account + ":cluster/" + r.PhysicalID
	}
	return "arn:aws:other:" + region + ":" + account + ":" + r.PhysicalID
}

// physicalID returns the id by which a service knows a new resource, and so refuses a second one.
func (f *fakeAWS) physicalID(r *cloudformation.Resource) string {
	f.serial++
	generated := fmt.Sprintf("%s-%.30s-%012d", r.Stack, r.LogicalID, f.serial)
	switch r.Type {
	case entryType:
		return property(r, "PrincipalArn")
	case associationType:
		return property(r, "Namespace") + "/" + property(r, "ServiceAccount")
	case addOnType:
		return property(r, "AddonName")
	case policyType:
		return inIAM + "policy/" + cmp.Or(property(r, "ManagedPolicyName"), generated)
	case "AWS::IAM::OIDCProvider", "Custom::AWSCDKOpenIdConnectProvider":
		return oidcProvider
	}
	return cmp.Or(property(r, nameProperty[r.Type]), property(r, "Config", "name"), generated)
}

func (f *fakeAWS) findResource(resourceType, physicalID string) *cloudformation.Resource {
	for _, r := range f.resources {
		if r.Type == resourceType && r.PhysicalID == physicalID {
			return r
		}
	}
	return nil
}

// isSameResource reports whether a and b identify one resource. An entry, an association and an add-on are unique within their cluster.
func isSameResource(a, b *cloudformation.Resource) bool {
	isSameScope := a.Type == b.Type && property(a, "ClusterName") == property(b, "ClusterName")
	return a.PhysicalID == b.PhysicalID && (isSameScope || a.PhysicalID == oidcProvider)
}

// cluster returns the newest cluster. All clusters share one API server.
func (f *fakeAWS) cluster() *cloudformation.Resource {
	for _, r := range slices.Backward(f.resources) {
		if r.Type == "AWS::EKS::Cluster" || r.Type == "Custom::AWSCDK-EKS-Cluster" {
			return r
		}
	}
	panic("the account has no cluster")
}

func (f *fakeAWS) hasOIDCProvider() bool {
	return slices.ContainsFunc(f.resources, func(r *cloudformation.Resource) bool { return r.PhysicalID == oidcProvider })
}

func (f *fakeAWS) hasPodIdentityAgent() bool {
	return f.findResource(addOnType, podIdentityAgent) != nil || f.findResource(selfManagedAddOnType, podIdentityAgent) != nil
}

func (f *fakeAWS) add(r *cloudformation.Resource) error {
	r.PhysicalID = f.physicalID(r)
	if slices.ContainsFunc(f.resources, func(other *cloudformation.Resource) bool { return isSameResource(r, other) }) {
		words := map[string]string{
			entryType: "The specified access entry resource is already in use on this cluster", associationType: "Association already exists",
		}
		return fmt.Errorf("%s %s: %s", r.Type, r.PhysicalID, cmp.Or(words[r.Type], "already exists"))
	}
	if r.Type == entryType && f.authenticationMode() == "CONFIG_MAP" {
		return errors.New("the cluster's authentication mode must be set to one of [API, API_AND_CONFIG_MAP] to perform this operation")
	}
	f.resources = append(f.resources, r)
	// EKS makes an entry for a node group's role only if it has none, and never deletes it.
	if role := property(r, "NodeRole"); r.Type == nodeGroupType && f.authenticationMode() != "CONFIG_MAP" && f.findResource(entryType, role) == nil {
		properties := object{"Type": "EC2_LINUX", "ClusterName": r.Properties["ClusterName"]}
		entry := &cloudformation.Resource{Type: entryType, PhysicalID: role, Properties: properties}
		f.resources = append(f.resources, entry)
	}
	f.applyResourceChange(r)
	return nil
}

// replace removes a resource, and adds its new state, if it has one.
func (f *fakeAWS) replace(old *cloudformation.Resource, with ...*cloudformation.Resource) {
	f.Lock()
	defer f.Unlock()
	f.resources = append(slices.DeleteFunc(f.resources, func(r *cloudformation.Resource) bool { return isSameResource(r, old) }), with...)
	f.applyResourceChange(old)
}

// applyResourceChange puts a resource's change into force.
func (f *fakeAWS) applyResourceChange(r *cloudformation.Resource) {
	if strings.HasPrefix(r.Type, "AWS::IAM::") {
		f.loadIAM()
		f.repeatPolls()
	}
	for _, i := range f.instances {
		if !i.terminated && !f.mayJoin(i) {
			f.deny(newRequest("eks:Authenticate", i.id), "the node's role, "+i.role+", is not let in")
		}
	}
}

// loadIAM gives the evaluator the IAM that exists now, as one template without references.
func (f *fakeAWS) loadIAM() {
	for name := range f.stack.profiles {
		delete(f.profiles, name)
	}
	now := &deployment{roleARNs: map[string]string{}, profiles: map[string]string{}}
	resources := object{}
	for i, r := range f.resources {
		properties := maps.Clone(r.Properties)
		switch r.Type {
		case roleType:
			properties["RoleName"] = r.PhysicalID
			now.roleARNs[r.PhysicalID] = formatARN(r)
		case policyType:
			properties["ManagedPolicyName"] = strings.TrimPrefix(r.PhysicalID, inIAM+"policy/")
		case profileType:
			role := strings.Trim(fmt.Sprint(properties["Roles"]), "[]")
			now.profiles[r.PhysicalID] = role
			f.profiles[r.PhysicalID] = &profile{name: r.PhysicalID, path: cmp.Or(property(r, "Path"), "/"), role: role}
		}
		if r.Type == roleType || r.Type == policyType || r.Type == "AWS::IAM::Policy" {
			resources[fmt.Sprint(r.LogicalID, i)] = object{"Type": r.Type, "Properties": properties}
		}
	}
	if len(resources) > 0 {
		file := audit.File{Name: "account", Data: must(json.Marshal(object{"Resources": resources}))}
		now.model = must(audit.Load(audit.Input{Files: []audit.File{file}, Region: region, Account: account}))
	}
	f.stack = now
}

// mayJoin reports whether the cluster lets an instance's kubelet in.
func (f *fakeAWS) mayJoin(i *instance) bool {
	if entry := f.findResource(entryType, f.stack.roleARNs[i.role]); entry != nil || f.stack.roleARNs[i.role] == "" {
		return entry != nil && property(entry, "Type") == map[bool]string{false: "EC2_LINUX", true: "EC2"}[i.isManaged]
	}
	// A mapping never matches an ARN with a path.
	return f.authenticationMode() != "API" && slices.ContainsFunc(f.mappings, func(m roleMapping) bool {
		return m.RoleARN == inIAM+"role/"+i.role && m.Username == "system:node:{{EC2PrivateDNSName}}" && slices.Contains(m.Groups, "system:nodes")
	})
}

func (f *fakeAWS) authenticationMode() string {
	return cmp.Or(property(f.cluster(), "AccessConfig", "AuthenticationMode"), property(f.cluster(), "Config", "accessConfig", "authenticationMode"), "CONFIG_MAP")
}

// hasInstanceWithRole reports whether an instance is running whose role has a text in its name.
func (f *fakeAWS) hasInstanceWithRole(part string) bool {
	f.Lock()
	defer f.Unlock()
	return slices.ContainsFunc(f.instances, func(i *instance) bool { return !i.terminated && strings.Contains(i.role, part) })
}
