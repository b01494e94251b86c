package karpenternodeidentity

import (
	"strings"

	"github.com/aws/aws-cdk-go/awscdk/v2"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

// validationPlugin adapts an Audit to awscdk.IPolicyValidationPlugin.
type validationPlugin struct{ audit *Audit }

func (*validationPlugin) Name() *string       { return new(cdkutil.Namespace) }
func (*validationPlugin) Version() *string    { return nil }
func (*validationPlugin) RuleIds() *[]*string { return nil } //nolint:revive,staticcheck // CDK names it so.

func (p *validationPlugin) Validate(awscdk.IPolicyValidationContext) *awscdk.PolicyValidationPluginReport {
	p.audit.run(p.audit.writeSynthFileAndCheck)
	violations := []*awscdk.PolicyViolation{}
	for _, f := range p.audit.findings {
		if f.Severity == audit.SeverityInfo {
			continue
		}
		resource := &awscdk.PolicyViolatingResource{Locations: &[]*string{}, ConstructPath: &f.ConstructPath}
		if f.LogicalID != "" { // CDK maps the logical id to its construct.
			resource.ResourceLogicalId = &f.LogicalID
			resource.TemplatePath = &f.File
		}
		violations = append(violations, &awscdk.PolicyViolation{
			RuleName: new(p.formatRuleName(f)), Severity: new(string(f.Severity)), Description: &f.Message, Fix: &f.Fix,
			ViolatingResources: &[]*awscdk.PolicyViolatingResource{resource},
		})
	}
	return &awscdk.PolicyValidationPluginReport{Success: new(len(p.audit.listErrors()) == 0), Violations: &violations}
}

// formatRuleName returns the rule id of f. For request-denied it appends the action, so that one action can be
// acknowledged, unless the whole rule is acknowledged.
func (p *validationPlugin) formatRuleName(f audit.Finding) string {
	if f.Rule != "request-denied" || p.isAcknowledged(f.ConstructPath, f.Rule) {
		return f.Rule
	}
	return f.Rule + "[" + f.Action + "]"
}

// isAcknowledged reports whether rule is acknowledged on the construct at path or on one of its ancestors.
func (p *validationPlugin) isAcknowledged(path, rule string) bool {
	key := *awscdk.Validations_ACKNOWLEDGED_RULES_METADATA_KEY()
	ids := strings.Split(path, "/")
	for scope := p.audit.app.Root; scope != nil; ids = ids[1:] {
		for _, entry := range *scope.Node().Metadata() {
			if *entry.Type == key && document.Get(entry.Data, cdkutil.Namespace+"::"+rule) != nil {
				return true
			}
		}
		if len(ids) == 0 {
			break
		}
		scope = scope.Node().TryFindChild(&ids[0])
	}
	return false
}
