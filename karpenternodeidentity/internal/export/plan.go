package export

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

// An outputDir is the directory of --to.
type outputDir struct{ root *os.Root }

// planChanges returns the changes that write bundles. It does not modify the directory.
func (d outputDir) planChanges(bundles []Bundle) ([]Change, error) {
	var changes []Change
	var conflicts []string
	constructByDir := map[string]string{}
	for _, bundle := range bundles {
		dir := d.selectBundleDir(bundle.Construct, len(bundles) == 1)
		// Some file systems ignore letter case.
		if other := constructByDir[strings.ToLower(dir)]; other != "" {
			conflicts = append(conflicts, fmt.Sprintf("%s and %s would share %s; export each separately with --only.",
				other, bundle.Construct, d.formatPath(dir)))
		}
		constructByDir[strings.ToLower(dir)] = bundle.Construct
		for _, name := range document.SortedKeys(bundle.Files) {
			change, err := d.planFile(path.Join(dir, name), bundle)
			if err != nil {
				conflicts = append(conflicts, err.Error()+".")
			}
			changes = append(changes, change)
		}
		changes = append(changes, d.planRemovals(dir, bundle)...)
	}
	if len(conflicts) > 0 {
		return nil, &AbortedError{"Nothing was written, because of these conflicts in the output directory:", conflicts}
	}
	return changes, nil
}

var unsafePathCharacters = regexp.MustCompile(`[^\pL\pN_-]+`)

// selectBundleDir returns "." if isOnlyBundle is true, and otherwise a subdirectory derived from the construct path. The
// directory of an earlier export takes precedence, because a GitOps tool would delete a NodePool whose file moved.
func (d outputDir) selectBundleDir(construct string, isOnlyBundle bool) string {
	var parts []string
	for part := range strings.SplitSeq(construct, "/") {
		parts = append(parts, unsafePathCharacters.ReplaceAllString(part, "-"))
	}
	subdirectory := path.Join(parts...)
	for _, dir := range []string{subdirectory, "."} {
		if existing, err := d.readFile(path.Join(dir, kustomizationFile)); err == nil && existing.construct == construct {
			return dir
		}
	}
	if isOnlyBundle {
		return "."
	}
	return subdirectory
}

func (d outputDir) planFile(file string, bundle Bundle) (Change, error) {
	change := Change{Action: Wrote, File: file, content: bundle.Files[path.Base(file)]}
	switch existing, err := d.readFile(file); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return change, fmt.Errorf("%s cannot be replaced (%w); move it, or choose another --to", d.formatPath(file), err)
	case existing.construct == "":
		return change, fmt.Errorf("%s was not written by export; move it, or choose another --to", d.formatPath(file))
	case existing.construct != bundle.Construct:
		return change, fmt.Errorf("%s is from %s, not from %s; choose another --to, or delete the file if the construct was renamed",
			d.formatPath(file), existing.construct, bundle.Construct)
	case bytes.Equal(existing.content, change.content):
		change.Action = Unchanged
	}
	return change, nil
}

// planRemovals returns a removal for each exported manifest in dir that is no longer in bundle.
func (d outputDir) planRemovals(dir string, bundle Bundle) (changes []Change) {
	entries, _ := fs.ReadDir(d.root.FS(), dir) // A missing directory has no files to remove.
	for _, entry := range entries {
		if !manifestFilePattern.MatchString(entry.Name()) || bundle.Files[entry.Name()] != nil {
			continue
		}
		file := path.Join(dir, entry.Name())
		if existing, err := d.readFile(file); err == nil && existing.construct == bundle.Construct {
			changes = append(changes, Change{Action: Removed, File: file})
		}
	}
	return changes
}

// An existingFile is a file that is already in the output directory.
type existingFile struct {
	// construct is the construct path in the file's header. It is empty if export did not write the file.
	construct string
	// content is normalized to LF line endings and no byte-order mark, which Git or an editor may have changed.
	content []byte
}

func (d outputDir) readFile(file string) (existingFile, error) {
	info, err := d.root.Lstat(file)
	switch {
	case err != nil:
		return existingFile{}, err
	case !info.Mode().IsRegular():
		return existingFile{}, errors.New("it is a symbolic link, a directory or a device")
	case info.Size() > document.MaxBytes:
		return existingFile{}, nil
	}
	content, err := d.root.ReadFile(file)
	if err != nil {
		return existingFile{}, err
	}
	existing := existingFile{content: bytes.ReplaceAll(bytes.TrimPrefix(content, []byte("\uFEFF")), []byte("\r\n"), []byte("\n"))}
	header, _, _ := bytes.Cut(existing.content, []byte("\n"))
	var name, construct string
	if _, err := fmt.Sscanf(string(header), headerFormat, &name, &construct); err == nil && name == path.Base(file) {
		existing.construct = construct
	}
	return existing, nil
}

func (d outputDir) formatPath(file string) string { return filepath.Join(d.root.Name(), file) }
