package tf

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// policyDocumentType is the data source that renders a policy. A plan includes its statements even if the read is deferred.
const policyDocumentType = "aws_iam_policy_document"

// resolveStatements returns the statements of a deferred policy document, with references in "resources" resolved.
func (r *Resource) resolveStatements(expressions []any) any {
	marks, isList := r.unknown()["statement"].([]any)
	if !isList {
		return r.newUnknownSymbol("statement")
	}
	statements := slices.Clone(document.GetList(r.raw()["statement"]))
	for i := range min(len(statements), len(marks)) {
		statement := document.GetObject(statements[i])
		filled := r.resolveUnknowns(statement, marks[i], document.Object{}, []any{"statement", i}, nil)
		if services := listServices(statement); len(services) == 1 && document.GetObject(filled) != nil {
			expression := document.Get(findStatementExpression(statements, i, expressions), "resources")
			document.GetObject(filled)["resources"] = r.resolveUnknowns(
				statement["resources"], document.Get(marks[i], "resources"), expression, []any{"statement", i}, arnsByService[services[0]])
		}
		statements[i] = filled
	}
	return statements
}

func listServices(statement document.Object) []string {
	var services []string
	for _, action := range document.GetStrings(statement, "actions") {
		service, _, _ := strings.Cut(action, ":")
		services = append(services, strings.ToLower(service))
	}
	return textfmt.Deduplicate(services)
}

// findStatementExpression returns the configuration block of statements[i], or nil for a dynamic block.
func findStatementExpression(statements []any, i int, expressions []any) any {
	if len(statements) == len(expressions) {
		return expressions[i]
	}
	for _, expression := range expressions {
		if sid := document.GetString(statements[i], "sid"); sid != "" && sid == document.GetString(expression, "sid", "constant_value") {
			return expression
		}
	}
	return nil
}

// renderPolicyDocument returns the JSON that the data source will produce, or a symbol if a whole statement is unknown.
func (r *Resource) renderPolicyDocument() string {
	var statements []any
	addStatement := func(statement any) {
		sid := document.GetString(statement, "Sid")
		statements = append(slices.DeleteFunc(statements, func(existing any) bool { return sid != "" && document.GetString(existing, "Sid") == sid }), statement)
	}
	for _, attribute := range []string{"source_policy_documents", "statement", "override_policy_documents"} {
		for _, item := range document.GetList(r.Value(attribute)) {
			var merged any
			if content, isText := item.(string); !isText {
				addStatement(convertStatementBlock(item))
			} else if err := json.Unmarshal([]byte(content), &merged); errors.Is(err, jsontext.ErrDuplicateName) {
				return content // The policy parser then reports the duplicate key.
			} else if content != "" && err != nil {
				return r.newUnknownSymbol("json")
			}
			for _, statement := range document.GetList(merged, "Statement") {
				addStatement(statement)
			}
		}
	}
	if slices.Contains(statements, nil) {
		return r.newUnknownSymbol("json")
	}
	return document.EncodeJSON(document.Object{"Version": cmp.Or(r.StringValue("version"), iam.Version), "Statement": statements})
}

// convertStatementBlock converts a statement block to an IAM statement, as the provider does. It returns nil if a nested
// block is unknown.
func convertStatementBlock(block any) any {
	statement := document.Object{"Effect": cmp.Or(document.GetString(block, "effect"), "Allow")}
	appendValues := func(object document.Object, key string, value any) {
		var values []any
		for _, content := range slices.Concat(document.GetStrings(object[key]), document.GetStrings(value)) {
			values = append(values, strings.ReplaceAll(content, "&{", "${"))
		}
		if len(values) == 1 && values[0] != "" {
			object[key] = values[0]
		} else if len(values) > 1 || len(values) == 1 && key != "Sid" {
			object[key] = values
		}
	}
	ensureChild := func(object document.Object, key string) document.Object {
		if document.GetObject(object[key]) == nil {
			object[key] = document.Object{}
		}
		return document.GetObject(object[key])
	}
	for key, attribute := range map[string]string{
		"Sid": "sid", "Action": "actions", "NotAction": "not_actions", "Resource": "resources", "NotResource": "not_resources",
	} {
		appendValues(statement, key, document.Get(block, attribute))
	}
	for key, attribute := range map[string]string{"Principal": "principals", "NotPrincipal": "not_principals", "Condition": "condition"} {
		for _, inner := range document.GetList(block, attribute) {
			switch kind := document.GetString(inner, "type"); {
			case symbolic.IsUnresolved(inner) || symbolic.ContainsSymbol(kind+document.GetString(inner, "test")):
				return nil
			case key == "Condition":
				appendValues(ensureChild(ensureChild(statement, key), document.GetString(inner, "test")), document.GetString(inner, "variable"), document.Get(inner, "values"))
			case kind == "*":
				statement[key] = "*"
			default:
				appendValues(ensureChild(statement, key), kind, document.Get(inner, "identifiers"))
			}
		}
	}
	return statement
}
