package karpenternodeidentity

import (
	"os"
	"path/filepath"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil/core"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/metadata/assembly"
)

// clearSynthFile deletes the previous synth file at the start of each synthesis. CDK allows a validation plugin to add
// a file to the assembly, but not to modify one.
func (a *Audit) clearSynthFile() {
	if app := core.AppOf(a.app.Root); app != nil {
		cdkutil.RunAfterAspects(app, func() {
			_ = os.Remove(filepath.Join(*app.Outdir(), assembly.SynthFileName)) // The file may not exist.
		})
	}
}

// writeSynthFileAndCheck writes the audit's input to the assembly, so that `karpenter-identity check` reports the same
// findings, and then audits the assembly.
func (a *Audit) writeSynthFileAndCheck(in audit.Input) (*audit.Report, error) {
	synthFile := assembly.SynthFile{
		SCPs: convertFiles(in.SCPs), Files: convertFiles(in.Files),
		Policies: map[string]assembly.File{}, StackSCPs: map[string][]assembly.File{},
		Acknowledgements: a.app.OuterAcknowledgements(), Sources: a.app.Sources(),
	}
	for arn, file := range in.Policies {
		synthFile.Policies[arn] = assembly.File(file)
	}
	for scope, files := range in.StackSCPs {
		synthFile.StackSCPs[scope] = convertFiles(files)
	}
	if err := synthFile.Write(in.Paths[0]); err != nil {
		return nil, err
	}
	return audit.Check(in)
}

func convertFiles(files []audit.File) []assembly.File {
	converted := make([]assembly.File, len(files))
	for i, file := range files {
		converted[i] = assembly.File(file)
	}
	return converted
}
