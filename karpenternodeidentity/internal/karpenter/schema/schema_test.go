package schema

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/spec"
)

func parseObject(t *testing.T, input string) document.Object {
	t.Helper()
	var object document.Object
	if err := json.Unmarshal([]byte(input), &object); err != nil {
		t.Fatalf("%s: %v", input, err)
	}
	return object
}

// parseVersion returns the zero version for "".
func parseVersion(t *testing.T, input string) karpenter.Version {
	t.Helper()
	version, err := karpenter.ParseVersion(input)
	if err != nil && input != "" {
		t.Fatal(err)
	}
	return version
}

// validateClassFields validates a valid EC2NodeClass spec overridden with fields.
func validateClassFields(t *testing.T, version, fields string) []Problem {
	t.Helper()
	object := parseObject(t, `{"role": "r", "amiSelectorTerms": [{"alias": "al2023@latest"}],
		"subnetSelectorTerms": [{"id": "subnet-1"}], "securityGroupSelectorTerms": [{"id": "sg-1"}]}`)
	maps.Copy(object, parseObject(t, "{"+fields+"}"))
	return ValidateNodeClass(object, parseVersion(t, version))
}

// validatePoolFields validates a valid NodePool spec overridden with fields.
func validatePoolFields(t *testing.T, version, fields string) []Problem {
	t.Helper()
	object := parseObject(t, "{"+fields+"}")
	node := parseObject(t, `{"nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "c"}, "requirements": []}`)
	maps.Copy(node, document.GetObject(object, "template", "spec"))
	object["template"] = document.Object{"spec": node, "metadata": document.Get(object, "template", "metadata")}
	return ValidateNodePool(object, parseVersion(t, version))
}

// validateNodeFields is [validatePoolFields] for the fields of template.spec.
func validateNodeFields(t *testing.T, version, fields string) []Problem {
	t.Helper()
	return validatePoolFields(t, version, `"template": {"spec": {`+fields+`}}`)
}

func TestValidateReportsCauseAndFix(t *testing.T) {
	for _, c := range []struct {
		validate                          func(*testing.T, string, string) []Problem
		version, invalid, expected, valid string
	}{
		{
			validate: validatePoolFields, version: "1.14", invalid: `"limit": {"cpu": 1}`, expected: "limit is an unknown field; use limits",
			valid: `"limits": {"cpu": 1}`,
		},
		{
			validate: validatePoolFields, version: "1.14", invalid: `"taints": []`, expected: "move it under template.spec",
			valid: `"template": {"spec": {"taints": []}}`,
		},
		{validate: validateNodeFields, version: "1.14", invalid: `"weight": 1`, expected: "template.spec.weight is an unknown field; move it to the top"},
		{validate: validatePoolFields, version: "1.14", invalid: `"zzz": 1`, expected: "use disruption, limits, replicas, template or weight"},
		{
			validate: validatePoolFields, version: "1.14", invalid: `"limits": {"cpu": 0.5}`,
			expected: `limits["cpu"] is 0.5; use a string, such as "0.5"`, valid: `"limits": {"cpu": "0.5"}`,
		},
		{
			validate: validatePoolFields, version: "1.14", invalid: `"limits": {"memory": "1GB"}`, expected: "use a quantity",
			valid: `"limits": {"memory": "64Gi"}`,
		},
		{validate: validatePoolFields, version: "1.14", invalid: `"weight": "5"`, expected: "without quotes", valid: `"weight": 5`},
		{validate: validatePoolFields, version: "1.14", invalid: `"weight": 101`, expected: "at most 100", valid: `"weight": 100`},
		{validate: validatePoolFields, version: "1.7", invalid: `"replicas": 1`, expected: "replicas needs Karpenter 1.8 or later, but the version is 1.7"},
		{
			validate: validatePoolFields, version: "1.8", invalid: `"replicas": 0, "limits": {"cpu": 1, "nodes": 2}`, expected: `limits["cpu"] cannot`,
			valid: `"replicas": 0, "limits": {"nodes": 2}`,
		},
		{
			validate: validatePoolFields, version: "1.14", invalid: `"disruption": {}`, expected: "disruption.consolidateAfter is missing",
			valid: `"disruption": {"consolidateAfter": "0s"}`,
		},
		{
			validate: validatePoolFields, version: "1.15", invalid: `"disruption": {"budgets": [{"schedule": "@daily"}]}`,
			expected: "budgets[0].duration is missing", valid: `"disruption": {}`,
		},
		{validate: validatePoolFields, version: "1.15", invalid: `"disruption": {"consolidationPolicy": "whenempty"}`, expected: "use WhenEmpty"},
		{
			validate: validatePoolFields, version: "1.8", invalid: `"template": {"metadata": {"labels": {"node-role.kubernetes.io/a": ""}}}`,
			expected: "before Karpenter 1.9",
		},
		{
			validate: validateNodeFields, version: "1.0", invalid: `"expireAfter": "30d"`,
			expected: `template.spec.expireAfter is "30d"; use a duration`, valid: `"expireAfter": "720h"`,
		},
		{
			validate: validateNodeFields, version: "1.8", invalid: `"requirements": [{"key": "a", "operator": "Gte", "values": ["1"]}]`,
			expected: "needs Karpenter 1.9",
		},
		{
			validate: validateNodeFields, version: "1.9", invalid: `"requirements": [{"key": "a", "operator": "Gt", "values": ["1.5"]}]`,
			expected: "values[0] is \"1.5\"",
		},
		{
			validate: validateNodeFields, version: "1.9", invalid: `"requirements": [{"key": "a", "operator": "In"}]`, expected: "use Exists",
			valid: `"requirements": [{"key": "a", "operator": "Exists"}]`,
		},
		{
			validate: validateNodeFields, version: "1.9", invalid: `"requirements": [{"key": "karpenter.k8s.aws/instance-famly", "operator": "Exists"}]`,
			expected: "use karpenter.k8s.aws/instance-family",
			valid:    `"requirements": [{"key": "karpenter.k8s.aws/instance-family", "operator": "Exists"}]`,
		},
		{
			validate: validateClassFields, version: "1.14", invalid: `"blockDeviceMappings": [{"ebs": {"volumeSize": "1Gi", "kmsKeyId": "k"}}]`,
			expected: "blockDeviceMappings[0].ebs.kmsKeyId is an unknown field; use kmsKeyID",
		},
		{
			validate: validateClassFields, version: "1.14", invalid: `"blockDeviceMappings": [{"ebs": {"volumeSize": "18Ti"}}]`,
			expected: `use "18432Gi"`, valid: `"blockDeviceMappings": [{"ebs": {"volumeSize": "18432Gi"}}]`,
		},
		{
			validate: validateClassFields, version: "1.14", invalid: `"amiSelectorTerms": [{"alias": "al2"}]`, expected: `use "al2@latest"`,
			valid: `"amiSelectorTerms": [{"alias": "al2@latest"}]`,
		},
		{
			validate: validateClassFields, version: "1.14", invalid: `"amiSelectorTerms": [{"id": "ami-1"}]`, expected: "amiFamily is missing",
			valid: `"amiSelectorTerms": [{"id": "ami-1"}], "amiFamily": "AL2023"`,
		},
		{validate: validateClassFields, version: "1.14", invalid: `"amiSelectorTerms": null`, expected: "al2023@latest"},
		{validate: validateClassFields, version: "1.14", invalid: `"amiFamily": "AL2"`, expected: "the alias is for al2023", valid: `"amiFamily": "Custom"`},
		{validate: validateClassFields, version: "1.8", invalid: `"amiSelectorTerms": [{"alias": "windows2025@latest"}]`, expected: "needs Karpenter 1.9"},
		{
			validate: validateClassFields, version: "1.14", invalid: `"instanceProfile": "p"`, expected: "role cannot be combined with instanceProfile",
			valid: `"instanceProfile": "p", "role": null`,
		},
		{
			validate: validateClassFields, version: "1.14", invalid: `"tags": {"karpenter.sh/nodepool": ""}`,
			expected: `tags["karpenter.sh/nodepool"] is reserved`, valid: `"tags": {"team": ""}`,
		},
		{validate: validateClassFields, version: "1.14", invalid: `"enclaveOptions": {"enabled": true}`, expected: "needs Karpenter 1.15"},
		{validate: validateClassFields, version: "1.14", invalid: `"kubelet": {"maxPod": 1}`, expected: "use maxPods", valid: `"kubelet": {"maxPods": 1}`},
		{validate: validateClassFields, version: "1.14", invalid: `"kubelet": {"registryPullQPS": 1}`, expected: "needs Karpenter 1.15"},
		{
			validate: validateClassFields, version: "1.15", invalid: `"kubelet": {"maxPod": 1}`, expected: "use maxPods",
			valid: `"kubelet": {"registryPullQPS": 1, "kubeReservedCgroup": "/a"}`,
		},
		{validate: validateClassFields, version: "1.14", invalid: `"subnetSelectorTerms": "subnet-${Token[T.1]}"`, expected: "use a list"},
	} {
		if problems := c.validate(t, c.version, c.invalid); len(problems) != 1 || !strings.Contains(problems[0].String(), c.expected) {
			t.Errorf("%s on %s: got %q, expected one problem with %q", c.invalid, c.version, problems, c.expected)
		}
		if problems := c.validate(t, c.version, c.valid); len(problems) > 0 {
			t.Errorf("%s on %s: got %q, expected none", c.valid, c.version, problems)
		}
	}
}

func TestValidateReportsAllProblems(t *testing.T) {
	var paths []string
	for _, problem := range validatePoolFields(t, "1.14", `"limit": {}, "weight": 0, "template": {"spec": {"taints": [{"effect": "x"}]}}`) {
		paths = append(paths, problem.Path)
	}
	if expected := []string{"limit", "template.spec.taints[0].effect", "template.spec.taints[0].key", "weight"}; !slices.Equal(paths, expected) {
		t.Errorf("got %q, expected %q", paths, expected)
	}
}

func TestValidateWarnsForUnknownReleases(t *testing.T) {
	for version, isNewer := range map[string]bool{"1.99": true, "2.0": true, "": false} {
		problems := validatePoolFields(t, version, `"future": 1, "replicas": 1, "disruption": {"consolidationPolicy": "Future"}, "limits": []`)
		isWarning := map[string]bool{}
		for _, problem := range problems {
			isWarning[problem.Path] = problem.Warning
		}
		if expected := map[string]bool{"future": true, "disruption.consolidationPolicy": true, "limits": isNewer}; !maps.Equal(isWarning, expected) {
			t.Errorf("%q: got %v, expected %v", version, isWarning, expected)
		}
	}
	if problems := validateNodeFields(t, "", `"expireAfter": "1h30"`); len(problems) > 0 {
		t.Errorf("releases before 1.4 accept it, but got %q", problems)
	}
}

const fullClass = `{
	"amiFamily": "AL2023", "amiSelectorTerms": [{"alias": "al2023@latest"}], "instanceProfile": "p",
	"subnetSelectorTerms": [{"id": "subnet-1"}], "securityGroupSelectorTerms": [{"tags": {"a": "b"}}],
	"blockDeviceMappings": [{"rootVolume": true, "ebs": {"volumeSize": "20Gi", "snapshotID": "s", "volumeInitializationRate": 100}}],
	"networkInterfaces": [{"networkCardIndex": 0, "deviceIndex": 0, "interfaceType": "interface"}],
	"kubelet": {"evictionSoft": {"pid.available": "5%"}, "evictionSoftGracePeriod": {"pid.available": "1m"},
		"imageGCHighThresholdPercent": 80, "imageGCLowThresholdPercent": 70}}`

const fullPool = `{
	"replicas": 1, "limits": {"nodes": 2},
	"disruption": {"consolidateAfter": "1m", "budgets": [{"nodes": "0", "reasons": ["Empty"], "schedule": "@daily", "duration": "1h"}]},
	"template": {"metadata": {"labels": {"a": "b"}}, "spec": {
		"nodeClassRef": {"group": "g", "kind": "k", "name": "n"}, "taints": [{"key": "a", "effect": "NoSchedule"}],
		"requirements": [{"key": "a", "operator": "In", "values": ["x", "y"], "minValues": 2},
			{"key": "b", "operator": "Gt", "values": ["1"]}]}}}`

// visitValues calls visit with a setter for each value nested in v, and restores the value afterwards.
func visitValues(v any, visit func(set func(any))) {
	switch v := v.(type) {
	case document.Object:
		for _, key := range document.SortedKeys(v) {
			original := v[key]
			visit(func(replacement any) { v[key] = replacement })
			v[key] = original
			visitValues(original, visit)
		}
	case []any:
		for i, original := range v {
			visit(func(replacement any) { v[i] = replacement })
			v[i] = original
			visitValues(original, visit)
		}
	}
}

func TestValidateAcceptsUnresolvedValues(t *testing.T) {
	unresolvedValues := []any{
		"${Token[TOKEN.12]}", "#{Token[TOKEN.13]}", -1.8881545897087626e+289, &struct{ resolvable int }{},
		symbolic.NewOpaque("Size", "1"), "${NAME}", "<NAME>", "{{ .Values.name }}", "dummy-value-for-/a/b", "p-12345",
	}
	for input, validate := range map[string]func(document.Object, karpenter.Version) []Problem{fullClass: ValidateNodeClass, fullPool: ValidateNodePool} {
		object := parseObject(t, input)
		visitValues(object, func(set func(any)) {
			for _, value := range unresolvedValues {
				set(value)
				if problems := validate(object, parseVersion(t, "1.14")); len(problems) > 0 {
					t.Errorf("with %v: %q", value, problems)
				}
			}
		})
	}
	for _, problems := range [][]Problem{
		validateClassFields(t, "1.14", `"blockDeviceMappings": [{"ebs": {"volumeSize": "-1.8881545897087626e+289Gi"}}]`),
		validateClassFields(t, "1.14", `"amiSelectorTerms": [{"alias": "al2023@${Token[TOKEN.1234567890123456]}"}]`),
		validateNodeFields(t, "1.14", `"requirements": [{"key": "a", "operator": "In", "values": ["#{Token[T.1]}"], "minValues": 3}]`),
	} {
		if len(problems) > 0 {
			t.Errorf("got %q, expected none", problems)
		}
	}
}

func TestValidateRejectsWrongTypesWithoutPanic(t *testing.T) {
	for input, validate := range map[string]func(document.Object, karpenter.Version) []Problem{fullClass: ValidateNodeClass, fullPool: ValidateNodePool} {
		object := parseObject(t, input)
		visitValues(object, func(set func(any)) {
			set([]any{[]any{nil}, document.Object{"": document.Object{}}, 1.5})
			if len(validate(object, parseVersion(t, "1.14"))) == 0 {
				t.Errorf("%s has no problems, expected at least one", document.EncodeJSON(object))
			}
		})
	}
}

func (s *valueSchema) listPaths(prefix string) []string {
	var paths []string
	for name, field := range s.fields {
		paths = append(append(paths, prefix+name), field.listPaths(prefix+name+".")...)
	}
	return paths
}

func listJSONPaths(t reflect.Type, prefix string) []string {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	var paths []string
	if t.Kind() == reflect.Struct {
		for field := range t.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			paths = append(append(paths, prefix+name), listJSONPaths(field.Type, prefix+name+".")...)
		}
	}
	return paths
}

func TestSpecTypesMatchSchemaFields(t *testing.T) {
	isSetByConstruct := func(path string) bool {
		return path == "role" || path == "instanceProfile" || strings.Contains(path, "nodeClassRef")
	}
	const newest = karpenter.NewestMinor
	types := map[*valueSchema]reflect.Type{
		nodeClass(newest): reflect.TypeFor[spec.NodeClass](), nodePool(newest): reflect.TypeFor[spec.NodePool](),
	}
	types[nodeOverlay(newest)] = reflect.TypeFor[spec.NodeOverlay]()
	for root, typ := range types {
		expected := slices.Sorted(slices.Values(slices.DeleteFunc(root.listPaths(""), isSetByConstruct)))
		actual := slices.Sorted(slices.Values(listJSONPaths(typ, "")))
		if root == nodeOverlay(newest) { // It shares the Go type of a NodePool's requirements.
			actual = slices.DeleteFunc(actual, func(path string) bool { return path == "requirements.minValues" })
		}
		if !slices.Equal(actual, expected) {
			t.Errorf("%s has %q, expected %q", typ, actual, expected)
		}
	}
}
