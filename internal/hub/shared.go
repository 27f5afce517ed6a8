package hub

import (
	"sync"
	"time"
)

// Shared lets callers who ask the same question at about the same time share one
// request. Unlike a cache, it never gives an answer that is older than the question.
type Shared[T any] struct {
	mu      sync.Mutex
	value   T
	askedAt time.Time
}

// Since returns the answer to a read that began after at, making one if need be.
// Errors are not shared.
func (s *Shared[T]) Since(at time.Time, read func() (T, error)) (T, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.askedAt.After(at) {
		return s.value, nil
	}
	started := time.Now()
	value, err := read()
	if err == nil {
		s.value, s.askedAt = value, started
	}
	return value, err
}
