package permissions

import (
	"maps"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// ParseClusterTagKey returns the cluster name in a condition key on the tag kubernetes.io/cluster/NAME.
func ParseClusterTagKey(key string) (string, bool) {
	_, name, ok := strings.Cut(key, "Tag/"+launch.ClusterTagPrefix)
	return name, ok
}

// Scenario has the inputs that determine the controller's requests for one node class. Resources are ARNs.
type Scenario struct {
	ClusterEnvironment
	Version karpenter.Version

	IsolatedVPC, DisableDryRun, RoleMode bool
	// AutoMode is true for the controller of EKS Auto Mode, which has no version.
	AutoMode bool

	// PricingRegion is the Helm value settings.pricingEndpointRegion, or "".
	PricingRegion string

	Class, Pool string
	// Tags are the node class's spec.tags. If TagsUnknown is true, it may have additional tags.
	Tags        map[string]string
	TagsUnknown bool
	// ID is used for every resource ID that AWS or the controller assigns.
	ID string

	// Spec is the node class's spec, and Requirements are the NodePool's. Each is nil if it is unknown.
	Spec         launch.NodeClassSpec
	Requirements launch.Requirements
	// SubnetVPCs and SecurityGroupVPCs map the display name of each known subnet and security group of the node class to its VPC ID.
	SubnetVPCs, SecurityGroupVPCs map[string]string
	// LaunchVPC and AMIOwners, as in [Settings], are assumed if the actual VPC or owner is unknown.
	LaunchVPC string
	AMIOwners []string

	// PreviousProfile is the earlier spec.instanceProfile of a node class that now has spec.role.
	PreviousProfile string

	Queue, QueueKey                   string
	NodeRoles, EBSKeys, AMIParameters []string
}

// Request is an AWS request that IAM must allow for the controller.
type Request struct {
	iam.Request
	Effect
	Purpose Purpose
	// Call is the ID of the call that produced the request.
	Call CallID
	// DryRun is set for a request with which the controller validates a node class.
	DryRun bool
	// UncertainKeys lists the keys whose values are likely, but not certain.
	UncertainKeys []string
	// IsAlternative is true for alternative requests: the controller sends at least one of them for each action and resource, but possibly
	// only one.
	IsAlternative bool
	// ClassPart describes the part of the node class that the request is for, such as a volume. It may be "".
	ClassPart string
}

// otherAccount is a symbolic account ID that no policy contains.
var otherAccount = symbolic.NewGenerated("another-account", "")

// Requests returns the scenario's requests, for every purpose.
func (s Scenario) Requests() []Request {
	replacer := s.newReplacer()
	foreignAccount := "000000000000"
	if symbolic.ContainsSymbol(s.ID) {
		foreignAccount = otherAccount
	}
	expand := func(pattern string) string {
		return replacer.Replace(strings.ReplaceAll(strings.ReplaceAll(pattern, "{id}", s.ID), "{otherAccount}", foreignAccount))
	}
	profile := rootProfileARN
	if s.Version.Minor >= 7 {
		profile = pathProfileARN
	}
	listValues := map[string][]string{
		"{queue}": {s.Queue}, "{queueKey}": {s.QueueKey}, "{nodeRoles}": s.NodeRoles,
		"{ebsKeys}": s.EBSKeys, "{amiParameters}": s.AMIParameters, "{profile}": {expand(profile)}, "{formerProfile}": {s.PreviousProfile},
	}
	table := calls
	if s.AutoMode {
		table = autoModeCalls()
	}
	var requests []Request
	for _, c := range table {
		if c.since > s.Version.Minor || c.before != 0 && c.before <= s.Version.Minor || c.unless != nil && c.unless(s) {
			continue
		}
		var resources []string
		for _, pattern := range c.resources {
			if arns, ok := listValues[pattern]; ok {
				resources = append(resources, arns...)
			} else {
				resources = append(resources, expand(pattern))
			}
		}
		resources = slices.DeleteFunc(resources, func(arn string) bool { return arn == "" })
		if !c.tags.isMock() {
			requests = append(requests, s.buildRequests(c, resources, false, expand)...)
		}
		if !s.AutoMode && s.includesInDryRun(c) {
			requests = append(requests, s.buildRequests(c, resources, true, expand)...)
		}
	}
	return requests
}

// buildRequests returns the requests of c, for a launch or for its dry run.
func (s Scenario) buildRequests(c call, resources []string, dryRun bool, expand func(string) string) []Request {
	pool := s.Pool
	if dryRun {
		pool = ""
	}
	var requests []Request
	for _, action := range c.actions {
		common := s.buildContext(c.tags, pool)
		for key, value := range c.context {
			common.Values[key] = []string{expand(value)}
		}
		s.addCallerKeys(common, action, dryRun)
		for _, resource := range resources {
			resourceType := ParseResourceType(resource)
			variants := s.listVariants(resourceType)
			if dryRun {
				variants = s.listDryRunVariants(c, action, resourceType)
			}
			var unique []Request
			for _, v := range variants {
				r := Request{
					Request: iam.Request{Action: action, Resource: resource, Context: common},
					Effect:  c.effect, Purpose: c.purpose, Call: c.id, DryRun: dryRun,
				}
				s.applyVariant(&r, c, resourceType, v)
				// Variants that differ only in keys which the action does not support produce one request.
				if !slices.ContainsFunc(unique, r.equalTo) {
					unique = append(unique, r)
				}
			}
			requests = append(requests, unique...)
		}
	}
	return requests
}

func (r Request) equalTo(other Request) bool {
	return r.Resource == other.Resource && r.IsAlternative == other.IsAlternative && slices.Equal(r.UncertainKeys, other.UncertainKeys) &&
		maps.EqualFunc(r.Context.Values, other.Context.Values, slices.Equal)
}

// applyVariant adds to r the keys of v that its action supports, and sets r.Context.Absent.
func (s Scenario) applyVariant(r *Request, c call, resourceType string, v variant) {
	action, supportedKeys := r.Action, findEC2Keys(r.Action, resourceType)
	dryRun := r.DryRun
	withoutTemplate := dryRun && s.Version.ValidatesWithMocks()
	if len(supportedKeys) > 0 {
		r.Context.Values = maps.Clone(r.Context.Values)
		r.ClassPart, r.IsAlternative = v.classPart, v.isAlternative
	}
	for key, value := range v.keys {
		if slices.Contains(supportedKeys, strings.ToLower(key)) {
			r.Context.Values[key] = []string{value}
		}
	}
	for _, key := range v.assumedKeys {
		if r.Context.Values[key] != nil {
			r.UncertainKeys = append(r.UncertainKeys, key)
		}
	}
	if slices.Contains(supportedKeys, "ec2:launchtemplate") && !withoutTemplate {
		r.Context.Values["ec2:LaunchTemplate"] = []string{s.ExpandPattern(ec2ARNPrefix) + "launch-template/lt-" + s.ID}
	}
	if v.id != "" {
		r.Resource = r.Resource[:strings.LastIndexByte(r.Resource, '/')+1] + v.id
	}
	if v.purpose != Always && r.Purpose == Always && r.Context.Values[MarketKey] != nil {
		r.Purpose = v.purpose
	}
	isTagAbsent := r.Context.IsAbsent
	r.Context.IsAbsent = func(key string) bool {
		switch {
		case isTagKey(key) || IsCallSpecificKey(key):
			return isTagAbsent(key)
		case key == "ec2:launchtemplate":
			return withoutTemplate || lacksKey(action, resourceType, key)
		case key == "ec2:vpc" && c.tags == mockSubnet:
			return true
		case strings.HasPrefix(key, "aws:calledvia"):
			return !mayBeSentByService(action, dryRun)
		}
		return lacksKey(action, resourceType, key)
	}
}

func isTagKey(key string) bool {
	prefix, _, _ := strings.Cut(key, "/")
	return prefix == "aws:requesttag" || prefix == "aws:resourcetag" || prefix == "ec2:resourcetag"
}

// mayBeSentByService reports whether an AWS service may send action on behalf of the controller.
func mayBeSentByService(action string, dryRun bool) bool {
	switch action {
	case "ec2:RunInstances", "ec2:CreateTags": // EC2 Fleet sends these (karpenter-provider-aws issue 8190).
		return !dryRun
	case "iam:PassRole", "iam:CreateServiceLinkedRole":
		return true
	}
	return strings.HasPrefix(action, "kms:")
}

// addCallerKeys adds the condition keys for the target region and the calling service.
func (s Scenario) addCallerKeys(context iam.Context, action string, dryRun bool) {
	if region := s.findRequestedRegion(action); region != "" {
		context.Values["aws:RequestedRegion"] = []string{region}
	}
	if strings.HasPrefix(action, "ec2:") {
		context.Values["ec2:Region"] = []string{s.Region}
	}
	if strings.HasPrefix(action, "kms:") {
		context.Values["aws:ViaAWSService"] = []string{"true"}
	} else if !mayBeSentByService(action, dryRun) {
		context.Values["aws:ViaAWSService"] = []string{"false"}
	}
}

// iamRegions maps each partition to the region of its global IAM endpoint.
var iamRegions = map[string]string{"aws": "us-east-1", "aws-cn": "cn-north-1", "aws-us-gov": "us-gov-west-1"}

// findRequestedRegion returns the region of the endpoint that serves action, or "" if it is unknown.
func (s Scenario) findRequestedRegion(action string) string {
	switch service, _, _ := strings.Cut(action, ":"); {
	case service == "iam" && mayBeSentByService(action, false):
		return ""
	case service == "iam":
		return iamRegions[s.Partition]
	case service != "pricing":
		return s.Region
	case s.PricingRegion != "" && s.Version.Minor >= 16:
		return s.PricingRegion
	case symbolic.ContainsSymbol(s.Region):
		return ""
	case strings.HasPrefix(s.Region, "ap-"):
		return "ap-south-1"
	case strings.HasPrefix(s.Region, "cn-"):
		return "cn-northwest-1"
	case strings.HasPrefix(s.Region, "eu-"):
		return "eu-central-1"
	}
	return "us-east-1"
}

func (s Scenario) buildContext(mode tagMode, pool string) iam.Context {
	classKey, poolKey := launch.ClassTag, launch.PoolTag
	if s.AutoMode {
		classKey, poolKey = launch.AutoModeClassTag, launch.AutoModePoolTag
	}
	tags := map[string]string{launch.ClusterTagPrefix + s.Cluster: "owned", launch.ClusterNameTag: s.Cluster, classKey: s.Class}
	maps.Copy(tags, s.Tags)
	if mode.isProfile() {
		tags["topology.kubernetes.io/region"] = s.Region
	} else {
		tags[poolKey] = pool
	}
	var requestTags, resourceTags map[string]string
	switch mode {
	case unknownTags, mockSubnet, absentProfile:
	case newTemplate, newNode, mockTemplate, newProfile:
		requestTags = tags
		if mode == newTemplate && s.Version.Minor == 0 && !s.AutoMode {
			tags["karpenter.k8s.aws/cluster"] = s.Cluster
		}
	case existingNode, existingProfile:
		resourceTags = tags
	case profileBeingTagged:
		requestTags, resourceTags = tags, tags
	case registrationTags:
		requestTags, resourceTags = map[string]string{"Name": s.ID, launch.ClaimTag: s.ID}, tags
	case backfillTags:
		requestTags, resourceTags = map[string]string{launch.ClusterNameTag: s.Cluster}, tags
		delete(tags, launch.ClusterNameTag)
	}
	values := map[string][]string{}
	for key, value := range resourceTags {
		values["aws:ResourceTag/"+key] = []string{value}
		if !mode.isProfile() {
			values["ec2:ResourceTag/"+key] = []string{value}
		}
	}
	for _, key := range document.SortedKeys(requestTags) {
		values["aws:RequestTag/"+key] = []string{requestTags[key]}
		values["aws:TagKeys"] = append(values["aws:TagKeys"], key)
	}
	hasUnknownTags := s.TagsUnknown && requestTags[classKey] != ""
	if hasUnknownTags {
		values["aws:TagKeys"] = append(values["aws:TagKeys"], symbolic.NewOpaque("spec.tags", ""))
	}
	return iam.Context{Values: values, IsAbsent: func(key string) bool {
		switch prefix, tag, _ := strings.Cut(key, "/"); prefix {
		case "aws:requesttag":
			return !hasUnknownTags || isKarpenterTag(tag)
		case "aws:resourcetag", "ec2:resourcetag":
			return mode != unknownTags && (resourceTags == nil || !s.TagsUnknown || isKarpenterTag(tag))
		}
		return IsCallSpecificKey(key)
	}}
}

// IsCallSpecificKey reports whether a request has the lowercase condition key only if its entry in the call table specifies it.
func IsCallSpecificKey(key string) bool {
	return slices.Contains([]string{
		"aws:tagkeys", "ec2:createaction", "iam:passedtoservice", "iam:awsservicename", "kms:viaservice",
	}, key)
}

// isKarpenterTag reports whether tag is in a namespace that is reserved for Karpenter or Auto Mode.
func isKarpenterTag(tag string) bool {
	return launch.IsReservedTag(tag) || strings.HasPrefix(tag, "eks:kubernetes-node-") || strings.HasPrefix(tag, "karpenter.") && tag != "karpenter.sh/discovery"
}
