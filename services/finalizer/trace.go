package finalizer

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// trace follows the only thing that leads back to a cluster, its kubeconfig.
func (f *Flux) trace(ctx context.Context, a *action.Attempt, owners *hub.Type) (traces []action.Trace, failures error) {
	note := func(release *hub.Object) (bool, error) {
		names := f.clustersOf(release, owners.Kind)
		secondKubeconfig := slices.ContainsFunc(otherKubeconfigs, func(suffix string) bool {
			shorter, found := strings.CutSuffix(f.aimOf(release).name, suffix)
			return found && !slices.Contains(names, shorter)
		})
		for _, name := range names {
			labelled := labelledFor(release, name)
			if secondKubeconfig && !labelled {
				continue
			}
			trace := action.Trace{Dependent: release, Owner: events.Ref{
				Resource: owners.Resource.String(), Kind: owners.Kind, Namespace: release.Namespace, Name: name,
			}}
			if !labelled && !release.Terminating() {
				trace.Doubt = "the Secret may be for a cluster that Cluster API never managed"
			}
			traces = append(traces, trace)
		}
		return false, nil
	}
	for _, resource := range []hub.Resource{helmReleases, kustomizations} {
		if _, err := a.List(ctx, action.Query{Resource: resource, Content: true, Where: note}); !hub.IsAbsent(err) {
			failures = errors.Join(failures, err)
		}
	}
	return traces, failures
}

// trace finds nothing for a Namespace, whose contents cannot outlive it.
func (r *Release) trace(ctx context.Context, a *action.Attempt, owners *hub.Type) ([]action.Trace, error) {
	traces, err := r.Targets.Trace(ctx, a, owners)
	return slices.DeleteFunc(traces, func(trace action.Trace) bool { return !r.concerns(trace.Dependent) }), err
}
