package rules_test

import (
	"strings"
	"testing"
)

func TestDiffReportsLogicalIDChanges(t *testing.T) {
	d := loadDeployedTemplate(t)
	named := d.replace("Path: /workers/", "RoleName: worker\n      Path: /workers/")
	runDiffCases(t, map[string]diffCase{
		"the CRD chart": {d, d.renameResource("Definitions"),
			listFindings("error deleted-while-declared: release crds; uninstalls; pools batch and web are terminated; two deployments")},
		"the chart":       {d, d.renameResource("Main"), listFindings("error deleted-while-declared: OtherMain; uninstalls; controller stops")},
		"an adopted pool": {d, d.renameResource("Web"), listFindings("error deleted-while-declared: pool web is drained; Overwrite")},
		"another pool":    {d, d.renameResource("Batch"), listFindings("error already-exists: pool batch; AlreadyExists; two deployments")},
		"a class":         {d, d.renameResource("General"), listFindings("error already-exists: class general")},
		"an entry":        {d, d.renameResource("Door"), listFindings("error already-exists: access entry; OtherDoor; import")},
		"an association":  {d, d.renameResource("Association"), listFindings("error already-exists: kube-system/karpenter; another name")},
		"the agent":       {d, d.renameResource("Agent"), listFindings("error already-exists: eks-pod-identity-agent")},
		"the cluster":     {d, d.renameResource("Eks"), listFindings("error already-exists: Cluster shop")},
		"a named role":    {named, named.renameResource("Worker"), listFindings("error already-exists: Role worker")},
		"a named policy":  {d, d.renameResource("Grants"), listFindings("error already-exists: policy grants")},
		"a named role gets a path": {named, named.replace("/workers/", "/others/"),
			listFindings("error already-exists: Role worker; change of Path; another name", "error already-exists: entry", "warning permission-gap")},
		"Retain is only in the new template": {d, d.retainResources("Main").renameResource("Main"),
			listFindings("error deleted-while-declared: Retain in the new template alone does not help")},
		"a retained entry still collides": {d.retainResources("Door"), d.renameResource("Door"), listFindings("error already-exists: access entry")},
		"a retained pool is not adopted": {d.retainResources("Batch"), d.retainResources("Batch").renameResource("Batch"),
			listFindings("error already-exists: so adopt it; Overwrite")},
		"a rollback deletes what is adopted": {d.retainResources("Definitions"), d.renameResource("Definitions"),
			listFindings("error rollback-deletes: rollback uninstalls; pools batch and web")},
		"RetainExceptOnCreate does not stop a rollback": {
			d.addAttribute("DeletionPolicy: RetainExceptOnCreate", "Web"), d.addAttribute("DeletionPolicy: RetainExceptOnCreate", "Web").renameResource("Web"),
			listFindings("error rollback-deletes: pool web")},
		"UpdateReplacePolicy does not keep what is removed": {d.addAttribute("UpdateReplacePolicy: Retain", "Web"), d.renameResource("Web"),
			listFindings("error deleted-while-declared: pool web")},
		"one of two resources that declare a pool is removed": {d.appendYAML(d.renameResource("Web").getResource("OtherWeb")), d,
			listFindings("error deleted-while-declared: OtherWeb is removed")},
		"a condition switches between two resources": {
			d.appendYAML(d.renameResource("Web").getResource("OtherWeb")).addAttribute("Condition: Off1",
				"OtherWeb").appendYAML("Conditions: {Off1: !Equals [a, b]}\n"),
			d.appendYAML(d.renameResource("Web").getResource("OtherWeb")).addAttribute("Condition: Off1", "Web").appendYAML("Conditions: {Off1: !Equals [a, b]}\n"),
			listFindings("error deleted-while-declared: pool web")},
		"a pool that may be live": {d.removeResources("Web"), d, listFindings("info rollback-deletes: already has node pool web")},
	})
}

// Applies the two deployments that the fixes recommend.
func TestDiffAcceptsRecommendedMigration(t *testing.T) {
	ids := []string{"Definitions", "Main", "General", "Web", "Batch"}
	start := loadDeployedTemplate(t).replace("      Overwrite: true\n", "")
	retained, end := start.retainResources(ids...), start
	adopting := retained.replace("      Manifest:", "      Overwrite: true\n      Manifest:")
	for _, id := range ids {
		adopting, end = adopting.renameResource(id), end.renameResource(id)
	}
	runDiffCases(t, map[string]diffCase{"1": {start, retained, nil}, "2": {retained, adopting, nil}, "3": {adopting, end, nil}})
}

const settings = `  Settings:
    Type: Custom::AWSCDK-EKS-KubernetesResource
    Properties:
      ClusterName: !Ref Eks
      Overwrite: true
      PruneLabel: prune-1
      Manifest: '[{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "one", "labels": {"prune-1": ""}}}]'
`

func TestDiffReportsRemovals(t *testing.T) {
	d := loadDeployedTemplate(t)
	literal := d.replace("{Roles: [!Ref Worker]}", "{InstanceProfileName: workers, Roles: [!Ref Worker]}", "${Profile}", "workers")
	moved := strings.NewReplacer("Settings", "Moved", "prune-1", "prune-2").Replace(settings)
	runDiffCases(t, map[string]diffCase{
		"a pool":          {d, d.removeResources("Web"), listFindings("warning removed: Every node of pool web")},
		"a retained pool": {d.retainResources("Web"), d.removeResources("Web"), listFindings("info left-behind: pool web stays")},
		"a class with its pools": {d, d.removeResources("General", "Web", "Batch"),
			listFindings("warning removed: pool web; pool batch; class general")},
		"a class in use": {d, d.removeResources("General"), listFindings("error deleted-while-used: node pool batch and node pool web")},
		"a class of a retained pool": {d.retainResources("Web"), d.removeResources("General", "Web", "Batch"),
			listFindings("error deleted-while-used: needed by node pool web.", "warning removed: pool batch")},
		"the CRDs under the pools": {d, d.removeResources("Definitions"), listFindings("error deleted-while-used: uninstalls; node pool web")},
		"retained CRDs":            {d.retainResources("Definitions"), d.removeResources("Definitions"), listFindings("info left-behind: crds")},
		"the controller":           {d, d.removeResources("Main"), listFindings("warning removed: pools batch and web")},
		"a profile that a class names": {literal, literal.removeResources("Profile"),
			listFindings("error deleted-while-used: profile workers; node class general")},
		"the association": {d, d.removeResources("Association"),
			listFindings("error deleted-while-used: association; the controller")},
		"a pool is renamed in its manifest": {d, d.replace(`"name": "web"`, `"name": "site"`),
			listFindings("warning left-behind: kubectl delete nodepool web")},
		"an object is pruned after it has moved": {d.appendYAML(settings), d.appendYAML(strings.Replace(settings, `"one"`, `"two"`, 1) + moved),
			listFindings("error deleted-while-declared: ConfigMap one; prunes")},
		"an object unrelated to Karpenter": {d.appendYAML(settings), d, nil},
		"an unrelated object is kept":      {d.appendYAML(settings), d.appendYAML(moved), listFindings("error deleted-while-declared: ConfigMap one")},
	})
}

func TestDiffReportsReleaseChanges(t *testing.T) {
	d := loadDeployedTemplate(t)
	otherName := d.replace("Release: karpenter", "Release: scaler", `"serviceAccount": {}`, `"serviceAccount": {"name": "karpenter"}`)
	ownAccount := d.replace("Release: karpenter", "Release: scaler", "ServiceAccount: karpenter", "ServiceAccount: scaler-karpenter")
	tagged := []string{`"settings":`, `"controller": {"image": {"tag": "1.14.1"}}, "settings":`}
	runDiffCases(t, map[string]diffCase{
		"the name, with an image tag": {d.replace(tagged...), otherName.replace(tagged...).renameResource("Main"),
			listFindings("error release-renamed: invalid ownership metadata")},
		"the CRDs' name": {d, d.replace("Release: crds", "Release: kinds"),
			listFindings("error release-renamed: kinds; invalid ownership metadata")},
		"the CRDs' name after a possible transfer": {
			d.retainResources("Definitions"), d.retainResources("Definitions").replace("Release: crds", "Release: kinds"),
			listFindings("warning release-renamed: steps 2 and 3")},
		"the CRDs' name and id": {d, d.replace("Release: crds", "Release: kinds").renameResource("Definitions"),
			listFindings("error release-renamed: invalid ownership metadata")},
		"the namespace": {d, d.replace("kube-system # of", "scaling # of", "Namespace: kube-system, Service",
			"Namespace: scaling, Service"),
			listFindings("error release-renamed: namespace scaling; invalid ownership metadata")},
		"the name, with the same service account":            {d, otherName, listFindings("error release-renamed: invalid ownership metadata")},
		"the name, with nothing in common":                   {d, ownAccount, listFindings("error release-renamed: two controllers")},
		"the name and the logical id, with no shared object": {d, ownAccount.renameResource("Main"), nil},
		"a CRD chart is added": {d.removeResources("Definitions"), d,
			listFindings("warning already-exists: meta.helm.sh/release-name=crds; Retain")},
		"the provider": {d, d.replace("function:kubectl", "function:other"), listFindings("error update-refused: ServiceToken")},
	})
}

func TestDiffReportsClusterChanges(t *testing.T) {
	d := loadDeployedTemplate(t)
	unnamed := d.replace("      Name: shop\n", "", `"clusterName": "shop"`, `"clusterName": "${Eks}"`)
	const version = `Version: "1.33"`
	encrypted := unnamed.replace(version, version+"\n      EncryptionConfig: [{Provider: {KeyArn: 'arn:aws:kms:eu-west-1:111122223333:key/1'}}]")
	custom := func(config string) template {
		return unnamed.replace("AWS::EKS::Cluster", "Custom::AWSCDK-EKS-Cluster", version, "Config: "+config)
	}
	runDiffCases(t, map[string]diffCase{
		"another name": {d, d.replace("shop", "mall"), listFindings("error cluster-replaced: change of Name; pools batch and web")},
		"another id":   {unnamed, unnamed.renameResource("Eks"), listFindings("error cluster-replaced: Eks is removed")},
		"another role": {unnamed, unnamed.replace(`Version: "1.33"`, "RoleArn: arn:aws:iam::111122223333:role/other"),
			listFindings("error cluster-replaced: RoleArn")},
		"encrypted secrets":            {unnamed, encrypted, listFindings("error cluster-replaced: EncryptionConfig")},
		"another key for the secrets":  {encrypted, encrypted.replace("key/1", "key/2"), listFindings("error cluster-replaced: EncryptionConfig")},
		"the same key":                 {encrypted, encrypted.replace(version, version+"\n      DeletionProtection: true"), nil},
		"CDK's default is written out": {custom("{}"), custom("{bootstrapSelfManagedAddons: true}"), nil},
		"CDK's default is changed": {custom("{}"), custom("{bootstrapSelfManagedAddons: false}"),
			listFindings("error cluster-replaced: bootstrapSelfManagedAddons")},
		"all is removed": {d, template("Resources:\n"+settings).replace("!Ref Eks", "mall"),
			listFindings("error removed: cluster shop; pools batch and web")},
	})
}

const (
	group = `  Group:
    Type: AWS::EKS::Nodegroup
    Properties: {ClusterName: !Ref Eks, NodeRole: !GetAtt Worker.Arn}
`
	awsAuth = `  Auth:
    Type: Custom::AWSCDK-EKS-KubernetesResource
    Properties:
      ClusterName: !Ref Eks
      Overwrite: true
      Manifest: !Sub |
        - apiVersion: v1
          kind: ConfigMap
          metadata: {name: aws-auth, namespace: kube-system}
          data:
            mapRoles: |
              - rolearn: arn:aws:iam::${AWS::AccountId}:role/${Worker}
                username: "system:node:{{EC2PrivateDNSName}}"
                groups: [system:bootstrappers, system:nodes]
`
)

func TestDiffReportsLostAccess(t *testing.T) {
	d := loadDeployedTemplate(t)
	mapped := d.removeResources("Door").appendYAML(awsAuth)
	const refused = "error node-cluster-access"
	runDiffCases(t, map[string]diffCase{
		"the entry is removed": {d, d.removeResources("Door"), listFindings("error access-lost: node class general; locked out")},
		"a node group replaces the entry": {d, d.removeResources("Door").appendYAML(group),
			listFindings("error access-lost: node class general and node group Group; ClusterAccessOwnEntry")},
		"the entry of a node group's role is removed": {d.appendYAML(group), d.removeResources("Door").appendYAML(group),
			listFindings("error access-lost: node group Group")},
		"a retained entry is removed":                {d.retainResources("Door"), d.removeResources("Door").appendYAML(group), nil},
		"a node group is added for the entry's role": {d, d.appendYAML(group), nil},
		"an entry is added for a node group's role": {d.removeResources("Door").appendYAML(group), d.appendYAML(group),
			listFindings("error already-exists: EKS made it for Group")},
		"an entry replaces a node group": {d.removeResources("Door").appendYAML(group), d, listFindings("error already-exists: ClusterAccessNone; does not show", "warning compute-lost: Group")},
		"the entry's type": {d, d.replace("EC2_LINUX", "EC2_WINDOWS"),
			listFindings("error already-exists: access entry; change of Type; new role", refused)},
		"the association's role is updated in place": {d, d.replace("RoleArn: !GetAtt Operator.Arn}",
			"RoleArn: !GetAtt Operator.Arn, Tags: []}"), nil},
		"the mapping is removed":   {mapped, mapped.replace("${Worker}", "other"), listFindings("error access-lost: mapping")},
		"aws-auth gets another id": {mapped, mapped.renameResource("Auth"), listFindings("error deleted-while-declared: aws-auth; locked out")},
		"aws-auth is no longer read": {mapped, mapped.replace("API_AND_CONFIG_MAP", "API"),
			listFindings("error access-lost: mode API ignores")},
		"from a mapping to an entry": {mapped, d.replace("API_AND_CONFIG_MAP", "API"), nil},
		"from an entry to a mapping": {d, mapped, nil},
		"the role is replaced": {d, d.replace("/workers/", "/others/"),
			listFindings("error access-lost: running nodes of pools batch and web; two deployments", "warning permission-gap: iam:PassRole")},
		"the role gets another id": {d, d.renameResource("Worker"),
			listFindings("error access-lost: pools batch and web", "warning permission-gap: iam:PassRole")},
	})
}
