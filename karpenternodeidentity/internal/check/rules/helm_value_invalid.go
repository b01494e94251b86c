package rules

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

var helmValueInvalid = installationRule{
	ID: "helm-value-invalid", Severity: report.Error,
	Summary: "A Helm value makes the controller exit, or excludes every instance type.",
	Description: "Covers what the controller validates at start-up: the log level, the two policies, the feature gates, the cluster endpoint, " +
		"the pricing region, the refresh intervals and two numbers. It is a warning for a values file, which a later `--set` may override.",
	Run: checkHelmValues,
}

var urlPattern = regexp.MustCompile(`^[a-zA-Z][\w+.-]*://[^/\s]`)

func checkHelmValues(pass *report.Pass, in *installation) {
	if !in.hasHelmValues() {
		return
	}
	checkEnum := func(path string, allowed []string) {
		checkHelmValue(pass, in, path, textfmt.Join(allowed, "or"), func(value string) bool { return slices.Contains(allowed, value) })
	}
	for _, choice := range karpenter.EnumSettings {
		checkEnum(choice.Path, choice.AllowedValues)
	}
	for _, prefix := range []string{"settings.featureGates.", "settings.awsFeatureGates."} {
		for _, gate := range karpenter.ListValueKeys(prefix) {
			checkHelmValue(pass, in, prefix+gate, "true or false", func(value string) bool {
				_, err := strconv.ParseBool(strings.TrimSpace(value))
				return err == nil
			})
		}
	}
	checkHelmValue(pass, in, "settings.clusterEndpoint", "a URL that starts with https://", urlPattern.MatchString)
	if in.Version != nil && in.Version.Minor >= 16 && !in.Version.Newer {
		checkEnum("settings.pricingEndpointRegion", karpenter.PricingEndpointRegions)
	}
	// The controller uses its default for a duration or a number that it cannot parse.
	for _, setting := range document.SortedKeys(karpenter.RefreshIntervals) {
		checkHelmValue(pass, in, "settings."+setting, "1m or more", func(value string) bool {
			interval, err := time.ParseDuration(value)
			return err != nil || interval >= time.Minute || in.Version != nil && in.Version.Minor < karpenter.RefreshIntervals[setting]
		})
	}
	checkHelmValue(pass, in, "settings.reservedENIs", "0 or more", func(value string) bool {
		count, err := strconv.Atoi(value)
		return err != nil || count >= 0
	})
	checkHelmValue(pass, in, "settings.vmMemoryOverheadPercent", "a fraction, such as 0.075 for 7.5%", func(value string) bool {
		fraction, err := strconv.ParseFloat(value, 64)
		return err != nil || fraction >= 0 && fraction < 1
	})
}

// checkHelmValue reports the value at path unless it satisfies isValid, which expected describes.
func checkHelmValue(pass *report.Pass, in *installation, path, expected string, isValid func(string) bool) {
	keys := strings.Split(path, ".")
	value := document.GetString(in.Release.Values, keys...)
	if keys[0] == "settings" {
		value = document.GetString(in.Release.Setting(keys[1:]...))
	}
	isInChart := in.Version == nil || karpenter.ChartValues()[path].Contains(in.Version.Minor)
	// Helm parses the YAML scalars yes, no, on and off as booleans.
	isYAMLBoolean := !in.Release.Complete && slices.Contains([]string{"y", "n", "yes", "no", "on", "off"}, strings.ToLower(value))
	if value == "" || symbolic.ContainsSymbol(value) || strings.Contains(value, "{{") || !isInChart || isYAMLBoolean || isValid(value) {
		return
	}
	reportOnRelease(pass, in.Release, report.Finding{
		Severity: chooseSeverity(in.hasFinalHelmValues()), Subject: newSettingSubject(path), Related: in.Release.LocateValue(keys...),
		Message: fmt.Sprintf("The Helm value %s is %q, which is invalid.", path, value),
		Symptom: "The controller exits at start-up, or finds no instance type, so no node launches.",
		Fix:     fmt.Sprintf("Set it to %s.", expected),
	})
}
