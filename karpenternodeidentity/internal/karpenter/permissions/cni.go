package permissions

import "slices"

// AssignIPv6 is the action that the VPC CNI requires to assign IPv6 addresses to pods.
const AssignIPv6 = "ec2:AssignIpv6Addresses"

// The actions that the VPC CNI calls, except for ec2:CreateTags.
var (
	IPv4Actions = []string{
		"ec2:AssignPrivateIpAddresses", "ec2:AttachNetworkInterface", "ec2:CreateNetworkInterface", "ec2:DeleteNetworkInterface",
		"ec2:DetachNetworkInterface", "ec2:ModifyNetworkInterfaceAttribute", "ec2:UnassignPrivateIpAddresses"}
	IPv6Actions = []string{AssignIPv6, "ec2:UnassignIpv6Addresses"}
	// CNIOnlyReads are the read actions that the VPC CNI calls and the controller does not.
	CNIOnlyReads = []string{"ec2:DescribeNetworkInterfaces", "ec2:DescribeTags"}

	ipv6ReadActions = slices.Concat([]string{"ec2:DescribeInstances", "ec2:DescribeInstanceTypes"}, CNIOnlyReads)
	cniReadActions  = slices.Concat(ipv6ReadActions, []string{"ec2:DescribeSecurityGroups", "ec2:DescribeSubnets"})
)

func allowInterfaceTagging(partition, region string) Statement {
	return Statement{Actions: []string{"ec2:CreateTags"}, Resources: []string{"arn:" + partition + ":ec2:" + region + ":*:network-interface/*"}}
}

// BuildIPv6Statements returns the statements that the VPC CNI requires for IPv6, for which there is no AWS managed policy.
func BuildIPv6Statements(partition string) []Statement {
	return append(allowOnAllResources(slices.Concat(IPv6Actions, ipv6ReadActions)...), allowInterfaceTagging(partition, Wildcard))
}
