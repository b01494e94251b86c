package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

var crdFiles = []string{"karpenter.k8s.aws_ec2nodeclasses.yaml", "karpenter.sh_nodepools.yaml", "karpenter.sh_nodeoverlays.yaml"}

// A flatSchema is the spec schemas of one release, as lines that start with a field's path.
type flatSchema struct {
	constraints, celRules []string
}

// generateCRDs returns a line for each constraint and each range of minor releases that has it.
// For a minor that is not among the releases, it keeps what the file at previousPath has.
func generateCRDs(releases []release, previousPath string, report io.Writer) (string, error) {
	newest := releases[len(releases)-1]
	byMinor, err := readConstraints(previousPath, newest.minor)
	if err != nil {
		return "", err
	}
	var previous, current flatSchema
	for _, r := range releases {
		previous, current = current, flatSchema{}
		if err := current.addCRDs(r.Dir); err != nil {
			return "", fmt.Errorf("release %s: %w", r.Version, err)
		}
		byMinor[r.minor] = current.constraints
	}
	printMissingRules(report, "CEL rule removed in "+newest.Version, previous, current)
	printMissingRules(report, "CEL rule added in "+newest.Version, current, previous)

	var lines []string
	for first, constraints := range byMinor {
		for _, constraint := range constraints {
			if slices.Contains(byMinor[first-1], constraint) {
				continue
			}
			last := first
			for slices.Contains(byMinor[last+1], constraint) {
				last++
			}
			lines = append(lines, constraint+"\t"+formatMinorRange(first, last, releases)+"\n")
		}
	}
	slices.Sort(lines)
	return "# Field path, OpenAPI keyword, value, minor releases.\n" + strings.Join(lines, ""), nil
}

func printMissingRules(report io.Writer, label string, schema, other flatSchema) {
	for _, rule := range schema.celRules {
		if !slices.Contains(other.celRules, rule) {
			_, _ = fmt.Fprintf(report, "%s: %s\n", label, rule)
		}
	}
}

// readConstraints parses a generated file into the constraints of each minor release.
func readConstraints(path string, newestMinor int) (map[int][]string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	byMinor := map[int][]string{}
	for line := range strings.Lines(string(data)) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		constraint, minors, _ := strings.CutLast(strings.TrimSpace(line), "\t")
		firstText, lastText, _ := strings.Cut(minors, "-")
		first, firstErr := strconv.Atoi(firstText)
		last, lastErr := strconv.Atoi(cmp.Or(lastText, strconv.Itoa(newestMinor)))
		if err := cmp.Or(firstErr, lastErr); err != nil {
			return nil, fmt.Errorf("%s: line %q: %w", path, line, err)
		}
		for minor := first; minor <= min(last, newestMinor); minor++ {
			byMinor[minor] = append(byMinor[minor], constraint)
		}
	}
	return byMinor, nil
}

func (s *flatSchema) addCRDs(moduleDir string) error {
	for _, name := range crdFiles {
		crd, err := document.ParseFile(filepath.Join(moduleDir, "pkg", "apis", "crds", name))
		if errors.Is(err, os.ErrNotExist) && strings.Contains(name, "nodeoverlays") { // Added in 1.7.
			continue
		} else if err != nil {
			return err
		}
		versions := document.GetList(crd, "spec", "versions")
		index := slices.IndexFunc(versions, func(version any) bool { return document.GetBool(version, "storage") })
		if index < 0 {
			return fmt.Errorf("%s has no storage version", name)
		}
		spec := document.GetObject(versions[index], "schema", "openAPIV3Schema", "properties", "spec")
		if err := s.addField(document.GetString(crd, "spec", "names", "kind"), spec); err != nil {
			return err
		}
	}
	return nil
}

// addField adds a field and its descendants. In a path, ".[]" is an item of a list and ".{}" a value of a map.
func (s *flatSchema) addField(path string, field document.Object) error {
	add := func(path, keyword, value string) { s.constraints = append(s.constraints, path+"\t"+keyword+"\t"+value) }
	var errs []error
	for _, keyword := range document.SortedKeys(field) {
		switch value := field[keyword]; keyword {
		case "type", "format", "pattern", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties":
			add(path, keyword, document.GetString(value))
		case "x-kubernetes-int-or-string":
			add(path, "type", "int-or-string")
		case "x-kubernetes-preserve-unknown-fields":
			add(path, "preserveUnknownFields", "true")
		case "x-kubernetes-list-type":
			if value != "atomic" {
				add(path, "listType", document.GetString(value))
			}
		case "enum":
			for _, choice := range document.GetStrings(value) {
				add(path, keyword, choice)
			}
		case "required":
			for _, name := range document.GetStrings(value) {
				if document.Get(field, "properties", name, "default") == nil { // The API server applies defaults first.
					add(path+"."+name, keyword, "true")
				}
			}
		case "properties":
			for _, name := range document.SortedKeys(document.GetObject(value)) {
				errs = append(errs, s.addField(path+"."+name, document.GetObject(value, name)))
			}
		case "items":
			errs = append(errs, s.addField(path+".[]", document.GetObject(value)))
		case "additionalProperties":
			if document.Get(value, "x-kubernetes-preserve-unknown-fields") == nil {
				errs = append(errs, s.addField(path+".{}", document.GetObject(value)))
			}
		case "x-kubernetes-validations":
			for _, validation := range document.GetList(value) {
				s.celRules = append(s.celRules, path+": "+document.GetString(validation, "rule"))
			}
		case "description", "default", "anyOf", "x-kubernetes-map-type": // anyOf only repeats x-kubernetes-int-or-string.
		default:
			errs = append(errs, fmt.Errorf("%s has the unsupported keyword %s; add it to addField and to the package schema", path, keyword))
		}
	}
	return errors.Join(errs...)
}
