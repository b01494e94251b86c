package test

import (
	"strings"
	"testing"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/spec"
)

func newTypedPool(requirements ...spec.Requirement) spec.NodePool {
	return spec.NodePool{Template: spec.Template{Spec: spec.Node{Requirements: requirements}}}
}

func newMapPool(requirements ...any) object {
	return object{"template": object{"spec": object{"requirements": requirements}}}
}

// upstreamRequirement has the fields of Karpenter's NodeSelectorRequirementWithMinValues.
type upstreamRequirement struct {
	Key      string   `json:"key"`
	Operator string   `json:"operator"`
	Values   []string `json:"values"`
}

func newStructPool(requirements []upstreamRequirement) object {
	return object{"template": object{"spec": object{"requirements": requirements}}}
}

func getRequirementKeys(pool *k.NodePool) (keys []string) {
	for _, requirement := range pool.Manifest()["spec"].(object)["template"].(object)["spec"].(object)["requirements"].([]any) {
		keys = append(keys, requirement.(object)["key"].(string))
	}
	return keys
}

func TestDefaultRequirements(t *testing.T) {
	i := newFixture(t).installDefaultAddOn()
	class := i.addDefaultClass(object{})
	for _, c := range []struct {
		name         string
		labels       object
		expectedKeys []string
	}{
		{name: "plain", expectedKeys: stringSlice(spec.LabelCapacityType, spec.LabelArch, spec.LabelOS, spec.LabelInstanceMemory)},
		{name: "arm", labels: object{spec.LabelArch: "arm64"}, expectedKeys: stringSlice(spec.LabelCapacityType, spec.LabelOS, spec.LabelInstanceMemory)},
		{name: "micro", labels: object{spec.LabelInstanceType: "t3.micro"}, expectedKeys: stringSlice(spec.LabelCapacityType, spec.LabelArch, spec.LabelOS)},
	} {
		pool := i.AddNodePool(c.name, &k.NodePoolProps{NodeClass: class, Spec: object{"template": object{"metadata": object{"labels": c.labels}}}})
		assertEqualJSON(t, getRequirementKeys(pool), c.expectedKeys)
	}
	assertEqualJSON(t, i.listFindingMessages(), nil)

	f := newFixture(t)
	pool := addAutoModeTeam(f.stack, nodeProps{Cluster: newAutoModeCluster(f.stack)}, nil)
	assertEqualJSON(t, getRequirementKeys(pool), stringSlice(spec.LabelCapacityType, spec.LabelArch, "eks.amazonaws.com/instance-memory"))
}

// Each printed line must occur in this file as code, so it compiles, and the pools that have it must synthesize.
func TestOmittedRequirementsErrorSuggestsValidCode(t *testing.T) {
	i := newFixture(t).installAddOn(controllerProps{AllowSpotRoleCreation: true}, k.KarpenterAddOnProps{})
	defaultClass := i.addDefaultClass(object{})
	reservedClass := i.AddNodeClass("reserved", &k.NodeClassProps{Identity: i.identity, Spec: object{
		"amiFamily": "AL2023", "amiSelectorTerms": []any{object{"id": "ami-1"}},
		"capacityReservationSelectorTerms": []any{object{"id": "cr-1"}},
	}})
	category := spec.In(spec.LabelInstanceCategory, "m")
	source := readTextFile(t, "node_requirements_test.go")
	for _, c := range []struct {
		name                     string
		class                    *k.NodeClass
		rejected, safe, deployed any
		expectedLineCount        int
	}{
		{
			name: "typed", class: defaultClass, expectedLineCount: 4, rejected: newTypedPool(category),
			safe: newTypedPool(category,
				spec.In(spec.LabelCapacityType, spec.OnDemand),
				spec.In(spec.LabelArch, spec.AMD64),
			),
			deployed: newTypedPool(category,
				spec.In(spec.LabelCapacityType, spec.OnDemand, spec.Spot),
				spec.In(spec.LabelArch, spec.AMD64, spec.ARM64),
			),
		},
		{
			name: "map", class: defaultClass, expectedLineCount: 4, rejected: newMapPool(category),
			safe: newMapPool(category,
				map[string]any{"key": "karpenter.sh/capacity-type", "operator": "In", "values": []string{"on-demand"}},
				map[string]any{"key": "kubernetes.io/arch", "operator": "In", "values": []string{"amd64"}},
			),
			deployed: newMapPool(category,
				map[string]any{"key": "karpenter.sh/capacity-type", "operator": "In", "values": []string{"on-demand", "spot"}},
				map[string]any{"key": "kubernetes.io/arch", "operator": "In", "values": []string{"amd64", "arm64"}},
			),
		},
		{
			name: "struct", class: defaultClass, expectedLineCount: 2,
			rejected: newStructPool([]upstreamRequirement{{Key: spec.LabelInstanceFamily, Operator: "In", Values: stringSlice("m7i")}}),
			safe: newStructPool([]upstreamRequirement{
				{Key: spec.LabelInstanceFamily, Operator: "In", Values: stringSlice("m7i")},
				{Key: "karpenter.sh/capacity-type", Operator: "In", Values: []string{"on-demand"}},
			}),
			deployed: newStructPool([]upstreamRequirement{
				{Key: spec.LabelInstanceFamily, Operator: "In", Values: stringSlice("m7i")},
				{Key: "karpenter.sh/capacity-type", Operator: "In", Values: []string{"on-demand", "spot"}},
			}),
		},
		{
			name: "reserved", class: reservedClass, expectedLineCount: 2, rejected: newTypedPool(category),
			safe: newTypedPool(category,
				spec.In(spec.LabelCapacityType, spec.OnDemand, spec.Reserved),
			),
			deployed: newTypedPool(category,
				spec.In(spec.LabelCapacityType, spec.OnDemand, spec.Reserved, spec.Spot),
			),
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			message := recoverError(t, func() { i.AddNodePool(c.name, &k.NodePoolProps{NodeClass: c.class, Spec: c.rejected}) })
			lineCount := 0
			for line := range strings.Lines(message) {
				if line = strings.TrimSpace(line); strings.HasSuffix(line, ",") {
					lineCount++
					assertContains(t, source, "\t"+line+"\n")
				}
			}
			assertEqualJSON(t, lineCount, c.expectedLineCount)
			i.AddNodePool(c.name+"-safe", &k.NodePoolProps{NodeClass: c.class, Spec: c.safe})
			i.AddNodePool(c.name+"-deployed", &k.NodePoolProps{NodeClass: c.class, Spec: c.deployed})
		})
	}
	assertEqualJSON(t, i.listFindingMessages(), nil)
}

func TestTemplateLabelsCountAsRequirements(t *testing.T) {
	i := newFixture(t).installDefaultAddOn()
	pool := newTypedPool(spec.In(spec.LabelInstanceCategory, "m"))
	pool.Template.Metadata.Labels = map[string]string{spec.LabelCapacityType: spec.OnDemand, spec.LabelArch: spec.ARM64}
	assertEqualJSON(t, getRequirementKeys(i.AddNodePool("labeled", &k.NodePoolProps{NodeClass: i.addDefaultClass(object{}), Spec: pool})), stringSlice(spec.LabelInstanceCategory))
}

// recoverError returns the message of the error that f panics with.
func recoverError(t *testing.T, f func()) (message string) {
	t.Helper()
	defer func() {
		err, ok := recover().(error)
		if !ok {
			t.Fatal("expected a panic with an error")
		}
		message = err.Error()
	}()
	f()
	return ""
}
