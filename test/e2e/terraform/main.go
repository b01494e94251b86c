// This program makes the audit's Terraform fixtures with a real OpenTofu. Run it with `make plans`.
//
// Nothing is applied. The state is the first plan's values, with the names and ids that AWS would give.
package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

type object = map[string]any

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func tofu(arguments ...string) []byte {
	command := exec.Command("tofu", arguments...) //nolint:noctx // It runs to its end.
	command.Stderr = os.Stderr
	output, err := command.Output()
	if err != nil {
		log.Panicf("tofu %v: %v: %s", arguments, err, output)
	}
	return output
}

func plan(variables ...string) []byte {
	tofu(append([]string{"plan", "-refresh=false", "-input=false", "-no-color", "-out=plan.out"}, variables...)...)
	return tofu("show", "-json", "plan.out")
}

func main() {
	plugins, out, directory := os.Args[1], must(filepath.Abs(os.Args[2])), must(os.MkdirTemp("", "plans"))
	defer func() { check(os.RemoveAll(directory)) }()
	check(os.CopyFS(directory, os.DirFS("config")))
	check(os.Chdir(directory))
	save := func(name string, data []byte) { check(os.WriteFile(filepath.Join(out, name+".json"), data, 0o600)) }
	tofu("init", "-plugin-dir="+plugins)

	save("first", plan())
	save("first-faulty", plan("-var=class_role=other", "-var=left_out=ssm:GetParameter"))
	for range 4 { // Each round settles what refers to the one before.
		pretendToApply(plan())
	}
	save("state", tofu("show", "-json"))
	save("state-file", must(os.ReadFile("terraform.tfstate")))
	save("tagged", plan(`-var=tags={team="shop"}`))
	save("role-replaced", plan("-var=node_role=shop-workers"))
	save("shrunk", plan("-var=left_out=ssm:GetParameter", `-var=pools=["general"]`))
	save("crds-destroyed", plan("-var=has_crds=false"))

	release := must(os.ReadFile("release.tf"))
	renamed := bytes.Replace(release, []byte(`"karpenter" {`), []byte(`"controller" {`), 1)
	for name, text := range map[string]string{
		"renamed":   string(renamed),
		"moved":     string(renamed) + "moved {\n from = helm_release.karpenter\n to = helm_release.controller\n}\n",
		"forgotten": "removed {\n from = helm_release.karpenter\n lifecycle { destroy = false }\n}\n",
	} {
		check(os.WriteFile("release.tf", []byte(text), 0o600))
		save(name, plan())
	}
}

// pretendToApply writes the state that a plan would leave.
func pretendToApply(planJSON []byte) {
	var parsed struct {
		Changes []struct {
			Module           string `json:"module_address"`
			Mode, Type, Name string
			Index            any
			Provider         string `json:"provider_name"`
			Change           struct {
				After     object
				Unknown   object `json:"after_unknown"`
				Sensitive object `json:"after_sensitive"`
			}
		} `json:"resource_changes"`
	}
	check(json.Unmarshal(planJSON, &parsed))
	schemaVersions := map[string]int{
		"helm_release": 2, "kubectl_manifest": 1, "aws_cloudwatch_event_rule": 1, "aws_cloudwatch_event_target": 1, "aws_sqs_queue_policy": 1,
	}
	var resources []object
	for _, c := range parsed.Changes {
		if c.Mode == "data" {
			continue
		}
		for key, unknown := range c.Change.Unknown {
			if unknown == true && strings.HasPrefix(c.Type, "aws_") {
				c.Change.After[key] = emptyValue(key)
			}
		}
		identify(c.Type, c.Change.After)
		secrets := [][]object{}
		for _, key := range slices.Sorted(maps.Keys(c.Change.Sensitive)) {
			if bytes.Contains(must(json.Marshal(c.Change.Sensitive[key])), []byte("true")) {
				secrets = append(secrets, []object{{"type": "get_attr", "value": key}})
			}
		}
		instance := object{"schema_version": schemaVersions[c.Type], "attributes": c.Change.After, "sensitive_attributes": secrets}
		if c.Index != nil {
			instance["index_key"] = c.Index
		}
		if last := len(resources) - 1; last >= 0 && resources[last]["type"] == c.Type && resources[last]["name"] == c.Name {
			instances, _ := resources[last]["instances"].([]object)
			resources[last]["instances"] = append(instances, instance)
			continue
		}
		resources = append(resources, object{
			"module": c.Module, "mode": c.Mode, "type": c.Type, "name": c.Name,
			"provider": `provider["` + c.Provider + `"]`, "instances": []object{instance},
		})
	}
	state := object{"version": 4, "terraform_version": "1.11.5", "serial": 1, "lineage": "shop", "resources": resources}
	check(os.WriteFile("terraform.tfstate", must(json.Marshal(state)), 0o600))
}

func emptyValue(attribute string) any {
	switch attribute {
	case "tags_all":
		return object{}
	case "inline_policy", "managed_policy_arns", "kubernetes_groups":
		return []any{}
	case "sqs_managed_sse_enabled":
		return true
	case "attachment_count", "kms_data_key_reuse_period_seconds":
		return 0
	}
	return ""
}

func identify(kind string, values object) {
	text := func(key string) string {
		value, _ := values[key].(string)
		return value
	}
	name := cmp.Or(text("name"), text("name_prefix")+"0001")
	if arn := map[string]string{
		"aws_iam_role": "iam::111122223333:role/", "aws_iam_policy": "iam::111122223333:policy/",
		"aws_sqs_queue": "sqs:eu-north-1:111122223333:", "aws_cloudwatch_event_rule": "events:eu-north-1:111122223333:rule/",
	}[kind]; arn != "" {
		values["name"], values["arn"] = name, "arn:aws:"+arn+name
	}
	values["id"] = name
	if strings.HasSuffix(kind, "_queue") {
		values["url"] = "https://sqs.eu-north-1.amazonaws.com/111122223333/" + name
	}
}
