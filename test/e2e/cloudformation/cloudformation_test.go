package cloudformation

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

// A eventRecorder is a provider that notes its calls. A resource's Name is create-only, and its Value "bad" fails.
type eventRecorder struct{ calls []string }

func (d *eventRecorder) record(verb string, r *Resource) error {
	d.calls = append(d.calls, strings.TrimSuffix(fmt.Sprint(verb, " ", r.PhysicalID, "=", r.Properties["Value"]), "=<nil>"))
	if r.Properties["Value"] == "bad" && verb != "delete" {
		return errors.New("bad value")
	}
	return nil
}

func (d *eventRecorder) Create(r *Resource) error {
	name, _ := r.Properties["Name"].(string)
	r.PhysicalID = r.LogicalID + name
	return d.record("create", r)
}

func (d *eventRecorder) Update(_, to *Resource) error         { return d.record("update", to) }
func (d *eventRecorder) Delete(r *Resource) error             { return d.record("delete", r) }
func (*eventRecorder) CreateOnly(string) []string             { return []string{"Name"} }
func (*eventRecorder) Attribute(r *Resource, name string) any { return r.PhysicalID + ":" + name }

func resources(text string) []byte { return []byte(`{"Resources": {` + text + `}}`) }

func TestDeployments(t *testing.T) {
	const (
		value1   = `"A": {"Properties": {"Value": "1"}}`
		value2   = `"A": {"Properties": {"Value": "2"}}`
		usesA    = `, "B": {"Properties": {"Value": {"Ref": "A"}}}`
		retained = `"A": {"DeletionPolicy": "Retain"}`
	)
	for name, c := range map[string]struct {
		old, next, calls, failure string
		inject                    bool
		delayedTypes              []string
	}{
		"references and DependsOn give the order": {
			next:  `"A": {"Properties": {"Value": {"Fn::Sub": "${B.Arn} ${!B} ${AWS::Region}"}}}, "B": {"DependsOn": ["C"]}, "C": {}`,
			calls: "create C, create B, create A=B:Arn ${B} here",
		},
		"custom resources come first":    {next: `"A": {}, "B": {"Type": "Custom::B"}`, calls: "create B, create A"},
		"deletion is in reverse":         {old: `"A": {}` + usesA, calls: "delete B=A, delete A"},
		"what is unchanged gets no call": {old: `"A": {}`, next: retained},
		"a rename creates first":         {old: `"A": {}`, next: `"B": {}`, calls: "create B, delete A"},
		"the deployed policy retains":    {old: retained, next: `"B": {}`, calls: "create B"},
		"a replacement updates its users before the old one goes": {
			old: `"A": {"Properties": {"Name": "1"}}` + usesA, next: `"A": {"Properties": {"Name": "2"}}` + usesA,
			calls: "create A2, update B=A2, delete A1",
		},
		"a rollback restores, and then deletes what is new": {
			old: value1 + `, "C": {}`, next: value2 + usesA, inject: true, failure: ErrInjected.Error(),
			calls: "update A=2, create B=A, update A=1, delete B=A",
		},
		"a rollback keeps what is retained": {next: retained, inject: true, failure: ErrInjected.Error(), calls: "create A"},
		"RetainExceptOnCreate applies to clean-up only": {
			old: `"A": {"DeletionPolicy": "RetainExceptOnCreate"}`, next: `"B": {}`, calls: "create B",
		},
		"RetainExceptOnCreate does not apply to a rollback": {
			next: `"A": {"DeletionPolicy": "RetainExceptOnCreate"}`, inject: true, failure: ErrInjected.Error(), calls: "create A, delete A",
		},
		"a failed Create is not deleted": {
			next: `"A": {"Properties": {"Value": "bad"}}` + usesA, failure: "A: bad value", calls: "create A=bad",
		},
		"a custom resource gets a Delete after a failed Create": {
			next:    `"A": {"Type": "Custom::A", "Properties": {"Value": "bad"}}`,
			failure: "A: bad value", calls: "create A=bad, delete A=bad",
		},
		"a delayed type runs after all resources but its dependents": {
			next: `"A": {"Type": "Custom::A"}, "C": {}` + usesA, delayedTypes: []string{"Custom::A"}, calls: "create C, create A, create B=A",
		},
		"a cycle is refused": {next: `"A": {"DependsOn": ["B"]}` + usesA, failure: "A depends on itself"},
		"an unknown function is refused": {
			next:    `"A": {"Properties": {"Value": {"Fn::Cidr": "x"}}}`,
			failure: "A: cannot resolve the template: Fn::Cidr of x is unknown",
		},
	} {
		t.Run(name, func(t *testing.T) {
			provider := &eventRecorder{}
			account := &Account{Region: "here", Provider: provider, DelayedTypes: c.delayedTypes}
			if err := account.Deploy("Stack", resources(c.old)); err != nil {
				t.Fatal(err)
			}
			provider.calls = nil
			deploy := account.Deploy
			if c.inject {
				deploy = func(name string, template []byte) error { return account.DeployAndFail(name, template, Failure{}) }
			}
			if err := deploy("Stack", resources(c.next)); strings.TrimSuffix(fmt.Sprint(err), "<nil>") != c.failure {
				t.Errorf("got the error %v, want %q", err, c.failure)
			}
			if calls := strings.Join(provider.calls, ", "); calls != c.calls {
				t.Errorf("got %q, want %q", calls, c.calls)
			}
		})
	}
}

func TestAnImportedExportCannotGo(t *testing.T) {
	provider := &eventRecorder{}
	account := &Account{Provider: provider}
	err := errors.Join(
		account.Deploy("One", []byte(`{"Resources": {"A": {}}, "Outputs": {"O": {"Value": {"Ref": "A"}, "Export": {"Name": "a"}}}}`)),
		account.Deploy("Two", resources(`"B": {"Properties": {"Value": {"Fn::ImportValue": "a"}}}`)))
	if err != nil {
		t.Fatal(err)
	}
	if err := account.Destroy("One"); err == nil {
		t.Error("the exporting stack was deleted first")
	}
	if err := errors.Join(account.Destroy("Two"), account.Destroy("One")); err != nil {
		t.Error(err)
	}
	if calls := strings.Join(provider.calls, ", "); calls != "create A, create B=A, delete B=A, delete A" {
		t.Error(calls)
	}
}

func TestDeploySkipsAnUnchangedTemplateWithAWeakReference(t *testing.T) {
	provider := &eventRecorder{}
	account := &Account{Provider: provider}
	producer := func(value string) []byte { return []byte(`{"Outputs": {"O": {"Value": "` + value + `"}}}`) }
	const consumer = `"B": {"Properties": {"Value": {"Fn::GetStackOutput": {"StackName": "One", "OutputName": "O"}}}}`
	err := errors.Join(
		account.Deploy("One", producer("1")), account.Deploy("Two", resources(consumer)),
		account.Deploy("One", producer("2")), account.Deploy("Two", resources(consumer)),
		account.Deploy("One", producer("3")), account.Deploy("Two", resources(consumer+`, "C": {}`)))
	if calls := strings.Join(provider.calls, ", "); err != nil || calls != "create B=1, update B=3, create C" {
		t.Errorf("got the calls %q and the error %v", calls, err)
	}
}

// A statusRecorder is a provider that records the stack's status at each Update and Delete.
type statusRecorder struct {
	eventRecorder
	account  *Account
	statuses []string
}

func (s *statusRecorder) Update(_, r *Resource) error { return s.Delete(r) }

func (s *statusRecorder) Delete(r *Resource) error {
	description, _ := s.account.Describe(r.StackID)
	s.statuses = append(s.statuses, description.Status)
	return nil
}

func TestDescribeReturnsTheStatusDuringADeployment(t *testing.T) {
	first, second := resources(`"A": {"Properties": {"Value": "1"}}, "B": {}`), resources(`"A": {"Properties": {"Value": "2"}}`)
	provider := &statusRecorder{}
	account := &Account{Provider: provider}
	provider.account = account
	for _, step := range []struct {
		name     string
		run      func() error
		expected string
	}{
		{name: "failed creation", run: func() error { return account.DeployAndFail("Stack", second, Failure{}) }, expected: "ROLLBACK_IN_PROGRESS"},
		{name: "creation", run: func() error { return account.Deploy("Stack", first) }},
		{
			name: "failed update", run: func() error { return account.DeployAndFail("Stack", second, Failure{}) },
			expected: "UPDATE_IN_PROGRESS UPDATE_ROLLBACK_IN_PROGRESS",
		},
		{
			name: "failed update without a rollback", expected: "UPDATE_IN_PROGRESS",
			run: func() error { return account.DeployAndFail("Stack", second, Failure{DisableRollback: true}) },
		},
		{name: "retry", run: func() error { return account.Deploy("Stack", second) }, expected: "UPDATE_COMPLETE_CLEANUP_IN_PROGRESS"},
		{name: "deletion", run: func() error { return account.Destroy("Stack") }, expected: "DELETE_IN_PROGRESS"},
	} {
		provider.statuses = nil
		if err := step.run(); err != nil && !errors.Is(err, ErrInjected) {
			t.Fatalf("%s: %v", step.name, err)
		}
		if statuses := strings.Join(provider.statuses, " "); statuses != step.expected {
			t.Errorf("%s: got the statuses %q, expected %q", step.name, statuses, step.expected)
		}
	}
}
