package kubernetes

import (
	"regexp"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

// patchTargetPattern matches the kubectl resource names of objects that Karpenter or its nodes depend on.
var patchTargetPattern = regexp.MustCompile(`(?i)^(?:(ec2nodeclass|ec2nc|nodeclass|nodepool|nodeoverlay)[\w.]*/(.+)|deploy\w*(?:\.apps)?/.*karpenter.*|(?:configmaps?|cm)/aws-auth)$`)

// ReadPatch reads a patch that a stack's resource applies to target in cluster. mergePatch is nil unless it is a JSON merge
// patch.
func ReadPatch(b *model.Builder, target, cluster string, mergePatch document.Object, source model.Source) {
	match := patchTargetPattern.FindStringSubmatch(strings.TrimSpace(target))
	if match == nil {
		return
	}
	patch := &model.Patch{Source: source, Target: target}
	b.Patches = append(b.Patches, patch)
	var patchedObjects []*model.Object
	applyIfTarget := func(o *model.Object, kinds ...string) bool {
		isTarget := mergePatch != nil && slices.Contains(kinds, strings.ToLower(match[1])) && o.Name == match[2] && !o.Live &&
			model.MayShareCluster(o.Cluster, o.Source, cluster, source) && o.Stack.MayShareStage(source.Stack)
		if isTarget {
			patchedObjects = append(patchedObjects, mergePatches(o, &model.Object{Source: source, Body: mergePatch}))
		}
		return isTarget
	}
	b.Classes = slices.DeleteFunc(b.Classes, func(class *model.NodeClass) bool {
		return applyIfTarget(class.Object, "ec2nodeclass", "ec2nc", "nodeclass")
	})
	b.Pools = slices.DeleteFunc(b.Pools, func(pool *model.NodePool) bool { return applyIfTarget(pool.Object, "nodepool") })
	readObjects(b, patchedObjects)
	patch.Applied = len(patchedObjects) > 0
}
