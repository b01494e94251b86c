// Package upstream downloads Karpenter's Go modules, for the generator and for tests that compare our tables with its source.
// The library does not import it.
package upstream

//go:generate go run ./generate ..

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// releases has at most one version of each minor release, in ascending order.
//
//go:embed releases.txt
var releases string

// A Module is a Go module in the module cache.
type Module struct {
	Version, Dir string
}

// DownloadReleases returns Karpenter's module at each version in releases.txt.
func DownloadReleases(ctx context.Context) ([]Module, error) {
	return Download(ctx, "github.com/aws/karpenter-provider-aws", strings.Fields(releases)...)
}

// Download returns the module with the given path at each of the versions. It needs the network only for those that are not cached.
func Download(ctx context.Context, path string, versions ...string) ([]Module, error) {
	var modules []Module
	for _, version := range versions {
		command := exec.CommandContext(ctx, "go", "mod", "download", "-json", path+"@"+version)
		command.Dir = os.TempDir() // Outside our module, so that its go.sum is not modified.
		var stderr bytes.Buffer
		command.Stderr = &stderr
		output, runErr := command.Output()
		var module Module
		if err := cmp.Or(runErr, json.Unmarshal(output, &module)); err != nil {
			return nil, fmt.Errorf("go mod download %s@%s: %w\n%s%s", path, version, err, output, &stderr)
		}
		modules = append(modules, module)
	}
	return modules, nil
}
