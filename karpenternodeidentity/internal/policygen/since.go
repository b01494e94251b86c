package policygen

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
)

// describeChangesSince lists the statements that are added and removed when Karpenter changes from oldVersion to after.Version.
func describeChangesSince(oldVersion string, after permissions.Settings) (string, error) {
	old, err := karpenter.ParseVersion(oldVersion)
	if err != nil {
		return "", fmt.Errorf("--since %q: %w", oldVersion, err)
	}
	before := after
	before.Version, before.OtherVersions = old, nil
	added, removed := subtractStatements(after.SelectStatements(), before.SelectStatements()), subtractStatements(before.SelectStatements(), after.SelectStatements())

	selectWithAllFeatures := func(s permissions.Settings) []permissions.Statement {
		s.Features = s.With(permissions.FilterFeatures(func(f *permissions.Feature) bool { return f.Since > 0 })...)
		s.AMIParameters = append(slices.Clip(s.AMIParameters), s.ParameterARN("NAME"))
		return s.SelectStatements()
	}
	optional := subtractStatements(subtractStatements(selectWithAllFeatures(after), selectWithAllFeatures(before)), added)

	var out strings.Builder
	fmt.Fprintf(&out, "From Karpenter %s to %s:\n", old, after.Version)
	if len(added)+len(removed) == 0 {
		out.WriteString("\nThe policy is unchanged.\n")
	}
	describeStatements(&out, "Added; grant these before the new controller starts:", "+", added)
	describeStatements(&out, "Removed; revoke these only after the old controller has stopped:", "-", removed)
	describeStatements(&out, "Optional; needed only if you enable the new feature:", "?", optional)
	return out.String(), nil
}

// subtractStatements returns the statements whose Sid is not in others.
func subtractStatements(statements, others []permissions.Statement) []permissions.Statement {
	return slices.DeleteFunc(slices.Clone(statements), func(statement permissions.Statement) bool {
		return slices.ContainsFunc(others, func(other permissions.Statement) bool { return other.Sid == statement.Sid })
	})
}

func describeStatements(out *strings.Builder, heading, marker string, statements []permissions.Statement) {
	if len(statements) > 0 {
		fmt.Fprintf(out, "\n%s\n", heading)
	}
	for _, statement := range statements {
		var details []string
		if statement.Since > 0 {
			details = append(details, fmt.Sprintf("from 1.%d", statement.Since))
		}
		if statement.When.Flag != "" {
			details = append(details, "with --"+statement.When.Flag)
		}
		fmt.Fprintf(out, "  %s %s on %s\n", marker, strings.Join(statement.Actions, ", "), strings.Join(statement.Resources, ", "))
		fmt.Fprintf(out, "    %s (%s)\n", statement.Reason, strings.Join(append([]string{"statement " + statement.Sid}, details...), ", "))
	}
}
