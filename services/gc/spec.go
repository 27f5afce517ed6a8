// Package gc is the worker that deletes an owner's dependents, wave by wave.
package gc

import (
	"embed"
	"regexp"

	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule/target"
	"github.com/sexton-hq/sexton/internal/service"
)

//go:embed presets
var presets embed.FS

// Worker is the gc worker.
var Worker = service.Service{
	Name:    "gc",
	Presets: presets,
	Actions: []config.Action{{Key: "gc", LateArrivals: true, New: func() config.Spec { return &Spec{} }}},
}

// Spec is the gc section of a rule.
type Spec struct {
	Targets target.List `yaml:"targets"`
	// PriorityAnnotation orders the objects of one target: 0 to 100, lower first.
	PriorityAnnotation string `yaml:"priorityAnnotation"`
	// Condition is the type of the condition that reports progress on the owner.
	Condition string `yaml:"condition"`
	Events    Events `yaml:"events"`
}

// Events holds the reasons of the Kubernetes Events to record on the owner.
type Events struct {
	Completed string `yaml:"completed"`
	Failed    string `yaml:"failed"`
}

var reason = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9]{0,127})?$`)

// Check implements config.Spec.
func (s *Spec) Check(rule *config.Rule, at yamlfile.Place) {
	s.Targets.Check(rule, at.Key("targets"))
	if s.PriorityAnnotation != "" {
		at.Key("priorityAnnotation").QualifiedName(s.PriorityAnnotation)
	}
	if s.Condition != "" {
		at.Key("condition").QualifiedName(s.Condition)
	}
	if !reason.MatchString(s.Events.Completed) || !reason.MatchString(s.Events.Failed) {
		at.Key("events").Errorf("a reason is one word, such as CleanupCompleted")
	}
}

// CheckScope implements config.ScopeChecker.
func (s *Spec) CheckScope(namespacedOwner bool) error { return s.Targets.CheckScope(namespacedOwner) }

// Access implements config.Spec.
func (s *Spec) Access(rule *config.Rule) []hub.Access {
	// "sexton release" needs the patch, and records Events.
	access := append(s.Targets.Access("list", "watch", "delete", "patch"), hub.CanRecordEvents())
	if s.Condition != "" {
		for _, resource := range rule.Watch.Resources {
			access = append(access, resource.CanWriteStatus())
		}
	}
	return access
}
