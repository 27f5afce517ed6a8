package inventory

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/hub"
)

// identity is the cluster that a hub's name stands for, by its kube-system UID.
type identity struct {
	UID string `json:"uid"`
	// Other is the cluster that was last found under the name instead.
	Other     string    `json:"other,omitempty"`
	ReboundAt time.Time `json:"reboundAt,omitzero"`
}

func identityKey(hubName string) string { return events.JoinTokens(hubName, "identity") }

// Errors about a hub's identity.
var (
	ErrOtherCluster = errors.New("now points at another cluster")
	ErrSameCluster  = errors.New("still points at its own cluster, so there is nothing to rebind")
)

// Verify checks that the hub is the cluster that its name stands for. On any
// other cluster every known owner would look deleted.
func (i *Inventory) Verify(ctx context.Context, h *hub.Hub) error {
	uid, err := h.Identity(ctx)
	if err != nil {
		return err
	}
	known, err := i.identities.Update(ctx, identityKey(h.Name), func(row *bus.Row[identity]) (bool, error) {
		if row.Value == nil {
			row.Value = &identity{UID: uid}
			return true, nil
		}
		before := row.Value.Other
		row.Value.Other = uid
		if uid == row.Value.UID {
			row.Value.Other = ""
		}
		return row.Value.Other != before, nil
	})
	if err != nil {
		return err
	}
	if known.Value.UID != uid {
		return fmt.Errorf("hub %s %w (its kube-system UID was %s and is %s), so it is stopped; "+
			"check its kubeconfig, or accept a rebuilt hub with \"sexton resume --hub %[1]s --rebind\"",
			h.Name, ErrOtherCluster, known.Value.UID, uid)
	}
	return nil
}

// Rebind has a stopped hub's name stand for the cluster that was found under it.
// dropTasks and the dropping of the inventory come first, while the hub is still
// stopped, so a rebind that is interrupted can simply be repeated.
func (i *Inventory) Rebind(ctx context.Context, hubName string, dropTasks func() error) (owners int, _ error) {
	row, err := i.identities.Get(ctx, identityKey(hubName))
	if err != nil {
		return 0, err
	}
	if row.Value == nil || row.Value.Other == "" {
		return 0, fmt.Errorf("hub %s %w", hubName, ErrSameCluster)
	}
	if err := dropTasks(); err != nil {
		return 0, err
	}
	owners, err = i.Entries.DeleteAll(ctx, events.EncodeToken(hubName)+".>")
	if err != nil {
		return 0, err
	}
	row.Value = &identity{UID: row.Value.Other, ReboundAt: time.Now().UTC()}
	return owners, i.identities.Put(ctx, &row)
}

// ReboundAt returns when the hub was last rebound, or the zero time.
func (i *Inventory) ReboundAt(ctx context.Context, hubName string) (time.Time, error) {
	row, err := i.identities.Get(ctx, identityKey(hubName))
	if row.Value == nil {
		return time.Time{}, err
	}
	return row.Value.ReboundAt, err
}

// Cluster returns the kube-system UID that a hub's name stands for, or "" if the
// hub has not been reached yet.
func (i *Inventory) Cluster(ctx context.Context, hubName string) (string, error) {
	row, err := i.identities.Get(ctx, identityKey(hubName))
	if row.Value == nil {
		return "", err
	}
	return row.Value.UID, err
}

// OtherNames returns every other name that has stood for a hub's cluster, configured or not.
func (i *Inventory) OtherNames(ctx context.Context, hubName string) (names []string, _ error) {
	cluster, err := i.Cluster(ctx, hubName)
	if err != nil || cluster == "" {
		return nil, err
	}
	clusters, err := i.Clusters(ctx)
	for _, name := range slices.Sorted(maps.Keys(clusters)) {
		if clusters[name] == cluster && name != hubName {
			names = append(names, name)
		}
	}
	return names, err
}

// Clusters returns the cluster of every hub that has ever been reached, configured or not.
func (i *Inventory) Clusters(ctx context.Context) (map[string]string, error) {
	clusters := map[string]string{}
	err := i.identities.Scan(ctx, "*.identity", func(row bus.Row[identity]) {
		// A hub's name has only dots that need encoding.
		clusters[strings.ReplaceAll(strings.TrimSuffix(row.Key, ".identity"), "_", ".")] = row.Value.UID
	})
	return clusters, err
}
