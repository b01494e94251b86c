// Package rules contains the rules of the check command, one in each file that is named for a rule ID.
// A rule reads the model, an installation and its authorization decisions, and never the findings of another rule.
package rules

import (
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/authz"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

type (
	// An installationRule runs once for each installation.
	installationRule = report.Analyzer[*installation]
	// An inputRule runs once, on the whole input.
	inputRule = report.Analyzer[*AuditInput]
)

// Findings of one severity appear in the order of these lists.
var (
	installationRules = []installationRule{
		roleMissing,
		roleNotPassable,
		helmMismatch,
		controllerTrust,
		clusterRenamed,
		podIdentityOnFargate,
		podIdentityAgentMissing,
		policyNotAttached,
		policyNameShared,
		requestDenied,
		ebsKeyUnreachable,
		amiParameterUnreachable,
		nodeClassIdentity,
		nodeClassFailing,
		kubernetesVersion,
		imageUnavailable,
		userDataInvalid,
		userDataParameterDenied,
		volumeInvalid,
		tagsInvalid,
		specRefused,
		poolUnsatisfiable,
		featureGateOff,
		helmValueUnknown,
		helmValueInvalid,
		noCompute,
		controllerDNS,
		hopLimit,
		nodeRoleTrust,
		nodeRolePermissions,
		nodeClusterAccess,
		nodeUserName,
		interruptionNotRouted,
		iamQuota,
		passAnyRole,
		passToAnyService,
		controllerIsNodeRole,
		versionUnknown,
		undecided,
	}
	inputRules = []inputRule{
		specInvalid,
		autoMode,
		nodeClassMissing,
		poolWithoutClassUnsatisfiable,
		boundaryUnreadable,
		danglingReference,
		auditFailed,
		inputUnreadable,
		inputUnused,
	}
)

// ListRules returns every rule, in the order in which they run.
func ListRules() []report.Rule {
	all := report.ListRules(installationRules)
	for _, rule := range report.ListRules(inputRules) {
		if !slices.Contains(all, rule) {
			all = append(all, rule)
		}
	}
	return all
}

// An AuditInput is the input of the rules: the model, its installations and their authorization decisions.
type AuditInput struct {
	Model *model.Model
	*discovery.Result
	Decisions map[*discovery.Installation]*authz.Decisions
}

// Check runs every rule on input.
func Check(input *AuditInput) *report.Report {
	var collector report.Collector
	coverage := collector.NewPass(report.Rule{})
	for _, discovered := range input.Installations {
		in := &installation{Installation: discovered, Model: input.Model, Flags: input.Flags, Decisions: input.Decisions[discovered]}
		firstIndex := len(collector.Report.Findings)
		report.Run(&collector, installationRules, in)
		addRelatedPolicies(collector.Report.Findings[firstIndex:], in)
		reportInstallationCoverage(coverage, in)
	}
	report.Run(&collector, inputRules, input)
	reportInputCoverage(coverage, input.Model)
	return collector.Finish()
}

// findConstructStacks returns the set of stacks that contain this library's constructs.
func findConstructStacks(m *model.Model) map[*model.Stack]bool {
	stacks := map[*model.Stack]bool{}
	for _, controller := range m.ControllerMetadata {
		stacks[controller.Stack] = true
	}
	for _, node := range m.NodeMetadata {
		stacks[node.Stack] = true
	}
	return stacks
}

// findPoolsWithClass returns the set of node pools whose node class is in m.
func findPoolsWithClass(m *model.Model) map[*model.NodePool]bool {
	pools := map[*model.NodePool]bool{}
	for _, class := range m.Classes {
		for _, pool := range m.FindPools(class) {
			pools[pool] = true
		}
	}
	return pools
}
