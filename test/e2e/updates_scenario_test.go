package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/test/e2e/cloudformation"
)

// An updateScenario is a sequence of deployments of one app to one cluster. Each step starts in the state that the previous one left.
type updateScenario struct {
	*eks
	// parent is the test that the steps belong to.
	parent *testing.T
	app    *appConfig
	// deployed has each deployed stack's name and template, in the order of deployment.
	deployed []audit.File
	// assemblies has the result of each synthesis so far.
	assemblies []*assembly
	// isAutoMode is set where [autoModeController] replaces Karpenter.
	isAutoMode bool
}

func startScenario(t *testing.T, helm string, app *appConfig) *updateScenario {
	t.Parallel()
	return &updateScenario{eks: startEKS(t, helm), parent: t, app: app}
}

// runStep runs a subtest, during which s reports to that. A fatal failure ends the scenario.
func (s *updateScenario) runStep(name string, step func()) {
	isComplete := false
	passed := s.parent.Run(name, func(t *testing.T) {
		s.eks = s.forSubtest(t)
		step()
		isComplete = true
	})
	s.eks = s.forSubtest(s.parent)
	if !passed && !isComplete {
		s.FailNow()
	}
}

// trySynthesize returns the error with which `cdk synth` would fail.
func (s *updateScenario) trySynthesize(app *appConfig) (a *assembly, err error) {
	defer func() {
		if failure := recover(); failure != nil {
			err = fmt.Errorf("synth failed: %v", failure)
		}
	}()
	a = assemble(s.parent, app.write)
	s.function.code, s.assemblies = cmp.Or(s.function.code, a.handlers), append(s.assemblies, a)
	return a, nil
}

func (s *updateScenario) synthesize() []audit.File {
	s.Helper()
	a, err := s.trySynthesize(s.app)
	s.requireNoError(err)
	return a.stacks
}

// getDiffInput returns the cdk.out that has exactly stacks, which gives diff their names and order, or else the templates alone.
func (s *updateScenario) getDiffInput(stacks []audit.File) audit.Input {
	for _, a := range slices.Backward(s.assemblies) {
		if len(a.stacks) == len(stacks) && len(filterChanged(a.stacks, stacks)) == 0 {
			return audit.Input{Paths: []string{a.directory}}
		}
	}
	return audit.Input{Files: stacks}
}

// create deploys the app while there is no node to lose.
func (s *updateScenario) create() {
	s.Helper()
	for _, stack := range s.synthesize() {
		s.updateStack(stack)
	}
}

// createFromFile deploys a template that an earlier commit synthesized for the same app.
func (s *updateScenario) createFromFile(path string) {
	s.synthesize() // It provides CDK's handlers.
	s.updateStack(audit.File{Name: "Platform", Data: must(os.ReadFile(path))})
}

// planUpdate synthesizes the app, checks what diff predicts, and returns the stacks that differ from the deployed ones.
func (s *updateScenario) planUpdate(expectedRules ...string) []audit.File {
	s.Helper()
	stacks := s.synthesize()
	s.assertPredicted(s.getDiffInput(s.deployed), s.getDiffInput(stacks), expectedRules...)
	changed := filterChanged(s.deployed, stacks)
	if len(changed) == 0 {
		s.Fatal("the edit changes no template")
	}
	return changed
}

// filterChanged returns the stacks that differ from deployed.
func filterChanged(deployed, stacks []audit.File) []audit.File {
	return slices.DeleteFunc(slices.Clone(stacks), func(next audit.File) bool {
		return slices.ContainsFunc(deployed, func(old audit.File) bool { return reflect.DeepEqual(old, next) })
	})
}

// assertPredicted checks that diff's errors and warnings have exactly expectedRules, whose effects the caller then observes.
func (s *updateScenario) assertPredicted(deployed, next audit.Input, expectedRules ...string) {
	s.Helper()
	report, err := audit.Diff(deployed, next)
	s.requireNoError(err)
	rules := map[string]bool{}
	for _, f := range report.Findings {
		if f.Severity != audit.SeverityInfo {
			rules[f.Rule] = true
		}
	}
	if predicted := slices.Sorted(maps.Keys(rules)); !slices.Equal(predicted, expectedRules) {
		s.Errorf("diff predicts %v, expected %v: %q", predicted, expectedRules, listMessages(report))
	}
}

// update is `cdk deploy --all`. The parameter expectedRules is sorted, and lists the rules of diff that must predict its impact.
func (s *updateScenario) update(expectedRules ...string) {
	s.Helper()
	for _, stack := range s.planUpdate(expectedRules...) {
		s.updateStack(stack)
	}
}

// updateWithUnknownImpact is update for a cluster that differs from its templates.
// The findings of rule must state that they are uncertain.
func (s *updateScenario) updateWithUnknownImpact(rule string) {
	s.Helper()
	for _, f := range must(audit.Diff(s.getDiffInput(s.deployed), s.getDiffInput(s.synthesize()))).Findings {
		if f.Rule == rule && !strings.Contains(f.Message, "does not show") {
			s.Errorf("diff is certain of a failure that will not occur: %s", f.Message)
		}
	}
	s.update(rule)
}

func (s *updateScenario) updateStack(stack audit.File) {
	s.Helper()
	s.requireNoError(s.cloudFormation.Deploy(stack.Name, stack.Data))
	s.aws.renewSessions()
	if i := findStackIndex(s.deployed, stack.Name); i >= 0 {
		s.deployed[i] = stack
	} else {
		s.deployed = append(s.deployed, stack)
	}
}

// failStack deploys a stack with a failure after its last resource.
func (s *updateScenario) failStack(stack audit.File, failure cloudformation.Failure) {
	s.Helper()
	if err := s.cloudFormation.DeployAndFail(stack.Name, stack.Data, failure); !errors.Is(err, cloudformation.ErrInjected) {
		s.Fatalf("%s did not reach its last resource and roll back: %v", stack.Name, err)
	}
	s.aws.renewSessions()
}

// updateWithNoImpact deploys the app, and checks that the cluster is unaffected.
func (s *updateScenario) updateWithNoImpact() {
	s.Helper()
	before := s.takeSnapshot()
	s.update()
	s.assertNoImpact(before)
}

// failThenUpdate is updateWithNoImpact, but each stack fails and rolls back before it succeeds.
func (s *updateScenario) failThenUpdate(expectedRules ...string) {
	s.Helper()
	before := s.takeSnapshot()
	s.failThenUpdateStacks(s.planUpdate(expectedRules...), func() { s.assertNoImpact(before) })
}

// failThenUpdateStacks calls assertState at the end, and after each rollback that changed a resource.
func (s *updateScenario) failThenUpdateStacks(stacks []audit.File, assertState func()) {
	s.Helper()
	for _, stack := range stacks {
		s.cloudFormation.Events = nil
		s.failStack(stack, cloudformation.Failure{})
		if len(listChanges(s.cloudFormation.Events)) > 0 {
			assertState()
		}
		s.updateStack(stack)
	}
	assertState()
}

// failThenReplaceNodes deploys an edit of driftStack that moves the workload to a role whose name contains roleName.
// First that stack fails once the workload has moved, so that its rollback has to move the workload back.
func (s *updateScenario) failThenReplaceNodes(driftStack, roleName string) {
	s.Helper()
	before, oldRoleName := s.snapshotObjects(), s.getWorkloadInstance().role
	for _, stack := range s.planUpdate("nodes-replaced") {
		if stack.Name == driftStack {
			s.failStack(stack, cloudformation.Failure{Wait: func() { s.waitForReplacement(roleName) }})
			s.waitForReplacement(oldRoleName)
		} else {
			s.failStack(stack, cloudformation.Failure{})
		}
		s.assertKept(before)
		s.updateStack(stack)
	}
	s.waitForReplacement(roleName)
	s.assertNoImpact(before)
}

// failThenUpgrade deploys today's template over that of [updateScenario.createFromFile], whose default pool had no memory
// bound. So the workload's node drifts. The first deployment fails once that node is replaced, and is rolled back.
func (s *updateScenario) failThenUpgrade() {
	s.Helper()
	objects, oldID := s.snapshotObjects(), s.getWorkloadInstance().id
	stack := s.planUpdate("nodes-replaced")[0]
	s.failStack(stack, cloudformation.Failure{Wait: func() {
		s.waitForInstances("is not "+oldID, func(i *instance) bool { return i.id != oldID })
	}})
	s.assertNoImpact(objects)
	before := s.takeSnapshot()
	s.updateStack(stack)
	s.assertNoImpact(before)
}

// updateAndReplaceNodes deploys an edit that moves the workload to a role whose name contains roleName.
func (s *updateScenario) updateAndReplaceNodes(roleName string) {
	s.Helper()
	before := s.snapshotObjects()
	s.update("nodes-replaced")
	s.waitForReplacement(roleName)
	s.assertNoImpact(before)
}

// assertUpdateFails checks that the stack stackName fails with message, as diff predicts, and that its rollback has no impact.
func (s *updateScenario) assertUpdateFails(stackName, message string, expectedRules ...string) {
	s.Helper()
	before, stacks := s.takeSnapshot(), s.planUpdate(expectedRules...)
	for _, stack := range stacks[:findStackIndex(stacks, stackName)] {
		s.updateStack(stack)
	}
	err := s.cloudFormation.Deploy(stackName, stacks[findStackIndex(stacks, stackName)].Data)
	if !strings.Contains(fmt.Sprint(err), message) || errors.Is(err, cloudformation.ErrRollbackFailed) {
		s.Fatalf("the deployment ended with %v, expected %q", err, message)
	}
	s.assertExplainsDeployment(err, message)
	s.aws.renewSessions()
	s.assertNoImpact(before)
}

// A rejectedEdit is a change to the app that the update guard must reject with code.
type rejectedEdit struct {
	name, code string
	apply      func(*appConfig)
	// unguardedIDPrefix matches a resource of CDK's that does not wait for the guard, and so is updated and rolled back.
	unguardedIDPrefix string
}

// runRejectedEdits runs a step for each edit. All of them start from the deployed app.
func (s *updateScenario) runRejectedEdits(edits ...rejectedEdit) {
	for _, edit := range edits {
		s.runStep("rejects "+edit.name, func() { s.assertRejected(edit) })
	}
}

// assertRejected runs `cdk deploy --all` for the edited app, and then reverts the stacks that were deployed before the rejected one.
func (s *updateScenario) assertRejected(edit rejectedEdit) {
	app, before := s.app.clone(), s.takeSnapshot()
	edit.apply(app)
	edited, err := s.trySynthesize(app)
	if err != nil {
		s.Error(err)
		return
	}
	s.assertRejectionPredicted(edited.stacks, edit.code)
	s.cloudFormation.Events = nil
	stacks := filterChanged(s.deployed, edited.stacks)
	rejectedIndex := slices.IndexFunc(stacks, func(stack audit.File) bool { return s.deployUnlessRejected(stack, edit.code) })
	if rejectedIndex < 0 {
		s.Fatal("the guard accepted the edit")
	}
	events := slices.DeleteFunc(s.cloudFormation.Events, func(e cloudformation.Event) bool {
		return edit.unguardedIDPrefix != "" && strings.HasPrefix(e.Resource.LogicalID, edit.unguardedIDPrefix)
	})
	if changes := listChanges(events); len(changes) > 0 {
		s.Errorf("the rejected deployment changed existing resources: %v", changes)
	}
	for _, stack := range slices.Backward(stacks[:rejectedIndex]) {
		if i := findStackIndex(s.deployed, stack.Name); i >= 0 {
			s.updateStack(s.deployed[i])
		} else {
			s.requireNoError(s.cloudFormation.Destroy(stack.Name))
		}
	}
	s.aws.renewSessions()
	s.assertKept(before)
	s.assertNothingDenied()
}

// deployUnlessRejected deploys a stack with a failure after its last resource, and then without one. The second
// time, every resource that does not wait for the guard runs before it, as it may in CloudFormation.
func (s *updateScenario) deployUnlessRejected(stack audit.File, code string) (isRejected bool) {
	firstErr := s.cloudFormation.DeployAndFail(stack.Name, stack.Data, cloudformation.Failure{})
	s.cloudFormation.DelayedTypes = guardTypes
	secondErr := s.cloudFormation.Deploy(stack.Name, stack.Data)
	s.cloudFormation.DelayedTypes = nil
	if errors.Is(firstErr, cloudformation.ErrInjected) && secondErr == nil {
		return false
	}
	for _, err := range []error{firstErr, secondErr} {
		if !strings.Contains(fmt.Sprint(err), "KarpenterUpdateGuard: ["+code+"] ") || errors.Is(err, cloudformation.ErrRollbackFailed) {
			s.Errorf("%s ended with %v, expected the code %s and a complete rollback", stack.Name, err, code)
		}
	}
	return true
}

// assertRejectionPredicted checks that diff reports a rejection with code, and no loss of nodes.
func (s *updateScenario) assertRejectionPredicted(stacks []audit.File, code string) {
	report, err := audit.Diff(s.getDiffInput(s.deployed), s.getDiffInput(stacks))
	s.requireNoError(err)
	isPredicted := slices.ContainsFunc(report.Findings, func(f audit.Finding) bool {
		return f.Rule == "guard-rejects" && strings.Contains(f.Message, "["+code+"]")
	})
	if !isPredicted || strings.Contains(report.Verdict, "Nodes are lost") {
		s.Errorf("diff predicts %q, expected a rejection with %s: %q", report.Verdict, code, listMessages(report))
	}
}

// listMessages returns the errors and warnings of a report, each as "rule: message".
func listMessages(report *audit.Report) (messages []string) {
	for _, f := range report.Findings {
		if f.Severity != audit.SeverityInfo {
			messages = append(messages, f.Rule+": "+f.Message)
		}
	}
	return messages
}

// listChanges returns the events that change what existed before the first event, except the guard's own resources.
// A Create of CDK's kubectl function counts, since it may overwrite an existing object.
func listChanges(events []cloudformation.Event) (changes []string) {
	created := map[*cloudformation.Resource]bool{}
	for _, event := range events {
		r := event.Resource
		created[r] = created[r] || event.Action == "Create" && !slices.Contains(kubectlTypes, r.Type)
		if !created[r] && !strings.HasPrefix(r.LogicalID, guardIDPrefix) {
			changes = append(changes, event.Action+" "+r.Stack+"/"+r.LogicalID)
		}
	}
	return changes
}

// runDocumentedScript runs the first script under a heading of the docs, with variables given as NAME=value.
func (s *updateScenario) runDocumentedScript(page, heading string, variables ...string) {
	s.Helper()
	_, section, _ := strings.Cut(string(must(os.ReadFile("../../docs/"+page))), heading+"\n")
	script := regexp.MustCompile("(?s)```sh\n(.*?)```").FindStringSubmatch(section)
	if script == nil {
		s.Fatalf("%s has no script under %q", page, heading)
	}
	s.runShell(strings.Join(variables, "\n") + "\n" + script[1])
}

// destroyStack is `cdk destroy`. It checks that no role and no profile of the stack is left.
func (s *updateScenario) destroyStack(name string) {
	s.Helper()
	s.requireNoError(s.cloudFormation.Destroy(name))
	s.deployed = slices.DeleteFunc(s.deployed, func(stack audit.File) bool { return stack.Name == name })
	for _, r := range readWithLock(s.aws, func() []*cloudformation.Resource { return slices.Clone(s.aws.resources) }) {
		if r.Stack == name && (r.Type == roleType || r.Type == profileType) {
			s.Errorf("%s %s is left", r.Type, r.PhysicalID)
		}
	}
}

func (s *updateScenario) destroyAll() {
	for len(s.deployed) > 0 {
		s.destroyStack(s.deployed[len(s.deployed)-1].Name)
	}
	s.assertUninstalled()
}
