package schema

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

const (
	// emptyTermsRejectedSince is the first minor release whose CRD rejects an empty tags, name or ssmParameter.
	emptyTermsRejectedSince = 16

	addAMITermFix = `there is no default AMI, so add a term such as the alias "al2023@latest", ` +
		`and replace "latest" with a version so that nodes are replaced only when you change it`
	addTermFix = "add a term with an id or with tags"
)

var tagsAnnotation = annotation{key: checkTagKey, stringRules: []rule[string]{checkTagValue}}

var nodeClass = defineKind("EC2NodeClass", annotation{
	object: []rule[document.Object]{requireRoleOrProfile, forbidCombination("role", "instanceProfile"), checkFamilyMatchesAlias},
	fields: annotations{
		"role":            {stringRules: []rule[string]{requireNonEmpty}},
		"instanceProfile": {stringRules: []rule[string]{requireNonEmpty}},
		"amiSelectorTerms": {
			fix: addAMITermFix, list: []rule[[]any]{checkAliasIsOnlyTerm},
			object: []rule[document.Object]{
				requireOneOf(names{"alias": 0, "id": 0, "name": 0, "tags": 0, "ssmParameter": karpenter.CustomParametersSince}),
				forbidCombination("alias", "id", "name", "owner", "tags"), forbidCombination("id", "name", "owner", "tags"), warnAboutEmptyTerm,
			},
			fields: annotations{
				"alias": {stringRules: []rule[string]{checkAlias}}, "id": {format: `an AMI ID, which starts with "ami-"`}, "tags": tagsAnnotation,
			},
		},
		"subnetSelectorTerms": {
			fix: addTermFix, list: []rule[[]any]{requireItems(addTermFix), forbidCombinationInAllTerms("id", "tags")},
			object: []rule[document.Object]{requireOneOf(names{"id": 0, "tags": 0}), warnAboutEmptyTerm},
			fields: annotations{"id": {format: `a subnet ID, which starts with "subnet-"`}, "tags": tagsAnnotation},
		},
		"securityGroupSelectorTerms": {
			fix: addTermFix,
			list: []rule[[]any]{
				requireItems(addTermFix), forbidCombinationInAllTerms("id", "name", "tags"), forbidCombinationInAllTerms("name", "id", "tags"),
			},
			object: []rule[document.Object]{requireOneOf(names{"id": 0, "name": 0, "tags": 0}), warnAboutEmptyTerm},
			fields: annotations{"id": {format: `a security group ID, which starts with "sg-"`}, "tags": tagsAnnotation},
		},
		"capacityReservationSelectorTerms": {
			list:   []rule[[]any]{requireItems("remove it"), forbidCombinationInAllTerms("id", "instanceMatchCriteria", "ownerID", "tags")},
			object: []rule[document.Object]{requireOneOf(names{"id": 0, "tags": 0, "instanceMatchCriteria": 8})},
			fields: annotations{
				"id": {format: `a capacity reservation ID, which starts with "cr-"`}, "ownerID": {format: "a 12-digit account ID"}, "tags": tagsAnnotation,
			},
		},
		"placementGroupSelector": {
			object: []rule[document.Object]{requireOneOf(names{"id": 0, "name": 0}), forbidCombination("id", "name")},
			fields: annotations{"id": {format: `a placement group ID, which starts with "pg-"`}},
		},
		"blockDeviceMappings": {list: []rule[[]any]{checkSingleRootVolume}, fields: annotations{"ebs": volumeAnnotation}},
		"networkInterfaces": {list: []rule[[]any]{checkNetworkInterfaces}, fields: annotations{
			"networkCardIndex": {fix: "use 0 for the first card"}, "deviceIndex": {fix: "use 0 for the card's first interface"},
		}},
		"connectionTracking": {object: []rule[document.Object]{requireOneOf(names{"tcpEstablishedTimeout": 0, "udpStreamTimeout": 0, "udpTimeout": 0})}},
		"kubelet":            kubeletAnnotation,
		"tags":               {key: checkTagNotReserved},
	},
})

// warnAboutEmptyTerm reports a selector term without a filter, in the releases whose CRD accepts one.
func warnAboutEmptyTerm(p position, term document.Object) {
	filters := filterSetKeys(term, "alias", "id", "name", "ssmParameter", "tags")
	isSet := func(name string) bool {
		tags, isMap := term[name].(document.Object)
		return term[name] != "" && (!isMap || len(tags) > 0)
	}
	if p.minor >= emptyTermsRejectedSince || p.autoMode || slices.ContainsFunc(filters, isSet) {
		return
	}
	for _, name := range filters {
		if name != "alias" && name != "id" { // Their patterns reject an empty value.
			p.field(name).addWarning(
				"is empty, so the term selects nothing in recent patch releases such as 1.14.4, and everything in earlier ones",
				"set a value, or remove the term")
		}
	}
}

func requireRoleOrProfile(p position, spec document.Object) {
	if len(filterSetKeys(spec, "role", "instanceProfile")) == 0 {
		p.field("instanceProfile").addMissing("is missing, and so is role", "set one of them")
	}
}

func checkTagKey(p position, key string) {
	if key == "" {
		p.addError("has an empty key", "set the tag key")
	}
}

func checkTagValue(p position, value string) {
	if value == "" {
		p.addError("is empty", `set the tag value, or "*" to match any value`)
	}
}

func checkTagNotReserved(p position, key string) {
	if key == "" {
		checkTagKey(p, key)
	} else if launch.IsReservedTag(key) {
		p.addError("is reserved for Karpenter", "remove it")
	}
}

// listAliasFamilies returns the families that have EKS-optimized AMIs, in the lowercase form that an alias uses.
func (p position) listAliasFamilies() names {
	families := names{}
	for family, since := range p.root.fields["amiFamily"].enum {
		if family != "Custom" {
			families[strings.ToLower(family)] = since
		}
	}
	return families
}

func checkAlias(p position, alias string) {
	family, version, _ := strings.Cut(alias, "@")
	aliasFamilies := p.listAliasFamilies()
	switch since, known := aliasFamilies[family]; {
	case version == "" && known:
		p.addError("is "+formatValue(alias)+", which has no version", fmt.Sprintf(`use "%s@latest", or a version instead of "latest"`, family))
	case version == "":
		p.addError("is "+formatValue(alias), `use family@version, such as "al2023@latest"`)
	case !known:
		p.addUnknownName("is "+formatValue(alias)+", whose AMI family is not supported", "before the @, "+p.suggestName(family, aliasFamilies))
	case p.checkRelease(since, "is "+formatValue(alias)+", which "):
	case strings.HasPrefix(family, launch.Windows) && strings.Split(version, "@")[0] != "latest":
		p.addError("is "+formatValue(alias)+", but a Windows alias cannot pin a version",
			fmt.Sprintf(`use "%s@latest", or select the AMI by id`, family))
	}
}

func checkAliasIsOnlyTerm(p position, terms []any) {
	for i, term := range terms {
		if len(terms) > 1 && document.Get(term, "alias") != nil {
			p.item(i).field("alias").addError("must be the only term", "remove the other terms, or this one")
		}
	}
}

func checkFamilyMatchesAlias(p position, spec document.Object) {
	terms, _ := spec["amiSelectorTerms"].([]any)
	family, familyKnown := asResolvedString(spec["amiFamily"])
	amiFamilies, aliasFamilies := p.root.fields["amiFamily"].enum, p.listAliasFamilies()
	_, familyExists := amiFamilies[family]
	mayHaveAlias := len(terms) == 0
	for _, term := range terms {
		mayHaveAlias = mayHaveAlias || isUnresolved(term) || document.Get(term, "alias") != nil
		aliased, _, _ := strings.Cut(document.GetString(term, "alias"), "@")
		_, aliasExists := aliasFamilies[aliased]
		if aliasExists && familyKnown && familyExists && family != "Custom" && !strings.EqualFold(family, aliased) {
			p.field("amiFamily").addError("is "+formatValue(family)+", but the alias is for "+aliased, "remove it, or use Custom")
		}
	}
	if !mayHaveAlias && spec["amiFamily"] == nil {
		p.field("amiFamily").addMissing("is missing, and is required without an alias", "use "+textfmt.Join(amiFamilies.listForRelease(p.minor), "or"))
	}
}

func checkNetworkInterfaces(p position, interfaces []any) {
	type slot struct{ card, device float64 }
	usedSlots, cardHasEFA := map[slot]bool{}, map[float64]bool{}
	mayHavePrimary := len(interfaces) == 0
	for i, item := range interfaces {
		card, cardKnown := asResolvedNumber(document.Get(item, "networkCardIndex"))
		device, deviceKnown := asResolvedNumber(document.Get(item, "deviceIndex"))
		interfaceType, typeKnown := asResolvedString(document.Get(item, "interfaceType"))
		if !cardKnown || !deviceKnown || !typeKnown {
			mayHavePrimary = true
			continue
		}
		isEFA := interfaceType == "efa-only"
		if usedSlots[slot{card, device}] {
			p.item(i).addError(fmt.Sprintf("is a second interface at device %.0f of card %.0f", device, card), "use another deviceIndex")
		} else if isEFA && cardHasEFA[card] {
			p.item(i).addError(fmt.Sprintf("is a second efa-only interface on card %.0f", card), "use another networkCardIndex")
		}
		usedSlots[slot{card, device}] = true
		cardHasEFA[card] = cardHasEFA[card] || isEFA
		mayHavePrimary = mayHavePrimary || card == 0 && device == 0 && !isEFA
	}
	if !mayHavePrimary {
		p.addError("has no primary interface", `set interfaceType "interface" on device 0 of card 0`)
	}
}
