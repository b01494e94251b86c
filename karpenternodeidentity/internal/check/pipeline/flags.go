package pipeline

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
)

var regionPattern = regexp.MustCompile(`^[a-z]+(-[a-z]+)+-\d+$`)

// Normalize trims, canonicalizes and validates the flag values.
func (in *Input) Normalize() error {
	in.KarpenterVersion = strings.TrimSpace(in.KarpenterVersion)
	in.ControllerRole = strings.TrimSpace(in.ControllerRole)
	in.Cluster = strings.TrimSpace(in.Cluster)
	in.Region = strings.ToLower(strings.TrimSpace(in.Region))
	in.Account = strings.ReplaceAll(strings.TrimSpace(in.Account), "-", "")

	switch _, err := karpenter.ParseVersion(in.KarpenterVersion); {
	case in.KarpenterVersion != "" && err != nil:
		return fmt.Errorf("--karpenter-version %q: %w", in.KarpenterVersion, err)
	case in.Cluster != "" && !permissions.ClusterNamePattern.MatchString(in.Cluster):
		return fmt.Errorf(`--cluster %q: expected the cluster's name, not its ARN: up to 100 letters, digits, "-" and "_"`, in.Cluster)
	case in.Region != "" && !regionPattern.MatchString(in.Region):
		return fmt.Errorf("--region %q: expected a region code, such as eu-west-1", in.Region)
	case in.Account != "" && !launch.AccountIDPattern.MatchString(in.Account):
		return fmt.Errorf("--account %q: expected an account ID of 12 digits", in.Account)
	}
	for _, arn := range document.SortedKeys(in.Policies) {
		if !strings.HasPrefix(strings.TrimSpace(arn), "arn:") {
			return fmt.Errorf("--policy %q: expected the policy's ARN, such as arn:aws:iam::111122223333:policy/Boundary", arn)
		}
	}
	return nil
}
