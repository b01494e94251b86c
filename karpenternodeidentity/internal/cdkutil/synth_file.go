package cdkutil

import (
	"path/filepath"
	"reflect"
	"runtime"
	"strings"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil/core"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/metadata/assembly"
)

// A callSite is the source line in the user's app that created a construct of this library.
type callSite struct {
	construct constructs.Construct
	line      assembly.SourceLine
}

var libraryPackagePath = strings.TrimSuffix(reflect.TypeFor[App]().PkgPath(), "/internal/cdkutil")

// findExternalCaller returns the innermost caller outside this library, if it is known.
func findExternalCaller() assembly.SourceLine {
	callers := make([]uintptr, 16)
	frames := runtime.CallersFrames(callers[:runtime.Callers(1, callers)])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if strings.HasPrefix(frame.Function, libraryPackagePath+".") || strings.HasPrefix(frame.Function, libraryPackagePath+"/internal/") {
			continue
		}
		if filepath.IsAbs(frame.File) { // With -trimpath, the path is not a file on disk.
			return assembly.SourceLine{File: frame.File, Line: frame.Line}
		}
		break
	}
	return assembly.SourceLine{}
}

// Sources returns the call site of each construct of this library, by construct path.
func (a *App) Sources() map[string]assembly.SourceLine {
	sources := map[string]assembly.SourceLine{}
	for _, o := range a.callSites {
		sources[GetPath(o.construct)] = o.line
	}
	return sources
}

// OuterAcknowledgements returns the acknowledgements outside any stack, which CDK omits from the cloud assembly.
func (a *App) OuterAcknowledgements() assembly.Acknowledgements {
	found := assembly.Acknowledgements{}
	key := *awscdk.Validations_ACKNOWLEDGED_RULES_METADATA_KEY()
	for scopes := []constructs.IConstruct{a.Root}; len(scopes) > 0; scopes = scopes[1:] {
		if core.IsStack(scopes[0]) {
			continue
		}
		node := scopes[0].Node()
		for _, entry := range *node.Metadata() {
			if *entry.Type != key {
				continue
			}
			for id, reason := range document.GetObject(entry.Data) {
				found.Add(*node.Path(), id, document.GetString(reason))
			}
		}
		scopes = append(scopes, *node.Children()...)
	}
	return found
}
