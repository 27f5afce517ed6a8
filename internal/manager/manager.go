// Package manager holds the hubs and rules that are in force, and starts and stops the
// work on them. A source, such as the configuration file, gives it a new Spec at any time.
package manager

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule"
)

// Spec is what a source asks for.
type Spec struct {
	Hubs  []hub.Settings
	Rules rule.Set
	// Retry is for work that belongs to no rule.
	Retry rule.Retry
	// File holds the top-level keys that belong to one part; see Section.
	File      yamlfile.Place
	Discovery Discovery
	Found
}

// HubNames returns the names of all hubs.
func (s Spec) HubNames() []string { return hub.Names(s.Hubs) }

// Section returns what a part's own top-level key says. The part checked it when the
// file was loaded.
func Section[T any](s Spec, key string) (value T) {
	yamlfile.Decode(s.File.Apart().Key(key), &value)
	return value
}

// State is a Spec as it is in force in one process. It never changes: it is replaced.
type State struct {
	Spec
	// Served names the hubs that this process works on.
	Served []string

	// earlier names those that the state before this one served.
	earlier  []string
	replaced chan struct{}
}

// Replaced returns a channel that is closed when a newer state is in force.
func (s *State) Replaced() <-chan struct{} { return s.replaced }

// Manager holds the state that is in force.
type Manager struct {
	// Clients opens any hub that is in force, served or not.
	Clients *hub.Set

	only    []string
	mu      sync.Mutex
	current *State
}

// New returns a manager with a first spec. only, if set, names the only hubs to serve.
func New(spec Spec, only []string) *Manager {
	m := &Manager{Clients: hub.NewSet(nil), only: only, current: &State{replaced: make(chan struct{})}}
	m.Apply(spec)
	return m
}

// Apply puts a spec in force.
func (m *Manager) Apply(spec Spec) {
	served := slices.DeleteFunc(spec.HubNames(), func(name string) bool {
		return len(m.only) > 0 && !slices.Contains(m.only, name)
	})
	m.mu.Lock()
	defer m.mu.Unlock()
	before := m.current
	m.Clients.Replace(spec.Hubs)
	m.current = &State{Spec: spec, Served: served, earlier: before.Served, replaced: make(chan struct{})}
	close(before.replaced)
}

// Current returns the state that is in force.
func (m *Manager) Current() *State {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.current
}

// RecentHubs names the hubs that are served, and those that the latest change removed.
func (m *Manager) RecentHubs() []string {
	state := m.Current()
	return sets.List(sets.New(state.Served...).Insert(state.earlier...))
}

// While returns a context that ends when a state is in force for which digest gives
// another answer than it does for from.
func (m *Manager) While(
	ctx context.Context, from *State, digest func(*State) string,
) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	want, replaced := digest(from), from.replaced
	go func() {
		defer cancel()
		for {
			select {
			case <-ctx.Done():
				return
			case <-replaced:
			}
			state := m.Current()
			if digest(state) != want {
				return
			}
			replaced = state.replaced
		}
	}()
	return ctx, cancel
}

// Limited reports whether the process serves only hubs that it was given by name. Its permissions
// on the bus may then end there too.
func (m *Manager) Limited() bool { return len(m.only) > 0 }
