package templates

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation/cfn"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// alignStacks pairs the top-level stacks, and gives both versions of a stack the same address.
func alignStacks(old, next *state) ([]changeset.Pair[*cfn.Template], error) {
	var err error
	switch {
	case next.hasAssembly() && !old.hasAssembly():
		err = old.completeFrom(next.templates)
		keepOtherApps(old, next)
	case old.hasAssembly() && !next.hasAssembly():
		err = next.completeFrom(old.templates)
	}
	if err != nil {
		return nil, err
	}
	pairs, err := pairStacks(old.templates, next.templates)
	if err != nil {
		return nil, err
	}
	if len(next.templates) == 1 && len(pairs) == 1 && !old.hasAssembly() && !next.hasAssembly() { // A single template may be only part of the app.
		for _, t := range model.Filter(old.templates, func(t *cfn.Template) bool { return t != pairs[0].Old }) {
			pairs = append(pairs, changeset.Pair[*cfn.Template]{Old: t, Next: next.addAssumedTemplate(t)})
		}
	}
	for i, t := range slices.Concat(old.templates, next.templates) {
		t.Address = strconv.Itoa(i)
	}
	for _, stack := range pairs {
		stack.Next.Address = stack.Old.Address
	}
	return pairs, nil
}

// keepOtherApps copies the unmatched old templates to next, because deploying an app does not affect other apps.
// If no old template matches a stack, this is the app's first deployment.
func keepOtherApps(old, next *state) {
	if len(old.unmatched) > 0 && len(old.unmatched) == len(old.parsed.Files.Stacks()) {
		old.templates = old.unmatched
	}
	for _, file := range old.unmatched {
		next.addAssumedTemplate(file)
	}
}

// addAssumedTemplate adds a copy of t, a template of the other state, including its nested templates.
func (s *state) addAssumedTemplate(t *cfn.Template) *cfn.Template {
	copied := s.copyTemplate(t, map[*cfn.Template]*cfn.Template{})
	s.templates = append(s.templates, copied)
	return copied
}

func (s *state) copyTemplate(t *cfn.Template, copies map[*cfn.Template]*cfn.Template) *cfn.Template {
	if copies[t] == nil {
		copied := new(*t)
		copied.Nested = map[string]*cfn.Template{}
		copies[t], s.assumed[copied] = copied, true
		for id, nested := range t.Nested {
			copied.Nested[id] = s.copyTemplate(nested, copies)
		}
	}
	return copies[t]
}

func (s *state) hasAssembly() bool { return slices.ContainsFunc(s.templates, inAssembly) }

func inAssembly(t *cfn.Template) bool { return t.Stage != "" }

func isSingleFile(t *cfn.Template) bool { return !inAssembly(t) }

func pairStacks(old, next []*cfn.Template) ([]changeset.Pair[*cfn.Template], error) {
	if len(old) == 1 && len(next) == 1 && isSingleFile(old[0]) && isSingleFile(next[0]) {
		return []changeset.Pair[*cfn.Template]{{Old: old[0], Next: next[0]}}, nil
	}
	nameAndEnv := func(t *cfn.Template) string {
		if isSingleFile(t) {
			return filepath.Base(t.File)
		}
		return changeset.JoinKey(t.StackName, t.Account, t.Region)
	}
	inStage := func(t *cfn.Template) string {
		return changeset.JoinKey(changeset.ParseStageName(t.Stage), nameAndEnv(t))
	}
	pairs, old, next := changeset.PairBy(old, next, inStage, nameAndEnv)

	for _, t := range old {
		// A stack may be environment-agnostic in only one state.
		match := model.First(model.Filter(next, func(other *cfn.Template) bool {
			return inAssembly(t) && t.StackName == other.StackName && mayMatch(t.Account, other.Account) && mayMatch(t.Region, other.Region)
		}))
		if isSingleFile(t) {
			var err error
			if match, err = findBestMatch(t, model.Filter(next, isSingleFile)); err != nil {
				return nil, err
			}
		}
		if match != nil {
			pairs = append(pairs, changeset.Pair[*cfn.Template]{Old: t, Next: match})
			next = model.Filter(next, func(other *cfn.Template) bool { return other != match })
		}
	}
	return pairs, nil
}

func mayMatch(a, b string) bool { return a == "" || b == "" || a == b }

// completeFrom replaces the state's standalone templates with a copy of the other state's assembly,
// in which each template replaces its matching stack. The other stacks are assumed to be unchanged.
func (s *state) completeFrom(assembly []*cfn.Template) error {
	files := s.templates
	copies := map[*cfn.Template]*cfn.Template{}
	s.templates = nil
	for _, t := range assembly {
		s.templates = append(s.templates, s.copyTemplate(t, copies))
	}
	candidates := slices.SortedFunc(maps.Values(copies), func(a, b *cfn.Template) int { return cmp.Compare(a.File, b.File) })
	for _, file := range files {
		stack, err := findBestMatch(file, candidates)
		if err != nil {
			return err
		}
		if stack == nil {
			s.templates, s.unmatched = append(s.templates, file), append(s.unmatched, file)
			continue
		}
		s.substituteTemplate(stack, file)
		candidates = model.Filter(candidates, func(t *cfn.Template) bool { return t != stack })
	}
	return nil
}

// substituteTemplate replaces the content of stack, a template of the assembly, with that of file.
func (s *state) substituteTemplate(stack, file *cfn.Template) {
	stack.AssemblyFile, stack.File, stack.Body = stack.File, file.File, file.Body
	maps.DeleteFunc(stack.Nested, func(id string, _ *cfn.Template) bool { return document.Get(file.Body, "Resources", id) == nil })
	maps.Copy(stack.Nested, file.Nested)
	delete(s.assumed, stack)
}

// findBestMatch returns the element of stacks that is most similar to file, or nil if none shares its name or a resource.
func findBestMatch(file *cfn.Template, stacks []*cfn.Template) (*cfn.Template, error) {
	var best []*cfn.Template
	bestScore := make([]int, len(scoreSimilarity(file, file)))
	for _, stack := range stacks {
		l := scoreSimilarity(file, stack)
		switch order := slices.Compare(l, bestScore); {
		case order > 0:
			best, bestScore = []*cfn.Template{stack}, l
		case order == 0 && len(best) > 0:
			best = append(best, stack)
		}
	}
	if len(best) <= 1 {
		return model.First(best), nil
	}
	var names []string
	for _, stack := range best {
		names = append(names, cmp.Or(stack.StackName, getFileStem(stack.File)))
	}
	return nil, fmt.Errorf("%s: it matches more than one stack (%s); save it under the name of its stack, such as %s.json",
		file.File, textfmt.FormatList(names), names[0])
}

// scoreSimilarity returns scores in descending priority: whether the names match,
// the number of shared logical IDs, and the number of identical resources.
func scoreSimilarity(file, stack *cfn.Template) []int {
	var named, ids, resources int
	if stem := getFileStem(file.File); strings.EqualFold(stem, stack.StackName) || strings.EqualFold(stem, getFileStem(stack.File)) {
		named = 1
	}
	for id, resource := range document.GetObject(file.Body, "Resources") {
		other := document.Get(stack.Body, "Resources", id)
		if kind := document.GetString(resource, "Type"); kind != document.GetString(other, "Type") || other == nil || kind == "AWS::CDK::Metadata" {
			continue
		}
		ids++
		if reflect.DeepEqual(resource, other) {
			resources++
		}
	}
	return []int{named, ids, resources}
}

// getFileStem returns the base name of file without its extensions.
func getFileStem(file string) string {
	stem, _, _ := strings.Cut(filepath.Base(file), ".")
	return stem
}
