package changeset

import (
	"strconv"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

// A Pair is the old and the next version of a value.
type Pair[T any] struct{ Old, Next T }

// PairBy pairs the elements of old and next that have equal keys, applying each key function in turn
// to the unpaired elements. An empty key never matches. It also returns the unpaired elements.
func PairBy[T any](old, next []T, keys ...func(T) string) (pairs []Pair[T], oldOnly, nextOnly []T) {
	for _, getKey := range keys {
		indexesByKey := map[string][]int{}
		for i, element := range old {
			indexesByKey[getKey(element)] = append(indexesByKey[getKey(element)], i)
		}
		paired := map[int]bool{}
		oldOnly, nextOnly = nil, nil
		for _, element := range next {
			key := getKey(element)
			if key == "" || len(indexesByKey[key]) == 0 {
				nextOnly = append(nextOnly, element)
				continue
			}
			first := indexesByKey[key][0]
			indexesByKey[key], paired[first] = indexesByKey[key][1:], true
			pairs = append(pairs, Pair[T]{old[first], element})
		}
		for i, element := range old {
			if !paired[i] {
				oldOnly = append(oldOnly, element)
			}
		}
		old, next = oldOnly, nextOnly
	}
	return pairs, oldOnly, nextOnly
}

// JoinKey concatenates parts into one map key.
func JoinKey(parts ...string) string { return strings.Join(parts, "\n") }

// pairControllers pairs the installations that are on one cluster.
func pairControllers(old, next []*discovery.Installation) []Pair[*discovery.Installation] {
	cluster := func(in *discovery.Installation) string {
		return JoinKey(in.Env.Account, in.Env.Region, in.HostClusterName, strconv.FormatBool(in.AutoMode))
	}
	clusterAndRole := func(in *discovery.Installation) string {
		return JoinKey(cluster(in), getStageName(in.Source), in.Role.Name)
	}
	clusterAndStage := func(in *discovery.Installation) string { return JoinKey(cluster(in), getStageName(in.Source)) }
	pairs, old, next := PairBy(old, next, clusterAndRole, clusterAndStage, cluster)
	if len(old) == 1 && len(next) == 1 && old[0].AutoMode == next[0].AutoMode && model.MayShareCluster(old[0].HostClusterName, old[0].Source, next[0].HostClusterName, next[0].Source) {
		pairs = append(pairs, Pair[*discovery.Installation]{old[0], next[0]})
	}
	return pairs
}
