package hub

import (
	"fmt"
	"slices"
	"sync"

	"github.com/sexton-hq/sexton/internal/process/health"
	"github.com/sexton-hq/sexton/internal/text"
)

// Set opens the configured hubs as they are needed, so a process needs only the
// credentials of those that it uses. A hub that fails to open is tried again each time.
type Set struct {
	mu       sync.Mutex
	settings []Settings
	opened   map[Settings]*Hub
}

// NewSet returns the set of these hubs.
func NewSet(settings []Settings) *Set { return &Set{settings: settings, opened: map[Settings]*Hub{}} }

// Replace changes which hubs there are. One whose settings stay keeps its client.
func (s *Set) Replace(settings []Settings) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settings = settings
	for old := range s.opened {
		if !slices.Contains(settings, old) {
			s.retire(old)
		}
	}
}

// Health returns the problems of a hub's client. One that is not open has none.
func (s *Set) Health(name string) *health.Board {
	for _, h := range s.all() {
		if h.Name == name {
			return &h.Health
		}
	}
	return &health.Board{}
}

func (s *Set) retire(settings Settings) {
	close(s.opened[settings].retired)
	delete(s.opened, settings)
}

// Get returns the hub with this name.
func (s *Set) Get(name string) (*Hub, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.settings, func(settings Settings) bool { return settings.Name == name })
	if i < 0 {
		return nil, fmt.Errorf("there is no hub %q; %s", name, text.Suggest(name, Names(s.settings)))
	}
	if opened := s.opened[s.settings[i]]; opened != nil {
		return opened, nil
	}
	opened, err := Open(s.settings[i])
	if err == nil {
		s.opened[s.settings[i]] = opened
	}
	return opened, err
}
