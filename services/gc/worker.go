// Package gc is the worker that deletes an owner's dependents, wave by wave, and owners that expire.
package gc

import (
	"embed"
	"regexp"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/process"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/rule/target"
	"github.com/sexton-hq/sexton/internal/task/action"
)

//go:embed presets
var presets embed.FS

// Worker declares the gc worker.
func Worker() process.Worker {
	return process.Worker{Name: "gc", Presets: presets, Actions: []rule.AnyKind{
		rule.Kind[Spec]{Key: "gc", Doc: "Deletes the owner's dependents.", Build: (*Spec).build},
		rule.Kind[Expire]{
			Key: "expire", Doc: "Deletes the owner itself, at an age or a date.", Defaults: expireDefaults, Build: (*Expire).build,
		},
	}}
}

// Spec is the gc section of a rule.
type Spec struct {
	Targets            target.List `yaml:"targets" doc:"The dependents, in order. A target starts when all before it are gone."`
	PriorityAnnotation string      `yaml:"priorityAnnotation" doc:"The annotation that orders the objects of one target: 0 to 100, lower first. Any other value counts as 0."`
	Condition          string      `yaml:"condition" doc:"The type of the condition that reports progress on the owner."`
	Events             Events      `yaml:"events" doc:"The reasons of the Kubernetes Events to record on the owner."`
}

// Events holds the reasons of the Kubernetes Events to record on the owner.
type Events struct {
	Completed string `yaml:"completed" doc:"For a cleanup that has finished."`
	Failed    string `yaml:"failed" doc:"For one that fails."`
}

var reason = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9]{0,127})?$`)

func (s *Spec) build(r *rule.Rule, at yamlfile.Place) action.Action {
	s.Targets.Check(r, at.Key("targets"))
	if s.PriorityAnnotation != "" {
		at.Key("priorityAnnotation").QualifiedName(s.PriorityAnnotation)
		s.Targets.AlsoRead(hub.Annotation(s.PriorityAnnotation))
	}
	if s.Condition != "" {
		at.Key("condition").QualifiedName(s.Condition)
	}
	if !reason.MatchString(s.Events.Completed) || !reason.MatchString(s.Events.Failed) {
		at.Key("events").Errorf("a reason is one word, such as CleanupCompleted")
	}
	access := []hub.Access{hub.CanRecordEvents()}
	if s.Condition != "" {
		for _, resource := range r.Watch.Resources {
			access = append(access, resource.CanWriteStatus())
		}
	}
	return action.Action{
		Run: s.run, Trace: s.Targets.Trace, CheckScope: s.Targets.CheckScope, Replayable: true, LateArrivals: true,
		PausesByObject: true,
		// "sexton release" needs the patch, and records Events.
		Uses: s.Targets.Uses("delete", "patch"), Access: access,
	}
}
