package e2e

import (
	"fmt"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

type profile struct {
	name, path, role string
	tags             tags
}

func (p *profile) arn() string { return inIAM + "instance-profile" + p.path + p.name }

func (p *profile) xml() string {
	var roles, tagged string
	if p.role != "" {
		roles = "<member><RoleName>" + p.role + "</RoleName></member>"
	}
	for key, value := range p.tags {
		tagged += "<member><Key>" + key + "</Key><Value>" + value + "</Value></member>"
	}
	return fmt.Sprintf("<InstanceProfileName>%s</InstanceProfileName><Path>%s</Path><Roles>%s</Roles><Tags>%s</Tags>", p.name, p.path, roles, tagged)
}

func (f *fakeAWS) newPassRoleRequest(role string) audit.Request {
	return newRequest("iam:PassRole", f.stack.roleARNs[role], "iam:PassedToService", "ec2.amazonaws.com")
}

func (f *fakeAWS) iam(c *call) apiResponse {
	action, name := "iam:"+c.operation, c.FormValue("InstanceProfileName")
	done := func(result string) apiResponse {
		return apiResponse{body: fmt.Sprintf("<%sResponse><%[1]sResult>%s</%[1]sResult></%[1]sResponse>", c.operation, result)}
	}
	p := f.profiles[name]
	switch {
	case c.operation == "ListInstanceProfiles":
		return f.respondIfAllowed(c, func() apiResponse {
			var members strings.Builder
			for _, p := range f.profiles {
				if strings.HasPrefix(p.path, c.FormValue("PathPrefix")) {
					members.WriteString("<member>" + p.xml() + "</member>")
				}
			}
			return done("<InstanceProfiles>" + members.String() + "</InstanceProfiles>")
		}, newRequest(action, inIAM+"instance-profile"+c.FormValue("PathPrefix")))
	case c.operation == "CreateInstanceProfile":
		p = &profile{name: name, path: "/" + strings.TrimPrefix(c.FormValue("Path"), "/"), tags: parseTags(c.Form, "Tags.member.")}
		return f.respondIfAllowed(c, func() apiResponse {
			f.profiles[name] = p
			return done("<InstanceProfile>" + p.xml() + "</InstanceProfile>")
		}, newRequest(action, p.arn(), newRequestTagContext(p.tags)...), newRequest("iam:TagInstanceProfile", p.arn(), append(newRequestTagContext(p.tags), newResourceTagContext(p.tags)...)...))
	case p == nil && name != "": // What does not exist is authorised at the root path.
		return f.respondIfAllowed(c, func() apiResponse { return apiResponse{"NoSuchEntity", name} }, newRequest(action, inIAM+"instance-profile/"+name))
	}
	change := map[string]func(){
		"GetInstanceProfile":            func() {},
		"AddRoleToInstanceProfile":      func() { p.role = c.FormValue("RoleName") },
		"RemoveRoleFromInstanceProfile": func() { p.role = "" },
		"DeleteInstanceProfile":         func() { delete(f.profiles, name) },
	}[c.operation]
	if change == nil {
		return f.rejectUnmodelledCall(c)
	}
	requests := []audit.Request{newRequest(action, p.arn(), newResourceTagContext(p.tags)...)}
	if c.operation == "AddRoleToInstanceProfile" {
		requests = append(requests, f.newPassRoleRequest(c.FormValue("RoleName")))
	}
	return f.respondIfAllowed(c, func() apiResponse {
		change()
		return done("<InstanceProfile>" + p.xml() + "</InstanceProfile>")
	}, requests...)
}
