package karpenternodeidentity

import (
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

func TestAuditRunReportsPanicAsWarning(t *testing.T) {
	a := AuditOf(awscdk.NewApp(&awscdk.AppProps{Outdir: new(t.TempDir())}))
	a.run(func(audit.Input) (*audit.Report, error) { panic("injected panic") })
	if f := a.Findings(); len(f) != 1 || f[0].Severity != audit.SeverityWarning || !strings.Contains(f[0].Message, "injected panic") {
		t.Errorf("got %+v", f)
	}
}
