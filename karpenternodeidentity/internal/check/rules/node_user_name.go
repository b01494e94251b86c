package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

var nodeUserName = installationRule{
	ID: "node-user-name", Severity: report.Error,
	Summary: "A node's Kubernetes user name does not match its node name.",
	Description: "In aws-auth a node's user name is `system:node:{{EC2PrivateDNSName}}`. `system:node:{{SessionName}}`, like an " +
		"access entry of type `EC2`, is correct only for nodes that are named by instance ID, as with nodeadm's " +
		"`InstanceIdNodeName`. It is a warning when the node class is not in the input, or its AMI or user data may set the name.",
	Run: checkNodeUserNames,
}

const wrongUserNameSymptom = `Nodes never join, and the kubelet logs that it "is not allowed to modify node" or "cannot get resource".`

func checkNodeUserNames(pass *report.Pass, in *installation) {
	if in.AutoMode {
		return
	}
	for _, node := range in.Nodes {
		access := in.groupClusterAccess(node)
		if entries := slices.Concat(access.entries, access.managed); len(entries) > 0 { // An access entry takes precedence over a mapping.
			checkEntryUserNames(pass, node, entries)
			continue
		}
		for _, mapping := range access.mappings {
			if mapping.Username != "" && !symbolic.ContainsSymbol(mapping.Username) && !hasRolePath(mapping) {
				checkMappingUserName(pass, node, mapping)
			}
		}
	}
}

func checkMappingUserName(pass *report.Pass, node *discovery.Node, mapping *model.ClusterAccess) {
	// isCertain has an element for each user name that the role's nodes require.
	isCertain := map[string]bool{}
	if len(node.Classes) == 0 {
		isCertain[permissions.NodeUsername] = false
	}
	for _, class := range node.Classes {
		if usesInstanceIDNodeName(class) {
			isCertain[permissions.InstanceIDUsername] = true
			continue
		}
		usesDefaultName := len(class.Spec.Aliases()) > 0 && class.Field("userData") == ""
		isCertain[permissions.NodeUsername] = isCertain[permissions.NodeUsername] || usesDefaultName
	}
	for _, expected := range document.SortedKeys(isCertain) {
		if strings.TrimSpace(mapping.Username) == expected {
			continue
		}
		pass.Report(report.Finding{
			Severity: chooseSeverity(isCertain[expected]), Source: node.Source, Related: mapping.Source,
			Subject: newRoleSubject(node.Role, expected), Resources: listRoleIDs(node), Variant: mapping.Username,
			Message: fmt.Sprintf("The aws-auth ConfigMap maps %s to the user name %s, but its nodes need %s.", node, mapping.Username, expected),
			Symptom: wrongUserNameSymptom,
			Fix: fmt.Sprintf("Set the mapping's username to %s. {{SessionName}} is correct only with nodeadm's InstanceIdNodeName, "+
				"and nodes with and without that setting need separate roles.", expected),
		})
	}
}

func checkEntryUserNames(pass *report.Pass, node *discovery.Node, entries []*model.ClusterAccess) {
	class := model.First(model.Filter(node.Classes, usesInstanceIDNodeName))
	entry := model.First(model.Filter(entries, func(a *model.ClusterAccess) bool { return a.Type == permissions.SelectAccessEntryType(launch.Linux) }))
	if class == nil || entry == nil {
		return
	}
	pass.Report(report.Finding{
		Severity: report.Warning, Source: class.Source, Related: entry.Source, Subject: newObjectSubject(class.Object, ""), Resources: listRoleIDs(node),
		Message: fmt.Sprintf("Node class %s names nodes by instance ID, but the access entry of %s is of type %s, "+
			"which authenticates them by private DNS name.", class.Name, node.Role, entry.Type),
		Symptom: wrongUserNameSymptom,
		Fix:     fmt.Sprintf("Use a separate role for these nodes, with %s of type EC2.", class.Terms().AccessEntry),
	})
}
