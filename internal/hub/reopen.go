package hub

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sexton-hq/sexton/internal/text"
)

const (
	// Files are read every pollEvery. Reading by name also sees one that is renamed over, or
	// whose folder is a link that Kubernetes swaps.
	pollEvery = 500 * time.Millisecond
	// recheckEvery is how often what has failed is tried again, as the cause may lie elsewhere.
	recheckEvery = 5 * time.Second
)

// reopening is what is known of the files of a hub that is open.
type reopening struct {
	// busy is held by the one goroutine that may use the rest.
	busy atomic.Bool
	// seen is the files' latest content, and tried the latest that was loaded.
	seen, tried [sha256.Size]byte
	// failedAt is zero unless that load failed.
	failedAt time.Time
}

// Follow opens a hub again whenever its kubeconfig, or a certificate that this names, has changed, until
// ctx ends. It then retires the old client, and calls reopened. No hub waits for another.
func (s *Set) Follow(ctx context.Context, reopened func()) {
	var checks sync.WaitGroup
	defer checks.Wait()
	for poll, recheck := time.Tick(pollEvery), time.Tick(recheckEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-poll:
			for _, h := range s.all() {
				if !h.reopening.busy.CompareAndSwap(false, true) {
					continue
				}
				checks.Go(func() {
					defer h.reopening.busy.Store(false)
					if next := h.successor(ctx); next != nil && s.succeed(h, next) {
						slog.Info("a kubeconfig has changed", "hub", h.Name, "server", next.kubeconfig.server)
						reopened()
					}
				})
			}
		case <-recheck:
			// A process may make no request that shows its plugin working again, or that waits long enough for it.
			for _, h := range s.all() {
				if h.plugin != nil {
					checks.Go(func() { _, _ = h.plugin.await(ctx) })
				}
			}
		}
	}
}

func (s *Set) all() map[string]*Hub {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.opened)
}

// succeed puts a client in the place of another, unless that has been dropped meanwhile.
func (s *Set) succeed(old, next *Hub) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.opened[old.Name] != old {
		return false
	}
	s.retire(old.Name)
	s.opened[old.Name] = next
	return true
}

// successor returns the client that the hub's files now call for, or nil if this one stays. The
// files must read the same twice, and the new client must work, since half a token is a valid one.
// Which cluster it has reached is for its users to check, as with any client.
func (h *Hub) successor(ctx context.Context) *Hub {
	r, content := &h.reopening, hashFiles(h.kubeconfig.files)
	settled := content == r.seen
	r.seen = content
	due := content != r.tried || !r.failedAt.IsZero() && time.Since(r.failedAt) >= recheckEvery
	if len(h.kubeconfig.files) == 0 || !settled || !due {
		return nil
	}
	next, err := open(h.settings, h.kubeconfig.firstContext)
	if err == nil && next.kubeconfig.sameAs(h.kubeconfig) {
		next = nil
	} else if err == nil {
		_, err = next.Identity(ctx)
	}
	if ctx.Err() != nil {
		return nil
	}
	r.tried, r.failedAt = content, time.Time{}
	if err != nil {
		next, r.failedAt = nil, time.Now()
		err = fmt.Errorf("it has changed and cannot be used, so the last good one stays in force: %s",
			text.Redact(err.Error()))
	}
	h.Health.Note("hub "+h.Name+": kubeconfig", err)
	return next
}

// hashFiles takes a file that cannot be read for an empty one.
func hashFiles(paths []string) (sum [sha256.Size]byte) {
	for _, path := range paths {
		content, _ := os.ReadFile(path) //nolint:gosec // The user names the file.
		sum = sha256.Sum256(slices.Concat(sum[:], content))
	}
	return sum
}
