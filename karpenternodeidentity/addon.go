package karpenternodeidentity

import (
	"cmp"
	"strings"
	"time"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil/core"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
)

const addOnKind = "KarpenterAddOn"

// KarpenterAddOn installs the Karpenter Helm charts, node classes and node pools, with the dependencies that
// CloudFormation needs to both create and delete them.
type KarpenterAddOn struct {
	constructs.Construct

	stack      *cdkutil.Stack
	controller *KarpenterControllerIdentity
	target     *deploymentTarget
	chart      constructs.Construct
	// chartResource is the custom resource that installs chart.
	chartResource awscdk.CfnResource
	release       string
	// releaseCheck is nil without an update guard.
	releaseCheck *releaseCheck
	chartIDs     []cdkutil.LogicalID
	values       document.Object
	overrides    valueOverrides
}

const (
	chartName        = "karpenter"
	publicRegistry   = "public.ecr.aws"
	publicRepository = "oci://" + publicRegistry + "/karpenter"
	defaultTimeout   = 10 * time.Minute
	maxTimeout       = 15 * time.Minute // The timeout of the Lambda function that runs Helm.
)

// NewKarpenterAddOn installs the karpenter-crd chart and then the karpenter chart. It panics if props are invalid.
func NewKarpenterAddOn(scope constructs.Construct, id string, props *KarpenterAddOnProps) *KarpenterAddOn {
	stage, diags := beginConstruct(addOnKind, scope, id)
	if props == nil || props.Controller == nil {
		diags.AddError("Controller", "missing; set it to the cluster's KarpenterControllerIdentity")
		diags.PanicOnError()
	}
	diags.PanicOnNilConstructs(props)
	k, mainChart := stage.checkAddOn(diags, props)
	k.create(stage, diags, scope, id, mainChart, props)
	return k
}

// checkAddOn validates props, and returns the add-on and its main chart. It adds nothing to the construct tree, and
// props.Controller need not be in the tree yet.
func (s *stageState) checkAddOn(diags *cdkutil.Diagnostics, props *KarpenterAddOnProps) (*KarpenterAddOn, cdkutil.Chart) {
	controller := props.Controller
	k := &KarpenterAddOn{stack: diags.Stack, controller: controller}
	k.target = controller.newTarget(s.app, k, k.stack)
	k.target.kubectl = diags.CheckKubectl("Controller", controller.cluster)
	k.target.lifecycle.hasStableID = props.LogicalIDs == LogicalIDsStable
	k.target.lifecycle = checkLifecycle(diags, k.target.lifecycle, props.AdoptExisting, props.RemovalPolicy)
	checkLogicalIDs(diags, props.LogicalIDs)
	mainChart := checkChart(diags, props)
	k.release = mainChart.Release
	return k, mainChart
}

// create validates the props that depend on the controller's resources, panics if diags has errors, and adds the charts.
func (k *KarpenterAddOn) create(
	stage *stageState, diags *cdkutil.Diagnostics, scope constructs.Construct, id string, mainChart cdkutil.Chart, props *KarpenterAddOnProps,
) {
	controller := k.controller
	values := diags.CopyObject(valuesField, props.HelmValues)
	controller.annotatePods(values)
	k.values, k.overrides = mergeHelmValues(diags, controller, values)
	if controller.stack.IsDeployedAfter(k.stack) {
		diags.AddError("Controller", "the controller's stack %s is deployed after this one, but the Helm chart depends on the "+
			"controller; create the add-on in that stack or a later one", controller.stack.Path())
	}
	diags.PanicOnError()
	k.checkConversionWebhook(diags, mainChart)
	k.checkImageMirror(diags, mainChart.Repository)
	k.target.values = k.values

	k.stack.RecordDependency(controller.stack)
	constructs.NewConstruct_Override(k, scope, &id)
	diags.AttachTo(k)
	// Helm installs the main chart's own CRDs once, and never upgrades them.
	crdChart := k.buildCRDChart(mainChart)
	crds, crdResource := k.installChart("CRDs", crdChart)
	// Deleting the CRDs deletes every NodePool in the cluster, regardless of which stack or tool owns it.
	core.ApplyRemovalPolicy(crdResource, awscdk.RemovalPolicy_RETAIN)
	mainChart.Values = withLazyServiceAccount(withLazyFeatureGates(k.values))
	k.chart, k.chartResource = k.installChart("Chart", mainChart)
	k.target.lifecycle.applyRemovalPolicy(k.chartResource)
	k.addReleaseCheck(stage.requireGuards(k.stack, controller.cluster), crds)
	k.chart.Node().AddDependency(crds)
	k.restoreCRDOwner(crdChart)
	stage.addOns = append(stage.addOns, k)
}

// Chart returns the karpenter chart, as a dependency for resources that need the controller but not the node classes.
func (k *KarpenterAddOn) Chart() constructs.IConstruct { return k.chart }

// AddNodeClass deploys an EC2NodeClass that uses the instance profile of props.Identity. It panics if name or props are invalid.
func (k *KarpenterAddOn) AddNodeClass(name string, props *NodeClassProps) *NodeClass {
	return k.target.addClass(name, props)
}

// AddNodePool deploys a NodePool after its node class. It panics if name or props are invalid.
func (k *KarpenterAddOn) AddNodePool(name string, props *NodePoolProps) *NodePool {
	return k.target.addPool(name, props)
}

// AddNodeOverlay deploys a NodeOverlay after the chart, and enables the nodeOverlay feature gate. It panics if name or
// props are invalid.
func (k *KarpenterAddOn) AddNodeOverlay(name string, props *NodeOverlayProps) *NodeOverlay {
	return k.target.addOverlay(name, props)
}

func (k *KarpenterAddOn) buildCRDChart(mainChart cdkutil.Chart) cdkutil.Chart {
	crds := mainChart
	crds.Name = karpenter.CRDChartName
	crds.Release += "-crd"
	crds.SkipCRDs = false
	if k.controller.settings.Version.HasCRDAnnotations() { // The annotation also protects the CRDs from `helm uninstall`.
		crds.Values = document.Object{"additionalAnnotations": document.Object{"helm.sh/resource-policy": "keep"}}
	}
	if k.controller.settings.Version.HasConversionWebhook() { // The webhook must reference the controller's service.
		crds.Values = document.Object{"webhook": document.Object{
			"serviceNamespace": mainChart.Namespace, "serviceName": karpenter.FullName(mainChart.Release, k.values),
		}}
	}
	return crds
}

func (k *KarpenterAddOn) installChart(id string, chart cdkutil.Chart) (constructs.Construct, awscdk.CfnResource) {
	if strings.HasPrefix(chart.Repository, "oci://") {
		chart.Repository += "/" + chart.Name
	}
	construct, resource := k.target.kubectl.InstallChart(k, id, chart)
	k.applyIDScheme(resource, "Release", chart.Release)
	return construct, resource
}

// applyIDScheme assigns resource a stable logical id if the add-on uses LogicalIDsStable.
func (k *KarpenterAddOn) applyIDScheme(resource awscdk.CfnResource, kind, name string) {
	if k.target.lifecycle.hasStableID {
		k.applyStableID(resource, kind, name)
	}
}

func (k *KarpenterAddOn) applyStableID(resource awscdk.CfnResource, kind, name string) {
	id := k.stack.NewStableID(k.controller.cluster, kind, name)
	id.Apply(resource)
	k.chartIDs = append(k.chartIDs, id)
}

func (k *KarpenterAddOn) resolveIDs() {
	for _, id := range k.chartIDs {
		id.Resolve()
	}
}

// checkChart validates the chart props, and returns the main chart without its values.
func checkChart(diags *cdkutil.Diagnostics, props *KarpenterAddOnProps) cdkutil.Chart {
	settings := props.Controller.settings
	chart := cdkutil.Chart{
		Name:       chartName,
		Release:    cmp.Or(strings.TrimSpace(props.ReleaseName), "karpenter"),
		Version:    settings.Version.String(),
		Repository: publicRepository,
		Namespace:  props.Controller.namespace,
		Timeout:    cmp.Or(props.Timeout, defaultTimeout),
		SkipCRDs:   true,
	}
	// The version is empty only while a context lookup is pending.
	if chart.Version != "" && !settings.Version.HasPatch {
		diags.AddError("Controller", `KarpenterVersion is %q, but the Helm chart requires a full version; set it to "%[1]s.0" or a later patch`,
			chart.Version)
	}
	if chart.Timeout < time.Second || chart.Timeout > maxTimeout {
		diags.AddError("Timeout", "%s is out of range; use a duration between 1 second and 15 minutes, such as 10*time.Minute", chart.Timeout)
	}
	if maxLength := 53 - len("-crd"); !dnsLabelPattern.MatchString(chart.Release) || len(chart.Release) > maxLength {
		diags.UnlessLookupDummy(chart.Release).AddError("ReleaseName", "%q is not a valid Helm release name; use up to %d lower-case "+
			`letters, digits and "-"`,
			chart.Release, maxLength)
	}
	if props.Repository != nil {
		chart.Repository = strings.TrimRight(strings.TrimSpace(*props.Repository), "/")
	}
	checkRepository(diags.UnlessLookupDummy(chart.Repository), chart.Repository, settings.Has(permissions.IsolatedVPC))
	return chart
}

func checkRepository(diags *cdkutil.Diagnostics, repository string, isolatedVPC bool) {
	switch scheme, location, _ := strings.Cut(repository, "://"); {
	case scheme != "oci" && scheme != "https" && scheme != "http":
		diags.AddError("Repository", "%q must start with the literal prefix oci:// or https://; the default is %s", repository, publicRepository)
	case strings.HasSuffix(repository, "/karpenter/karpenter"):
		diags.AddWarning("chart-repository", "Repository %s appears to include the chart name. Set it to the URL prefix before the "+
			"chart name, as in %s.",
			repository, publicRepository)
	case isolatedVPC && strings.HasPrefix(location, publicRegistry+"/"):
		diags.AddWarning("isolated-vpc-chart", "The controller has IsolatedVPC, but the Helm charts are pulled from %s, which the "+
			"kubectl Lambda function cannot reach from an isolated VPC. Copy the charts karpenter and karpenter-crd to a private ECR "+
			"registry, and set Repository to it.",
			publicRegistry)
	}
}
