package release

import (
	"go/ast"
	"go/types"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
	"golang.org/x/tools/go/types/typeutil"
)

func TestLibraryCallsCDKCoreOnlyThroughWrappers(t *testing.T) {
	config := &packages.Config{Dir: checkout, Mode: packages.NeedName | packages.NeedSyntax | packages.NeedTypes | packages.NeedTypesInfo}
	loaded, err := packages.Load(config, "./karpenternodeidentity", "./karpenternodeidentity/internal/cdkutil")
	if err != nil || packages.PrintErrors(loaded) > 0 || len(loaded) != 2 {
		t.Fatalf("loaded %d packages: %v", len(loaded), err)
	}
	for _, library := range loaded {
		for _, file := range library.Syntax {
			for node := range ast.Preorder(file) {
				expression, isCall := node.(*ast.CallExpr)
				if !isCall || len(expression.Args) == 0 {
					continue
				}
				callee, isFunction := typeutil.Callee(library.TypesInfo, expression).(*types.Func)
				if isFunction && callee.Pkg() != nil && strings.HasSuffix(callee.Pkg().Path(), "/awscdk/v2") {
					t.Errorf("%s calls %s; add a wrapper to package core", library.Fset.Position(node.Pos()), callee.Name())
				}
			}
		}
	}
}
