package karpenter

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// Pods describes the controller pods that the Helm chart creates.
type Pods struct {
	Namespace string
	// Release is the name of the Helm release. Default: "karpenter".
	Release string
	// Values are the Helm values, or nil if they are unknown.
	Values any
}

func (p Pods) labels() map[string]string {
	labels := map[string]string{
		"app.kubernetes.io/name":     cmp.Or(document.GetString(p.Values, "nameOverride"), ChartName),
		"app.kubernetes.io/instance": cmp.Or(p.Release, ChartName),
	}
	for key, value := range document.GetObject(p.Values, "podLabels") {
		labels[key] = document.GetString(value)
	}
	return labels
}

// SelectedBy reports whether a Fargate profile's selectors certainly match the pods. The selectors may have the key casing of
// CloudFormation, of CDK's props or of the EKS API.
func (p Pods) SelectedBy(selectors any) bool {
	podLabels := p.labels()
	getEitherCase := func(v any, lower, upper string) any {
		if value := document.Get(v, lower); value != nil {
			return value
		}
		return document.Get(v, upper)
	}
	matches := func(pattern any, value string) bool {
		return value != "" && symbolic.Match(document.GetString(pattern), value) == symbolic.Yes
	}
	return slices.ContainsFunc(document.GetList(selectors), func(selector any) bool {
		isSelected := matches(getEitherCase(selector, "namespace", "Namespace"), p.Namespace)
		switch labels := getEitherCase(selector, "labels", "Labels").(type) {
		case nil:
		case document.Object:
			for key, value := range labels {
				isSelected = isSelected && matches(value, podLabels[key])
			}
		default:
			for _, label := range document.GetList(labels) {
				isSelected = isSelected && matches(getEitherCase(label, "value", "Value"), podLabels[document.GetString(getEitherCase(label, "key", "Key"))])
			}
		}
		return isSelected
	})
}

const computeTypeLabel = "eks.amazonaws.com/compute-type"

// FindFargateConstraint returns the key of the Helm value that restricts the pods to Fargate nodes, or "".
func (p Pods) FindFargateConstraint() string {
	if document.GetString(p.Values, "nodeSelector", computeTypeLabel) == "fargate" {
		return "nodeSelector"
	}
	if document.GetString(p.Values, "podLabels", "eks.amazonaws.com/fargate-profile") != "" {
		return "podLabels"
	}
	terms := document.GetList(p.Values, "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")
	allowsOtherNodes := func(term any) bool {
		return !slices.ContainsFunc(document.GetList(term, "matchExpressions"), func(e any) bool {
			return document.GetString(e, "key") == computeTypeLabel && document.GetString(e, "operator") == "In" &&
				slices.Equal(document.GetStrings(e, "values"), []string{"fargate"})
		})
	}
	if len(terms) > 0 && !slices.ContainsFunc(terms, allowsOtherNodes) {
		return "affinity"
	}
	return ""
}

// CoreDNS describes the CoreDNS pods, which have the same tolerations as the controller's default ones.
var CoreDNS = Pods{Namespace: "kube-system", Values: document.Object{"podLabels": document.Object{
	"k8s-app": "kube-dns", "eks.amazonaws.com/component": "coredns", "app.kubernetes.io/name": "", "app.kubernetes.io/instance": "",
}}}

// A Taint is a taint of a node group. Effect has the Kubernetes spelling, such as "NoSchedule".
type Taint struct{ Key, Value, Effect string }

// Tolerate reports whether the pods may run on a node with a taint.
func (p Pods) Tolerate(taint Taint) bool {
	tolerations := document.Get(p.Values, "tolerations")
	if tolerations == nil {
		tolerations = document.Object{"key": "CriticalAddonsOnly", "operator": "Exists"}
	}
	return taint.Effect == "PreferNoSchedule" || slices.ContainsFunc(document.GetList(tolerations), func(t any) bool {
		matchesField := func(field, value string) bool {
			return document.GetString(t, field) == "" || symbolic.MayEqual(document.GetString(t, field), value)
		}
		hasValue := document.GetString(t, "operator") == "Exists" || symbolic.MayEqual(document.GetString(t, "value"), taint.Value)
		return symbolic.IsUnresolved(t) || matchesField("key", taint.Key) && matchesField("effect", taint.Effect) && hasValue
	})
}

// FindMissingLabel returns, as "key=value", a custom label that the pods' nodeSelector requires and labels lacks, or "".
func (p Pods) FindMissingLabel(labels document.Object) string {
	selector := document.GetObject(p.Values, "nodeSelector")
	for _, key := range document.SortedKeys(selector) {
		isSystemLabel := strings.Contains(key, "kubernetes.io/") || strings.Contains(key, "amazonaws.com/") || strings.Contains(key, "eksctl.io/")
		if !isSystemLabel && !symbolic.MayEqual(document.GetString(selector, key), document.GetString(labels, key)) {
			return key + "=" + document.GetString(selector, key)
		}
	}
	return ""
}

// Replicas returns the number of controller pods. Each requires a separate node, unless the Helm values override affinity.
func (p Pods) Replicas() (count int, known bool) {
	count, err := strconv.Atoi(cmp.Or(document.GetString(p.Values, "replicas"), "2"))
	return count, err == nil
}
