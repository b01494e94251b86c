package karpenter

import (
	"slices"
	"strings"
)

var karpenterKeywords = []string{"karpenter", "ec2nodeclass", "nodepool", "kind: nodeclass", "aws-auth"}

// ContainsKeyword reports whether unparsable content contains a keyword for Karpenter or for its nodes' cluster access.
func ContainsKeyword(content string) bool {
	content = strings.ToLower(content)
	return slices.ContainsFunc(karpenterKeywords, func(keyword string) bool { return strings.Contains(content, keyword) })
}
