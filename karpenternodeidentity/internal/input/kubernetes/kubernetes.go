// Package kubernetes reads Kubernetes objects, from files or from a stack's resources.
package kubernetes

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation/cfn"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/format"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/helm"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// Manifests is the format of Kubernetes objects and lists of them.
var Manifests = format.Format{
	Name: "Kubernetes manifests",
	Matches: func(d format.Document) (bool, error) {
		if isJSONPatch(d.Body) || isKustomization(d) && (d.FromDirectory || hasPatches(d.Body) || hasCharts(d.Body)) {
			return true, nil
		}
		objects := document.GetList(d.Body)
		return len(objects) > 0 && document.GetString(objects[0], "kind") != "", nil
	},
	Read: func(b *model.Builder, documents []format.Document) {
		var objects []*model.Object
		for _, d := range documents {
			body := d.Body
			if isKustomization(d) && hasCharts(body) {
				body = format.Merge(document.Object{"kind": "Kustomization"}, body)
			}
			objects = appendObjects(objects, body, "", d.Source)
		}
		objects = applyKustomizations(b, documents, objects)
		b.Objects = append(b.Objects, objects...)
		readObjects(b, mergeImplicitPatches(objects))
	},
}

// readersByKind maps lowercase kinds to their readers.
var readersByKind = map[string]func(*model.Builder, *model.Object){
	"ec2nodeclass":   readNodeClass,
	"nodeclass":      readNodeClass,
	"nodepool":       readNodePool,
	"nodeoverlay":    readNodeOverlay,
	"serviceaccount": readServiceAccount,
	"configmap":      readConfigMap,
	"deployment":     readDeployment,
	"daemonset":      readDaemonSet,
	"application":    readApplication,
	"applicationset": readApplicationSet,
	"helmrelease":    readHelmRelease,
	"kustomization":  readKustomization,
}

// SupportsKind reports whether objects of kind contribute to the model.
func SupportsKind(kind string) bool { return readersByKind[strings.ToLower(kind)] != nil }

// Read adds one object, or a list of them, that a stack deploys to a cluster.
func Read(b *model.Builder, body any, cluster string, source model.Source) {
	objects := appendObjects(nil, body, cluster, source)
	b.Objects = append(b.Objects, objects...)
	readObjects(b, objects)
}

func readObjects(b *model.Builder, objects []*model.Object) {
	for _, object := range objects {
		if read := readersByKind[normalizeKind(object)]; read != nil {
			read(b, object)
			reportGitOpsPatches(b, object)
		}
	}
}

func normalizeKind(object *model.Object) string {
	return strings.ToLower(strings.TrimSpace(object.Kind))
}

func appendObjects(objects []*model.Object, body any, cluster string, source model.Source) []*model.Object {
	if list, ok := body.([]any); ok {
		for i, item := range list {
			objects = appendObjects(objects, item, cluster, source.Child(i))
		}
		return objects
	}
	kind, name := document.GetString(body, "kind"), document.GetString(body, "metadata", "name")
	if kind == "" {
		return objects
	}
	if strings.HasSuffix(strings.ToLower(kind), "list") {
		return appendObjects(objects, document.Get(body, "items"), cluster, source.Child("items"))
	}
	// Only the API server assigns a uid.
	source.Live = document.GetString(body, "metadata", "uid") != ""
	return append(objects, &model.Object{
		Source: source.WithDisplayName(strings.TrimSpace(kind + " " + name)), Cluster: cluster, Body: document.GetObject(body),
		APIVersion: document.GetString(body, "apiVersion"), Kind: kind, Namespace: document.GetString(body, "metadata", "namespace"), Name: name,
	})
}

func readServiceAccount(b *model.Builder, object *model.Object) {
	helm.BindByAnnotation(b, document.Get(object.Body, "metadata"), &model.ServiceAccountBinding{
		Source: object.Source, Cluster: object.Cluster,
		Namespace: cmp.Or(object.Namespace, helm.AnyNamespace), ServiceAccount: object.Name,
	})
}

func readDaemonSet(b *model.Builder, object *model.Object) {
	if strings.Contains(object.Name, permissions.PodIdentityAgent) {
		b.AddAddon(&model.Addon{Source: object.Source, Cluster: object.Cluster, Name: permissions.PodIdentityAgent}, false)
	}
}

func readConfigMap(b *model.Builder, object *model.Object) {
	if object.Name != "aws-auth" {
		return
	}
	b.Inventories = append(b.Inventories, &model.Inventory{Source: object.Source, Cluster: object.Cluster, Kind: model.AWSAuthInventory})
	mapRoles := document.GetString(object.Body, "data", "mapRoles")
	if strings.TrimSpace(mapRoles) == "" {
		return
	}
	mappings, err := cfn.ParseEmbedded(mapRoles)
	if err != nil {
		b.AddInputError(object.Source, fmt.Errorf("data.mapRoles: %w", err))
		mappings = symbolic.NewOpaque("unreadable-text", mapRoles)
	}
	for _, mapping := range document.GetList(mappings) {
		b.ClusterAccesses = append(b.ClusterAccesses, &model.ClusterAccess{
			Source: object.Child("data", "mapRoles"), Cluster: object.Cluster, Method: model.ViaAWSAuth,
			RoleARN:  cmp.Or(document.GetString(mapping, "rolearn"), document.GetString(mapping, "roleARN"), document.GetString(mapping)),
			Username: document.GetString(mapping, "username"), Groups: document.GetStrings(mapping, "groups"),
		})
	}
}
