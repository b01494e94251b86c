package e2e

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
)

// A slot is one place in a spec that holds a value.
type slot struct {
	path   string // Without indexes, so that it names the same field in every spec.
	value  any
	set    func(any)
	parent object // Nil for an item of a list.
	key    string
}

func listSlots(value any, path string) (slots []slot) {
	switch value := value.(type) {
	case object:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			slots = append(slots, slot{path + "." + key, value[key], func(with any) { value[key] = with }, value, key})
			slots = append(slots, listSlots(value[key], path+"."+key)...)
		}
	case []any:
		for i, item := range value {
			slots = append(slots, slot{path: path + "[]", value: item, set: func(with any) { value[i] = with }})
			slots = append(slots, listSlots(item, path+"[]")...)
		}
	}
	return slots
}

// A mutator makes mistakes in specs. It knows only the specs, and nothing of what we or the CRDs check.
type mutator struct {
	random *rand.Rand
	// donors are the slots of all specs of the kind, including those that the release is too old for.
	donors []slot
}

func pick[T any](m mutator, items []T) T { return items[m.random.IntN(len(items))] }

var (
	oddValues  = []any{nil, true, int64(7), 0.5, "", "7", "true", []any{}, object{}, []any{"a"}, object{"a": "b"}}
	oddNumbers = []int64{-1, 0, 1, 29, 51, 59, 61, 65, 80, 99, 100, 101, 181, 301, 432001, 1 << 31, -1<<31 - 1}
	oddTexts   = []string{
		"", " ", "30d", "90s", "never", "-1", "+1", "1.5", "1e3", "101%", "100GB", "18Ti", "59001Gi", "65T", "0Gi", "a b", "a/b/c",
		"al2023", "ubuntu@latest", "windows2019@v1", "* * * *", "kubernetes.io/hostname", "kubernetes.io/cluster/demo",
		"karpenter.sh/nodepool", "karpenter.sh/other", "eks:eks-cluster-name", "2030-02-30T12:00:00Z", strings.Repeat("a", 64),
	}
)

// mutate returns a copy of the spec with one or two changes, which may or may not leave it valid.
func (m mutator) mutate(spec object) object {
	spec = runtime.DeepCopyJSON(spec)
	for range 1 + m.random.IntN(4)/3 {
		if slots := listSlots(spec, ""); len(slots) > 0 { // The first change may have emptied it.
			m.change(spec, pick(m, slots))
		}
	}
	return spec
}

func (m mutator) change(spec object, s slot) {
	switch choice := m.random.IntN(10); {
	case choice == 0 && s.parent != nil:
		delete(s.parent, s.key)
	case choice == 1 && s.parent != nil:
		delete(s.parent, s.key)
		s.parent[m.misspell(s.key)] = s.value
	case choice == 2:
		s.set(runtime.DeepCopyJSONValue(pick(m, oddValues)))
	case choice <= 4:
		m.graft(spec)
	default:
		s.set(m.alter(s))
	}
}

// graft copies a field of another spec to the same place in this one or, now and then, to a wrong place.
func (m mutator) graft(spec object) {
	hosts := slices.DeleteFunc(listSlots(spec, ""), func(s slot) bool { return s.parent == nil })
	host, anywhere := pick(m, hosts), m.random.IntN(8) == 0
	donors := slices.DeleteFunc(slices.Clone(m.donors), func(s slot) bool {
		return s.parent == nil || !anywhere && strings.TrimSuffix(s.path, s.key) != strings.TrimSuffix(host.path, host.key)
	})
	if len(donors) > 0 {
		donor := pick(m, donors)
		host.parent[donor.key] = runtime.DeepCopyJSONValue(donor.value)
	}
}

// alter returns another value of the same type.
func (m mutator) alter(s slot) any {
	switch value := s.value.(type) {
	case string:
		return m.misspell(value)
	case int64:
		return pick(m, oddNumbers)
	case bool:
		return !value
	case []any:
		return runtime.DeepCopyJSONValue(slices.Repeat(value, pick(m, []int{0, 2, 2, 31, 51})))
	case object:
		if keys := slices.Sorted(maps.Keys(value)); len(keys) > 0 {
			value[pick(m, oddTexts)] = runtime.DeepCopyJSONValue(value[pick(m, keys)])
		}
	}
	return s.value
}

func (m mutator) misspell(text string) string {
	if text == "" {
		return pick(m, oddTexts)
	}
	at := m.random.IntN(len(text))
	return pick(m, []string{
		text[:at] + text[at+1:], text[:at+1] + text[at:], text[:at], strings.ToUpper(text[:1]) + text[1:], strings.ToLower(text),
		text + "s", text + " ", pick(m, oddTexts), pick(m, oddTexts),
	})
}
