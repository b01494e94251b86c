package upstream

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

// A Source is the module of one Karpenter release. A file that cannot be read fails the test.
type Source struct {
	Module
	t *testing.T
}

// LoadSources returns the releases in releases.txt.
func LoadSources(t *testing.T) []Source {
	modules, err := DownloadReleases(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var sources []Source
	for _, module := range modules {
		sources = append(sources, Source{module, t})
	}
	return sources
}

// Glob returns the files that match a pattern, as paths in the module.
func (s Source) Glob(pattern string) []string {
	files, err := fs.Glob(os.DirFS(s.Dir), pattern)
	s.reportError(err)
	return files
}

// ReadFile returns the content of file.
func (s Source) ReadFile(file string) string {
	data, err := os.ReadFile(filepath.Join(s.Dir, file))
	s.reportError(err)
	return string(data)
}

// FindSubmatch returns the first capture group of the first match of pattern in file, or "".
func (s Source) FindSubmatch(file, pattern string) string {
	if match := regexp.MustCompile(pattern).FindStringSubmatch(s.ReadFile(file)); match != nil {
		return match[1]
	}
	return ""
}

// ReadYAML returns the parsed content of file.
func (s Source) ReadYAML(file string) any {
	value, err := document.ParseOneEmbedded(s.ReadFile(file))
	s.reportError(err)
	return value
}

func (s Source) reportError(err error) {
	if err != nil {
		s.t.Errorf("Karpenter %s: %v", s.Version, err)
	}
}
