package audit_test

import (
	"net/url"
	"slices"
	"strconv"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/audittest"
)

func formatHelmRelease(spec string) string {
	return "kind: HelmRelease\nmetadata: {name: karpenter, namespace: kube-system}\nspec: " + spec + "\n"
}

// Each format sets the cluster name to "other" and the version to 1.14.
func TestCheckReadsSettingsFromEachFormat(t *testing.T) {
	var valid audittest.Scenario
	wrong := audittest.Scenario{ConfiguredCluster: "other"}
	values := wrong.FlowValues()
	const fluxChart = "interval: 1h, chart: {spec: {chart: karpenter, version: 1.14.x}}"
	chartFile := audittest.NewFile("Chart.yaml", "name: platform\nversion: 0.1.0\ndependencies: [{name: karpenter, version: 1.14.1}]")
	rendered := "---\n# Source: karpenter/templates/deployment.yaml\n" + string(wrong.Deployment().Data)
	for name, all := range map[string][]audit.File{
		"an overlay":            {valid.Values(), audittest.NewFile("prod.yaml", "settings: {clusterName: other}"), chartFile},
		"a base":                {wrong.Values(), audittest.NewFile("prod.yaml", "replicas: 1"), chartFile},
		"an umbrella chart":     {audittest.NewFile("values.yaml", "dns: {}\nkarpenter: "+values), chartFile},
		"an alias":              {audittest.NewFile("values.yaml", "autoscaler: "+values), chartFile},
		"helm get values":       {audittest.NewFile("v", "USER-SUPPLIED VALUES:\nsettings: {clusterName: other}\ncontroller: {image: {tag: 1.14.1}}")},
		"controller.env":        {valid.Values(), audittest.NewFile("env.yaml", "controller: {env: [{name: CLUSTER_NAME, value: other}]}"), chartFile},
		"Argo CD, valuesObject": {wrong.Application()},
		"Argo CD, values":       {audittest.NewApplication("{values: '" + values + "'}")},
		"Argo CD, parameters": {
			audittest.NewApplication("{valuesObject: " + valid.FlowValues() + ", parameters: [{name: settings.clusterName, value: other}]}"),
		},
		"Argo CD, valueFiles": {
			audittest.NewApplication("{valueFiles: [$values/base.yaml, $values/prod.yaml]}"), audittest.RenameFile("prod.yaml", wrong.Values()), audittest.RenameFile("base.yaml", valid.Values()),
		},
		"Argo CD, sources": {audittest.EditFile(wrong.Application(), "source: {", "sources:\n  - {repoURL: git/karpenter, ref: values}\n  - {")},
		"an ApplicationSet": {audittest.NewFile("set.yaml", "kind: ApplicationSet\nspec:\n  template:\n    metadata: {name: '{{name}}'}\n    spec:\n"+
			"      source: {chart: karpenter, targetRevision: 1.14.1, helm: {releaseName: karpenter, valuesObject: "+values+"}}")},
		"Flux": {audittest.NewFile("flux.yaml", formatHelmRelease("{"+fluxChart+", values: "+values+"}"))},
		"Flux, patched": {
			audittest.NewFile("patch.yaml", formatHelmRelease("{values: {settings: {clusterName: other}}}")),
			audittest.NewFile("base.yaml", formatHelmRelease("{"+fluxChart+", values: "+valid.FlowValues()+"}")),
		},
		"Flux, by reference": {audittest.NewFile("flux.yaml",
			formatHelmRelease("{chartRef: {kind: OCIRepository, name: k}, valuesFrom: [{kind: ConfigMap, name: v}]}")+
				"---\nkind: OCIRepository\nmetadata: {name: k}\nspec: {url: oci://public.ecr.aws/karpenter/karpenter, ref: {tag: 1.14.1}}\n"+
				"---\nkind: ConfigMap\nmetadata: {name: v}\ndata: {values.yaml: '"+values+"'}")},
		"Kustomize":                 {audittest.NewFile("k.yaml", "kind: Kustomization\nnamespace: kube-system\nhelmCharts: [{name: karpenter, version: 1.14.1, valuesInline: "+values+"}]")},
		"the Deployment":            {wrong.Deployment()},
		"its arguments":             {audittest.EditFile(valid.Deployment(), "env:", "args: [--cluster-name=other]\n          env:")},
		"helm template":             {audittest.NewFile("out", "Pulled: public.ecr.aws/karpenter/karpenter:1.14.1\nDigest: sha256:0123\n"+rendered)},
		"Helm's warnings":           {audittest.NewFile("out", "WARNING: Kubernetes configuration file is insecure. Location: /x\n"+rendered)},
		"values, but not yet live":  {valid.Deployment(), wrong.Values()},
		"live, though values fixed": {valid.Values(), wrong.Deployment()},
	} {
		t.Run(name, func(t *testing.T) {
			in := valid.Input(all...)
			in.KarpenterVersion = ""
			audittest.AssertFindings(t, in, audittest.Error("helm-mismatch", `is "other"`))
			audittest.AssertCoverage(t, in, "Karpenter 1.14")
		})
	}
}

func TestValuesMergeAsInHelm(t *testing.T) {
	var s audittest.Scenario
	wrong := audittest.RenameFile("wrong.yaml", audittest.Scenario{ConfiguredCluster: "other"}.Values())
	queue := audittest.NewFile("queue.yaml", "settings: {interruptionQueue: shop}")
	audittest.AssertFindings(t, s.Input(wrong, s.Values()))
	audittest.AssertFindings(t, s.Input(s.Values(), queue, audittest.NewFile("off.yaml", "settings: {interruptionQueue: null}")))
	audittest.AssertFindings(t, s.Input(queue, s.Values()),
		audittest.Warning("request-denied", "sqs:GetQueueUrl"), audittest.Warning("request-denied", "sqs:ReceiveMessage"), audittest.Warning("request-denied", "sqs:DeleteMessage"))
}

func TestCheckAcceptsPartialSettings(t *testing.T) {
	var s audittest.Scenario
	for _, f := range []audit.File{
		audittest.NewFile("values.yaml", "replicas: 1"),
		audittest.NewApplication("{valueFiles: [unseen.yaml]}"),
		audittest.NewFile("flux.yaml", formatHelmRelease("{chart: {spec: {chart: karpenter}}, valuesFrom: [{kind: Secret, name: v}]}")),
		audittest.EditFile(s.Deployment(), "env: [{name: CLUSTER_NAME, value: shop}]", "envFrom: [{configMapRef: {name: v}}]"),
	} {
		audittest.AssertFindings(t, s.Input(f))
		audittest.AssertCoverage(t, s.Input(f), "The rest of the controller's settings")
	}
	audittest.AssertFindings(t, s.Input(audittest.NewApplication("{valuesObject: {replicas: 1}}")), audittest.Error("helm-mismatch", "no settings.clusterName"))
	audittest.AssertFindings(t, s.Input(audittest.EditFile(audittest.Scenario{ConfiguredCluster: "other"}.Application(), "chart: karpenter", "chart: karpenter-crd", "settings", "webhook")))
}

func TestCheckKeepsErrorsWhenValuesNameAnotherRole(t *testing.T) {
	s := audittest.Scenario{MissingAction: "ssm:GetParameter"}
	audittest.AssertFindings(t, s.Input(audittest.EditFile(s.Values(), "shop-karpenter", "shop-karpentre")),
		audittest.Error("request-denied", "ssm:GetParameter"), audittest.Warning("helm-mismatch", "shop-karpentre"))
}

func TestPlaceholdersAreUnknownValues(t *testing.T) {
	var s audittest.Scenario
	for _, role := range []string{"${NODE_ROLE}", "<NODE_ROLE>", "{{ .NODE_ROLE }}", `"{{ NODE_ROLE }}"`, "${NODE_ROLE:=nodes}"} {
		in := audittest.NewInput(s.Account(), audittest.EditFile(s.Class(), "shop-nodes", role), s.Pool())
		if found := audittest.ListErrors(t, in); len(found) > 0 {
			t.Errorf("%s: got %v", role, found)
		}
		audittest.AssertCoverage(t, in, "placeholders of class.yaml", "NODE_ROLE")
		in.Parameters = map[string]string{"NODE_ROLE": "shop-nodes"}
		audittest.AssertFindings(t, in)
	}
	audittest.AssertFindings(t, s.Input(audittest.EditFile(s.Values(), "clusterName: shop", "clusterName: ${CLUSTER_NAME}", "111122223333", "${AWS_ACCOUNT_ID}")))
	// The cluster's name is known from the policy, and so is what is named after it.
	values := audittest.EditFile(s.Values(), "clusterName: shop", `clusterName: "${CLUSTER_NAME}"`)
	audittest.AssertFindings(t, audittest.NewInput(s.Account(), values, s.Pool(), audittest.EditFile(s.Class(), "shop-nodes", "${CLUSTER_NAME}-nodes")))

	policy := audittest.EditFile(audittest.Scenario{MissingAction: "ssm:GetParameter"}.Policy(),
		"arn:aws:", "arn:${AWS_PARTITION}:", "eu-north-1", "${AWS_REGION}", "111122223333", "${AWS_ACCOUNT_ID}", "/shop", "/${CLUSTER_NAME}")
	if found := audittest.ListErrors(t, audittest.NewInput(policy)); !slices.Equal(found, []string{"request-denied ssm:GetParameter"}) {
		t.Errorf("got %v", found)
	}
}

func TestEncodedPolicies(t *testing.T) {
	s := audittest.Scenario{MissingAction: "ssm:GetParameter"}
	for _, text := range []string{
		url.PathEscape(s.Statements()), url.QueryEscape(s.Statements()) + "\n", strconv.Quote(url.PathEscape(s.Statements())),
		`{"PolicyVersion": {"Document": "` + url.QueryEscape(s.Statements()) + `"}}`,
	} {
		in := audittest.Scenario{}.Input()
		in.Policies = map[string]audit.File{audittest.PolicyARN: audittest.NewFile("encoded", text)}
		audittest.AssertFindings(t, in, audittest.Error("request-denied", "ssm:GetParameter"))
	}
}
