package rules

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

var tagsInvalid = installationRule{
	ID: "tags-invalid", Severity: report.Error,
	Summary:     "EC2 would reject the tags of a node class.",
	Description: "A resource can have 50 tags, including Karpenter's own. A key has up to 128 characters and must not start with `aws:`; a value has up to 256.",
	Run:         checkClassTags,
}

const (
	maxClassTags      = 50 - 4 // Karpenter adds four tags to each launch.
	maxTagKeyLength   = 128
	maxTagValueLength = 256
)

func checkClassTags(pass *report.Pass, in *installation) {
	countRunes := func(s string) int { return utf8.RuneCountInString(symbolic.KeepLiteral(s)) }
	for _, class := range in.Classes {
		reportTags := func(message, fix string, keys ...any) {
			const symptom = `No node launches from it: EC2 returns "InvalidParameterValue" or "TagLimitExceeded".`
			reportSpecField(pass, class.Object, report.Finding{Message: message, Fix: fix, Symptom: symptom}, keys...)
		}
		tags := document.GetObject(class.Spec["tags"])
		if len(tags) > maxClassTags {
			reportTags(fmt.Sprintf("has %d tags in spec.tags.", len(tags)), fmt.Sprintf("Use at most %d tags.", maxClassTags), "tags")
		}
		for _, key := range document.SortedKeys(tags) {
			switch {
			case strings.HasPrefix(key, "aws:"):
				reportTags(fmt.Sprintf("has the tag %s, whose prefix AWS reserves.", key), "Remove the tag.", "tags", key)
			case countRunes(key) > maxTagKeyLength || countRunes(document.GetString(tags, key)) > maxTagValueLength:
				reportTags(fmt.Sprintf("has the tag %.40s, which is too long.", key),
					fmt.Sprintf("Use at most %d characters in a key, and %d in a value.", maxTagKeyLength, maxTagValueLength), "tags", key)
			}
		}
	}
}
