package cdkutil

import (
	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil/core"
)

// A TagCollector is a construct without a resource that receives the tags that Tags_Of would apply to an EC2 instance.
type TagCollector struct {
	constructs.Construct
	tags awscdk.TagManager
}

var _ awscdk.ITaggable = (*TagCollector)(nil)

// NewTagCollector adds a collector below scope.
func NewTagCollector(scope constructs.Construct) *TagCollector {
	c := &TagCollector{tags: core.NewTagManager("AWS::EC2::Instance")}
	constructs.NewConstruct_Override(c, scope, new("InheritedTags"))
	return c
}

// Tags implements awscdk.ITaggable. The tags are complete after the aspects have run.
func (c *TagCollector) Tags() awscdk.TagManager { return c.tags }
