package release

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"
	"github.com/xeipuuv/gojsonschema"
)

// loadSARIFSchema returns the schema that OASIS publishes, from the copy in go-sarif. That
// package's own Validate would not do, as it sees only the fields that it has parsed.
func loadSARIFSchema(t *testing.T) *gojsonschema.Schema {
	dir := run(t, ".", nil, "go", "list", "-f", "{{.Dir}}", "github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif")
	source := string(must(os.ReadFile(filepath.Join(dir, "schema.go"))))
	schema := source[strings.Index(source, "`")+1 : strings.LastIndex(source, "`")]
	return must(gojsonschema.NewSchema(gojsonschema.NewStringLoader(schema)))
}

func TestSARIFIsValid(t *testing.T) {
	dir := t.TempDir()
	command := filepath.Join(dir, "karpenter-identity")
	run(t, checkout, nil, "go", "build", "-o", command, "./karpenternodeidentity/cmd/karpenter-identity")
	validTemplate := must(os.ReadFile(filepath.Join(checkout, "karpenternodeidentity", "audit", "testdata", "sound.yaml")))
	write(t, filepath.Join(dir, "sound.yaml"), validTemplate)
	write(t, filepath.Join(dir, "a stack #1.yaml"),
		bytes.Replace(validTemplate, []byte("eks:DescribeCluster, pricing:GetProducts"), []byte("s3:Get*"), 1))
	write(t, filepath.Join(dir, "scp.json"),
		[]byte(`{"Statement": {"Effect": "Deny", "Action": "ec2:DescribeImages", "Resource": "*"}}`))
	write(t, filepath.Join(dir, "log"),
		[]byte("ERROR the moon is full\nERROR the moon is full\nReason: RunInstancesAuthCheckFailed\n"))

	schema := loadSARIFSchema(t)
	valid := func(output []byte) *gojsonschema.Result {
		return must(schema.Validate(gojsonschema.NewBytesLoader(output)))
	}
	for _, c := range []struct {
		args    []string
		results int
	}{
		{[]string{"check", "sound.yaml"}, 0},
		{[]string{"check", "a stack #1.yaml", "--ignore", "request-denied[pricing:GetProducts]"}, 2},
		{[]string{"check", filepath.Join(dir, "sound.yaml"), "--scp", "scp.json"}, 1},
		{[]string{"explain", "log"}, 2},
	} {
		cmd := exec.CommandContext(t.Context(), command, append(c.args, "--format", "sarif")...)
		cmd.Dir = dir
		output, _ := cmd.Output() // It exits 1 on findings.
		if result := valid(output); !result.Valid() {
			t.Errorf("%s: %v", c.args, result.Errors())
		}
		if results := must(sarif.FromBytes(output)).Runs[0].Results; len(results) != c.results {
			t.Errorf("%s has %d results, not %d", c.args, len(results), c.results)
		}
		if valid(bytes.Replace(output, []byte(`"informationUri"`), []byte(`"homePage"`), 1)).Valid() {
			t.Error("the schema lets an unknown key pass")
		}
	}
}
