package e2e

import (
	"fmt"
	"html"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

type launchTemplate struct {
	id, name, profile, image string
	groups, keys             []string
	tags                     tags
	form                     url.Values
	tagsFor                  map[string]tags // By type of resource that a launch creates.
}

type instance struct {
	id, image, subnet, role string
	kind, zone, profileARN  string
	groups                  []string
	spot, terminated        bool
	// isManaged marks an instance of EKS Auto Mode.
	isManaged bool
	tags      tags
}

// values returns the values of the fields whose names have a prefix and a suffix.
func values(form url.Values, prefix, suffix string) (found []string) {
	for _, name := range slices.Sorted(maps.Keys(form)) {
		if strings.HasPrefix(name, prefix) && strings.HasSuffix(name, suffix) {
			found = append(found, form.Get(name))
		}
	}
	return found
}

func parseTags(form url.Values, prefix string) tags {
	found := tags{}
	for i := 1; form.Has(fmt.Sprint(prefix, i, ".Key")); i++ {
		found[form.Get(fmt.Sprint(prefix, i, ".Key"))] = form.Get(fmt.Sprint(prefix, i, ".Value"))
	}
	return found
}

func tagSpecifications(form url.Values, prefix string) map[string]tags {
	found := map[string]tags{}
	for i := 1; form.Has(fmt.Sprint(prefix, i, ".ResourceType")); i++ {
		found[form.Get(fmt.Sprint(prefix, i, ".ResourceType"))] = parseTags(form, fmt.Sprint(prefix, i, ".Tag."))
	}
	return found
}

// matchesFilters reports whether a resource's tags pass the request's tag filters.
func matchesFilters(form url.Values, has tags) bool {
	for i := 1; form.Has(fmt.Sprint("Filter.", i, ".Name")); i++ {
		key, isTag := strings.CutPrefix(form.Get(fmt.Sprint("Filter.", i, ".Name")), "tag:")
		if isTag && !slices.Contains(values(form, fmt.Sprint("Filter.", i, ".Value."), ""), has[key]) {
			return false
		}
	}
	return true
}

func items[T any](set string, all []T, write func(T) string) string {
	var out strings.Builder
	for _, item := range all {
		out.WriteString("<item>" + write(item) + "</item>")
	}
	return "<" + set + ">" + out.String() + "</" + set + ">"
}

func formatTagSet(all tags) string {
	return items("tagSet", slices.Collect(maps.Keys(all)), func(key string) string {
		return "<key>" + html.EscapeString(key) + "</key><value>" + html.EscapeString(all[key]) + "</value>"
	})
}

func (t *launchTemplate) xml() string {
	return "<launchTemplateId>" + t.id + "</launchTemplateId><launchTemplateName>" + t.name + "</launchTemplateName>" + formatTagSet(t.tags)
}

func (i *instance) xml() string {
	text := fmt.Sprintf("<instanceId>%s</instanceId><imageId>%s</imageId><instanceType>%s</instanceType><subnetId>%s</subnetId><launchTime>%s</launchTime>"+
		"<instanceState><name>running</name></instanceState><placement><availabilityZone>%s</availabilityZone></placement>%s",
		i.id, i.image, i.kind, i.subnet, time.Now().UTC().Format(time.RFC3339), i.zone, formatTagSet(i.tags))
	text += items("groupSet", i.groups, func(id string) string { return "<groupId>" + id + "</groupId>" })
	if i.spot {
		text += "<spotInstanceRequestId>sir-1</spotInstanceRequestId>"
	}
	return text
}

func (f *fakeAWS) ec2(c *call) apiResponse {
	respond, requests := f.ec2Call(c, "ec2:"+c.operation, c.Form)
	if respond == nil {
		return f.rejectUnmodelledCall(c)
	}
	if c.Form.Get("DryRun") == "true" {
		respond = func() apiResponse { return apiResponse{"DryRunOperation", "Request would have succeeded"} }
	}
	a := f.respondIfAllowed(c, respond, requests...)
	if a.code == "" {
		a.body = "<" + c.operation + "Response>" + a.body + "</" + c.operation + "Response>"
	}
	return a
}

func (f *fakeAWS) ec2Call(c *call, action string, form url.Values) (func() apiResponse, []audit.Request) {
	if strings.HasPrefix(c.operation, "Describe") {
		return f.describe(c.operation, form), []audit.Request{newRequest(action, "*")}
	}
	switch c.operation {
	case "CreateLaunchTemplate":
		t := &launchTemplate{
			form: form, id: f.newID("lt"), name: form.Get("LaunchTemplateName"), tags: tagSpecifications(form, "TagSpecification.")["launch-template"],
			profile: form.Get("LaunchTemplateData.IamInstanceProfile.Name"), image: form.Get("LaunchTemplateData.ImageId"),
			keys: values(form, "LaunchTemplateData.", ".KmsKeyId"), tagsFor: tagSpecifications(form, "LaunchTemplateData.TagSpecification."),
			groups: append(values(form, "LaunchTemplateData.SecurityGroupId.", ""), values(form, "LaunchTemplateData.NetworkInterface.", ".SecurityGroupId.1")...),
		}
		return func() apiResponse {
			if rejection := validateLaunchTemplate(form); rejection.code != "" {
				return rejection
			}
			f.templates[t.name] = t
			return apiResponse{body: "<launchTemplate>" + t.xml() + "</launchTemplate>"}
		}, newCreateRequests(c.operation, map[string]tags{"launch-template": t.tags}, "launch-template")
	case "DeleteLaunchTemplate":
		t := f.findLaunchTemplate(form.Get("LaunchTemplateName") + form.Get("LaunchTemplateId"))
		if t == nil {
			return newTemplateNotFoundError, nil
		}
		return func() apiResponse {
			delete(f.templates, t.name)
			return apiResponse{}
		}, []audit.Request{newRequest(action, inEC2+"launch-template/"+t.id, newResourceTagContext(t.tags)...)}
	case "RunInstances":
		t := f.findLaunchTemplate(form.Get("LaunchTemplate.LaunchTemplateName") + form.Get("LaunchTemplate.LaunchTemplateId"))
		if t == nil {
			return newTemplateNotFoundError, nil
		}
		return func() apiResponse { return f.rejectUnmodelledCall(c) }, // Karpenter only ever dry-runs it.
			f.newLaunchRequests(t, tagSpecifications(form, "TagSpecification."), values(form, "", "SubnetId")[0], false)
	case "CreateFleet":
		return f.createFleet(c, form)
	case "CreateTags":
		return f.modifyResources(action, values(form, "ResourceId.", ""), parseTags(form, "Tag."), func(*instance) {})
	case "TerminateInstances":
		return f.modifyResources(action, values(form, "InstanceId.", ""), nil, func(i *instance) { i.terminated = true })
	}
	return nil, nil
}

func newTemplateNotFoundError() apiResponse {
	return apiResponse{"InvalidLaunchTemplateName.NotFoundException", "no such launch template"}
}

func (f *fakeAWS) findLaunchTemplate(nameOrID string) *launchTemplate {
	for _, t := range f.templates {
		if t.name == nameOrID || t.id == nameOrID {
			return t
		}
	}
	return nil
}

func (f *fakeAWS) describe(operation string, form url.Values) func() apiResponse {
	asked := func(prefix string) []string {
		return slices.DeleteFunc(values(form, "", ""), func(value string) bool {
			return !strings.HasPrefix(value, prefix) || value == "subnet-id"
		})
	}
	// A selector by tag finds the one subnet and the one security group of the update scenarios.
	found := func(prefix string) []string {
		if strings.HasPrefix(form.Get("Filter.1.Name"), "tag:") {
			return []string{prefix + "00000001"}
		}
		return asked(prefix)
	}
	switch operation {
	case "DescribeSubnets":
		return newStaticResponse(items("subnetSet", found("subnet-"), func(id string) string {
			return "<subnetId>" + id + "</subnetId><vpcId>vpc-1</vpcId><availabilityZone>" + f.findZone(id) + "</availabilityZone>" +
				fmt.Sprintf("<availabilityZoneId>usw2-az%d</availabilityZoneId>", 1+slices.Index(zones, f.findZone(id))) +
				"<availableIpAddressCount>100000</availableIpAddressCount>"
		}))
	case "DescribeImages":
		images := []image{ownImage}
		if ids := asked("ami-"); len(ids) > 0 {
			images = slices.DeleteFunc(slices.Collect(maps.Values(f.images)), func(i image) bool { return !slices.Contains(ids, i.id) })
		}
		return newStaticResponse(items("imagesSet", images, image.xml))
	case "DescribeSecurityGroups":
		return newStaticResponse(items("securityGroupInfo", found("sg-"), func(id string) string { return "<groupId>" + id + "</groupId><groupName>nodes</groupName>" }))
	case "DescribeLaunchTemplates":
		name := form.Get("LaunchTemplateName.1")
		if name != "" && f.templates[name] == nil {
			return newTemplateNotFoundError
		}
		return newStaticResponse(items("launchTemplates", slices.DeleteFunc(slices.Collect(maps.Values(f.templates)), func(t *launchTemplate) bool {
			return name != "" && t.name != name || !matchesFilters(form, t.tags)
		}), (*launchTemplate).xml))
	case "DescribeInstances":
		ids := values(form, "InstanceId.", "")
		return newStaticResponse(items("reservationSet", slices.DeleteFunc(slices.Clone(f.instances), func(i *instance) bool {
			return i.terminated || len(ids) > 0 && !slices.Contains(ids, i.id) || !matchesFilters(form, i.tags)
		}), func(i *instance) string { return items("instancesSet", []*instance{i}, (*instance).xml) }))
	}
	if body, ok := staticResponses[operation]; ok {
		return newStaticResponse(body)
	}
	return nil
}

// findZone gives the subnets the zones in turn.
func (f *fakeAWS) findZone(subnet string) string {
	if !slices.Contains(f.subnets, subnet) {
		f.subnets = append(f.subnets, subnet)
	}
	return zones[slices.Index(f.subnets, subnet)%len(zones)]
}

// newCreateRequests returns the checks for resources that an operation creates and tags.
func newCreateRequests(operation string, tagsFor map[string]tags, kinds ...string) (requests []audit.Request) {
	for _, kind := range kinds {
		context := newRequestTagContext(tagsFor[kind])
		requests = append(requests, newRequest("ec2:"+operation, inEC2+kind+"/*", context...))
		if len(context) > 0 {
			requests = append(requests, newRequest("ec2:CreateTags", inEC2+kind+"/*", append(context, "ec2:CreateAction", operation)...))
		}
	}
	return requests
}

func newUseRequests(action string, t *launchTemplate, subnet string) []audit.Request {
	return []audit.Request{
		newRequest(action, inEC2+"launch-template/"+t.id, newResourceTagContext(t.tags)...),
		newRequest(action, "arn:aws:ec2:"+region+"::image/"+t.image, "ec2:Owner", "amazon"),
		newRequest(action, inEC2+"subnet/"+subnet, newVPCContext(subnet)...),
	}
}

// newLaunchRequests returns the checks of RunInstances, which a fleet also makes as its caller.
func (f *fakeAWS) newLaunchRequests(t *launchTemplate, sent map[string]tags, subnet string, spot bool) []audit.Request {
	tagsFor := maps.Clone(t.tagsFor)
	maps.Copy(tagsFor, sent)
	kinds := []string{"instance", "volume", "network-interface"}
	if spot {
		kinds = append(kinds, "spot-instances-request")
	}
	requests := append(newCreateRequests("RunInstances", tagsFor, kinds...), newUseRequests("ec2:RunInstances", t, subnet)...)
	for _, group := range t.groups {
		requests = append(requests, newRequest("ec2:RunInstances", inEC2+"security-group/"+group, newVPCContext(group)...))
	}
	if f.profiles[t.profile] == nil || len(t.groups) == 0 {
		f.t.Errorf("launch template %+v names no existing profile, or no security group", t)
		return requests
	}
	return append(requests, f.newPassRoleRequest(f.profiles[t.profile].role))
}

// findCheapestOverride returns the instance type with the lowest price among a fleet's overrides,
// and the prefix of the fields of the launch template config that has it.
func findCheapestOverride(form url.Values) (cheapest instanceType, configPrefix string) {
	for i := 1; ; i++ {
		prefix := fmt.Sprint("LaunchTemplateConfigs.", i, ".")
		names := values(form, prefix+"Overrides.", ".InstanceType")
		if len(names) == 0 {
			return cheapest, configPrefix
		}
		for _, t := range instanceTypes {
			if slices.Contains(names, t.name) && (configPrefix == "" || t.price() < cheapest.price()) {
				cheapest, configPrefix = t, prefix
			}
		}
	}
}

func (f *fakeAWS) createFleet(c *call, form url.Values) (func() apiResponse, []audit.Request) {
	chosen, config := findCheapestOverride(form)
	t := f.findLaunchTemplate(form.Get(config+"LaunchTemplateSpecification.LaunchTemplateName") + form.Get(config+"LaunchTemplateSpecification.LaunchTemplateId"))
	if t == nil {
		return newTemplateNotFoundError, nil
	}
	sent, subnet := tagSpecifications(form, "TagSpecification."), form.Get(config+"Overrides.1.SubnetId")
	lifecycle := form.Get("TargetCapacitySpecification.DefaultTargetCapacityType")
	launch := func() apiResponse {
		requests := f.newLaunchRequests(t, sent, subnet, lifecycle == "spot")
		for _, key := range t.keys {
			via := []string{"kms:ViaService", "ec2." + region + ".amazonaws.com", "kms:GrantIsForAWSResource", "true"}
			requests = append(requests, newRequest("kms:GenerateDataKeyWithoutPlaintext", key, via...), newRequest("kms:CreateGrant", key, via...))
		}
		// A fleet reports why its launch failed in a successful response.
		rejection, denied := f.findDenial(c, requests...)
		if !denied {
			rejection = validateVolumes(t.form, f.images[t.image])
		}
		if rejection.code != "" {
			return apiResponse{body: fmt.Sprintf("<errorSet><item><errorCode>%s</errorCode><errorMessage>%s</errorMessage><launchTemplateAndOverrides><overrides>"+
				"<subnetId>%s</subnetId></overrides></launchTemplateAndOverrides></item></errorSet>", rejection.code, html.EscapeString(rejection.body), subnet)}
		}
		if chosen.architecture != f.images[t.image].architecture {
			return apiResponse{"InvalidParameterValue", "The architecture of the instance type does not match that of the AMI"}
		}
		i := &instance{
			id: f.newID("i"), image: t.image, subnet: subnet, groups: t.groups, kind: chosen.name, zone: f.findZone(subnet),
			role: f.profiles[t.profile].role, profileARN: f.profiles[t.profile].arn(), spot: lifecycle == "spot", tags: sent["instance"],
		}
		f.instances = append(f.instances, i)
		return apiResponse{body: fmt.Sprintf("<fleetInstanceSet><item><instanceIds><item>%s</item></instanceIds>%s<lifecycle>%s</lifecycle><launchTemplateAndOverrides>"+
			"<overrides>%[2]s<subnetId>%[4]s</subnetId><imageId>%s</imageId><availabilityZone>%s</availabilityZone></overrides></launchTemplateAndOverrides></item></fleetInstanceSet>",
			i.id, "<instanceType>"+i.kind+"</instanceType>", lifecycle, subnet, i.image, i.zone)}
	}
	return launch, append(newCreateRequests("CreateFleet", sent, "fleet", "instance", "volume"), newUseRequests("ec2:CreateFleet", t, subnet)...)
}

// modifyResources tags or terminates instances.
func (f *fakeAWS) modifyResources(action string, ids []string, sent tags, apply func(*instance)) (func() apiResponse, []audit.Request) {
	chosen := slices.DeleteFunc(slices.Clone(f.instances), func(i *instance) bool { return !slices.Contains(ids, i.id) })
	var requests []audit.Request
	for _, i := range chosen {
		requests = append(requests, newRequest(action, inEC2+"instance/"+i.id, append(newRequestTagContext(sent), newResourceTagContext(i.tags)...)...))
	}
	return func() apiResponse {
		return apiResponse{body: items("instancesSet", chosen, func(i *instance) string {
			maps.Copy(i.tags, sent)
			apply(i)
			return "<instanceId>" + i.id + "</instanceId><currentState><name>shutting-down</name></currentState>"
		})}
	}, requests
}
