// Package managedpolicy indexes the names and paths of the AWS managed policies, and the Karpenter actions that each may allow.
package managedpolicy

import (
	_ "embed"
	"math"
	"strings"
	"sync"

	"github.com/agnivade/levenshtein"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

//go:generate go run ./generate

// nameTable has a line for each IAM path, such as "/service-role/", followed by a line for each policy name with that path.
//
//go:embed names.txt
var nameTable string

// ServiceLinkedPath is the IAM path of the policies that can be attached only to a service-linked role.
const ServiceLinkedPath = "aws-service-role/"

var pathsByName = sync.OnceValue(func() map[string]string {
	byName, path := map[string]string{}, ""
	for line := range strings.Lines(nameTable) {
		switch line = strings.TrimSpace(line); {
		case strings.HasPrefix(line, "#"):
		case strings.HasPrefix(line, "/"):
			path = line[1:]
		default:
			byName[line] = path
		}
	}
	return byName
})

// LookupPath returns the IAM path of the named policy without its leading slash, such as "service-role/" or "".
func LookupPath(name string) (path string, known bool) {
	path, known = pathsByName()[name]
	return path, known
}

// FindNearest returns the AWS managed policy most similar to name, or "" if name appears to be a customer managed policy.
func FindNearest(name string) string {
	lowerName := strings.ToLower(name)
	nearest, minDistance := "", math.MaxInt
	for _, known := range document.SortedKeys(pathsByName()) {
		for _, omittedSuffix := range []string{"", "access", "policy"} {
			distance := levenshtein.ComputeDistance(lowerName+omittedSuffix, strings.ToLower(known))
			if distance < minDistance && pathsByName()[known] != ServiceLinkedPath {
				nearest, minDistance = known, distance
			}
		}
	}
	// Nearly all AWS managed policy names have one of these prefixes, and few contain a hyphen.
	namedLikeAWS := (strings.HasPrefix(name, "AWS") || strings.HasPrefix(name, "Amazon")) && !strings.Contains(name, "-")
	if namedLikeAWS || minDistance <= len(name)/5 {
		return nearest
	}
	return ""
}
