package e2e

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

// chartRepository has a fixed port, as the templates in testdata name it. The network is ours alone.
const chartRepository = "http://127.0.0.1:8879"

var (
	currentVersion = strings.TrimPrefix(version, "v")
	olderVersion   = strings.TrimPrefix(os.Getenv("E2E_OLDER_VERSION"), "v")
	// releases gives each version's folder, which holds its "controller" and its "source".
	releases = map[string]string{currentVersion: os.Getenv("E2E_KARPENTER"), olderVersion: os.Getenv("E2E_OLDER_KARPENTER")}
)

// serveCharts starts the Helm repository, which lasts as long as the tests.
var serveCharts = sync.OnceValue(func() error {
	// The run script removes the folder for temporary files.
	directory, err := os.MkdirTemp("", "charts")
	if err != nil {
		return err
	}
	for version, release := range releases {
		if err := packageCharts(directory, version, filepath.Join(release, "source")); err != nil {
			return err
		}
	}
	if err := runHelm(directory, "repo", "index", "."); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", strings.TrimPrefix(chartRepository, "http://"))
	if err != nil {
		return err
	}
	go func() { panic(http.Serve(listener, http.FileServer(http.Dir(directory)))) }()
	return nil
})

// packageCharts does to the charts in a release's source what publishing them does.
func packageCharts(directory, version, source string) error {
	charts := filepath.Join(directory, version)
	values := filepath.Join(charts, "karpenter", "values.yaml")
	err := errors.Join(
		os.CopyFS(charts, os.DirFS(filepath.Join(source, "charts"))),
		// These are symbolic links, which a Go module leaves out.
		os.CopyFS(filepath.Join(charts, "karpenter", "crds"), os.DirFS(filepath.Join(source, "pkg", "apis", "crds"))))
	if err != nil {
		return err
	}
	// At a release's tag, the chart still names the image of an earlier one.
	tagged := regexp.MustCompile(`(?m)^    tag: .*$`).ReplaceAll(must(os.ReadFile(values)), []byte("    tag: "+version))
	return errors.Join(os.WriteFile(values, tagged, 0o600),
		runHelm(charts, "package", "karpenter", "karpenter-crd", "--version", version, "--app-version", version, "--destination", directory))
}

func runHelm(directory string, arguments ...string) error {
	helm := exec.CommandContext(context.Background(), helm4, arguments...)
	helm.Dir = directory
	if output, err := helm.CombinedOutput(); err != nil {
		return fmt.Errorf("helm %v: %w: %s", arguments, err, output)
	}
	return nil
}
