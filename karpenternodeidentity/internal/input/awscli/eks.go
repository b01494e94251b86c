package awscli

import (
	"cmp"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/format"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// EKS is the output of the `aws eks` describe and list commands. One file may contain several outputs.
var EKS = format.Format{
	Name:            "`aws eks` output",
	Matches:         func(d format.Document) (bool, error) { return findEKSOutputKey(d.Body) != "", nil },
	Read:            readEKS,
	IsCommandOutput: true,
}

// describeReaders maps the top-level key of each describe command's output to its reader.
var describeReaders = map[string]func(*model.Builder, any, model.Source){
	"cluster":        readCluster,
	"accessEntry":    readAccessEntry,
	"association":    readAssociation,
	"nodegroup":      readNodegroup,
	"fargateProfile": readFargateProfile,
	"addon":          readAddon,
}

// listReaders maps the top-level key of each list command's output to its reader. These outputs have no cluster name.
var listReaders = map[string]func(b *model.Builder, items []string, cluster string, source model.Source){
	"accessEntries": readAccessEntryList,
	"addons":        readAddonList,
}

func findEKSOutputKey(body any) string {
	object := document.GetObject(body)
	for key, value := range object {
		_, isList := value.([]any)
		isDescription := document.GetString(value, "clusterName") != "" || strings.Contains(document.GetString(value, "arn"), ":eks:")
		isListOfNames := isList && len(object) <= 2 && len(document.GetStrings(value)) == len(document.GetList(value))
		if describeReaders[key] != nil && isDescription && len(object) <= 2 || listReaders[key] != nil && isListOfNames {
			return key
		}
	}
	return ""
}

func readEKS(b *model.Builder, documents []format.Document) {
	for _, d := range documents {
		if key := findEKSOutputKey(d.Body); describeReaders[key] != nil {
			d.Live = true
			describeReaders[key](b, document.Get(d.Body, key), d.Child(key))
		}
	}
	// A list belongs to the last cluster that its file describes before it.
	clusterByFile := map[string]string{}
	for _, d := range documents {
		key := findEKSOutputKey(d.Body)
		if key == "cluster" {
			clusterByFile[d.File] = document.GetString(d.Body, key, "name")
		}
		if listReaders[key] == nil {
			continue
		}
		d.Live = true
		listReaders[key](b, document.GetStrings(d.Body, key), clusterByFile[d.File], d.Child(key))
		if document.GetString(d.Body, "nextToken") == "" && document.GetString(d.Body, "NextToken") == "" {
			b.Inventories = append(b.Inventories, &model.Inventory{Source: d.Source, Cluster: clusterByFile[d.File], Kind: listingKinds[key]})
		}
	}
}

var listingKinds = map[string]model.InventoryKind{"accessEntries": model.AccessEntryInventory, "addons": model.AddonInventory}

// applyARNEnvironment returns source with the region and account of arn.
func applyARNEnvironment(source model.Source, arn string) model.Source {
	if parsed, ok := iam.ParseARN(arn); ok && parsed.Region != "" {
		source.Env = partition.Overrides{}.ResolveEnv(parsed.Region, parsed.Account)
	}
	return source
}

func readCluster(b *model.Builder, cluster any, source model.Source) {
	name := document.GetString(cluster, "name")
	source = applyARNEnvironment(source, document.GetString(cluster, "arn")).WithDisplayName("cluster " + name)
	b.AddCluster(&model.Cluster{
		Source: source, Name: name, Version: document.GetString(cluster, "version"),
		Issuer:             strings.TrimPrefix(document.GetString(cluster, "identity", "oidc", "issuer"), "https://"),
		AuthenticationMode: document.GetString(cluster, "accessConfig", "authenticationMode"),
		IPv6:               strings.EqualFold(document.GetString(cluster, "kubernetesNetworkConfig", "ipFamily"), "ipv6"),
		AutoMode:           document.GetBool(cluster, "computeConfig", "enabled"),
		BuiltInPools:       document.GetStrings(cluster, "computeConfig", "nodePools"),
	}, document.GetString(cluster, "roleArn"), document.GetString(cluster, "computeConfig", "nodeRoleArn"))
}

func readAccessEntry(b *model.Builder, entry any, source model.Source) {
	role := document.GetString(entry, "principalArn")
	b.ClusterAccesses = append(b.ClusterAccesses, &model.ClusterAccess{
		Source:  applyARNEnvironment(source, document.GetString(entry, "accessEntryArn")).WithDisplayName("access entry of " + iam.BaseName(role)),
		Cluster: document.GetString(entry, "clusterName"), RoleARN: role,
		Method: model.ViaAccessEntry, Type: cmp.Or(document.GetString(entry, "type"), "STANDARD"),
	})
}

// readAccessEntryList adds access entries of unknown type. The input may also contain their describe-access-entry output.
func readAccessEntryList(b *model.Builder, roles []string, cluster string, source model.Source) {
	for _, role := range roles {
		b.ClusterAccesses = append(b.ClusterAccesses, &model.ClusterAccess{
			Source: source.WithDisplayName("access entry of " + iam.BaseName(role)), Cluster: cluster, RoleARN: role,
			Method: model.ViaAccessEntry, Type: symbolic.NewSegment("type", role),
		})
	}
}

func readAssociation(b *model.Builder, association any, source model.Source) {
	binding := &model.ServiceAccountBinding{
		Cluster: document.GetString(association, "clusterName"), Namespace: document.GetString(association, "namespace"),
		ServiceAccount: document.GetString(association, "serviceAccount"),
		PodIdentity:    true, NoSessionTags: document.GetBool(association, "disableSessionTags"),
	}
	binding.Source = applyARNEnvironment(source, document.GetString(association, "associationArn")).WithDisplayName("association of " + binding.String())
	if document.GetString(association, "targetRoleArn") == "" { // With a target role, the pods assume that role, and roleArn is only used for role chaining.
		binding.Role = b.FindOrImportRole("", document.GetString(association, "roleArn"), binding.Source)
	}
	b.Bindings = append(b.Bindings, binding)
}

func readNodegroup(b *model.Builder, group any, source model.Source) {
	b.ClusterAccesses = append(b.ClusterAccesses, &model.ClusterAccess{
		Source:  applyARNEnvironment(source, document.GetString(group, "nodegroupArn")).WithDisplayName("node group " + document.GetString(group, "nodegroupName")),
		Cluster: document.GetString(group, "clusterName"), RoleARN: document.GetString(group, "nodeRole"),
		Method: model.ViaEKS, Type: model.GetNodeGroupEntryType(document.GetString(group, "amiType")),
	})
	b.NodeGroups = append(b.NodeGroups, &model.NodeGroup{
		Source: b.ClusterAccesses[len(b.ClusterAccesses)-1].Source, Cluster: document.GetString(group, "clusterName"),
		Size: document.GetString(group, "scalingConfig", "desiredSize"), Windows: model.IsWindows(document.GetString(group, "amiType")),
		Taints: model.ParseTaints(document.Get(group, "taints")),
	})
}

func readFargateProfile(b *model.Builder, profile any, source model.Source) {
	b.FargateProfiles = append(b.FargateProfiles, &model.FargateProfile{
		Source:  applyARNEnvironment(source, document.GetString(profile, "fargateProfileArn")).WithDisplayName(document.GetString(profile, "fargateProfileName")),
		Cluster: document.GetString(profile, "clusterName"), Selectors: document.Get(profile, "selectors"),
	})
}

func readAddon(b *model.Builder, addon any, source model.Source) {
	hasRole := document.GetString(addon, "serviceAccountRoleArn") != "" || len(document.GetList(addon, "podIdentityAssociations")) > 0
	cluster, name := document.GetString(addon, "clusterName"), document.GetString(addon, "addonName")
	b.AddAddon(&model.Addon{Source: source, Cluster: cluster, Name: name}, hasRole)
}

func readAddonList(b *model.Builder, names []string, cluster string, source model.Source) {
	for _, name := range names {
		b.AddAddon(&model.Addon{Source: source, Cluster: cluster, Name: name, MayHaveRole: true}, false)
	}
}
