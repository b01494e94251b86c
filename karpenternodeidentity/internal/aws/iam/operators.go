package iam

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// A comparison tests a value of the request against one value of the policy.
type comparison func(policyValue, requestValue string) symbolic.Truth

type operator struct {
	compare      comparison
	negated      bool
	isString     bool // Supports policy variables; compare receives a pattern.
	hasWildcards bool // "*" and "?" are wildcards.
}

var operators = map[string]operator{
	"stringequals":              {compare: symbolic.Match, isString: true},
	"stringnotequals":           {compare: symbolic.Match, isString: true, negated: true},
	"stringequalsignorecase":    {compare: equalFold, isString: true},
	"stringnotequalsignorecase": {compare: equalFold, isString: true, negated: true},
	"stringlike":                {compare: symbolic.Match, isString: true, hasWildcards: true},
	"stringnotlike":             {compare: symbolic.Match, isString: true, hasWildcards: true, negated: true},
	"arnequals":                 {compare: matchARN, isString: true, hasWildcards: true},
	"arnlike":                   {compare: matchARN, isString: true, hasWildcards: true},
	"arnnotequals":              {compare: matchARN, isString: true, hasWildcards: true, negated: true},
	"arnnotlike":                {compare: matchARN, isString: true, hasWildcards: true, negated: true},
	"bool":                      {compare: equalFold, isString: true},
	"binaryequals":              {compare: symbolic.Equal},
	"numericequals":             {compare: compareOrdered(parseNumber, 0)},
	"numericnotequals":          {compare: compareOrdered(parseNumber, 0), negated: true},
	"numericlessthan":           {compare: compareOrdered(parseNumber, -1)},
	"numericlessthanequals":     {compare: compareOrdered(parseNumber, -1, 0)},
	"numericgreaterthan":        {compare: compareOrdered(parseNumber, 1)},
	"numericgreaterthanequals":  {compare: compareOrdered(parseNumber, 1, 0)},
	"dateequals":                {compare: compareOrdered(parseDate, 0)},
	"datenotequals":             {compare: compareOrdered(parseDate, 0), negated: true},
	"datelessthan":              {compare: compareOrdered(parseDate, -1)},
	"datelessthanequals":        {compare: compareOrdered(parseDate, -1, 0)},
	"dategreaterthan":           {compare: compareOrdered(parseDate, 1)},
	"dategreaterthanequals":     {compare: compareOrdered(parseDate, 1, 0)},
	"ipaddress":                 {compare: matchIPRange},
	"notipaddress":              {compare: matchIPRange, negated: true},
}

func equalFold(policyValue, requestValue string) symbolic.Truth {
	return symbolic.Match(strings.ToLower(policyValue), strings.ToLower(requestValue))
}

// compareOrdered returns a comparison that is true if cmp.Compare of the request value and the policy value is one of signs.
func compareOrdered(parse func(string) (float64, error), signs ...int) comparison {
	return func(policyValue, requestValue string) symbolic.Truth {
		policyNumber, policyErr := parse(policyValue)
		requestNumber, requestErr := parse(requestValue)
		if policyErr != nil || requestErr != nil {
			return symbolic.Maybe
		}
		return symbolic.FromBool(slices.Contains(signs, cmp.Compare(requestNumber, policyNumber)))
	}
}

func parseNumber(s string) (float64, error) { return strconv.ParseFloat(s, 64) }

// parseDate parses the W3C profiles of ISO 8601, or Unix time, and returns seconds since the epoch.
func parseDate(s string) (float64, error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", time.DateOnly, "2006-01"} {
		if t, err := time.Parse(layout, s); err == nil {
			return float64(t.UnixMilli()) / 1000, nil
		}
	}
	return parseNumber(s)
}

func matchIPRange(policyValue, requestValue string) symbolic.Truth {
	address, err := netip.ParseAddr(requestValue)
	if err != nil {
		return symbolic.Maybe
	}
	if single, err := netip.ParseAddr(policyValue); err == nil {
		return symbolic.FromBool(single == address)
	}
	prefix, err := netip.ParsePrefix(policyValue)
	if err != nil {
		return symbolic.Maybe
	}
	return symbolic.FromBool(prefix.Contains(address))
}
