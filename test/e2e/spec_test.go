package e2e

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/spec/validate"
)

// A apiServerValidator is an API server that decides whether specs are valid.
type apiServerValidator struct {
	client.Client
	// specs are the valid specs of each kind.
	specs map[string][]object
}

// A release is the CRDs of one Karpenter version on the judge, with each kind's API group.
type release struct {
	version string
	groups  map[string]string
}

func startAPIServerValidator(t *testing.T) apiServerValidator {
	plane := &envtest.Environment{
		CRDDirectoryPaths: []string{filepath.Join(source, "pkg", "apis", "crds")}, ErrorIfCRDPathMissing: true,
		UseExistingCluster: new(false), ControlPlaneStartTimeout: time.Minute, ControlPlaneStopTimeout: time.Minute,
	}
	plane.ControlPlane.GetAPIServer().Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")
	t.Cleanup(func() {
		if err := plane.Stop(); err != nil {
			t.Error(err)
		}
	})
	j := apiServerValidator{Client: client.WithFieldValidation(must(client.New(must(plane.Start()), client.Options{})), "Strict")}
	j.specs = readSpecs(t, specsFile)
	return j
}

// readSpecs returns a file's specs of each kind.
func readSpecs(t *testing.T, file string) (byKind map[string][]object) {
	if err := yaml.Unmarshal(must(os.ReadFile(file)), &byKind); err != nil {
		t.Fatal(err)
	}
	for _, specs := range byKind {
		for _, spec := range specs {
			if err := utiljson.ConvertMapNumbers(spec, 0); err != nil {
				t.Fatal(err)
			}
		}
	}
	return byKind
}

const specsFile = "testdata/specs.yaml"

// TestValidationAgreesWithTheAPIServer mutates valid specs, and compares our verdict on each with the API server's.
func TestValidationAgreesWithTheAPIServer(t *testing.T) {
	t.Parallel()
	j := startAPIServerValidator(t)
	t.Run("the pinned release", func(t *testing.T) {
		j.compareValidators(t, release{version, map[string]string{"EC2NodeClass": "karpenter.k8s.aws", "NodePool": "karpenter.sh", "NodeOverlay": "karpenter.sh"}}, 600)
	})
	t.Run("other releases", func(t *testing.T) {
		var releases []release
		for _, moduleDir := range filepath.SplitList(os.Getenv("E2E_RELEASE_SOURCES")) {
			releases = append(releases, j.installCRDs(t, moduleDir))
		}
		if len(releases) == 0 {
			t.Fatal("E2E_RELEASE_SOURCES is empty; run this test with make e2e")
		}
		for _, r := range releases {
			j.compareValidators(t, r, 60)
		}
	})
}

// installCRDs makes CRDs with the schemas of spec in a release's Go module, in an API group of their own.
func (j apiServerValidator) installCRDs(t *testing.T, moduleDir string) release {
	_, moduleVersion, _ := strings.CutLast(moduleDir, "@")
	r := release{moduleVersion, map[string]string{}}
	for kind, file := range map[string]string{"EC2NodeClass": "karpenter.k8s.aws_ec2nodeclasses.yaml", "NodePool": "karpenter.sh_nodepools.yaml"} {
		var crd struct{ Spec struct{ Versions []object } }
		if err := yaml.Unmarshal(must(os.ReadFile(filepath.Join(moduleDir, "pkg", "apis", "crds", file))), &crd); err != nil {
			t.Fatal(err)
		}
		v1 := crd.Spec.Versions[slices.IndexFunc(crd.Spec.Versions, func(version object) bool { return version["name"] == "v1" })]
		specSchema, found, err := unstructured.NestedFieldNoCopy(v1, "schema", "openAPIV3Schema", "properties", "spec")
		if !found {
			t.Fatalf("%s of %s has no schema of spec: %v", file, moduleVersion, err)
		}
		plural := strings.ToLower(kind) + "list"
		r.groups[kind] = r.version + ".example.com"
		if err := j.Create(t.Context(), &unstructured.Unstructured{Object: object{
			"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
			"metadata": object{"name": plural + "." + r.groups[kind]},
			"spec": object{
				"group": r.groups[kind], "scope": "Cluster", "names": object{"kind": kind, "plural": plural},
				"versions": []any{object{"name": "v1", "served": true, "storage": true, "schema": object{
					"openAPIV3Schema": object{"type": "object", "properties": object{"spec": specSchema}},
				}}},
			},
		}}); err != nil {
			t.Fatal(err)
		}
	}
	return r
}

// validateSpec returns the API server's objection to a spec and ours. Each is nil for none.
func (j apiServerValidator) validateSpec(t *testing.T, r release, kind string, spec object) (serverError, validatorError error) {
	manifest := object{"apiVersion": r.groups[kind] + "/v1", "kind": kind, "metadata": object{"name": "mutant"}, "spec": spec}
	if kind == "NodeOverlay" {
		manifest["apiVersion"] = "karpenter.sh/v1alpha1"
	}
	problems := must(validate.Manifest(manifest, r.version))
	if problems = slices.DeleteFunc(problems, func(p validate.Problem) bool { return p.Warning }); len(problems) > 0 {
		validatorError = fmt.Errorf("%q", problems)
	}
	// A CRD is served a moment after it is created.
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(100 * time.Millisecond) {
		serverError = j.Create(t.Context(), &unstructured.Unstructured{Object: manifest}, client.DryRunAll)
		if !meta.IsNoMatchError(serverError) && !apierrors.IsNotFound(serverError) || time.Now().After(deadline) {
			break
		}
	}
	if serverError != nil && !apierrors.IsInvalid(serverError) && !apierrors.IsBadRequest(serverError) {
		t.Fatalf("the API server gave no verdict: %v", serverError)
	}
	return serverError, validatorError
}

// compareValidators judges so many mutants of each kind.
func (j apiServerValidator) compareValidators(t *testing.T, r release, mutants int) {
	var total, rejectedCount, detectedCount int
	for _, kind := range slices.Sorted(maps.Keys(r.groups)) {
		m := mutator{random: rand.New(rand.NewPCG(13, uint64(crc32.ChecksumIEEE([]byte(r.version)))))}
		var valid []object
		for _, spec := range j.specs[kind] {
			m.donors = append(m.donors, listSlots(spec, "")...)
			switch serverError, validatorError := j.validateSpec(t, r, kind, spec); {
			case (serverError == nil) != (validatorError == nil):
				t.Errorf("%s: on a spec of %s, the API server says %v and we say %v", r.version, specsFile, serverError, validatorError)
			case serverError == nil:
				valid = append(valid, spec)
			}
		}
		if len(valid) < 3 {
			t.Fatalf("%s: only %d specs of an %s are valid", r.version, len(valid), kind)
		}
		for range mutants {
			spec := m.mutate(pick(m, valid))
			total++
			switch serverError, validatorError := j.validateSpec(t, r, kind, spec); {
			case serverError == nil && validatorError != nil:
				t.Errorf("%s: false alarm %v on %s", r.version, validatorError, must(json.Marshal(spec)))
			case serverError != nil && validatorError == nil:
				rejectedCount++
				t.Logf("%s: missed: %.400v", r.version, serverError)
			case serverError != nil:
				rejectedCount++
				detectedCount++
			}
		}
	}
	t.Logf("%s: of %d mutants the API server refused %d, and we caught %d of those", r.version, total, rejectedCount, detectedCount)
	if rejectedCount < total/4 || rejectedCount > total*9/10 || detectedCount*100 < rejectedCount*95 {
		t.Error("want both verdicts to be common, and at least 95% caught")
	}
}
