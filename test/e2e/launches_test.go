package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

var (
	launchSeed    = flag.Uint64("launches.seed", 1, "seeds the mutator of TestFindingsAgreeWithTheController")
	launchBatches = flag.Int("launches.batches", 1, "how many batches it tries, each of 50 pairs and 2 sets of Helm values")
)

// A launchCounts compares our findings with what the controller did.
type launchCounts struct{ launched, warned, failed, named, explained, traced int }

func (n *launchCounts) add(w *testEnvironment, t *trial, what string) {
	findings := must(audit.Check(w.stack.inputWith(t))).Findings
	switch {
	case t.launched && slices.ContainsFunc(findings, func(f audit.Finding) bool { return f.Severity == audit.SeverityError }):
		w.Errorf("false alarm on %s: %s", what, findings[0].Message)
	case t.launched && len(findings) > 0:
		n.warned++
		w.Logf("launched, with the warning: %s", findings[0].Message)
	case !t.launched && len(findings) > 0:
		n.named++
	case !t.launched:
		w.Logf("missed: %.1500s", what)
	}
	if t.launched {
		n.launched++
	} else {
		n.failed++
		names, traces := w.explainTrial(t, findings)
		if names {
			n.explained++
		}
		if traces {
			n.traced++
		}
	}
}

// newMutant returns one of the specs, changed in one case of so many.
func newMutant(random *rand.Rand, specs []object, oneIn int) object {
	m := mutator{random: random}
	for _, spec := range specs {
		m.donors = append(m.donors, listSlots(spec, "")...)
	}
	if random.IntN(oneIn) > 0 {
		return pick(m, specs)
	}
	return m.mutate(pick(m, specs))
}

// TestFindingsAgreeWithTheController gives the controller mutants that the API server accepts, and compares our verdict with its own.
func TestFindingsAgreeWithTheController(t *testing.T) {
	t.Parallel()
	stack, specs := deployTrialStack(t), readSpecs(t, "testdata/launches.yaml")
	random := rand.New(rand.NewPCG(18, *launchSeed))
	var n launchCounts
	for batch := range *launchBatches {
		t.Run(fmt.Sprint("pairs ", batch), func(t *testing.T) {
			w := startEnvironment(t, stack)
			var trials []*trial
			for len(trials) < 50 {
				class, pool := newMutant(random, specs["EC2NodeClass"], 1), newMutant(random, specs["NodePool"], 2)
				if next := stack.newTrial(fmt.Sprint("trial-", len(trials)), class, pool); w.isAcceptedByAPIServer(next) {
					trials = append(trials, next)
				}
			}
			w.runTrials(trials)
			for _, tried := range trials {
				n.add(w, tried, tried.String())
			}
		})
		for installed := 0; installed < 2 && !t.Failed(); {
			t.Run(fmt.Sprint("values ", batch), func(t *testing.T) {
				w := startWithoutController(t, stack.withValues(t, newMutant(random, specs["Values"], 1)))
				if err := w.runController(); err != nil {
					t.Skipf("Helm or the API server refuses the values: %v", err)
				}
				installed++
				valid := stack.newValidTrial("sound")
				w.runSingleTrial(valid)
				n.add(w, valid, w.stack.helmValues)
			})
		}
	}
	t.Logf("%s, seed %d: %d launched, of which %d had a warning; %d did not, of which we named %d", version, *launchSeed, n.launched, n.warned, n.failed, n.named)
	t.Logf("explain named a cause of %d, and traced %d to the finding of check", n.explained, n.traced)
	if n.traced*2 < n.failed {
		t.Error("want explain to trace at least half")
	}
	if total := n.launched + n.failed; n.failed < total/5 || n.launched < total/5 || n.named*100 < n.failed*95 {
		t.Error("want both verdicts to be common, and at least 95% named")
	}
}
