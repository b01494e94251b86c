package model

import (
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// ParseTags parses a list of Key and Value pairs. It returns nil if any key is unresolved.
func ParseTags(list any) map[string]string {
	tags := map[string]string{}
	for _, tag := range document.GetList(list) {
		key := document.GetString(tag, "Key")
		if symbolic.IsUnresolved(tag) || symbolic.ContainsOpaque(key) {
			return nil
		}
		tags[key] = document.GetString(tag, "Value")
	}
	return tags
}
