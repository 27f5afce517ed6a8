package view

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule/expr"
)

// server is one type on a hub, with a watch that trails it.
type server struct {
	*Feed
	kind  *hub.Type
	index *expr.Index

	mu sync.Mutex
	// states holds the objects at each revision, by name, and changes what led to each.
	states    []map[string]*hub.Object
	changes   []change
	delivered int
	lists     int
}

func newServer(t *testing.T, room int64) *server {
	var tie expr.Condition
	if err := tie.UnmarshalText([]byte(`object.metadata.labels.?tenant.orValue("") == owner.name`)); err != nil {
		t.Fatal(err)
	}
	s := &server{
		Feed: NewFeed(&Room{Limit: room}), kind: &hub.Type{Hub: &hub.Hub{}}, index: tie.Index(),
		states: []map[string]*hub.Object{{}, {}}, changes: make([]change, 2), delivered: 1,
	}
	s.list = func(_ context.Context, q Question, visit func(*hub.Object) error) (string, error) {
		time.Sleep(5 * time.Millisecond)
		s.mu.Lock()
		s.lists++
		revision := len(s.states) - 1
		objects := slices.Collect(maps.Values(s.states[revision]))
		s.mu.Unlock()
		time.Sleep(5 * time.Millisecond)
		return strconv.Itoa(revision), Each(slices.DeleteFunc(objects, func(o *hub.Object) bool { return !q.Matches(o) }), visit)
	}
	s.Opened(s.kind.Hub, "1")
	t.Cleanup(s.Closed)
	return s
}

// write gives an object to a tenant, or with "" deletes it. If version is set, the object must have it.
func (s *server) write(name, tenant, version string) (done bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := maps.Clone(s.states[len(s.states)-1])
	before := state[name]
	if before == nil && tenant == "" || version != "" && before.ResourceVersion != version {
		return false
	}
	meta := metav1.ObjectMeta{Name: name, ResourceVersion: strconv.Itoa(len(s.states)), Labels: map[string]string{"tenant": tenant}}
	if meta.UID = types.UID(meta.ResourceVersion); before != nil {
		meta.UID = before.UID
	}
	object := &hub.Object{ObjectMeta: meta, Type: s.kind}
	if state[name] = object; tenant == "" {
		delete(state, name)
	}
	s.states, s.changes = append(s.states, state), append(s.changes, change{object, tenant == ""})
	return true
}

// deliver has the watch deliver up to so many changes.
func (s *server) deliver(count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ; count > 0 && s.delivered+1 < len(s.changes); count-- {
		s.delivered++
		s.Changed(s.changes[s.delivered].object, s.changes[s.delivered].deleted)
		s.Reached(strconv.Itoa(s.delivered))
	}
}

func (s *server) revision() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.states) - 1
}

func (s *server) question(tenant string, shared bool) Question {
	if !shared {
		return Question{Kind: s.kind, Selection: hub.Selection{Labels: map[string]string{"tenant": tenant}}}
	}
	owner := expr.Owner{Object: events.Object{Ref: events.Ref{Name: tenant}}}
	return Question{Kind: s.kind, Index: s.index, Keys: s.index.KeysFor(owner)}
}

// ask returns a tenant's objects as of now.
func (s *server) ask(t *testing.T, tenant string, shared bool, since time.Time) (look *Look, objects []*hub.Object) {
	look, err := s.List(t.Context(), s.question(tenant, shared), since, func(object *hub.Object) error {
		objects = append(objects, object)
		return nil
	})
	if err != nil {
		t.Error(err)
	}
	return look, objects
}

func versionsOf(tenant string, objects []*hub.Object) (versions []string) {
	for _, object := range objects {
		if object.Labels["tenant"] == tenant {
			versions = append(versions, object.ResourceVersion)
		}
	}
	return slices.Sorted(slices.Values(versions))
}

// had reports whether a tenant had exactly these objects at a revision or later.
func (s *server) had(tenant string, objects []*hub.Object, from int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.states[from:], func(state map[string]*hub.Object) bool {
		return slices.Equal(versionsOf(tenant, slices.Collect(maps.Values(state))), versionsOf(tenant, objects))
	})
}

func TestEveryAnswerWasTrueAfterItsQuestionHoweverTheWatchTrails(t *testing.T) {
	var told, untold int
	for seed := range uint64(60) {
		synctest.Test(t, func(t *testing.T) {
			s := newServer(t, []int64{1 << 30, 8000}[seed%5/4])
			tenants := []string{"a", "b", "c", ""}
			var running sync.WaitGroup
			repeat := func(stream uint64, times, pause int, do func(*rand.Rand)) {
				running.Go(func() {
					random := rand.New(rand.NewPCG(seed, stream))
					for range times {
						time.Sleep(time.Duration(1 + random.IntN(pause*int(time.Millisecond))))
						do(random)
					}
				})
			}
			repeat(0, 200, 30, func(random *rand.Rand) { s.write(fmt.Sprint(random.IntN(12)), tenants[random.IntN(4)], "") })
			repeat(1, 300, []int{20, 60, 600}[seed%3], func(random *rand.Rand) { s.deliver(random.IntN(6)) })
			var counting sync.Mutex
			for i, tenant := range tenants[:3] {
				repeat(uint64(2+i), 15, 100, func(random *rand.Rand) {
					asked, since := s.revision(), time.Now()
					look, objects := s.ask(t, tenant, random.IntN(2) == 0, since)
					if !s.had(tenant, objects, asked) {
						t.Errorf("seed %d: a list is older than its question", seed)
					}
					var deleted []types.UID
					before := s.revision()
					for _, object := range objects {
						if object.Labels["tenant"] == tenant && random.IntN(4) > 0 && s.write(object.Name, "", object.ResourceVersion) {
							deleted = append(deleted, object.UID)
						}
					}
					objects, tells := look.After(t.Context(), deleted)
					if tells && !s.had(tenant, objects, before+len(deleted)) {
						t.Errorf("seed %d: the objects after the deletes are older than those", seed)
					}
					if asked := s.revision(); look.EmptyAfter(t.Context(), time.Now()) && !s.had(tenant, nil, asked) {
						t.Errorf("seed %d: an arrival was missed", seed)
					}
					counting.Lock()
					defer counting.Unlock()
					if tells {
						told++
					} else if len(deleted) > 0 {
						untold++
					}
				})
			}
			running.Wait()
			time.Sleep(2 * linger)
			s.Feed.mu.Lock()
			defer s.Feed.mu.Unlock()
			if used := s.room.used.Load(); used != 0 || len(s.views)+len(s.shared) > 0 {
				t.Errorf("seed %d: %d bytes and %d scopes are left", seed, used, len(s.views))
			}
		})
	}
	if told < 100 || untold < 100 {
		t.Errorf("the watch has told %d times, and not told %d times", told, untold)
	}
}

func TestTasksShareOneListAndTheirDeletesKeepItCurrent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(t, 1<<30)
		for i := range 100 {
			s.write(fmt.Sprint(i), fmt.Sprint("tenant-", i), "")
		}
		for i := range 100 {
			time.Sleep(200 * time.Millisecond)
			look, objects := s.ask(t, fmt.Sprint("tenant-", i), true, time.Now().Add(-MaxLag))
			if len(objects) != 1 || !s.write(objects[0].Name, "", objects[0].ResourceVersion) {
				t.Fatalf("tenant %d got %d objects", i, len(objects))
			}
			s.deliver(1000)
			if left, told := look.After(t.Context(), []types.UID{objects[0].UID}); !told || len(left) > 0 {
				t.Fatalf("tenant %d: told %t, with %d left", i, told, len(left))
			}
		}
		if s.lists != 1 {
			t.Errorf("that took %d lists", s.lists)
		}
	})
}

func TestAWatchThatCannotBeTrustedTellsNothing(t *testing.T) {
	for name, spoil := range map[string]func(*testing.T, *server){
		"silent": func(*testing.T, *server) {},
		"closed": func(_ *testing.T, s *server) { s.Closed() },
		"opened again": func(_ *testing.T, s *server) {
			s.Opened(s.kind.Hub, "2")
			s.deliver(10)
		},
		"ahead of a restored hub": func(t *testing.T, s *server) {
			s.deliver(10)
			s.Reached("1000")
			s.ask(t, "b", false, time.Now())
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newServer(t, 1<<30)
			s.write("one", "a", "")
			look, objects := s.ask(t, "a", false, time.Now())
			s.write("one", "", "")
			spoil(t, s)
			_, after := look.After(t.Context(), []types.UID{objects[0].UID})
			if _, lately := look.Lately(); after || lately {
				t.Errorf("%s: it has told after the delete (%t), or lately (%t)", name, after, lately)
			}
		})
	}
}
