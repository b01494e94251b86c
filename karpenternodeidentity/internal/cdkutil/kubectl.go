package cdkutil

import (
	"time"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil/core"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

// Kubectl deploys Kubernetes objects to a cluster of either EKS module. Exactly one of v1 and v2 is set.
type Kubectl struct {
	v1 awseks.ICluster
	v2 awseksv2.ICluster
}

// CheckKubectl returns the Kubectl for c, and rejects a cluster without a kubectl provider as an error in field.
func (d *Diagnostics) CheckKubectl(field string, c *Cluster) *Kubectl {
	switch cluster := c.CDK.(type) {
	case awseksv2.ICluster:
		if cluster.KubectlProvider() == nil {
			d.AddError(field, "the cluster has no kubectl provider; set KubectlProviderOptions on a defined cluster, or "+
				"KubectlProvider on an imported one")
		}
		return &Kubectl{v2: cluster}
	case awseks.ICluster:
		switch {
		case c.Resource != nil || cluster.KubectlProvider() != nil:
		case cluster.KubectlRole() == nil:
			d.AddError(field, "the imported cluster has no kubectl provider; import it with KubectlRoleArn and KubectlLayer, or with "+
				"KubectlProvider")
		case cluster.KubectlLayer() == nil:
			d.AddWarning("no-kubectl-layer", "The cluster is imported without KubectlLayer, so the kubectl Lambda function will have "+
				"neither the helm nor the kubectl binary. Set KubectlLayer in the cluster's attributes.")
		}
		return &Kubectl{v1: cluster}
	}
	d.AddError(field, "the cluster is a CfnCluster, which has no kubectl provider; import it with "+
		"awseksv2.Cluster_FromClusterAttributes and a KubectlProvider, or install the chart yourself with HelmValues()")
	return nil
}

// A Chart is a Helm release to install.
type Chart struct {
	Name, Release, Version, Repository, Namespace string
	Timeout                                       time.Duration
	SkipCRDs                                      bool
	// Values may be nil.
	Values document.Object
}

// InstallChart adds a chart that Helm waits for, and returns it with its resource.
func (k *Kubectl) InstallChart(scope constructs.Construct, id string, c Chart) (constructs.Construct, awscdk.CfnResource) {
	props := awseks.HelmChartProps{
		Cluster: k.v1, Chart: &c.Name, Release: &c.Release, Version: &c.Version, Repository: &c.Repository,
		Namespace: &c.Namespace, CreateNamespace: new(c.Namespace != "kube-system"), SkipCrds: &c.SkipCRDs,
		Wait: new(true), Timeout: core.NewDuration(c.Timeout),
	}
	if c.Values != nil {
		props.Values = &c.Values
	}
	var chart constructs.Construct
	if k.v1 != nil {
		chart = awseks.NewHelmChart(scope, &id, &props)
	} else {
		chart = awseksv2.NewHelmChart(scope, &id, &awseksv2.HelmChartProps{
			Cluster: k.v2, Chart: props.Chart, Release: props.Release, Version: props.Version, Repository: props.Repository,
			Namespace: props.Namespace, CreateNamespace: props.CreateNamespace, SkipCrds: props.SkipCrds,
			Wait: props.Wait, Timeout: props.Timeout, Values: props.Values,
		})
	}
	return chart, getCustomResource(chart)
}

// ApplyManifest deploys object, and returns its resource. Pruning is disabled, because the object's name never changes.
func (k *Kubectl) ApplyManifest(scope constructs.Construct, object document.Object, overwrite bool) awscdk.CfnResource {
	id, manifest := new("Manifest"), &[]*document.Object{&object}
	if k.v1 != nil {
		return getCustomResource(awseks.NewKubernetesManifest(scope, id, &awseks.KubernetesManifestProps{
			Cluster: k.v1, Manifest: manifest, Prune: new(false), Overwrite: &overwrite,
		}))
	}
	return getCustomResource(awseksv2.NewKubernetesManifest(scope, id, &awseksv2.KubernetesManifestProps{
		Cluster: k.v2, Manifest: manifest, Prune: new(false), Overwrite: &overwrite,
	}))
}

// QueryObjects adds a resource that runs `kubectl get` on creation, and returns it with the token of its output.
// jsonPath must never produce empty output, because CDK's handler then retries until the timeout.
func (k *Kubectl) QueryObjects(scope constructs.Construct, id, namespace, objectType, selector, jsonPath string) (awscdk.CfnResource, string) {
	props := awseks.KubernetesObjectValueProps{
		Cluster: k.v1, ObjectNamespace: &namespace, ObjectType: &objectType, ObjectName: new("--selector=" + selector),
		JsonPath: &jsonPath, Timeout: core.NewDuration(2 * time.Minute),
	}
	var query awseks.KubernetesObjectValue // The awseksv2 type has the same methods.
	if k.v1 != nil {
		query = awseks.NewKubernetesObjectValue(scope, &id, &props)
	} else {
		query = awseksv2.NewKubernetesObjectValue(scope, &id, &awseksv2.KubernetesObjectValueProps{
			Cluster: k.v2, ObjectNamespace: props.ObjectNamespace, ObjectType: props.ObjectType, ObjectName: props.ObjectName,
			JsonPath: props.JsonPath, Timeout: props.Timeout,
		})
	}
	return getCustomResource(query), *query.Value()
}

// getCustomResource returns the resource of a construct that CDK's kubectl handler deploys.
func getCustomResource(c constructs.Construct) awscdk.CfnResource {
	return c.Node().FindChild(new("Resource")).Node().DefaultChild().(awscdk.CfnResource)
}
