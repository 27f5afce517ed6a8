package brake

import (
	"context"
	"maps"
	"slices"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/policy"
)

func (i *installation) scopes() []policy.Scope {
	return slices.Concat(slices.Collect(maps.Values(i.Rules))...)
}

// noteOthers remembers the rules of the other installations on a hub. One that is stopped still needs its finalizers.
func (b *Brakes) noteOthers(hubName string, copied *hubCopy) {
	var scopes []policy.Scope
	for id, entry := range copied.installations {
		if id != b.self {
			scopes = append(scopes, entry.scopes()...)
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.others[hubName] = scopes
}

// IsAnothers reports whether a rule's finalizer, on an object with these labels that the rule
// does not match, is another installation's.
func (b *Brakes) IsAnothers(ctx context.Context, h *hub.Hub, r *rule.Rule, labels map[string]string) (bool, error) {
	if err := b.Refresh(ctx, h); err != nil {
		return false, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	theirs := func(other policy.Scope) bool { return policy.IsTheirs(r.Scope(), other, labels) }
	return slices.ContainsFunc(b.others[h.Name], theirs), nil
}
