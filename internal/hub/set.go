package hub

import (
	"fmt"
	"sync"

	"github.com/sexton-hq/sexton/internal/process/health"
	"github.com/sexton-hq/sexton/internal/text"
)

// Set opens the configured hubs as they are needed, so a process needs only the
// credentials of those that it uses. A hub that fails to open is tried again each time.
type Set struct {
	mu       sync.Mutex
	settings []Settings
	opened   map[string]*Hub
}

// NewSet returns the set of these hubs.
func NewSet(settings []Settings) *Set { return &Set{settings: settings, opened: map[string]*Hub{}} }

// Replace changes which hubs there are. One that is reached as before keeps its client.
func (s *Set) Replace(settings []Settings) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settings = settings
	for name, h := range s.opened {
		if next := Named(settings, name); next == nil || !next.sameClient(h.settings) {
			s.retire(name)
		}
	}
}

// Health returns the problems of a hub's client. One that is not open has none.
func (s *Set) Health(name string) *health.Board {
	s.mu.Lock()
	defer s.mu.Unlock()
	if h := s.opened[name]; h != nil {
		return &h.Health
	}
	return &health.Board{}
}

func (s *Set) retire(name string) {
	close(s.opened[name].retired)
	delete(s.opened, name)
}

// Get returns the hub with this name.
func (s *Set) Get(name string) (*Hub, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if opened := s.opened[name]; opened != nil {
		return opened, nil
	}
	settings := Named(s.settings, name)
	if settings == nil {
		return nil, fmt.Errorf("there is no hub %q; %s", name, text.Suggest(name, Names(s.settings)))
	}
	opened, err := Open(*settings)
	if err == nil {
		s.opened[name] = opened
	}
	return opened, err
}
