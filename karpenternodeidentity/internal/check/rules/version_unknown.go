package rules

import (
	"fmt"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

var versionUnknown = installationRule{
	ID: "version-unknown", Severity: report.Warning,
	Summary:     "The Karpenter version is newer than any that this library supports.",
	Description: "The requests of the newest supported version are used, so requests that the newer version adds are not checked.",
	Run:         checkVersionSupported,
}

func checkVersionSupported(pass *report.Pass, in *installation) {
	versions := []*karpenter.Version{in.Version}
	if in.Metadata != nil {
		other, _ := karpenter.ParseVersion(in.Metadata.Raw.OtherVersion) // The zero version, if there is none, is not newer.
		versions = append(versions, &other)
	}
	for _, version := range versions {
		if version == nil || !version.Newer {
			continue
		}
		pass.Report(report.Finding{
			Source: in.Source, Subject: newSettingSubject("version"), Variant: version.String(),
			Message: fmt.Sprintf("Karpenter %s is newer than 1.%d, the newest supported version, and was checked as that version.", version, karpenter.NewestMinor),
			Fix:     "Upgrade cdk-karpenter-identity, or read Karpenter's upgrade guide for new permissions.",
		})
	}
}
