package cloudformation

import (
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation/cfn"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

func readSubnet(b *model.Builder, r *cfn.Resource, source model.Source) {
	b.Subnets = append(b.Subnets, newNetwork(r, source))
}

func readSecurityGroup(b *model.Builder, r *cfn.Resource, source model.Source) {
	b.SecurityGroups = append(b.SecurityGroups, newNetwork(r, source))
}

func newNetwork(r *cfn.Resource, source model.Source) *model.NetworkResource {
	return &model.NetworkResource{Source: source, ID: ResolveAttribute(r, ""), Name: r.StringProperty("GroupName"), VPC: r.StringProperty("VpcId"), Tags: collectTags(r)}
}

// getNetworkAttributes returns the attributes of a VPC, subnet or security group, with a unique symbolic id.
func getNetworkAttributes(r *cfn.Resource) map[string]string {
	attribute := map[string]string{"AWS::EC2::VPC": "VpcId", "AWS::EC2::Subnet": "SubnetId", "AWS::EC2::SecurityGroup": "GroupId"}[r.Type]
	return map[string]string{"": r.GeneratedName(), attribute: r.GeneratedName()}
}

// collectTags merges the tags of r with the stack tags. It returns nil if they are unknown.
func collectTags(r *cfn.Resource) map[string]string {
	tags := model.ParseTags(r.Property("Tags"))
	for key, value := range r.Stack.Root.Template.Tags {
		if _, isSet := tags[key]; tags != nil && !isSet {
			tags[key] = document.GetString(value)
		}
	}
	return tags
}
