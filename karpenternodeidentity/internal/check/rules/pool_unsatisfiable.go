package rules

import (
	"fmt"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

var poolUnsatisfiable = installationRule{
	ID: "pool-unsatisfiable", Severity: report.Error,
	Summary: "No node can satisfy a node pool's requirements and limits.",
	Description: "It is an error when requirements contradict each other, the node class or the region, or require a value that a well-known label " +
		"never has. It is a warning when only the built-in table of instance types has no match, so a newer instance family is never an " +
		"error. Zonal availability and capacity cannot be checked offline.",
	Run: checkPoolRequirements,
}

// poolWithoutClassUnsatisfiable applies the same rule to node pools that belong to no installation.
var poolWithoutClassUnsatisfiable = inputRule{Rule: poolUnsatisfiable.Rule, Run: checkPoolsWithoutClass}

const allowLinuxFix = "Allow linux."

// checkPoolsWithoutClass checks the OS of Auto Mode node pools. It does not depend on their node class, which is often the built-in one.
func checkPoolsWithoutClass(pass *report.Pass, input *AuditInput) {
	hasClass := findPoolsWithClass(input.Model)
	for _, pool := range input.Model.Pools {
		if pool.AutoMode && !hasClass[pool] && !launch.ParseRequirements(pool.Spec).AllowLinux() {
			reportSpecField(pass, pool.Object, report.Finding{
				Message: "excludes linux from kubernetes.io/os, but EKS Auto Mode launches only Linux nodes.",
				Symptom: noLaunchSymptom, Fix: allowLinuxFix,
			}, "template", "spec", "requirements")
		}
	}
}

func checkPoolRequirements(pass *report.Pass, in *installation) {
	launchConfig := launch.Config{Region: symbolic.KeepLiteral(in.Env.Region), Version: in.minimumVersion(), RelaxesMinValues: true}
	if in.hasHelmValues() && !in.Release.Partial {
		policy := in.Release.Setting("minValuesPolicy")
		launchConfig.RelaxesMinValues = policy != nil && policy != "Strict"
	}
	for pool, class := range in.pools {
		launchConfig.Class = class.LaunchSpec()
		requirements := launch.ParseRequirements(pool.Spec)
		if conflict := launchConfig.FindConflict(requirements); conflict != nil {
			reportRequirementConflict(pass, pool, conflict)
		} else {
			checkPoolCapacity(pass, pool, class, requirements)
		}
	}
}

func reportRequirementConflict(pass *report.Pass, pool *model.NodePool, conflict *launch.Conflict) {
	var requirements []string
	for _, requirement := range conflict.Requirements {
		requirements = append(requirements, formatPoolLabels(pool, requirement.String()))
	}
	fix := formatPoolLabels(pool, conflict.Fix)
	if pool.AutoMode && !conflict.Requirements.AllowLinux() { // Auto Mode has no Windows node class.
		fix = allowLinuxFix
	}
	reportSpecField(pass, pool.Object, report.Finding{
		Severity: chooseSeverity(conflict.Certain), Fix: fix,
		Message: fmt.Sprintf("requires %s, but %s.", textfmt.FormatFullList(requirements), formatPoolLabels(pool, conflict.Reason)),
		Symptom: `No node launches from it, and the controller logs "nodepool requirements filtered out all instance types", or that the node pool is not ready.`,
	}, "template", "spec", "requirements")
}

// checkPoolCapacity reports settings that leave no capacity for pods. They are warnings, as they may pause a node pool intentionally.
func checkPoolCapacity(pass *report.Pass, pool *model.NodePool, class *model.NodeClass, requirements launch.Requirements) {
	reportWarning := func(object *model.Object, finding report.Finding, keys ...any) {
		finding.Severity, finding.Symptom = report.Warning, noLaunchSymptom
		reportSpecField(pass, object, finding, keys...)
	}
	limits := document.GetObject(pool.Spec, "limits")
	for _, resource := range document.SortedKeys(limits) {
		if limit := document.GetString(limits, resource); !requirements.IsWithinLimit(resource, limit) {
			reportWarning(pool.Object, report.Finding{
				Message: fmt.Sprintf("limits %s to %s, which is less than the capacity of one node.", resource, limit),
				Fix:     "Increase the limit; memory needs a unit, as in 100Gi. Acknowledge this finding if the node pool is paused.",
			}, "limits", resource)
		}
	}
	for _, resource := range []string{"cpu", "memory"} {
		kubeReserved, _ := launch.ParseQuantity(document.GetString(class.Spec["kubelet"], "kubeReserved", resource))
		systemReserved, _ := launch.ParseQuantity(document.GetString(class.Spec["kubelet"], "systemReserved", resource))
		if !requirements.Exceeds(resource, kubeReserved+systemReserved) {
			reportWarning(class.Object, report.Finding{
				Variant: resource + " " + pool.Name,
				Message: fmt.Sprintf("reserves all the %s of a node in node pool %s.", resource, pool.Name),
				Fix:     "Decrease kubeReserved and systemReserved; 0.2 CPUs are written as 200m.",
			}, "kubelet")
		}
	}
	if document.GetString(pool.Spec, "replicas") == "0" {
		reportWarning(pool.Object, report.Finding{
			Message: "has 0 replicas.",
			Fix:     "Increase spec.replicas, or remove it to scale dynamically. Acknowledge this finding if the node pool is paused.",
		}, "replicas")
	}
	if pool.Spec["replicas"] == nil && document.GetString(class.Spec["kubelet"], "maxPods") == "0" {
		reportWarning(class.Object, report.Finding{Message: "sets spec.kubelet.maxPods to 0.", Fix: "Increase maxPods, or remove it."}, "kubelet", "maxPods")
	}
}
