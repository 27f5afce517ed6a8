package discover

import (
	"context"
	"maps"
	"slices"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/manager"
)

// ListRules returns a hub's CleanupRules as they are now. There are none if the CRD is not installed.
func ListRules(ctx context.Context, h *hub.Hub) (rules []Rule, err error) {
	err = h.Each(ctx, CleanupRules, true, func(object *hub.Object) { rules = append(rules, ruleOf(object)) })
	return rules, err
}

// ListSecrets returns the Secrets that stand for hubs.
func ListSecrets(ctx context.Context, h *hub.Hub, namespace string) (secrets []Secret, _ error) {
	kind, err := h.Resolve(ctx, hub.Secrets)
	if err != nil {
		return nil, err
	}
	_, err = kind.List(ctx, labelledIn(namespace), true, func(object *hub.Object) error {
		secrets = append(secrets, secretOf(object))
		return nil
	})
	return secrets, err
}

func labelledIn(namespace string) hub.Selection {
	return hub.Selection{Namespace: namespace, WithLabel: HubLabel}
}

// IsCurrent reports whether a state has the CleanupRules, and one hub's labels, as fresh lists show them.
func IsCurrent(ctx context.Context, h *hub.Hub, state *manager.State, hubName string) (bool, error) {
	if settings := hub.Named(state.Hubs, hubName); settings != nil && settings.Secret != "" {
		secrets, err := ListSecrets(ctx, h, state.Discovery.Namespace)
		same := func(s Secret) bool { return s.Name == settings.Secret && maps.Equal(s.Labels, settings.Labels) }
		if err != nil || !slices.ContainsFunc(secrets, same) {
			return false, err
		}
	}
	listed, err := ListRules(ctx, h)
	if err != nil || len(listed) != len(state.Objects) {
		return false, err
	}
	generations := map[string]int64{}
	for _, object := range listed {
		generations[object.UID] = object.Generation
	}
	for _, object := range state.Objects {
		// One that is only starting may be about to take a finalizer over.
		if generations[object.UID] != object.Generation || object.Reason == Starting && !object.Deleted {
			return false, nil
		}
	}
	return true, nil
}
