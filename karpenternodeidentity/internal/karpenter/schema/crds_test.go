package schema

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
)

func TestClassValidationDependsOnTheRelease(t *testing.T) {
	volume := func(fields string) string { return `"blockDeviceMappings": [{"ebs": {` + fields + `}}]` }
	const (
		emptyTags    = `"subnetSelectorTerms": [{"id": "subnet-1"}, {"tags": {}}]`
		customFamily = `"amiFamily": "Custom", `
	)
	for _, test := range []struct {
		version, fields string
		// expected is part of the only problem, or "" for no problem.
		expected  string
		isWarning bool
	}{
		{version: "1.16", fields: volume(`"volumeSize": "vcpus * 5 + 30"`)},
		{version: "", fields: volume(`"volumeSize": "vcpus * 5 + 30"`)},
		{version: "1.15", fields: volume(`"volumeSize": "vcpus * 5 + 30"`), expected: "needs Karpenter 1.16"},
		{version: "1.16", fields: volume(`"volumeSize": "5 + 30"`), expected: "use an integer with Gi"},
		{version: "1.16", fields: volume(`"volumeSize": "vcpus` + strings.Repeat(" + 1", 200) + `"`), expected: "use at most 512"},
		{version: "1.16", fields: volume(`"volumeSize": "64Ti"`)},
		{version: "1.16", fields: volume(`"volumeSize": "18Ti"`)},
		{version: "1.16", fields: volume(`"volumeSize": "65Ti"`), expected: "at most 64Ti"},
		{version: "1.16", fields: volume(`"volumeSize": "Ti"`), expected: "use an integer with Gi"},
		{version: "1.15", fields: volume(`"volumeSize": "64Ti"`), expected: "at most 58Ti"},
		{version: "1.16", fields: volume(`"volumeSize": "9Gi", "volumeType": "gp3a"`)},
		{version: "1.15", fields: volume(`"volumeSize": "9Gi", "volumeType": "gp3a"`), expected: "needs Karpenter 1.16"},
		{version: "1.16", fields: volume(`"volumeSize": "9Gi", "volumeType": "io2a"`), expected: "ebs.iops is missing"},
		{version: "1.16", fields: volume(`"volumeSize": "9Gi", "volumeType": "io2a", "iops": 100`)},
		{version: "1.15", fields: volume(`"volumeSize": "9Gi", "volumeType": "io2"`)},
		{version: "1.16", fields: `"amiDriftAction": "ReplaceRootVolume"`},
		{version: "1.15", fields: `"amiDriftAction": "ReplaceNode"`, expected: "needs Karpenter 1.16"},
		{version: "1.16", fields: emptyTags, expected: "subnetSelectorTerms[1].tags is empty"},
		{version: "1.14.4", fields: emptyTags, expected: "selects nothing", isWarning: true},
		{version: "", fields: emptyTags, expected: "selects nothing", isWarning: true},
		{version: "1.14.4", fields: `"subnetSelectorTerms": [{"id": "subnet-1"}, {"id": "subnet-2", "tags": {}}]`},
		{version: "1.16", fields: `"securityGroupSelectorTerms": [{"name": ""}]`, expected: "name is empty"},
		{version: "1.16", fields: customFamily + `"amiSelectorTerms": [{"ssmParameter": ""}]`, expected: "ssmParameter is empty"},
		{version: "1.15", fields: customFamily + `"amiSelectorTerms": [{"name": "", "owner": "self"}]`, expected: "selects nothing", isWarning: true},
		{version: "1.15", fields: `"enclaveOptions": {}`, expected: "enabled is missing; use true or false"},
		{version: "1.8", fields: `"ipPrefixCount": 2147483648`, expected: "at most 2147483647"},
	} {
		problems := validateClassFields(t, test.version, test.fields)
		if test.expected == "" && len(problems) > 0 {
			t.Errorf("%s on %q: got %q, expected no problem", test.fields, test.version, problems)
		}
		if test.expected != "" && (len(problems) != 1 || !strings.Contains(problems[0].String(), test.expected) || problems[0].Warning != test.isWarning) {
			t.Errorf("%s on %q: got %+v, expected one problem with %q and Warning %t", test.fields, test.version, problems, test.expected, test.isWarning)
		}
	}
}

func TestNewerReleaseGetsOnlyWarnings(t *testing.T) {
	const fullOverlay = `{"requirements": [{"key": "a", "operator": "NotIn", "values": ["x"]}], "price": "1", "capacity": {"a/b": 1}, "weight": 1}`
	newest, newer := karpenter.NewestMinor, karpenter.NewestMinor+1
	for kind, input := range map[string]string{"EC2NodeClass": fullClass, "NodePool": fullPool, "NodeOverlay": fullOverlay} {
		spec := parseObject(t, input)
		visitValues(spec, func(set func(any)) {
			for _, value := range []any{nil, "", "not valid!", -1, true, []any{}, document.Object{}} {
				set(value)
				knownProblems := ValidateSpec(kind, spec, parseVersion(t, fmt.Sprint("1.", newest)))
				newerProblems := ValidateSpec(kind, spec, parseVersion(t, fmt.Sprint("1.", newer)))
				if len(newerProblems) < len(knownProblems) || slices.ContainsFunc(newerProblems, func(p Problem) bool { return !p.Warning }) {
					t.Errorf("%s: got %+v, expected a warning for each of %q", document.EncodeJSON(spec), newerProblems, knownProblems)
				}
			}
		})
	}
}

func TestOverlayIsValidatedWithoutAVersion(t *testing.T) {
	problems := ValidateNodeOverlay(parseObject(t, `{"requirements": [{"key": "a", "operator": "In"}]}`), karpenter.Version{})
	if len(problems) != 1 || problems[0].Path != "requirements[0].values" {
		t.Errorf("got %q, expected one problem with requirements[0].values", problems)
	}
}
