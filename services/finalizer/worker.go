// Package finalizer is the worker that releases finalizers which their controller
// can no longer remove: Flux's after a cluster's deletion, or any that a rule names.
package finalizer

import (
	"embed"

	"github.com/sexton-hq/sexton/internal/process"
	"github.com/sexton-hq/sexton/internal/rule"
)

//go:embed presets
var presets embed.FS

const fluxDefaults = `
flux:
  grace: 2m
  forceAfter: 5m
  live: leave
  includeLabelled: false
  unpause: false
  kubeconfigSecrets: ["${owner.name}-kubeconfig"]
`

// Worker declares the finalizer worker.
func Worker() process.Worker {
	return process.Worker{Name: "finalizer", Presets: presets, Actions: []rule.AnyKind{
		rule.Kind[Flux]{
			Key: "flux", Doc: "Releases the Flux objects of a deleted Cluster API cluster.", Build: (*Flux).build,
			Defaults: fluxDefaults,
		},
		rule.Kind[Release]{
			Key: "release", Doc: "Removes other controllers' finalizers from terminating objects.",
			Build: (*Release).build, CheckAmong: (*Release).checkAmong,
			Defaults: "release: {forceAfter: 5m}",
		},
	}}
}
