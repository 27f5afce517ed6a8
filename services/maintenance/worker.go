// Package maintenance is the worker that writes maintenance states: those that
// are requested through the API, and those that signals in the cluster call for.
package maintenance

import (
	"embed"
	"strings"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/process"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/rule/expr"
	"github.com/sexton-hq/sexton/internal/task/action"
	"github.com/sexton-hq/sexton/services/maintenance/requests"
)

//go:embed presets
var presets embed.FS

const hypervisors = "hypervisors.kvm.cloud.sap"

// A signal belongs to its own controller, so no request may write it.
const defaults = `
watch: {maintenance: {readOnly: true}}
trigger: {delete: false}
budget: {tasks: 5, per: 10m}
maintenance:
  resource: ` + hypervisors + `
  field: spec.maintenance
  name: ${owner.name}
  undo: true
`

// Worker declares the maintenance worker.
func Worker() process.Worker {
	served := &requestWorker{}
	return process.Worker{
		Name:    "maintenance",
		Presets: presets,
		Actions: []rule.AnyKind{rule.Kind[Spec]{
			Key: "maintenance", Doc: "Takes the owner for a signal, and gives another object a maintenance state.",
			Defaults: defaults, Build: (*Spec).build,
		}},
		Implies: served.imply, Queue: requests.Queue, Origin: requests.Behind, Start: served.start,
	}
}

// Spec is the maintenance section of a rule: the rule's owner is a signal, and
// its target gets a state.
type Spec struct {
	Resource  hub.Resource  `yaml:"resource" doc:"The type of the target, which is the object that gets the state. A namespaced target is in the owner's namespace. Default: hypervisors.kvm.cloud.sap."`
	Field     string        `yaml:"field" doc:"The field in which the target keeps its state. Default: spec.maintenance."`
	NameField string        `yaml:"nameField" doc:"The owner's field that holds the target's name, in place of name."`
	Name      expr.Template `yaml:"name" doc:"A template for the target's name. Default: ${owner.name}."`
	State     string        `yaml:"state" doc:"The maintenance state to give the target."`
	Undo      bool          `yaml:"undo" doc:"With true, Sexton clears a state that signals have set when the last signal ends. It must be false for the state termination. Default: true."`

	rule *rule.Rule
}

func (s *Spec) place() *rule.Maintenance { return &rule.Maintenance{Field: s.Field} }

func (s *Spec) build(r *rule.Rule, at yamlfile.Place) action.Action {
	s.rule = r
	s.place().Check(at)
	r.Reads = append(r.Reads, rule.BasisOf(s.Name.OwnerReads())...)
	if s.NameField != "" {
		r.Reads = append(r.Reads, hub.Field(strings.Split(s.NameField, ".")...))
		for _, resource := range r.Watch.Resources {
			r.MayRead(at.Key("nameField"), resource, expr.Read{Path: strings.Split(s.NameField, ".")})
		}
	}
	r.MayRead(at.Key("field"), s.Resource, expr.Read{Path: strings.Split(s.Field, ".")})
	switch {
	case s.Resource.Plural == "":
		at.Key("resource").Errorf("is missing")
	case s.State == "" || !rule.IsState(s.State):
		at.Key("state").Errorf("must be a state, such as auto")
	case s.State == "termination" && s.Undo:
		at.Key("state").Errorf("termination cannot be undone, so a signal that clears must not set it")
	case s.NameField == "" && s.Name.IsLiteral():
		at.Key("name").Errorf("must depend on the owner, as ${owner.name} does")
	case len(r.Trigger.Maintenance) == 0:
		r.Place.Key("trigger").Errorf("needs maintenance, which lists the owner's states that are a signal")
	}
	// A signal that is deleted has cleared, however it was deleted.
	return action.Action{Run: s.run, Withdraw: s.withdraw, Uses: []action.Use{patching(s.Resource)}, RunsWhenKept: true}
}

// patching returns the use of a type whose objects get a state.
func patching(resource hub.Resource) action.Use {
	clusterScoped := resource.String() == hypervisors || resource.String() == "nodes"
	return action.Use{Resource: resource, Verbs: []string{"patch"}, ClusterScoped: clusterScoped}
}
