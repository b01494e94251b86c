package terraform

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/terraform/tf"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
)

// Sensitive documents are still parsed, because the audit needs the names in them. Potential secrets are masked before they
// reach the model.

// maskSecrets returns a copy of value with a symbol for each scalar whose path satisfies isSecret. Paths omit list indexes.
func maskSecrets(value any, path []string, isSecret func(path []string) bool) any {
	switch value := value.(type) {
	case document.Object:
		object := document.Object{}
		for key, item := range value {
			object[key] = maskSecrets(item, append(slices.Clip(path), key), isSecret)
		}
		return object
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = maskSecrets(item, path, isSecret)
		}
		return list
	case string, json.Number:
		if isSecret(path) {
			return tf.Mask(value)
		}
	}
	return value
}

// isSecretValue is true for every Helm value path except the names that findings refer to.
func isSecretValue(path []string) bool {
	return !slices.Contains([]string{
		"settings.clusterName", "settings.interruptionQueue", "serviceAccount.name", "controller.env.name",
		"serviceAccount.annotations." + karpenter.RoleAnnotation, "additionalAnnotations.helm.sh/resource-policy",
	}, strings.Join(path, "."))
}

// isSecretField is true for the free-form fields of a Kubernetes object. Other fields are names, numbers and enum values.
func isSecretField(path []string) bool {
	if len(path) == 0 {
		return true
	}
	last, joined := path[len(path)-1], strings.Join(path, ".")
	isFreeForm := func(key string) bool {
		return slices.Contains([]string{
			"annotations", "data", "stringData", "binaryData", "userData", "context", "httpsProxy", "env", "helm", "values",
		}, key)
	}
	isName := last == karpenter.RoleAnnotation || joined == "data.mapRoles" || strings.HasSuffix(joined, "requirements.values")
	return !isName && (slices.ContainsFunc(path, isFreeForm) || strings.HasPrefix(joined, "spec.tags."))
}
