// Package release checks the module as others get it and combine it with their tools.
package release

import (
	"bytes"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"
)

const (
	modulePath = "github.com/cdkkarpenteridentity/cdk-karpenter-identity"
	tag        = "v0.1.0"
	checkout   = "../../.."
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func run(t *testing.T, dir string, env []string, command ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", command, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func write(t *testing.T, path string, data []byte) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
}

// createRemoteRepository returns a tagged repository of the checkout as it stands, uncommitted changes included.
func createRemoteRepository(t *testing.T) string {
	dir := t.TempDir()
	for name := range strings.Lines(run(t, checkout, nil, "git", "ls-files", "--cached", "--others", "--exclude-standard")) {
		name = strings.TrimSpace(name)
		if data, err := os.ReadFile(filepath.Join(checkout, name)); err == nil {
			write(t, filepath.Join(dir, name), data)
		}
	}
	for _, command := range []string{"init --quiet", "add --all", "-c user.name=test -c user.email=test@example.com commit --quiet --message test", "tag " + tag} {
		run(t, dir, nil, append([]string{"git"}, strings.Fields(command)...)...)
	}
	return dir
}

// createModuleProxy returns a module proxy that holds the repository's zip.
func createModuleProxy(t *testing.T, repository string) string {
	dir := t.TempDir()
	var archive bytes.Buffer
	if err := zip.CreateFromVCS(&archive, module.Version{Path: modulePath, Version: tag}, repository, tag, ""); err != nil {
		t.Fatal(err)
	}
	for name, data := range map[string][]byte{
		"list": []byte(tag), tag + ".info": fmt.Appendf(nil, `{"Version": %q}`, tag),
		tag + ".mod": must(os.ReadFile(filepath.Join(repository, "go.mod"))), tag + ".zip": archive.Bytes(),
	} {
		write(t, filepath.Join(dir, modulePath, "@v", name), data)
	}
	return dir
}

func TestTheModuleWorksOutsideTheCheckout(t *testing.T) {
	repository := createRemoteRepository(t)
	// Dependencies come from the local module cache where it has them.
	proxies := "file://" + run(t, ".", nil, "go", "env", "GOMODCACHE") + "/cache/download," + run(t, ".", nil, "go", "env", "GOPROXY")
	sums := map[string]bool{}
	for route, env := range map[string][]string{
		"zip": {"GOPROXY=file://" + createModuleProxy(t, repository) + "," + proxies},
		"git": {
			"GOPROXY=" + proxies, "GOPRIVATE=" + modulePath,
			"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + modulePath,
		},
	} {
		t.Run(route, func(t *testing.T) {
			app, bin := t.TempDir(), t.TempDir()
			// The cache is thrown away, since this version exists nowhere else. With -trimpath, compiled packages are still reused.
			env = append(env, "GOMODCACHE="+t.TempDir(), "GOFLAGS=-modcacherw -trimpath -mod=mod", "GOSUMDB=off", "GOWORK=off", "GOBIN="+bin, "CDK_OUTDIR=cdk.out")
			write(t, filepath.Join(app, "main.go"), must(os.ReadFile(filepath.Join(checkout, "examples", "brought-profile", "main.go"))))
			run(t, app, env, "go", "mod", "init", "example.com/app")
			run(t, app, env, "go", "get", modulePath+"/karpenternodeidentity@"+tag)
			run(t, app, env, "go", "run", ".")
			sums[run(t, app, env, "go", "list", "-m", "-f", "{{.Sum}}", modulePath)] = true

			run(t, app, env, "go", "get", "-tool", modulePath+"/karpenternodeidentity/cmd/karpenter-identity@"+tag)
			run(t, app, env, "go", "tool", "karpenter-identity", "check", "--format", "github", "cdk.out")

			run(t, bin, env, "go", "install", modulePath+"/karpenternodeidentity/cmd/karpenter-identity@"+tag)
			command, noNode := filepath.Join(bin, "karpenter-identity"), []string{"PATH="}
			if got := run(t, app, noNode, command, "check", "--strict", "cdk.out"); !strings.Contains(got, "node roles: OwnRole") {
				t.Errorf("the command did not check the brought role:\n%s", got)
			}
			if got := run(t, app, noNode, command, "--version"); got != "karpenter-identity "+tag {
				t.Errorf("--version prints %q", got)
			}
			if must(elf.NewFile(bytes.NewReader(must(os.ReadFile(command))))).Section(".interp") != nil {
				t.Error("the command is linked dynamically")
			}
		})
	}
	if len(sums) != 1 {
		t.Errorf("the routes give different modules: %v", sums)
	}
}

func TestTheLibraryRequiresOnlyWhatItImports(t *testing.T) {
	file := must(modfile.Parse("go.mod", must(os.ReadFile(filepath.Join(checkout, "go.mod"))), nil))
	if len(file.Replace)+len(file.Tool) > 0 {
		t.Error("go.mod has a replace or tool directive")
	}
	used := run(t, checkout, nil, "go", "list", "-deps", "-f", "{{with .Module}}{{.Path}} {{end}}", "./karpenternodeidentity/...")
	for _, required := range file.Require {
		if !required.Indirect && !strings.Contains(used+" ", required.Mod.Path+" ") {
			t.Errorf("only tests need %s", required.Mod.Path)
		}
	}
}
