package rules

import (
	"fmt"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/authz"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

// A rootCause is the part of a node class or node pool that sets the condition keys for which a request is denied.
type rootCause struct {
	// classFields are paths in the node class, and poolLabel is the key of a node pool requirement.
	classFields []string
	poolLabel   string
	// conditions are the policy conditions that test them.
	conditions []iam.Condition
}

// findRootCause returns what a node class or node pool can change so that reason no longer
// denies the request. It returns the zero value if neither can.
func findRootCause(decision authz.Decision, reason iam.Reason) rootCause {
	var conditions []iam.Condition
	if reason.IsExplicitDeny() {
		conditions = reason.Statement.Conditions
	} else if reason.Condition != nil {
		conditions = []iam.Condition{*reason.Condition}
	}
	var cause rootCause
	for _, condition := range conditions {
		field, label := findClassField(decision, condition.Key), permissions.FindPoolLabel(condition.Key)
		// A dry run is on-demand and may use a fixed instance type, regardless of the node pools.
		isSetByPool := label != "" && permissions.HasKey(decision.Request.Request, condition.Key) && (!decision.DryRun || decision.TypeDenial != nil)
		switch {
		case field != "" && decision.Class != nil:
			cause.classFields, cause.conditions = append(cause.classFields, field), append(cause.conditions, condition)
		case isSetByPool && decision.Pool != nil:
			cause.poolLabel, cause.conditions = label, append(cause.conditions, condition)
		}
	}
	if decision.TypeDenial != nil && decision.Pool != nil {
		cause.classFields, cause.poolLabel = nil, permissions.FindPoolLabel(permissions.InstanceTypeKey)
	}
	return cause
}

// findClassField returns the field of decision.Class that sets conditionKey, or "".
func findClassField(decision authz.Decision, conditionKey string) string {
	field := permissions.FindClassField(decision.Request.Request, conditionKey)
	if decision.Class != nil && decision.Class.AutoMode {
		return launch.FindAutoModeField(field)
	}
	return field
}

// describeRootCause returns a sentence that names the node class or node pool that causes the denial,
// with the sources of that object and of its field. The sentence is "" if there is none.
func (d *denial) describeRootCause() (sentence string, object, field model.Source) {
	switch cause := findRootCause(d.Decision, d.reason); {
	case len(cause.classFields) > 0:
		detail := ""
		if d.ClassPart != "" {
			detail = " (" + d.ClassPart + ")"
		}
		path := strings.SplitN(strings.Split(cause.classFields[0], "[")[0], ".", 3)
		sentence = fmt.Sprintf("The value comes from %s of node class %s%s.", textfmt.FormatList(cause.classFields), d.Class.Name, detail)
		return sentence, d.Class.Source, d.Class.Child(document.ToAnySlice(path)...)
	case cause.poolLabel == "":
		return "", object, field
	case d.TypeDenial == nil:
		sentence = fmt.Sprintf("The value comes from the requirement on %s of node pool %s.", formatPoolLabels(d.Pool, cause.poolLabel), d.Pool.Name)
	case d.TypeDenial.AllDenied:
		sentence = fmt.Sprintf("Node pool %s matches no instance type that is allowed%s.", d.Pool.Name, formatExamples(", only", d.TypeDenial.DeniedTypes))
	default:
		sentence = fmt.Sprintf("Node pool %s matches instance types that are not allowed%s.", d.Pool.Name, formatExamples(", such as", d.TypeDenial.DeniedTypes))
	}
	return sentence, d.Pool.Source, d.Pool.Child("spec", "template", "spec", "requirements")
}

func formatExamples(prefix string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	return prefix + " " + textfmt.FormatList(names)
}

// formatPoolLabels converts the instance label keys in s to those of EKS Auto Mode, if pool belongs to it.
func formatPoolLabels(pool *model.NodePool, s string) string {
	if pool.AutoMode {
		return launch.WithAutoModeLabels(s)
	}
	return s
}

// formatSpecChange returns the change to the root cause that avoids the denial, without a final period, or "".
func (d *denial) formatSpecChange() string {
	cause := findRootCause(d.Decision, d.reason)
	switch {
	case len(cause.classFields) > 0:
		var changes []string
		for _, condition := range cause.conditions {
			if field := findClassField(d.Decision, condition.Key); field != "" {
				changes = append(changes, formatFieldChange(field, condition, d.reason.IsExplicitDeny()))
			}
		}
		return fmt.Sprintf("In node class %s, %s", d.Class.Name, strings.Join(textfmt.Deduplicate(changes), ", or "))
	case cause.poolLabel == "":
		return ""
	case d.TypeDenial != nil && len(d.TypeDenial.SuggestedRequirements) > 0:
		var requirements []string
		for _, requirement := range d.TypeDenial.SuggestedRequirements {
			requirements = append(requirements, formatPoolLabels(d.Pool, requirement.String()))
		}
		return fmt.Sprintf("Add %s to the requirements of node pool %s", strings.Join(requirements, " and "), d.Pool.Name)
	case d.TypeDenial != nil:
		return fmt.Sprintf("In node pool %s, add a requirement on %s with the operator In and the allowed instance types, "+
			"and remove the requirements that exclude them", d.Pool.Name, cause.poolLabel)
	}
	return fmt.Sprintf("In node pool %s, limit %s to %s",
		d.Pool.Name, formatPoolLabels(d.Pool, cause.poolLabel), formatAllowedValues(cause.conditions[0], d.reason.IsExplicitDeny()))
}

func formatFieldChange(field string, condition iam.Condition, isDeny bool) string {
	values := formatAllowedValues(condition, isDeny)
	switch tag, isTag := strings.CutPrefix(field, "spec.tags."); {
	case isTag && requiresKey(condition, isDeny):
		return fmt.Sprintf("set the tag %s in spec.tags", tag)
	case isTag && condition.Operator == "Null":
		return fmt.Sprintf("remove the tag %s from spec.tags", tag)
	case isTag:
		return fmt.Sprintf("set the tag %s in spec.tags to %s", tag, values)
	case field == "spec.tags":
		return "limit spec.tags to the keys that the condition on aws:TagKeys allows"
	case strings.HasSuffix(field, "Terms") || strings.HasSuffix(field, "snapshotID"):
		return fmt.Sprintf("limit %s to resources whose %s is %s", field, condition.Key, values)
	case strings.HasSuffix(field, "volumeSize"):
		return fmt.Sprintf("set %s, in Gi, to %s", field, values)
	}
	return fmt.Sprintf("set %s to %s", field, values)
}

// requiresKey reports whether condition is a Null condition that allows only requests that have its key.
func requiresKey(condition iam.Condition, isDeny bool) bool {
	return condition.Operator == "Null" && len(condition.Values) == 1 && strings.EqualFold(condition.Values[0], "true") == isDeny
}

// numericBounds describes the values that match a numeric operator, and those that do not.
var numericBounds = map[string]struct{ matching, other string }{
	"NumericLessThan": {"less than ", "at least "}, "NumericLessThanEquals": {"at most ", "more than "},
	"NumericGreaterThan": {"more than ", "at most "}, "NumericGreaterThanEquals": {"at least ", "less than "},
}

// formatAllowedValues describes the values that match condition in an Allow statement or, if isDeny, that do not match it.
func formatAllowedValues(condition iam.Condition, isDeny bool) string {
	values := strings.Join(condition.Values, " or ")
	operator := strings.TrimSuffix(condition.Operator[strings.LastIndexByte(condition.Operator, ':')+1:], "IfExists")
	switch bound, isNumeric := numericBounds[operator]; {
	case isNumeric && isDeny:
		return bound.other + values
	case isNumeric:
		return bound.matching + values
	case operator == "Null":
		return "a value that the condition allows"
	case strings.Contains(operator, "Not") == isDeny:
		return values
	case strings.EqualFold(values, "true"):
		return "false"
	case strings.EqualFold(values, "false"):
		return "true"
	}
	return "anything but " + values
}
