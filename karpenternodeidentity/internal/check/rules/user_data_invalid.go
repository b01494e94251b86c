package rules

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

var userDataInvalid = installationRule{
	ID: "user-data-invalid", Severity: report.Error,
	Summary: "A node class's user data is not in the format of its AMI family, or is too large.",
	Description: "Bottlerocket requires TOML. AL2 and AL2023 accept a script or a MIME archive, AL2023 also a NodeConfig, and Windows " +
		"PowerShell. It is an error when the controller cannot create a launch template, and a warning when the node starts " +
		"and ignores the user data. The behaviour of a script is not checked.",
	Run: checkUserData,
}

// maxUserDataBytes is EC2's limit, which includes the user data that Karpenter generates.
const maxUserDataBytes = 16 << 10

var (
	tomlTablePattern    = regexp.MustCompile(`(?m)^\s*\[settings[.\]]`)
	mimeBoundaryPattern = regexp.MustCompile(`(?mi)^Content-Type:\s*multipart/[\w-]+;\s*boundary=(?:"([^"]+)"|(\S+))`)
)

func checkUserData(pass *report.Pass, in *installation) {
	if in.AutoMode {
		return
	}
	for _, class := range in.Classes {
		if finding := findUserDataProblem(class.Spec.BootstrapFamily(), class.Field("userData")); finding != nil {
			reportSpecField(pass, class.Object, *finding, "userData")
		}
	}
}

// findUserDataProblem returns a finding whose message follows the node class's name, or nil.
func findUserDataProblem(family, userData string) *report.Finding {
	trimmed := strings.TrimSpace(userData)
	isMIME := strings.HasPrefix(trimmed, "MIME-Version:") || strings.HasPrefix(trimmed, "Content-Type:")
	isLinux, isWindows := family == "al2" || family == "al2023", strings.HasPrefix(family, launch.Windows)
	newFormatFinding := func(content, fix string) *report.Finding {
		return &report.Finding{
			Severity: report.Warning, Fix: fix, Symptom: "Nodes start without it, or fail to join.",
			Message: fmt.Sprintf("has userData that contains %s, which the AMI family %s does not read.", content, family),
		}
	}
	switch {
	case trimmed == "" || symbolic.IsSymbol(trimmed):
	case family == "bottlerocket":
		return findTOMLProblem(userData)
	case len(symbolic.Replace(userData, func(string) string { return "" })) > maxUserDataBytes:
		return &report.Finding{
			Message: fmt.Sprintf("has userData that exceeds EC2's limit of %d bytes.", maxUserDataBytes), Symptom: noLaunchSymptom,
			Fix: "Store the script in S3 or in the AMI, and only invoke it from userData.",
		}
	case isLinux && isMIME && !symbolic.ContainsSymbol(userData) && !isCompleteMIMEArchive(userData):
		return &report.Finding{
			Severity: report.Warning, Symptom: noLaunchSymptom,
			Message: "has userData that starts as a MIME archive, but lacks the boundary parameter or the closing delimiter.",
			Fix:     `Add the header Content-Type: multipart/mixed; boundary="B", start each part with --B, and end the archive with --B--.`,
		}
	case (isLinux || isWindows) && tomlTablePattern.MatchString(userData) && !strings.HasPrefix(trimmed, "#!") && !isMIME:
		return newFormatFinding("Bottlerocket TOML", "Use a bottlerocket alias, or rewrite it for this AMI family.")
	case (family == "al2" || isWindows) && strings.Contains(userData, "kind: NodeConfig"):
		return newFormatFinding("a NodeConfig", "Use an al2023 alias, or rewrite it for this AMI family.")
	case isWindows && (strings.HasPrefix(trimmed, "#!/") || isMIME):
		return newFormatFinding("a Linux script or MIME archive", "Rewrite it in PowerShell.")
	case family == "al2023" && strings.Contains(userData, "/etc/eks/bootstrap.sh"):
		return newFormatFinding("a call to bootstrap.sh", "Remove that call; Karpenter configures nodeadm, and accepts a NodeConfig for other settings.")
	}
	return nil
}

func findTOMLProblem(userData string) *report.Finding {
	var config struct{ Settings map[string]any }
	err := toml.Unmarshal([]byte(symbolic.Replace(userData, func(string) string { return "1" })), &config)
	isLiteral := !symbolic.ContainsSymbol(userData) && !strings.Contains(userData, "{{") && !strings.Contains(userData, "${")
	if err == nil || !isLiteral && !strings.HasPrefix(strings.TrimSpace(userData), "#!") {
		return nil
	}
	return &report.Finding{
		Severity: chooseSeverity(isLiteral), Message: fmt.Sprintf("uses Bottlerocket, whose userData must be TOML: %v.", err),
		Symptom: `No node launches from it, and the controller logs "invalid UserData".`,
		Fix:     "Write the settings as TOML, in tables such as [settings.kubernetes]. For a script, use a bootstrap container, or AL2023.",
	}
}

// isCompleteMIMEArchive does not parse the parts, because importing mime/multipart would link the command dynamically.
func isCompleteMIMEArchive(userData string) bool {
	match := mimeBoundaryPattern.FindStringSubmatch(userData)
	return match != nil && strings.Contains(userData, "\n--"+match[1]+match[2]+"--")
}
