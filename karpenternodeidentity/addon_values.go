package karpenternodeidentity

import (
	"cmp"
	"strings"

	"github.com/aws/aws-cdk-go/awscdk/v2"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
)

const valuesField = "HelmValues"

// An identityValue is a Helm value that must match the controller identity.
type identityValue struct {
	path []string
	// prop is the KarpenterControllerIdentityProps field that sets the value.
	prop string
	// allowsOverride reports whether the user may set value when the identity does not set one. Nil means never.
	allowsOverride func(k *KarpenterControllerIdentity, value any) bool
}

var identityValues = append(listFeatureValues(), []identityValue{
	{path: []string{"settings", "clusterName"}, prop: "Cluster"},
	{
		path: []string{"settings", "interruptionQueue"}, prop: "InterruptionQueue or OmitInterruptionQueue",
		allowsOverride: func(_ *KarpenterControllerIdentity, value any) bool { return document.GetString(value) == "" },
	},
	{path: []string{"serviceAccount", "name"}, prop: "ServiceAccountName"},
	{
		path: []string{"serviceAccount", "annotations", karpenter.RoleAnnotation}, prop: "Role and Credentials",
		allowsOverride: func(k *KarpenterControllerIdentity, _ any) bool { return k.credentials == CredentialsNone },
	},
}...)

// listFeatureValues returns the Helm value of each feature. The user may override one if that needs no extra permission.
func listFeatureValues() []identityValue {
	var values []identityValue
	for _, feature := range permissions.AllFeatures {
		if feature.Setting != nil {
			needsNoGrant := func(_ *KarpenterControllerIdentity, value any) bool {
				return feature.RemovesPermissions() || !document.GetBool(value)
			}
			values = append(values, identityValue{path: feature.Setting.Path(), prop: feature.Prop, allowsOverride: needsNoGrant})
		}
	}
	return values
}

// identityEnv maps each environment variable that overrides an [identityValue] to the prop that sets the value.
var identityEnv = map[string]string{"CLUSTER_NAME": "Cluster", "INTERRUPTION_QUEUE": "InterruptionQueue"}

// valueOverrides are the identity values that the user's HelmValues also set.
type valueOverrides []valueOverride

type valueOverride struct {
	identityValue
	identitySetting, userSetting any
}

// check rejects each override that differs from the identity's value. It runs in the constructor, and again at synth
// when all names can be resolved.
func (overrides valueOverrides) check(diags *cdkutil.Diagnostics) {
	for _, v := range overrides {
		expected, actual := document.GetString(v.identitySetting), document.GetString(v.userSetting)
		if diags.View.Differ(expected, actual) {
			diags.UnlessLookupDummy(expected, actual).AddError(valuesField, "%s is %s, but the controller identity is configured for "+
				"%s; remove that value, and set %s on the KarpenterControllerIdentity",
				strings.Join(v.path, "."), document.EncodeJSON(v.userSetting), cmp.Or(expected, "none"), v.prop)
		}
	}
}

// mergeHelmValues returns a copy of userValues with the Helm values of k merged in, and the values that both set.
func mergeHelmValues(diags *cdkutil.Diagnostics, k *KarpenterControllerIdentity, userValues map[string]any) (document.Object, valueOverrides) {
	values, controllerValues := diags.CopyObject(valuesField, userValues), k.HelmValues()
	var overrides valueOverrides
	for _, v := range identityValues {
		expected, actual := document.Get(controllerValues, v.path...), document.Get(values, v.path...)
		if actual != nil && (expected != nil || !v.allowsOverride(k, actual)) {
			overrides = append(overrides, valueOverride{v, expected, actual})
		}
		if expected != nil {
			setValue(diags, values, v.path, expected)
		}
	}
	overrides.check(diags)
	checkHelmValues(diags, k, values)
	if k.credentials == CredentialsIRSA {
		addWebIdentity(values, k.role.ARN)
	}
	// jsii drops nil values, but Helm needs an explicit null to remove a default.
	cdkutil.ReplaceNulls(values, awscdk.JsonNull_INSTANCE())
	return values, overrides
}

func setValue(diags *cdkutil.Diagnostics, values document.Object, path []string, value any) {
	last := len(path) - 1
	for _, key := range path[:last] {
		values = diags.EnsureObject(valuesField, values, key)
	}
	values[path[last]] = value
}

func checkHelmValues(diags *cdkutil.Diagnostics, k *KarpenterControllerIdentity, values document.Object) {
	for _, variable := range document.GetList(values, "controller", "env") {
		if name := document.GetString(variable, "name"); identityEnv[name] != "" {
			diags.AddError(valuesField, "controller.env sets %s, which overrides the controller identity's configuration; remove "+
				"that variable, and set %s on the KarpenterControllerIdentity", name, identityEnv[name])
		}
	}
	if k.settings.Has(permissions.IsolatedVPC) && hasPublicImage(values) {
		diags.AddWarning("isolated-vpc-image", "The controller has IsolatedVPC, but its image is pulled from %s, which nodes cannot "+
			"reach from an isolated VPC. %s", publicRegistry, copyImageFix)
	}
}

const copyImageFix = "Copy the image to your registry with `crane copy` or `skopeo copy --all`, and set controller.image.repository " +
	"in HelmValues. The chart pins the image by a digest that docker pull and docker push do not preserve; if you copy with docker, " +
	`also set controller.image.digest to "".`

func hasPublicImage(values document.Object) bool {
	image := document.Get(values, "controller", "image", "repository")
	return image == nil || strings.HasPrefix(document.GetString(image), publicRegistry+"/")
}

// checkImageMirror warns if repository is a mirror but the controller image is still pulled from the public registry.
func (k *KarpenterAddOn) checkImageMirror(diags *cdkutil.Diagnostics, repository string) {
	isMirror := !strings.Contains(repository, "://"+publicRegistry+"/")
	if isMirror && hasPublicImage(k.values) && !k.controller.settings.Has(permissions.IsolatedVPC) {
		diags.UnlessLookupDummy(repository).AddWarning("image-not-mirrored", "The Helm charts are pulled from %s, but the "+
			"controller's image is still pulled from %s. Acknowledge this warning if the nodes can reach that registry. Otherwise: %s",
			repository, publicRegistry, copyImageFix)
	}
}
