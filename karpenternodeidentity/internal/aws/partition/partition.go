// Package partition describes the AWS partitions and deployment environments.
package partition

import (
	"slices"
	"strings"
)

// Partition is an AWS partition, such as aws-cn.
type Partition struct {
	Name      string // The partition field of an ARN.
	URLSuffix string
	// HasEC2PrincipalSuffix is true if EC2's service principal ends with URLSuffix, and URLSuffix is not amazonaws.com.
	HasEC2PrincipalSuffix bool

	regionPrefix string
}

var partitions = []Partition{
	{Name: "aws-cn", URLSuffix: "amazonaws.com.cn", HasEC2PrincipalSuffix: true, regionPrefix: "cn-"},
	{Name: "aws-us-gov", URLSuffix: "amazonaws.com", regionPrefix: "us-gov-"},
	{Name: "aws-iso", URLSuffix: "c2s.ic.gov", HasEC2PrincipalSuffix: true, regionPrefix: "us-iso-"},
	{Name: "aws-iso-b", URLSuffix: "sc2s.sgov.gov", HasEC2PrincipalSuffix: true, regionPrefix: "us-isob-"},
	{Name: "aws-iso-e", URLSuffix: "cloud.adc-e.uk", regionPrefix: "eu-isoe-"},
	{Name: "aws-iso-f", URLSuffix: "csp.hci.ic.gov", regionPrefix: "us-isof-"},
	{Name: "aws-eusc", URLSuffix: "amazonaws.eu", regionPrefix: "eusc-"},
	{Name: "aws", URLSuffix: "amazonaws.com"},
}

// ForRegion returns the partition of a region.
func ForRegion(region string) Partition {
	i := 0
	for !strings.HasPrefix(region, partitions[i].regionPrefix) {
		i++
	}
	return partitions[i]
}

// LookupByName returns the partition with the given Name.
func LookupByName(name string) (Partition, bool) {
	for _, p := range partitions {
		if p.Name == name {
			return p, true
		}
	}
	return Partition{}, false
}

// ListEC2Principals returns the possible values of iam:PassedToService for EC2. China uses both, and other partitions one of them.
func ListEC2Principals(urlSuffix string) []string {
	return slices.Compact([]string{"ec2.amazonaws.com", "ec2." + urlSuffix})
}

// ListEC2PrincipalsInPartition is [ListEC2Principals] for a partition name. For an unknown name it returns the values of aws-cn, which include that of aws.
func ListEC2PrincipalsInPartition(name string) []string {
	p, known := LookupByName(name)
	if !known {
		p, _ = LookupByName("aws-cn")
	}
	return ListEC2Principals(p.URLSuffix)
}
