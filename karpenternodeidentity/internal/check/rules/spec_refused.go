package rules

import (
	"fmt"
	"strconv"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/schema"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

var specRefused = installationRule{
	ID: "spec-refused", Severity: report.Error,
	Summary: "The API server accepts a node class or a node pool, but the controller rejects it.",
	Description: "A node pool must not repeat a taint, and its requirements' values must be valid label values. An eviction threshold must not be empty. " +
		"From 1.15 the controller validates `spec.kubelet` instead of the CRD, and rejects settings that the AMI family ignores, such as `podsPerCore` on Bottlerocket. " +
		"An upgrade can therefore invalidate a working node class.",
	Run: checkControllerValidation,
}

func checkControllerValidation(pass *report.Pass, in *installation) {
	reportProblems := func(object *model.Object, problems []schema.Problem) {
		for index, problem := range problems {
			cause, fix := problem.Split()
			reportSpecField(pass, object, report.Finding{
				Severity: chooseSeverity(!problem.Warning && (in.Version == nil || !in.Version.Newer)), Variant: strconv.Itoa(index),
				Message: fmt.Sprintf("is rejected by the controller: spec.%s %s.", problem.Path, cause),
				Symptom: "It shows ValidationSucceeded=False or the controller panics, and no node launches from it.",
				Fix:     textfmt.Capitalize(fix) + ".",
			}, problem.Keys...)
		}
	}
	for _, class := range in.Classes {
		if in.Version != nil {
			problems, _ := schema.ValidateKubeletAtRuntime(class.Spec, *in.Version)
			reportProblems(class.Object, problems)
		}
	}
	for pool := range in.pools {
		reportProblems(pool.Object, schema.ValidatePoolAtRuntime(pool.Spec))
	}
}
