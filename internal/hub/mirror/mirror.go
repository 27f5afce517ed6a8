// Package mirror keeps a small copy of every object of one type in memory, for the
// workers that describe the present. A mirror always says whether it can be trusted.
package mirror

import (
	"context"
	"sync"

	"github.com/sexton-hq/sexton/internal/hub"
)

// Key names an object within its type.
type Key struct{ Namespace, Name string }

// KeyOf returns an object's key.
func KeyOf(object *hub.Object) Key { return Key{object.Namespace, object.Name} }

// State is what a mirror knows of its type.
type State struct {
	// Type is nil until the hub has served it.
	Type *hub.Type
	// Current is set from a complete list for as long as the watch after it is open.
	Current bool
	// Absent is set while it is confirmed that the type is not installed.
	Absent bool
}

// Mirror holds a T for each object. Set its fields, then call Follow.
type Mirror[T comparable] struct {
	Resource hub.Resource
	// Content gives Keep whole objects instead of metadata.
	Content bool
	// Keep picks what is worth remembering of an object.
	Keep func(*hub.Object) T
	// Changed, if set, is told of each difference, one at a time and with no lock
	// held. nil stands for no object. After a gap it is told what the gap hid.
	Changed func(key Key, before, after *T)

	mu      sync.RWMutex
	state   State
	objects map[Key]T
}

// Follow keeps the mirror up to date until ctx ends. verify must refuse another cluster,
// on which everything would look deleted. report is given nil while the mirror is
// current or the type is not installed, and otherwise the cause.
func (m *Mirror[T]) Follow(ctx context.Context, h *hub.Hub, verify func(context.Context) error, report func(error)) {
	h.Follow(ctx, hub.Follower{
		Resource: m.Resource, Content: m.Content, Verify: verify, Changed: m.apply,
		Sync: func(ctx context.Context, kind *hub.Type) (string, error) { return m.list(ctx, kind, verify) },
		Status: func(err error) {
			m.mu.Lock()
			m.state.Current, m.state.Absent = err == nil, hub.IsAbsent(err)
			m.mu.Unlock()
			if hub.IsAbsent(err) {
				m.replace(nil)
				err = nil
			}
			report(err)
		},
	})
}

// State returns what the mirror knows now.
func (m *Mirror[T]) State() State {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.state
}

// Has reports whether the object was there when last heard of.
func (m *Mirror[T]) Has(key Key) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	_, found := m.objects[key]
	return found
}

func (m *Mirror[T]) list(ctx context.Context, kind *hub.Type, verify func(context.Context) error) (string, error) {
	m.mu.Lock()
	m.state = State{Type: kind}
	m.mu.Unlock()
	listed := map[Key]T{}
	version, err := kind.List(ctx, hub.Selection{}, m.Content, func(object *hub.Object) error {
		listed[KeyOf(object)] = m.Keep(object)
		return nil
	})
	if err == nil {
		// The connection may have moved to another cluster since it was checked.
		err = verify(ctx)
	}
	if err != nil {
		return "", err
	}
	m.replace(listed)
	return version, nil
}

func (m *Mirror[T]) replace(objects map[Key]T) {
	m.mu.Lock()
	before := m.objects
	m.objects = objects
	m.mu.Unlock()
	for key := range before {
		if _, stays := objects[key]; !stays {
			m.tell(key, find(before, key), nil)
		}
	}
	for key, after := range objects {
		m.tell(key, find(before, key), &after)
	}
}

func (m *Mirror[T]) apply(object *hub.Object, deleted bool) {
	key := KeyOf(object)
	var after *T
	if !deleted {
		after = new(m.Keep(object))
	}
	m.mu.Lock()
	before := find(m.objects, key)
	if deleted {
		delete(m.objects, key)
	} else {
		m.objects[key] = *after
	}
	m.mu.Unlock()
	m.tell(key, before, after)
}

func (m *Mirror[T]) tell(key Key, before, after *T) {
	same := before == after || before != nil && after != nil && *before == *after
	if m.Changed != nil && !same {
		m.Changed(key, before, after)
	}
}

func find[T any](objects map[Key]T, key Key) *T {
	if object, found := objects[key]; found {
		return &object
	}
	return nil
}
