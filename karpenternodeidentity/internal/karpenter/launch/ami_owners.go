package launch

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// AccountIDPattern matches the id of an AWS account.
var AccountIDPattern = regexp.MustCompile(`^\d{12}$`)

// The AMI owners that are not account IDs.
const (
	OwnerAmazon      = "amazon"
	OwnerMarketplace = "aws-marketplace"
	OwnerSelf        = "self"
)

// IsOwnerAlias reports whether owner is an alias that the condition key ec2:Owner has instead of an account ID.
func IsOwnerAlias(owner string) bool { return owner == OwnerAmazon || owner == OwnerMarketplace }

// ParseOwner normalizes a user-provided AMI owner. It ignores case, surrounding whitespace and the hyphens in an account ID.
func ParseOwner(input string) (string, error) {
	owner := strings.ToLower(strings.TrimSpace(input))
	if digits := strings.ReplaceAll(owner, "-", ""); AccountIDPattern.MatchString(digits) {
		return digits, nil
	}
	if !IsOwnerAlias(owner) && owner != OwnerSelf {
		return "", errors.New(`not a valid AMI owner; use an account ID of 12 digits, "amazon", "aws-marketplace" or "self"`)
	}
	return owner, nil
}

// IsAliasedAccount reports whether the public AMIs of account id have ec2:Owner "amazon" in a request. It recognizes the accounts that
// own the EKS and Bottlerocket AMIs in most regions, and Ubuntu's account.
func IsAliasedAccount(id string) bool {
	return slices.Contains([]string{"602401143452", "092701018921", "099720109477"}, id)
}
