CDK_VERSION  := 2.1152.0
LINT_VERSION := 2.16.0

EXAMPLE  ?= start
OUT      ?= cdk.out
EXAMPLES := $(notdir $(wildcard examples/*))

CDK   := .tools/cdk-$(CDK_VERSION)/node_modules/.bin/cdk
TOFU  := .tools/opentofu
PYTHON := .tools/python
LINT  := .tools/golangci-lint-$(LINT_VERSION)/golangci-lint

# Nothing here needs AWS or the network once the tools are installed.
export AWS_EC2_METADATA_DISABLED := true
export CDK_DISABLE_CLI_TELEMETRY := true
export CDK_DISABLE_VERSION_CHECK := true
# Given credentials, the CDK CLI would ask AWS whose they are.
NO_CREDENTIALS := env -u AWS_PROFILE -u AWS_DEFAULT_PROFILE -u AWS_ACCESS_KEY_ID -u AWS_WEB_IDENTITY_TOKEN_FILE \
	-u AWS_CONTAINER_CREDENTIALS_RELATIVE_URI -u AWS_CONTAINER_CREDENTIALS_FULL_URI \
	AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null

.PHONY: help synth cdk test snapshots docs lint build fuzz bench e2e plans clean

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9]+:.*## / { printf "  make %-10s %s\n", $$1, $$2 }' Makefile
	@echo "Examples: $(EXAMPLES)"

synth: $(CDK) ## Synthesize an example into cdk.out; EXAMPLE=name picks one
	$(if $(filter $(EXAMPLE),$(EXAMPLES)),,$(error There is no example "$(EXAMPLE)"; choose one of: $(EXAMPLES)))
	@$(if $(filter cdk.out,$(OUT)),rm -rf cdk.out)
	@$(NO_CREDENTIALS) $(CDK) synth --no-notices --quiet --output "$(OUT)" $(if $(filter-out start,$(EXAMPLE)),--app "go run ./examples/$(EXAMPLE)")
	@echo "Wrote" "$(OUT)"/*.template.json

# For the tests: the CDK CLI with no way to reach AWS.
cdk: $(CDK)
	@$(NO_CREDENTIALS) $(CDK) --no-notices $(ARGS)

test: $(CDK) ## Run the tests, snapshots and checks of generated files included
	go test -timeout 30m ./...

snapshots: $(CDK) ## Refresh the examples' snapshots
	go test ./test -run TestSnapshots -update
	go test ./test -run TestEveryChange -update

docs: ## Regenerate the docs' tables of permissions and rules
	go test ./karpenternodeidentity/internal/karpenter/permissions ./test -run TestGenerated -update

lint: $(LINT) $(PYTHON) ## Lint and type-check both Go modules and the update guard's Python
	cd karpenternodeidentity/internal/guard && export PATH="$(CURDIR)/$(PYTHON)/bin:$$PATH" && ruff check . && ruff format --check . && mypy .
	for module in . test/e2e; do \
		(cd $$module && go vet ./... && go build ./... && "$(CURDIR)/$(LINT)" run --config "$(CURDIR)/.golangci.yml" ./...) || exit 1; \
	done

build: ## Build the command as .tools/karpenter-identity
	CGO_ENABLED=0 go build -trimpath -o .tools/karpenter-identity ./karpenternodeidentity/cmd/karpenter-identity

fuzz: ## Fuzz the wildcard matcher, the template resolver, the log reader and the audit, 30 seconds a target
	for package in internal/symbolic internal/input/cloudformation/cfn internal/explain audit; do \
		for target in $$(go test ./karpenternodeidentity/$$package -list '^Fuzz' | grep '^Fuzz'); do \
			go test ./karpenternodeidentity/$$package -run '^$$' -fuzz "^$$target$$" -fuzztime 30s -fuzzminimizetime 1s || exit 1; \
		done; \
	done

bench: ## Measure synth overhead, scaling and the command
	go test ./test/bench -run '^$$' -bench . -benchtime 1x -timeout 60m

e2e: ## Run the real Karpenter controller against our templates (Linux); KARPENTER=v1.14.4 picks a release
	test/e2e/run

plans: $(TOFU) ## Make the Terraform fixtures again, with OpenTofu and no network (Linux)
	go -C test/e2e build -o "$(CURDIR)/.tools/plans" ./terraform
	cd test/e2e/terraform && PATH="$(CURDIR)/$(TOFU)/bin:$$PATH" CHECKPOINT_DISABLE=1 TF_CLI_CONFIG_FILE=/dev/null unshare --map-root-user --net \
		"$(CURDIR)/.tools/plans" "$(CURDIR)/$(TOFU)/plugins" "$(CURDIR)/karpenternodeidentity/audit/testdata/plans"

clean: ## Remove cdk.out and the installed tools
	rm -rf cdk.out .tools

$(CDK):
	npm install --prefix .tools/cdk-$(CDK_VERSION) --no-audit --no-fund --no-update-notifier --loglevel error aws-cdk@$(CDK_VERSION)

$(LINT):
	GOBIN="$(CURDIR)/$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION)

$(PYTHON):
	micromamba create --yes --quiet --prefix "$(CURDIR)/$@" --override-channels --channel conda-forge python=3.14 ruff mypy boto3-stubs

$(TOFU):
	micromamba create --yes --quiet --prefix "$(CURDIR)/$@" --override-channels --channel conda-forge \
		opentofu terraform-provider-aws terraform-provider-helm terraform-provider-kubectl
