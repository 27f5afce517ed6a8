// Package scan finds what is wrong on a hub today: objects that are stuck
// terminating, and dependents whose owner no longer exists. It only reads.
package scan

import (
	"context"

	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule"
)

// Fit says whether a preset suits a hub.
type Fit struct {
	Preset string `json:"preset"`
	// Fits is set when the hub serves a type that the preset watches.
	Fits bool `json:"fits"`
	// Needs says what must be configured before it can be used.
	Needs string `json:"needs,omitempty"`

	// Rule is set if the preset fits and needs nothing.
	Rule *rule.Rule `json:"-"`
	// Served holds those of its watched types that the hub serves.
	Served []hub.Resource `json:"served,omitempty"`
}

// Presets tries each preset on a hub.
func Presets(ctx context.Context, catalog config.Catalog, h *hub.Hub) (fits []Fit, _ error) {
	for _, name := range catalog.PresetNames() {
		fit := Fit{Preset: name}
		for _, resource := range catalog.PresetResources(name) {
			if _, err := h.Resolve(ctx, resource); err == nil {
				fit.Fits = true
				fit.Served = append(fit.Served, resource)
			} else if !hub.IsNotServed(err) {
				return nil, err
			}
		}
		if fit.Fits {
			if alone, err := config.Load(config.Source{Presets: []string{name}}, catalog); err != nil {
				fit.Needs = err.Error()
			} else {
				fit.Rule = alone.Rules[0]
			}
		}
		fits = append(fits, fit)
	}
	return fits, nil
}
