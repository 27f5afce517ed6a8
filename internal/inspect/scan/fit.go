package scan

import (
	"context"
	"errors"
	"slices"

	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule"
)

// Fit says whether a preset suits a hub.
type Fit struct {
	Preset string `json:"preset"`
	// Fits is set when the hub serves a type that the preset watches, and has work for it.
	Fits bool `json:"fits"`
	// Needs says what must be configured before it can be used.
	Needs string `json:"needs,omitempty"`

	// Rule is set if the preset fits and needs nothing.
	Rule *rule.Rule `json:"-"`
	// Served holds those of its watched types that the hub serves.
	Served []hub.Resource `json:"served,omitempty"`
}

// Presets tries each preset on a hub. That is only a guess, so it never fails: a preset
// does not fit if what would show it cannot be read.
func Presets(ctx context.Context, catalog config.Catalog, h *hub.Hub) (fits []Fit) {
	var watched []hub.Resource
	for _, name := range catalog.PresetNames() {
		watched = append(watched, catalog.PresetResources(name)...)
	}
	served, _ := h.Served(ctx, watched)
	for _, name := range catalog.PresetNames() {
		fit := Fit{Preset: name}
		fit.Served = slices.DeleteFunc(catalog.PresetResources(name),
			func(resource hub.Resource) bool { return !slices.Contains(served, resource) })
		if len(fit.Served) > 0 {
			switch alone, err := config.Load(config.Source{Presets: []string{name}}, catalog); {
			case err != nil:
				fit.Fits, fit.Needs = true, err.Error()
			case hasTargets(ctx, h, alone.Rules[0]) && hasSignal(ctx, h, alone.Rules[0]):
				fit.Fits, fit.Rule = true, alone.Rules[0]
			}
		}
		fits = append(fits, fit)
	}
	return fits
}

// hasTargets reports whether the hub serves any of the types that a rule acts on, other
// than those that it watches. A rule that needs no other type passes.
func hasTargets(ctx context.Context, h *hub.Hub, r *rule.Rule) bool {
	var targets []hub.Resource
	for _, use := range r.Action.Uses {
		if !r.Watches(use.Resource.String()) {
			targets = append(targets, use.Resource)
		}
	}
	if len(targets) == 0 {
		return true
	}
	served, _ := h.Served(ctx, targets)
	return len(served) > 0
}

var errSignalFound = errors.New("an object has the signal")

// hasSignal reports whether a rule that reads a maintenance state from a core type finds one
// on any object. Every cluster has Nodes, so only that shows who else is at work on them.
func hasSignal(ctx context.Context, h *hub.Hub, r *rule.Rule) bool {
	signal, resource := r.Watch.Maintenance, r.Watch.Resources[0]
	if signal == nil || resource.Group != "" {
		return true
	}
	kind, err := h.Resolve(ctx, resource)
	if err != nil {
		return false
	}
	_, err = kind.List(ctx, hub.Selection{}, r.NeedsContent(), func(object *hub.Object) error {
		if signal.Read(object) != "" || object.Condition(signal.Condition).Type != "" {
			return errSignalFound
		}
		return nil
	})
	return errors.Is(err, errSignalFound)
}
