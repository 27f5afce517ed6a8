package counts

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/mirror"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task/action"
	"github.com/sexton-hq/sexton/internal/text"
)

const (
	annotation = "sexton.dev/resource-counts"
	// tick is how often the book is asked what is due.
	tick = 100 * time.Millisecond
	// writers is how many Clusters are written at once.
	writers = 8
)

// counter runs one rule on one hub: it feeds the book, and makes the writes that it asks for.
type counter struct {
	guard  *guard.Guard
	hub    *hub.Hub
	rule   *rule.Rule
	spec   *Spec
	writes *prometheus.CounterVec

	clusters    mirror.Mirror[cluster]
	deployments mirror.Mirror[counts]

	mu   sync.Mutex
	book *book
}

func (c *counter) start(ctx context.Context, host action.Host) {
	c.clusters = mirror.Mirror[cluster]{
		Resource: c.rule.Watch.Resources[0], Content: true, Keep: c.describe,
		Changed: func(key mirror.Key, _, after *cluster) {
			c.withBook(func(now time.Time) { c.book.clusterChanged(now, key, after) })
		},
	}
	c.deployments = mirror.Mirror[counts]{
		Resource: deploymentResource, Content: true,
		Keep: func(object *hub.Object) counts { return countDeployment(object.Content) },
		Changed: func(key mirror.Key, before, after *counts) {
			c.withBook(func(now time.Time) { c.book.deploymentChanged(now, key.Namespace, before, after) })
		},
	}
	ofClusters, ofDeployments := host.Part(c.clusters.Resource.String()), host.Part(deploymentResource.String())
	host.Go(func() { c.clusters.Follow(ctx, c.hub, host.Verify, ofClusters) })
	host.Go(func() { c.deployments.Follow(ctx, c.hub, host.Verify, ofDeployments) })
	if c.spec.Write != writeNone {
		host.Go(func() { c.writeAsDue(ctx) })
	}
}

func (c *counter) withBook(use func(now time.Time)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	use(time.Now())
}

// current reports whether the book is complete. Without that, nothing is written or
// published. Ask it while holding the book, or a list may have begun to refill it.
func (c *counter) current() bool { return c.clusters.State().Current && c.deployments.State().Current }

func (c *counter) describe(object *hub.Object) cluster {
	matches, err := c.rule.Matches(object)
	if err != nil {
		slog.Warn("not counting a Cluster that watch.where fails on",
			"hub", c.hub.Name, "rule", c.rule.Name, "error", err)
	}
	if !matches {
		return cluster{}
	}
	described := cluster{uid: object.UID, object: c.trimmed(object)}
	described.protected = !policy.Object(&object.ObjectMeta).Allows()
	described.namespace, _ = statusField(object.Content, "namespace").(string)
	if c.spec.Write == writeStatus {
		described.stored.counts, described.stored.ok = fromStatus(object.Content)
	} else {
		described.stored.counts, described.stored.ok = fromAnnotation(object.Annotations[annotation])
	}
	return described
}

// trimmed leaves out what no write rests on, as every Cluster is kept.
func (c *counter) trimmed(object *hub.Object) *hub.Object {
	kept := &hub.Object{Type: object.Type, ObjectMeta: object.ObjectMeta}
	basis := c.rule.Watch.Selector.Reads()
	if c.spec.Write == writeStatus {
		status := map[string]any{}
		for _, key := range []string{"namespace", "resourceCounts"} {
			status[key] = statusField(object.Content, key)
		}
		kept.Content, basis = map[string]any{"status": status}, append(basis, hub.Field("status", "namespace"))
	}
	kept.RestOn(basis)
	return kept
}

func (c *counter) writeAsDue(ctx context.Context) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		var due []mirror.Key
		c.withBook(func(now time.Time) {
			if c.current() {
				due = c.book.due(now)
			}
		})
		var group errgroup.Group
		group.SetLimit(writers)
		for _, key := range due {
			group.Go(func() error {
				c.reconcile(ctx, key)
				return nil
			})
		}
		_ = group.Wait() // Failures are in the book.
	}
}

// reconcile decides at the last moment, as the Cluster may have been put right since it was due.
func (c *counter) reconcile(ctx context.Context, key mirror.Key) {
	var next step
	var needed bool
	c.withBook(func(now time.Time) {
		if c.current() {
			next, needed = c.book.take(now, key)
		}
	})
	if !needed {
		return
	}
	object := new(*next.object) // A write updates it.
	if next.backOff {
		c.reportOverwrite(ctx, object, next)
		return
	}
	var err error
	if c.spec.Write == writeStatus {
		err = c.guard.SetStatus(ctx, object, map[string]any{"resourceCounts": next.right.fields()})
	} else {
		err = c.guard.Annotate(ctx, object, annotation, next.right.String())
	}
	if ctx.Err() == nil {
		c.withBook(func(now time.Time) { c.record(now, key, next, err) })
	}
}

func (c *counter) record(now time.Time, key mirror.Key, made step, err error) {
	log := slog.With("hub", c.hub.Name, "rule", c.rule.Name, "cluster", key.Namespace+"/"+key.Name)
	_, paused := errors.AsType[*guard.HeldError](err)
	switch {
	case c.rule.DryRun:
		if !made.repeated {
			log.Info("dry run: would write a Cluster's counts", "to", c.spec.Write, "counts", made.right.String())
		}
	case err == nil:
		c.writes.WithLabelValues(c.hub.Name, "written").Inc()
		c.book.written(key, made)
	case paused:
		c.book.putOff(now, key)
	case errors.Is(err, guard.ErrStale), errors.Is(err, guard.ErrUnchanged):
		c.writes.WithLabelValues(c.hub.Name, "conflict").Inc()
		c.book.putOff(now, key)
	default:
		c.writes.WithLabelValues(c.hub.Name, "failed").Inc()
		if c.book.failed(now, key, c.rule.Retry) == 1 {
			log.Warn("could not write a Cluster's counts; retrying", "error", err)
		}
	}
}

func (c *counter) reportOverwrite(ctx context.Context, object *hub.Object, next step) {
	message := "Something keeps replacing the annotation " + annotation + "."
	if c.spec.Write == writeStatus {
		message = "Fleet has put its own numbers back in status.resourceCounts. " +
			"Only a Fleet upgrade corrects that field for good."
	}
	if next.wait > 0 {
		message += fmt.Sprintf(" Sexton backs off for %s.", text.Duration(next.wait))
	} else {
		message += " Sexton has stopped writing it; use counts.write: annotation."
	}
	slog.Warn("a Cluster's counts were overwritten; backing off", "hub", c.hub.Name, "rule", c.rule.Name,
		"cluster", object.Namespace+"/"+object.Name, "message", message)
	c.guard.Event(ctx, object, guard.Warning, "CountsOverwritten", message)
}
