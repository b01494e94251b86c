package test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

var (
	guardSeed     = flag.Uint64("guard-seed", 2, "the seed of the random apps of TestGuardRejectsEveryPairThatLosesNodes")
	guardAppCount = flag.Int("guard-apps", 4, "the number of those apps for each kind of cluster")
)

// appEdits are the edits that derive one random app from another.
var appEdits = []func(a *editableApp){
	func(a *editableApp) { a.isUnified = !a.isUnified },
	func(a *editableApp) { a.isGitOps = !a.isGitOps },
	func(a *editableApp) { a.wrapperID += "Wrapper" },
	func(a *editableApp) { a.logicalIDs = k.LogicalIDsStable - a.logicalIDs },
	func(a *editableApp) { a.removalPolicy = retainPolicy },
	func(a *editableApp) { a.adoptExisting = !a.adoptExisting },
	func(a *editableApp) { a.adoptExisting, a.logicalIDs = true, k.LogicalIDsStable },
	func(a *editableApp) { a.clusterAccess = k.ClusterAccessNone },
	func(a *editableApp) { a.karpenterStack = platformStack },
	func(a *editableApp) { a.credentials = k.CredentialsIRSA },
	func(a *editableApp) { a.controllerRoleName = new("controller") },
	func(a *editableApp) { a.identity = namedRole },
	func(a *editableApp) { a.identity = roleWithPath },
	func(a *editableApp) { a.identity = providedProfile },
	func(a *editableApp) { a.identity, a.teamIdentity = sharedRole, sharedRole },
	func(a *editableApp) { a.hasNodeGroup = !a.hasNodeGroup },
	func(a *editableApp) { a.hasSecondIdentity, a.generalUsesSecond = true, true },
	func(a *editableApp) { a.hasSecondIdentity, a.hasSecondClass = true, true },
	func(a *editableApp) { a.omitsWebPool = !a.omitsWebPool },
	func(a *editableApp) { a.webStack = teamStack },
	func(a *editableApp) { a.webStack = nestedStack },
	func(a *editableApp) { a.hasTeam = !a.hasTeam },
	func(a *editableApp) { a.teamWrapperID += "TeamWrapper" },
	func(a *editableApp) { a.teamIdentity = sharedRole },
	func(a *editableApp) { a.teamStack = nestedStack },
	func(a *editableApp) { a.teamStack = "" },
	func(a *editableApp) { a.teamStack, a.webStack = "", teamStack },
}

// editRandomly returns a copy of a with editCount random edits, except those that cannot be synthesized.
func editRandomly(random *rand.Rand, a editableApp, editCount int) editableApp {
	for range editCount {
		appEdits[random.IntN(len(appEdits))](&a)
	}
	if a.cluster == clusterAWSAuth { // aws-auth can map only the roles of its own stack.
		a.karpenterStack, a.teamStack = "", ""
	}
	if a.karpenterStack != "" { // Main cannot depend on a later stack.
		a.webStack, a.teamStack = replaceValue(a.webStack, nestedStack, teamStack), replaceValue(a.teamStack, nestedStack, teamStack)
		a.teamStack = cmp.Or(a.teamStack, a.karpenterStack)
	}
	a.isGitOps = a.isGitOps && !a.isUnified && a.webStack == ""
	a.hasSecondIdentity = a.hasSecondIdentity && a.identity != providedProfile
	a.generalUsesSecond = a.generalUsesSecond && a.hasSecondIdentity
	a.hasNodeGroup = a.hasNodeGroup && a.cluster != clusterAutoMode && a.karpenterStack == "" && a.identity != roleWithPath
	return a
}

func replaceValue[T comparable](value, old, replacement T) T {
	if value == old {
		return replacement
	}
	return value
}

// A deployedApp has the properties of an app's guards, and the state of AWS after the app is deployed.
type deployedApp struct {
	editableApp
	guardedDir, unguardedDir string
	// stacks are the top-level stacks, in the order of deployment.
	stacks        []*deployedStack
	profileByPool map[string]string
	clusterName   string
}

// A deployedStack is a top-level stack, with its nested stacks.
type deployedStack struct {
	name         string
	dependencies []string
	// guards are the guard and the release checks, in that order.
	guards          []audit.Resource
	physicalIDs     map[string]string
	entryPrincipals []string
	hasRelease      bool
}

func deployApp(t *testing.T, app editableApp) *deployedApp {
	t.Helper()
	unguarded := app
	unguarded.context = object{updateGuardKey: false}
	synthesized := app.synthesize(t)
	d := &deployedApp{editableApp: app, guardedDir: synthesized.dir, unguardedDir: unguarded.synthesize(t).dir, profileByPool: map[string]string{}}
	stackByFile, prefixByFile := map[string]*deployedStack{}, map[string]string{}
	for _, id := range []stackID{"", platformStack, teamStack} {
		stack := &deployedStack{name: *synthesized.stacks[id].StackName(), physicalIDs: map[string]string{}}
		for _, dependency := range *synthesized.stacks[id].Dependencies() {
			stack.dependencies = append(stack.dependencies, *dependency.StackName())
		}
		d.stacks, stackByFile[*synthesized.stacks[id].TemplateFile()] = append(d.stacks, stack), stack
	}
	if nested := synthesized.stacks[nestedStack]; nested != nil {
		stackByFile[*nested.TemplateFile()], prefixByFile[*nested.TemplateFile()] = d.stacks[0], resolveLogicalID(nested.NestedStackResource())+"/"
	}
	model := must(audit.Load(audit.Input{Paths: stringSlice(synthesized.dir)}))
	refs := map[[2]string]string{}
	for _, resourceType := range stringSlice(
		"Custom::KarpenterUpdateGuard", "Custom::KarpenterReleaseCheck", "AWS::IAM::InstanceProfile", "AWS::EKS::AccessEntry",
		"AWS::EKS::Nodegroup", "Custom::AWSCDK-EKS-HelmChart", "AWS::EKS::Cluster", "Custom::AWSCDK-EKS-Cluster",
	) {
		for _, r := range must(model.Resources(resourceType)) {
			file := filepath.Base(r.File)
			stack := stackByFile[file]
			refs[[2]string{file, r.LogicalID}], stack.physicalIDs[prefixByFile[file]+r.LogicalID] = r.Ref, cmp.Or(r.Ref, "deployed")
			stack.hasRelease = stack.hasRelease || r.Properties["Release"] == "karpenter"
			if strings.HasPrefix(resourceType, "Custom::Karpenter") {
				stack.guards = append(stack.guards, r)
			}
			if strings.HasSuffix(resourceType, "Cluster") {
				d.clusterName = r.Ref
			}
			// EKS creates an entry for the role of a node group.
			if principal, isEntry := cmp.Or(r.Properties["PrincipalArn"], r.Properties["NodeRole"]).(string); isEntry {
				stack.entryPrincipals = append(stack.entryPrincipals, principal)
			}
		}
	}
	for pool, identity := range synthesized.identityByPool {
		profile := identity.InstanceProfile().Node().DefaultChild().(awscdk.CfnResource)
		d.profileByPool[pool] = refs[[2]string{*profile.Stack().TemplateFile(), resolveLogicalID(profile)}]
	}
	return d
}

func resolveLogicalID(resource awscdk.CfnResource) string {
	return fmt.Sprint(resource.Stack().Resolve(resource.LogicalId(), nil))
}

// A guardRequest is the input of testdata/run_guard.py for one custom resource.
type guardRequest struct {
	OldProperties, NewProperties object
	PhysicalIDs, ProfileByPool   map[string]string
	ClusterName                  string
	EntryPrincipals              []string
	pair                         *appPair
	stack                        *deployedStack
}

// An appPair is an update. codeByStack has the handler's code for each stack that it rejects.
type appPair struct {
	old, next   *deployedApp
	codeByStack map[string]string
}

// exceedsGuardLimits reports whether the guard cannot detect the edit: a stack loses its last library construct, and its guard with
// it, or a class that GitOps deploys is adopted and gets another identity in one update.
func (p *appPair) exceedsGuardLimits() bool {
	for i, old := range p.old.stacks {
		if len(old.guards) > 0 && len(p.next.stacks[i].guards) == 0 {
			return true
		}
	}
	return p.old.isGitOps && p.next.adoptExisting && p.old.generalUsesSecond != p.next.generalUsesSecond
}

// listRequests returns the events of the pair's custom resources. Every pool of the old app has a node.
func (p *appPair) listRequests() (requests []guardRequest) {
	for i, stack := range p.next.stacks {
		principals, revisions := []string{}, "List:"
		for j, other := range p.old.stacks {
			if slices.Contains(stack.dependencies, other.name) && !p.old.isRetained() {
				other = p.next.stacks[j]
			}
			if other.hasRelease {
				revisions = "List:sh.helm.release.v1.karpenter.v1"
			}
			principals = append(principals, other.entryPrincipals...)
		}
		for _, resource := range stack.guards {
			request := guardRequest{
				NewProperties: setRevisions(resource.Properties, revisions), PhysicalIDs: p.old.stacks[i].physicalIDs,
				ProfileByPool: p.old.profileByPool, ClusterName: p.old.clusterName, EntryPrincipals: principals, pair: p, stack: stack,
			}
			for _, old := range p.old.stacks[i].guards {
				if old.LogicalID == resource.LogicalID {
					request.OldProperties = setRevisions(old.Properties, revisions)
				}
			}
			requests = append(requests, request)
		}
	}
	return requests
}

func (a editableApp) isRetained() bool { return a.adoptExisting || a.removalPolicy == retainPolicy }

// setRevisions returns a copy of properties with the output of a release check's kubectl query.
func setRevisions(properties object, revisions string) (copied object) {
	text := regexp.MustCompile(`"Revisions":"[^"]*"`).ReplaceAllString(marshalJSON(properties), `"Revisions":"`+revisions+`"`)
	if err := json.Unmarshal([]byte(text), &copied); err != nil {
		panic(err)
	}
	return copied
}

// runHandler sets the codeByStack of all pairs, with one Python process. A stack that depends on a rejected one is not deployed.
func runHandler(t *testing.T, pairs []*appPair) {
	t.Helper()
	var requests []guardRequest
	for _, pair := range pairs {
		requests = append(requests, pair.listRequests()...)
	}
	command := exec.CommandContext(t.Context(), "python3", "-B", "testdata/run_guard.py", "../karpenternodeidentity/internal/guard")
	command.Env, command.Stdin, command.Stderr = append(os.Environ(), "STACK_ID=stack"), bytes.NewReader(must(json.Marshal(requests))), t.Output()
	var reasons []string
	if err := json.Unmarshal(must(command.Output()), &reasons); err != nil {
		t.Fatal(err)
	}
	codePattern := regexp.MustCompile(`^KarpenterUpdateGuard: \[([\w-]+)\]`)
	for i, request := range requests {
		isRejected := func(name string) bool { return request.pair.codeByStack[name] != "" }
		if reasons[i] != "" && !isRejected(request.stack.name) && !slices.ContainsFunc(request.stack.dependencies, isRejected) {
			request.pair.codeByStack[request.stack.name] = codePattern.FindStringSubmatch(reasons[i])[1]
		}
	}
}

// getPredictedCodes returns the first code that diff predicts for each stack.
func getPredictedCodes(report *audit.Report) map[string]string {
	pattern, codeByStack := regexp.MustCompile(`guard of stack (\w+) rejects this update with \[([\w-]+)\]`), map[string]string{}
	for _, f := range slices.Backward(report.Findings) {
		if match := pattern.FindStringSubmatch(f.Message); match != nil {
			codeByStack[match[1]] = match[2]
		}
	}
	return codeByStack
}

func TestGuardRejectsEveryPairThatLosesNodes(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("the guard's handler needs python3 on PATH")
	}
	random := rand.New(rand.NewPCG(*guardSeed, 0))
	var pairs []*appPair
	for _, cluster := range []clusterKind{clusterV2, clusterV1, clusterAWSAuth, clusterAutoMode} {
		var apps []*deployedApp
		// With stable ids, fewer edits replace an identity, whose rejection would hide the others.
		base := editableApp{cluster: cluster, hasTeam: true, teamStack: teamStack, logicalIDs: k.LogicalIDsStable}
		for range *guardAppCount {
			app := deployApp(t, editRandomly(random, base, 1+random.IntN(3)/2))
			for _, other := range apps {
				pairs = append(pairs, &appPair{app, other, map[string]string{}}, &appPair{other, app, map[string]string{}})
			}
			apps = append(apps, app)
		}
	}
	runHandler(t, pairs)

	lossCount, acceptedCount, exemptCount, codes := 0, 0, 0, map[string]int{}
	for _, pair := range pairs {
		unguarded, guarded := diffDirs(pair.old.unguardedDir, pair.next.unguardedDir), diffDirs(pair.old.guardedDir, pair.next.guardedDir)
		description := fmt.Sprintf("old: %s\nnew: %s\nwithout the guard: %s\nwith it: %s", pair.old, pair.next, formatReport(unguarded), formatReport(guarded))
		if predicted := getPredictedCodes(guarded); !maps.Equal(predicted, pair.codeByStack) {
			t.Errorf("diff predicts %v, but the handler returns %v\n%s", predicted, pair.codeByStack, description)
		}
		// These apps keep their CRDs and cluster, so the removal of a pool drains it, and is no loss.
		losesNodes := strings.Contains(unguarded.Verdict, "Nodes are lost")
		if pair.exceedsGuardLimits() {
			exemptCount++
			if losesNodes && len(pair.codeByStack) == 0 && !strings.Contains(guarded.Verdict, "Nodes are lost") {
				t.Errorf("diff does not report a loss of nodes that the guard does not prevent\n%s", description)
			}
			continue
		}
		if losesNodes && len(pair.codeByStack) == 0 || strings.Contains(guarded.Verdict, "Nodes are lost") {
			t.Errorf("the guard does not prevent the loss of nodes\n%s", description)
		}
		if losesNodes {
			lossCount++
		}
		if len(pair.codeByStack) == 0 {
			acceptedCount++
		}
		for _, code := range pair.codeByStack {
			codes[code]++
		}
	}
	t.Logf("%d pairs: %d exceed the limits of the guard; of the others, %d lose nodes without the guard and %d are accepted; rejections: %v",
		len(pairs), exemptCount, lossCount, acceptedCount, codes)
	if lossCount < len(pairs)/3 || acceptedCount == 0 || len(codes) < 4 {
		t.Error("too few pairs lose nodes or are accepted, or too few codes occur; choose another seed")
	}
}

// String lists the fields that do not have their zero value.
func (a editableApp) String() string {
	type fields editableApp
	return regexp.MustCompile(`\w+:(false|0|<nil>|map\[\]|)( |})`).ReplaceAllString(fmt.Sprintf("%+v", fields(a)), "")
}
