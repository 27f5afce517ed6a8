package finalizer

import (
	"context"
	"strings"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// resume deals with a Cluster that is deleting and paused, and so would never go.
func (f *Flux) resume(ctx context.Context, p *pass) error {
	cluster := p.Live
	if cluster == nil || !cluster.Terminating() {
		return nil
	}
	switches, cleared := pauseSwitches(cluster)
	if switches == "" {
		return nil
	}
	if !f.Unpause {
		detail := "paused by " + switches + ", so Cluster API will not delete it; unpause it, or set unpause: true"
		p.paused = append(p.paused, cluster.Blocker(detail))
		return nil
	}
	// Unpausing destroys the cluster that Flux uninstalls from, so it comes after the
	// releases. One that keeps failing delays it only until forceAfter.
	if !p.settled && !p.due(cluster, f.ForceAfter.Duration) {
		return nil
	}
	change := guard.Patch(cluster, "unpause", switches, cleared)
	change.Destructive = true
	progress, err := p.Guard.Apply(ctx, change)
	if still, _ := pauseSwitches(cluster); progress > 0 && still != "" && !p.Guard.DryRun {
		// Another writer came first, and may have been clusterctl with its marker.
		return action.ErrOwnerChanged
	}
	return p.tolerate(err)
}

// pauseSwitches names what pauses the Cluster, and returns the patch that clears it.
func pauseSwitches(cluster *hub.Object) (string, map[string]any) {
	var names []string
	cleared := map[string]any{}
	if flag(cluster, "spec", "paused") {
		// Null could leave the spec empty, which v1beta2 refuses.
		names = append(names, "spec.paused")
		cleared["spec"] = map[string]any{"paused": false}
	}
	if _, set := cluster.Annotations[hub.PausedAnnotation]; set {
		names = append(names, "the annotation "+hub.PausedAnnotation)
		cleared["metadata"] = map[string]any{"annotations": map[string]any{hub.PausedAnnotation: nil}}
	}
	return strings.Join(names, " and "), cleared
}
