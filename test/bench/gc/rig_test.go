// Package gc measures the real binary on a real API server, with every write
// synced, beside baselines from the same run.
package gc

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/sexton-hq/sexton/test/lab"
)

const (
	config           = "rules: [{preset: ocm, budget: none}]\n"
	withoutSnapshots = "rules: [{preset: ocm, budget: none, snapshots: false}]\n"
	// patience bounds a whole measurement.
	patience = 15 * time.Minute
	inFlight = 32
)

// rig is a fresh API server, with a record of the order in which things went.
type rig struct {
	*lab.Hub
	b *testing.B

	// blind is set when the record has a gap.
	blind atomic.Bool

	mu sync.Mutex
	// went holds the revision of each object's removal, by "kind/namespace/name".
	went map[string]int
	// wentAt holds when each cluster's removal was seen.
	wentAt map[string]time.Time
}

func newRig(b *testing.B) *rig {
	r := &rig{Hub: lab.NewCluster(b, lab.OCM...).Use(b), b: b, went: map[string]int{}, wentAt: map[string]time.Time{}}
	b.Cleanup(r.Abandon) // The whole server goes.
	syscall.Sync()       // Or Sexton's synced writes would wait for what the build has left unwritten.
	client, err := metadata.NewForConfig(r.Config)
	lab.Check(b, err)
	for _, kind := range append(slices.Clone(lab.OCM), lab.ConfigMap) {
		objects := client.Resource(kind.Resource())
		empty, err := objects.List(b.Context(), metav1.ListOptions{})
		lab.Check(b, err)
		// The server drops a watch that falls behind, as this one can on a busy machine.
		stream, err := watchtools.NewRetryWatcherWithContext(b.Context(), empty.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: objects.Watch})
		lab.Check(b, err)
		go func() {
			for event := range stream.ResultChan() {
				if event.Type == watch.Error {
					r.blind.Store(true)
				}
				if object, ok := event.Object.(*metav1.PartialObjectMetadata); ok && event.Type == watch.Deleted {
					r.mu.Lock()
					r.went[kind.Kind+"/"+object.Namespace+"/"+object.Name], _ = strconv.Atoi(object.ResourceVersion)
					if kind.Kind == lab.ManagedCluster.Kind {
						r.wentAt[object.Name] = time.Now()
					}
					r.mu.Unlock()
				}
			}
		}()
	}
	return r
}

// start runs Sexton, straight against the API server.
func (r *rig) start() *lab.Sexton { return r.startWith(config) }

func (r *rig) startWith(config string) *lab.Sexton {
	s := lab.NewSexton(r.b, config, "run", "--log-level", "info")
	s.Env = append(s.Env, "KUBECONFIG="+r.DirectKubeconfig())
	r.Grant(lab.Roles(r.b, "--config", s.ConfigFile)...)
	s.Start()
	return s
}

// cluster is an owner, and its objects in the waves in which they must go.
type cluster struct {
	owner lab.Object
	waves [][]lab.Object
}

// shape says what each cluster holds besides its 5 add-ons.
type shape struct {
	works, priorities int
	parts             []string
	// owned gives every object an owner reference to its cluster.
	owned bool
}

var usual = shape{works: 20, priorities: 1}

func (r *rig) fill(count int, s shape) []cluster {
	prefix, clusters := lab.Name("c"), make([]cluster, count)
	for i, owner := range r.CreateMany(lab.ManagedCluster, count, func(i int) (string, []string) { return fmt.Sprint(prefix, "-", i), nil }) {
		clusters[i] = cluster{owner: owner, waves: make([][]lab.Object, 1+s.priorities)}
	}
	create := func(kind lab.Kind, each int, wave func(j int) int) {
		for n, object := range r.CreateMany(kind, count*each, func(n int) (string, []string) {
			owner, parts := clusters[n/each].owner, append([]string{lab.Priority(strconv.Itoa(wave(n % each)))}, s.parts...)
			if s.owned {
				parts = append(parts, fmt.Sprintf("metadata: {ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s}]}",
					owner.Kind.Resource().GroupVersion(), owner.Kind.Kind, owner.Name, owner.UID))
			}
			return fmt.Sprint(owner.Name, "/o-", n%each), parts
		}) {
			waves := clusters[n/each].waves
			waves[wave(n%each)] = append(waves[wave(n%each)], object)
		}
	}
	create(lab.AddOn, 5, func(int) int { return 0 })
	create(lab.Work, s.works, func(j int) int { return 1 + j%s.priorities })
	return clusters
}

// held is fill, and then a wait until Sexton has its finalizer on every cluster.
func (r *rig) held(count int, s shape) []cluster {
	clusters := r.fill(count, s)
	for _, c := range clusters {
		c.owner.WaitFinalizer(lab.OCMFinalizer)
	}
	return clusters
}

func remove(o lab.Object) error {
	return o.Client().Delete(context.Background(), o.Name, metav1.DeleteOptions{})
}

// cleanUp deletes the owners, and returns how long it takes until they are gone.
func (r *rig) cleanUp(clusters []cluster) time.Duration {
	started := time.Now()
	lab.Check(r.b, lab.Parallel(len(clusters), func(i int) error { return remove(clusters[i].owner) }))
	return r.finish(clusters).Sub(started)
}

// floor is a bare client that deletes the same objects in the same order, knowing
// their names, with 32 requests in flight.
func (r *rig) floor(clusters []cluster) time.Duration {
	slots, started := make(chan struct{}, inFlight), time.Now()
	lab.Check(r.b, lab.Parallel(len(clusters), func(i int) error {
		for _, wave := range append(clusters[i].waves, []lab.Object{clusters[i].owner}) {
			err := lab.Parallel(len(wave), func(j int) error {
				slots <- struct{}{}
				defer func() { <-slots }()
				return remove(wave[j])
			})
			if err != nil {
				return err
			}
		}
		return nil
	}))
	return r.finish(clusters).Sub(started)
}

func (r *rig) revision(o lab.Object) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.went[o.Kind.Kind+"/"+o.Namespace+"/"+o.Name]
}

func (r *rig) waitGone(o lab.Object) int {
	lab.EventuallyWithin(r.b, patience, o.String()+" to go", func() bool { return r.revision(o) > 0 || r.blind.Load() })
	if r.blind.Load() {
		r.b.Fatal("the benchmark's own watch has missed something")
	}
	return r.revision(o)
}

// finish returns when the last owner went, and checks that nothing is left or
// went out of order.
func (r *rig) finish(clusters []cluster) (last time.Time) {
	for _, c := range clusters {
		r.waitGone(c.owner)
	}
	for _, c := range clusters {
		before := 0
		for _, wave := range append(c.waves, []lab.Object{c.owner}) {
			end := before
			for _, object := range wave {
				went := r.waitGone(object)
				if end = max(end, went); went < before {
					r.b.Fatalf("%s went before an earlier wave had", object)
				}
			}
			before = end
		}
		r.mu.Lock()
		if at := r.wentAt[c.owner.Name]; at.After(last) {
			last = at
		}
		r.mu.Unlock()
	}
	return last
}

// settle waits until Sexton has finished every task and sent nothing for a second.
func (r *rig) settle(s *lab.Sexton) {
	count, since := requests(s), time.Now()
	lab.EventuallyWithin(r.b, patience, "sexton to fall idle", func() bool {
		if now := requests(s); now != count {
			count, since = now, time.Now()
		}
		return time.Since(since) > time.Second && len(s.Tasks("state=pending&limit=1")) == 0
	})
}
