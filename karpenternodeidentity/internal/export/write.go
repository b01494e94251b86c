package export

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
)

// An Action is what an export does to a file.
type Action string

// The actions.
const (
	Wrote     Action = "wrote"
	Removed   Action = "removed"
	Unchanged Action = "unchanged"
)

// A Change is what an export does to one file.
type Change struct {
	Action Action
	// File is the slash-separated path relative to the output directory.
	File string

	content []byte
}

// Write writes bundles to dir, which it creates if necessary, and removes the obsolete files of
// earlier exports of the same constructs. It modifies no other file and nothing outside dir. Each file
// is replaced atomically, and only after all new files are on disk.
func Write(dir string, bundles []Bundle) ([]Change, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, fmt.Errorf("--to: %w", err)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, fmt.Errorf("--to: %w", err)
	}
	defer func() { _ = root.Close() }() // Nothing is buffered in a directory handle.
	changes, err := outputDir{root}.planChanges(bundles)
	if err != nil {
		return nil, err
	}
	if err := applyChanges(root, changes); err != nil {
		return nil, fmt.Errorf("in %s: %w", dir, err)
	}
	return changes, nil
}

func applyChanges(root *os.Root, changes []Change) error {
	staged := map[string]string{} // Maps each target file to its temporary file.
	defer func() {
		for _, temporary := range staged {
			_ = root.Remove(temporary) // The earlier error takes precedence.
		}
	}()
	writes := slices.DeleteFunc(slices.Clone(changes), func(c Change) bool { return c.Action != Wrote })
	for _, change := range writes {
		staged[change.File] = path.Join(path.Dir(change.File), ".export-"+rand.Text())
		if err := writeTemporaryFile(root, staged[change.File], change); err != nil {
			return err
		}
	}
	// The kustomization is renamed last, so that it never lists a missing file.
	for _, isKustomization := range []bool{false, true} {
		for _, change := range writes {
			if (path.Base(change.File) == kustomizationFile) != isKustomization {
				continue
			}
			if err := root.Rename(staged[change.File], change.File); err != nil {
				return err
			}
			delete(staged, change.File)
		}
	}
	for _, change := range changes {
		if change.Action == Removed {
			if err := root.Remove(change.File); err != nil {
				return err
			}
		}
	}
	return nil
}

// writeTemporaryFile writes change.content to temporary, with the permissions of the file that it will replace.
func writeTemporaryFile(root *os.Root, temporary string, change Change) error {
	if err := root.MkdirAll(path.Dir(temporary), 0o777); err != nil {
		return err
	}
	file, err := root.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(change.content)
	if existing, statErr := root.Lstat(change.File); err == nil && statErr == nil {
		err = file.Chmod(existing.Mode().Perm())
	}
	return errors.Join(err, file.Sync(), file.Close())
}
