package cdkutil

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil/core"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

// A ServiceAccount is a Kubernetes service account in a manifest of the app.
type ServiceAccount struct {
	ClusterResource
	// Annotations have a number in place of each unresolved value; compare roles with [ServiceAccount.IsAnnotatedWithRole].
	Annotations document.Object
	// Overwrite is set if the manifest is applied over an existing object.
	Overwrite bool
}

// associationResource is a Pod Identity association.
type associationResource interface {
	clusterScopedResource
	Namespace() *string
	ServiceAccount() *string
	RoleArn() *string
}

// FindServiceAccount returns the service account namespace/name that a manifest deploys to cluster, or nil.
// It does not resolve the resources in excluded, whose lazy values are not final yet.
func (i *Inventory) FindServiceAccount(cluster *Cluster, namespace, name string, excluded map[awscdk.CfnResource]bool) *ServiceAccount {
	manifestType := *awseksv2.KubernetesManifest_RESOURCE_TYPE() // Both EKS modules use it.
	for _, c := range i.customResources {
		resource, ok := c.Node().DefaultChild().(awscdk.CfnResource)
		if !ok || excluded[resource] || *resource.CfnResourceType() != manifestType {
			continue
		}
		stack := i.app.StackOf(resource)
		view := stack.FinalView()
		for _, object := range parseManifest(view.GetProperty(resource, "Manifest")) {
			metadata := document.GetObject(object, "metadata")
			if document.GetString(object, "kind") == "ServiceAccount" && document.GetString(metadata, "name") == flattenJoin(view.ResolveValue(name)) &&
				cmp.Or(document.GetString(metadata, "namespace"), "default") == flattenJoin(view.ResolveValue(namespace)) &&
				cluster.hasName(stack, document.GetString(stack.EarlyView().GetProperty(resource, "ClusterName"))) {
				return &ServiceAccount{
					ClusterResource: ClusterResource{Resource: resource, Stack: stack},
					Annotations:     document.GetObject(metadata, "annotations"), Overwrite: document.GetBool(view.GetProperty(resource, "Overwrite")),
				}
			}
		}
	}
	return nil
}

// FindAssociations returns the Pod Identity associations of the service account namespace/name on cluster.
func (i *Inventory) FindAssociations(cluster *Cluster, namespace, name string) []ClusterResource {
	var found []ClusterResource
	for _, association := range i.associations {
		stack := i.app.StackOf(association)
		if view := stack.FinalView(); !view.Differ(*association.Namespace(), namespace) && !view.Differ(*association.ServiceAccount(), name) &&
			cluster.hasName(stack, *association.ClusterName()) {
			found = append(found, ClusterResource{Resource: association, Stack: stack, RoleARN: *association.RoleArn()})
		}
	}
	return found
}

// hasName reports whether clusterName, in a resource of stack, refers to c.
func (c *Cluster) hasName(stack *Stack, clusterName string) bool {
	return stack.FinalView().Key(clusterName) == c.Key() && stack.MayShareEnvironment(c.ConsumerStack)
}

// IsAnnotatedWithRole reports whether the value of annotation is an ARN of the role roleARN.
func (a *ServiceAccount) IsAnnotatedWithRole(annotation, roleARN string) bool {
	return strings.EqualFold(iam.BaseName(document.GetString(a.Annotations, annotation)), iam.BaseName(flattenJoin(a.Stack.FinalView().ResolveValue(roleARN))))
}

// parseManifest returns the objects in a resolved Manifest property, and the items of its lists.
func parseManifest(resolved any) []any {
	var objects []any
	if json.Unmarshal([]byte(flattenJoin(resolved)), &objects) != nil {
		return nil // The content is known only at deployment.
	}
	for _, object := range slices.Clone(objects) {
		objects = append(objects, document.GetList(object, "items")...)
	}
	return objects
}

// flattenJoin returns a resolved value as a string. Each intrinsic function other than
// a concatenation becomes its decimal checksum, which is valid JSON inside and outside quotes.
func flattenJoin(resolved any) string {
	if text, isText := resolved.(string); isText {
		return text
	}
	arguments := document.GetList(resolved, "Fn::Join")
	if len(arguments) != 2 || arguments[0] != "" {
		return fmt.Sprint(crc32.ChecksumIEEE([]byte(document.EncodeJSON(resolved))))
	}
	var text strings.Builder
	for _, part := range document.GetList(arguments[1]) {
		text.WriteString(flattenJoin(part))
	}
	return text.String()
}

// DependsOn reports whether c or one of its scopes has a direct or transitive construct dependency that matches isTarget.
func DependsOn(c constructs.IConstruct, isTarget func(constructs.IConstruct) bool) bool {
	visited := map[constructs.IConstruct]bool{}
	for queue := *c.Node().Scopes(); len(queue) > 0; queue = queue[1:] {
		if visited[queue[0]] {
			continue
		}
		visited[queue[0]] = true
		for _, dependency := range *queue[0].Node().Dependencies() {
			if isTarget(dependency) {
				return true
			}
			queue = slices.Concat(queue, *dependency.Node().Scopes(), *dependency.Node().FindAll(constructs.ConstructOrder_PREORDER))
		}
	}
	return false
}

// AnnotateServiceAccount merges annotations into the service account namespace/name, and returns the
// patch resource. The patch is retained, as reverting it would fail once the account is deleted.
func (k *Kubectl) AnnotateServiceAccount(scope constructs.Construct, id, namespace, name string, annotations document.Object) awscdk.CfnResource {
	resourceName := "serviceaccount/" + name
	apply, restore := &document.Object{"metadata": document.Object{"annotations": annotations}}, &document.Object{}
	var patch constructs.Construct
	if k.v1 != nil {
		patch = awseks.NewKubernetesPatch(scope, &id, &awseks.KubernetesPatchProps{
			Cluster: k.v1, ResourceNamespace: &namespace, ResourceName: &resourceName,
			PatchType: awseks.PatchType_MERGE, ApplyPatch: apply, RestorePatch: restore,
		})
	} else {
		patch = awseksv2.NewKubernetesPatch(scope, &id, &awseksv2.KubernetesPatchProps{
			Cluster: k.v2, ResourceNamespace: &namespace, ResourceName: &resourceName,
			PatchType: awseksv2.PatchType_MERGE, ApplyPatch: apply, RestorePatch: restore,
		})
	}
	resource := getCustomResource(patch)
	core.ApplyRemovalPolicy(resource, awscdk.RemovalPolicy_RETAIN)
	return resource
}
