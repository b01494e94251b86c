package karpenternodeidentity

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

// EKS selects a pod's credential provider when the pod is created, and the credentials are cached for hours. The Helm
// values must therefore trigger a rollout whenever the role or the Credentials prop changes.

const (
	credentialsAnnotation = "karpenter-identity/credentials"

	// The variables and the volume that the EKS webhook injects for IRSA. It skips any name that the pod already defines.
	roleVariable   = "AWS_ROLE_ARN"
	tokenVariable  = "AWS_WEB_IDENTITY_TOKEN_FILE"
	tokenVolume    = "aws-iam-token"
	tokenDirectory = "/var/run/secrets/eks.amazonaws.com/serviceaccount"
)

// annotatePods adds a pod annotation to values that changes with the role and the credential provider. KarpenterGitOps
// omits it: with Pod Identity it would be the only value that needs the role ARN, which may be known only after
// deployment.
func (k *KarpenterControllerIdentity) annotatePods(values document.Object) {
	modes := map[Credentials]string{CredentialsPodIdentity: "pod-identity", CredentialsIRSA: "irsa", CredentialsNone: "none"}
	if annotations := ensureObject(values, "podAnnotations"); annotations != nil {
		annotations[credentialsAnnotation] = modes[k.credentials] + " " + k.role.ARN
	}
}

// addWebIdentity adds to values the IRSA variables and token volume that the EKS webhook would inject. The webhook
// prefers a Pod Identity association, and when Credentials is changed or rolled back, the association is deleted only
// after the new pods have started. The AWS SDK prefers IRSA.
func addWebIdentity(values document.Object, roleARN string) {
	controller := ensureObject(values, "controller")
	env, mounts, volumes := controller["env"], controller["extraVolumeMounts"], values["extraVolumes"]
	if controller == nil || !canAppend(env, roleVariable, tokenVariable) || !canAppend(mounts, tokenVolume) || !canAppend(volumes, tokenVolume) {
		return
	}
	controller["env"] = append(document.GetList(env),
		document.Object{"name": roleVariable, "value": roleARN},
		document.Object{"name": tokenVariable, "value": tokenDirectory + "/token"})
	controller["extraVolumeMounts"] = append(document.GetList(mounts),
		document.Object{"name": tokenVolume, "mountPath": tokenDirectory, "readOnly": true})
	values["extraVolumes"] = append(document.GetList(volumes), document.Object{
		"name":      tokenVolume,
		"projected": document.Object{"sources": []any{document.Object{"serviceAccountToken": buildTokenProjection(values)}}},
	})
}

// buildTokenProjection returns the serviceAccountToken projection, honoring the same annotations as the EKS webhook.
func buildTokenProjection(values document.Object) document.Object {
	const audience, expiration = "eks.amazonaws.com/audience", "eks.amazonaws.com/token-expiration"
	const minSeconds, defaultSeconds = 600, 86400
	annotations := document.Get(values, "serviceAccount", "annotations")
	seconds, err := strconv.Atoi(cmp.Or(document.GetString(values, "podAnnotations", expiration), document.GetString(annotations, expiration)))
	if err != nil {
		seconds = defaultSeconds
	}
	return document.Object{
		"path":              "token",
		"audience":          cmp.Or(document.GetString(annotations, audience), "sts.amazonaws.com"),
		"expirationSeconds": max(seconds, minSeconds),
	}
}

// ensureObject returns the object at parent[key], creating it if it is missing. It returns nil if the value is a token.
func ensureObject(parent document.Object, key string) document.Object {
	if parent[key] == nil {
		parent[key] = document.Object{}
	}
	return document.GetObject(parent, key)
}

// canAppend reports whether value is nil, or is a list that has no item with any of names.
func canAppend(value any, names ...string) bool {
	items, isList := value.([]any)
	hasName := func(item any) bool { return slices.Contains(names, document.GetString(item, "name")) }
	return value == nil || isList && !slices.ContainsFunc(items, hasName)
}
