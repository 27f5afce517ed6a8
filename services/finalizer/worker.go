// Package finalizer is the worker that releases finalizers which their controller
// can no longer remove: Flux's after a cluster's deletion, or any that a rule names.
package finalizer

import (
	"embed"

	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/service"
)

//go:embed presets
var presets embed.FS

// Worker is the finalizer worker.
var Worker = service.Service{
	Name:    "finalizer",
	Presets: presets,
	Actions: []config.Action{
		{
			Key: "flux", LateArrivals: true, New: func() config.Spec { return &Flux{} },
			Defaults: "flux: {grace: 2m, forceAfter: 5m, live: leave, includeLabelled: false, unpause: false}",
		},
		{
			Key: "release", LateArrivals: true, New: func() config.Spec { return &Release{} },
			Defaults: "release: {forceAfter: 5m}",
		},
	},
}
