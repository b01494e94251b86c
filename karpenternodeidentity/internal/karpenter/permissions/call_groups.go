package permissions

import (
	"slices"
	"strings"
)

// The calls that AWS authorizes for one API request of the controller.
var (
	passRoleCalls = FindCallIDs("iam:PassRole")
	runCalls      = slices.Concat(passRoleCalls, FindCallIDs("ec2:RunInstances"), []CallID{"tag-run-resources", "tag-spot-request"})
	onDemandCalls = slices.DeleteFunc(slices.Clone(runCalls),
		func(id CallID) bool { return strings.HasSuffix(string(id), "-spot-request") })
	fleetCalls    = append(FindCallIDs("ec2:CreateFleet"), "tag-fleet-resources")
	templateCalls = []CallID{"create-template", "tag-new-template"}
	// LaunchCalls are all calls that a launch requires.
	LaunchCalls = slices.Concat(runCalls, fleetCalls, templateCalls)
	// AliasCalls are the calls that resolve an AMI alias.
	AliasCalls = []CallID{"read-al2023-alias", "read-al2-alias", "read-bottlerocket-alias", "read-windows-alias"}
)

// ValidationCalls maps the reason of a failed EC2NodeClass validation condition to the calls whose denial causes it.
var ValidationCalls = map[string][]CallID{
	"RunInstancesAuthCheckFailed":         onDemandCalls,
	"CreateFleetAuthCheckFailed":          fleetCalls,
	"CreateLaunchTemplateAuthCheckFailed": templateCalls,
	"LaunchTemplateAuthCheckFailed":       templateCalls, // The reason in 1.3.0.
}
