package model_test

import (
	"slices"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model/modeltest"
)

func collectFiles[T model.Entity](entities []T) []string {
	var files []string
	for _, entity := range entities {
		files = append(files, entity.InputSource().File)
	}
	return files
}

func TestNearestPrefersNarrowestScope(t *testing.T) {
	app, database := modeltest.NewStackSource("prod", "app"), modeltest.NewStackSource("prod", "database")
	dev, standalone := modeltest.NewStackSource("dev", "dev"), modeltest.NewFileSource("file.yaml")
	nested := model.Source{Stack: &model.Stack{Root: app.Stack}}
	sources := []model.Source{app, database, dev, standalone}
	var index model.Index[string, model.Source]
	for _, source := range sources {
		index.Add("key", source)
	}
	for _, tc := range []struct {
		name     string
		from     model.Source
		level    model.ScopeLevel
		excluded model.Source
		expected []model.Source
	}{
		{name: "same stack", from: app, level: model.SameStack, expected: []model.Source{app}},
		{name: "nested stack uses its root's scope", from: nested, level: model.SameStack, expected: []model.Source{app}},
		{name: "same stage", from: app, level: model.SameStage, expected: []model.Source{app, database}},
		{name: "falls back to the stage", from: app, level: model.SameStack, excluded: app, expected: []model.Source{database}},
		{name: "falls back to the whole input", from: dev, level: model.SameStack, excluded: dev, expected: []model.Source{app, database, standalone}},
		{name: "standalone source searches the whole input", from: standalone, level: model.SameStack, expected: sources},
	} {
		t.Run(tc.name, func(t *testing.T) {
			matches := func(source model.Source) bool { return source != tc.excluded }
			if actual := index.FindNearest("key", tc.from, tc.level, matches); !slices.Equal(actual, tc.expected) {
				t.Errorf("index lookup = %v, expected %v", actual, tc.expected)
			}
			if actual := model.FindNearest(sources, tc.from, tc.level, matches); !slices.Equal(actual, tc.expected) {
				t.Errorf("slice lookup = %v, expected %v", actual, tc.expected)
			}
		})
	}
	actual := index.FindNearestAndStandalone("key", app, model.SameStack, func(model.Source) bool { return true })
	if expected := []model.Source{app, standalone}; !slices.Equal(actual, expected) {
		t.Errorf("FindNearestAndStandalone = %v, expected %v", actual, expected)
	}
}
