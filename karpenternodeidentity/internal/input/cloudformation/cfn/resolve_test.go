package cfn

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

func parseTemplate(t *testing.T, file, content string) *Template {
	t.Helper()
	doc, err := document.ParseOne([]byte(content))
	if err != nil {
		t.Fatal(err)
	}
	parsed, err := NewTemplate(file, doc)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

var options = Options{
	Region:     "cn-north-1",
	Parameters: map[string]string{"Given": "x"},
	Attribute: func(r *Resource, name string) string {
		if name == "" {
			return r.StringProperty("Name")
		}
		return ""
	},
}

const (
	mainTemplate = `
Parameters:
  Given: {Type: String, Default: ignored}
  Open: {Type: String}
  List: {Type: CommaDelimitedList, Default: "a, b"}
  FromSSM: {Type: "AWS::SSM::Parameter::Value<String>", Default: /name}
Mappings: {M: {cn-north-1: {K: found}}}
Conditions:
  China: !Equals [!Ref "AWS::Partition", aws-cn]
  Elsewhere: !Not [!Condition China]
  Unsure: !Equals [!Ref Open, a]
  Either: !Or [!Condition Unsure, !Condition China]
  Both: !And [!Condition Unsure, !Condition Elsewhere]
Resources:
  Named: {Type: T, Properties: {Name: bob}}
  Absent: {Type: T, Condition: Elsewhere}
  Json: {Type: "Custom::AWSCDKCfnJson", Properties: {Value: !Sub '{"k/${Open}": ${Open}}'}}
  Child: {Type: "AWS::CloudFormation::Stack", Properties: {TemplateURL: ./child.yaml, Parameters: {In: !Ref Named}}}
  Subject: {Type: T, Properties: {Value: %s}}
`
	childTemplate     = `{"Parameters": {"In": {"Type": "String"}}, "Outputs": {"Out": {"Value": {"Fn::Sub": "${In}!"}}}}`
	exportingTemplate = `{"Resources": {}, "Outputs": {"O": {"Value": "shared", "Export": {"Name": "E"}}}}`
)

func TestPropertyResolvesIntrinsicFunctions(t *testing.T) {
	for expression, expected := range map[string]string{
		`!Ref Given`:   `"x"`,
		`!Ref Open`:    `"<Open>"`,
		`!Ref FromSSM`: `"<FromSSM>"`,
		`!Ref List`:    `["a","b"]`,
		`!Ref Missing`: `"<Missing>"`,
		`!Sub "${Named}.${AWS::URLSuffix} ${!Text} ${Named.Arn}"`:                        `"bob.amazonaws.com.cn ${Text} <Named.Arn>"`,
		`!Sub ["${V}${AWS::AccountId}", {V: !Ref Given}]`:                                `"x<account>"`,
		`!Join ["-", [1, !Ref "AWS::NoValue", !Ref Named]]`:                              `"1-bob"`,
		`!Select [1, !Split [":", !Sub "a:${AWS::AccountId}"]]`:                          `"<account>"`,
		`!Select [1, !Split [":", !Ref Open]]`:                                           `"<Select>"`,
		`!FindInMap [M, !Ref "AWS::Region", K]`:                                          `"found"`,
		`!FindInMap [M, other, K, {DefaultValue: d}]`:                                    `"d"`,
		`!FindInMap [M, !Ref Open, K, {DefaultValue: d}]`:                                `"<FindInMap>"`,
		`[!If [Either, a, b], !If [Both, a, b], !If [Unsure, a, b], !If [Unsure, c, c]]`: `["a","b","<If.Unsure>","c"]`,
		`{kept: 1, gone: !If [Elsewhere, a, !Ref "AWS::NoValue"]}`:                       `{"kept":"1"}`,
		`!GetAtt Json.Value`:        `{"k/<Open>":"<Open>"}`,
		`!GetAtt Child.Outputs.Out`: `"bob!"`,
		`!ImportValue E`:            `"shared"`,
		`!ImportValue Other`:        `"<Other>"`,
		`{"Fn::GetStackOutput": {StackName: Second, OutputName: O}}`: `"shared"`,
		`{"Fn::GetStackOutput": {StackName: Third, OutputName: P}}`:  `"<Third.P>"`,
		`"a{{resolve:ssm:/x}}"`: `"a<dynamic-reference>"`,
		`!Base64 x`:             `"<Base64>"`,
	} {
		roots, err := LinkNestedTemplates([]*Template{
			parseTemplate(t, "first.yaml", fmt.Sprintf(mainTemplate, expression)),
			parseTemplate(t, "child.yaml", childTemplate), parseTemplate(t, "Second.template.json", exportingTemplate),
		})
		if err != nil {
			t.Fatal(err)
		}
		d := NewDeployment(roots, options)
		resources := d.Stacks[0].Resources()
		actual := symbolic.FormatSymbols(document.EncodeJSON(resources[len(resources)-1].Property("Value")))
		if actual != expected || d.Err() != nil || len(resources) != 4 {
			t.Errorf("%s = %s (%v) among %d resources, expected %s", expression, actual, d.Err(), len(resources), expected)
		}
	}
}

func resolveAll(t *Template) error {
	d := NewDeployment([]*Template{t}, options)
	for _, r := range d.Stacks[0].Resources() {
		for _, name := range r.PropertyNames() {
			ParseEmbeddedValue(r.Property(name))
		}
	}
	return d.Err()
}

// buildReferenceChain returns a template in which each resource's Name is pattern, with "@" referencing the previous
// resource.
func buildReferenceChain(length int, pattern string) string {
	var content strings.Builder
	content.WriteString("Resources:\n  R0: {Type: T, Properties: {Name: xx}}\n")
	for i := 1; i <= length; i++ {
		fmt.Fprintf(&content, "  R%d: {Type: T, Properties: {Name: !Sub %q}}\n", i, strings.ReplaceAll(pattern, "@", fmt.Sprintf("${R%d}", i-1)))
	}
	fmt.Fprintf(&content, "  A: {Type: T, Properties: {Name: !Ref R%d}}\n", length)
	return content.String()
}

var invalidTemplates = map[string]string{
	`Resources: {A: {Type: T, Properties: {Name: !Ref B}}, B: {Type: T, Properties: {Name: !Ref A}}}`:                      "circular reference: Resources.A.Properties.Name -> Resources.B",
	"Conditions: {C: !Not [!Condition C]}\nResources: {A: {Type: T, Condition: C}}":                                        "circular reference: Conditions.C",
	"Outputs: {O: {Value: !ImportValue E, Export: {Name: E}}}\nResources: {A: {Type: T, Properties: {P: !ImportValue E}}}": "circular reference: Outputs.O",
	`Resources: {A: {Type: T, Properties: {P: !Join [a]}}}`:                                                                "t.yaml: Resources.A.Properties.P: Fn::Join has invalid arguments",
	buildReferenceChain(60, "@@"):                 "expand past the limit",
	buildReferenceChain(MaxReferenceDepth+5, "@"): "chained past the limit",
}

func TestResolveReportsCyclesAndLimits(t *testing.T) {
	for content, expected := range invalidTemplates {
		if err := resolveAll(parseTemplate(t, "t.yaml", content)); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%.60q: got %v, expected %q", content, err, expected)
		}
	}
	const self = `Resources: {S: {Type: "AWS::CloudFormation::Stack", Properties: {TemplateURL: self.yaml}}}`
	roots, err := LinkNestedTemplates([]*Template{parseTemplate(t, "top.yaml", self), parseTemplate(t, "self.yaml", self)})
	if err != nil {
		t.Fatal(err)
	}
	if err := NewDeployment(roots, options).Err(); err == nil || !strings.Contains(err.Error(), "nested in itself") {
		t.Errorf("got %v", err)
	}
}

// Resolution must terminate, must not panic, and must be deterministic.
func FuzzResolve(f *testing.F) {
	f.Add(fmt.Sprintf(mainTemplate, `!Select [0, !Split [",", !Join ["", [!If [Both, a, !GetAtt Json.Value], !FindInMap [M, a, b]]]]]`))
	for content := range invalidTemplates {
		if len(content) < 200 {
			f.Add(content)
		}
	}
	f.Fuzz(func(t *testing.T, content string) {
		doc, err := document.ParseOne([]byte(content))
		if err != nil {
			return
		}
		parsed, _ := NewTemplate("t", doc)
		if parsed == nil {
			return
		}
		if firstErr, secondErr := resolveAll(parsed), resolveAll(parsed); (firstErr == nil) != (secondErr == nil) {
			t.Errorf("first %v, then %v", firstErr, secondErr)
		}
	})
}
