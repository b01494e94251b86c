package model

import (
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// A Chart is a Helm release of any chart. Fields that its source does not specify are empty.
type Chart struct {
	Source
	Cluster, Namespace string
	// Name is the release name, and ChartName is the chart name.
	Name, ChartName, Version string
	// SkipsCRDs is set if Helm runs with --skip-crds. CRDValues are the values of the karpenter-crd chart.
	SkipsCRDs bool
	CRDValues any
}

// A ValuesLayer is one set of Helm values. Its source points to the root of the values.
type ValuesLayer struct {
	Source
	Values any
}

// A Release is a Karpenter Helm release, read from its values or from the rendered Deployment.
type Release struct {
	*Chart
	// Values is the result of merging Layers.
	Values any
	Layers []ValuesLayer
	// Partial is set if the release has additional values that are missing from the input.
	Partial bool
	// AdditionalSources contains other sources that contribute to the release, for example its version.
	AdditionalSources []Source

	// Settings is the effective configuration: the "settings" value, overridden by the controller's environment variables.
	Settings any
	// EnvVariables maps a setting's key to the environment variable that sets it.
	EnvVariables map[string]EnvVariable
	// Region is the AWS region in the controller's environment variables, or "".
	Region string

	ServiceAccount        string
	CreatesServiceAccount bool
}

// A EnvVariable is an environment variable of the controller container.
type EnvVariable struct {
	Source
	Name string
}

// HasUnresolvedValues reports whether the values are unresolved until deployment.
func (r *Release) HasUnresolvedValues() bool { return symbolic.IsUnresolved(r.Values) }

// Setting returns the setting at the path keys, or nil.
func (r *Release) Setting(keys ...string) any { return document.Get(r.Settings, keys...) }

// LocateSetting returns the display name of the setting key, and the source of the variable or Helm value that sets it.
func (r *Release) LocateSetting(key string) (name string, source Source) {
	if variable, ok := r.EnvVariables[key]; ok {
		return "The controller's " + variable.Name, variable.Source
	}
	return "Helm's settings." + key, r.LocateValue("settings", key)
}

// LocateValue returns the source of the value at the path keys in the last layer that sets it, or else the release's source.
func (r *Release) LocateValue(keys ...string) Source {
	for _, layer := range slices.Backward(r.Layers) {
		if document.Get(layer.Values, keys...) != nil {
			return layer.Child(document.ToAnySlice(keys)...)
		}
	}
	return r.Source
}

// ClusterName returns the effective settings.clusterName.
func (r *Release) ClusterName() string { return document.GetString(r.Setting("clusterName")) }

// QueueName returns the effective settings.interruptionQueue.
func (r *Release) QueueName() string { return document.GetString(r.Setting("interruptionQueue")) }
