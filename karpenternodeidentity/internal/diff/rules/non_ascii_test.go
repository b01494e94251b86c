package rules_test

import "testing"

func TestDiffIgnoresCharactersMaskedByGetTemplate(t *testing.T) {
	masked, original := loadDeployedTemplate(t).replace(`"team": "a"`, `"team": "K?ln ?"`), loadDeployedTemplate(t).replace(`"team": "a"`, `"team": "Köln 🚀"`)
	runDiffCases(t, map[string]diffCase{
		"no change":               {old: masked, next: original},
		"change in another field": {old: masked, next: original.replace(`{"id": "subnet-2"}`, `{"id": "subnet-2"}, {"id": "subnet-3"}`)},
		"changed tag":             {old: masked, next: original.replace("Köln", "Münster"), expected: listFindings("warning nodes-replaced: spec.tags")},
		"question mark is new":    {old: original, next: masked, expected: listFindings("warning nodes-replaced: spec.tags")},
	})
}
