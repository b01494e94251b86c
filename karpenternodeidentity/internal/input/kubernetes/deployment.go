package kubernetes

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/helm"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

// readDeployment reads the controller's Deployment, from a live cluster or from `helm template`.
func readDeployment(b *model.Builder, object *model.Object) {
	pod := document.Get(object.Body, "spec", "template", "spec")
	containers := document.GetList(pod, "containers")
	containerIndex := slices.IndexFunc(containers, func(container any) bool { return runsController(object, container) })
	if containerIndex < 0 {
		return
	}
	container := containers[containerIndex]
	getLabel := func(name string) string {
		return document.GetString(object.Body, "metadata", "labels", "app.kubernetes.io/"+name)
	}
	image, _, _ := strings.Cut(document.GetString(container, "image"), "@")
	_, tag, _ := strings.Cut(path.Base(image), ":")

	// The chart copies these values into the pod unchanged.
	values := document.Object{
		"podLabels":    document.Get(object.Body, "spec", "template", "metadata", "labels"),
		"nodeSelector": document.Get(pod, "nodeSelector"),
		"affinity":     document.Get(pod, "affinity"),
	}
	r := &model.Release{
		Chart: &model.Chart{
			Source: object.Source, Cluster: object.Cluster, Namespace: cmp.Or(object.Namespace, helm.AnyNamespace),
			Name: cmp.Or(getLabel("instance"), object.Name), ChartName: karpenter.ChartName,
			Version: cmp.Or(helm.ParseVersion(tag), helm.ParseVersion(getLabel("version"))),
		},
		Values: values, ServiceAccount: cmp.Or(document.GetString(pod, "serviceAccountName"), "default"),
	}
	source := object.Child("spec", "template", "spec", "containers", containerIndex)
	for i, variable := range document.GetList(container, "env") {
		helm.ApplyEnvVar(r, variable, source.Child("env", i))
	}
	for i, argument := range document.GetStrings(container, "args") { // A flag overrides the corresponding environment variable.
		name, value, hasValue := strings.Cut(strings.TrimLeft(argument, "-"), "=")
		if hasValue {
			name = strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
			helm.ApplyEnvVar(r, document.Object{"name": name, "value": value}, source.Child("args", i))
		}
	}
	r.Partial = r.ClusterName() == "" || len(document.GetList(container, "envFrom")) > 0
	b.Releases = append(b.Releases, r)
}

func runsController(deployment *model.Object, container any) bool {
	image := document.GetString(container, "image")
	if strings.Contains(image, "karpenter/controller") {
		return true
	}
	// The image may be mirrored under another name. A container without an image is part of a patch.
	isKarpenter := deployment.Name == karpenter.ChartName ||
		document.GetString(deployment.Body, "metadata", "labels", "app.kubernetes.io/name") == karpenter.ChartName
	return isKarpenter && image != "" && document.GetString(container, "name") == "controller"
}
