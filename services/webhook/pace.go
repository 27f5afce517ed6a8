package webhook

import (
	"context"
	"maps"
	"sync"
	"time"
)

// slackSpacing is the rate that Slack allows an incoming webhook.
const slackSpacing = time.Second

// pacer knows when each URL may be called next. All notifications and hubs of a process share
// one, since a receiver's limits hold for them together. The zero value is ready to use.
type pacer struct {
	mu   sync.Mutex
	next map[string]time.Time
}

// await returns when the URL may be called, and keeps the next caller away for spacing.
func (p *pacer) await(ctx context.Context, url string, spacing time.Duration) error {
	for {
		p.mu.Lock()
		wait := time.Until(p.next[url])
		if wait <= 0 {
			p.postpone(url, spacing)
		}
		p.mu.Unlock()
		if wait <= 0 {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(wait):
		}
	}
}

// pause keeps every caller away from the URL for so long.
func (p *pacer) pause(url string, wait time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.postpone(url, wait)
}

func (p *pacer) postpone(url string, wait time.Duration) {
	if p.next == nil {
		p.next = map[string]time.Time{}
	}
	now := time.Now()
	maps.DeleteFunc(p.next, func(_ string, at time.Time) bool { return at.Before(now) })
	if at := now.Add(wait); at.After(p.next[url]) {
		p.next[url] = at
	}
}
