// Package inventory is what Sexton remembers of the hubs: which cluster each name
// stands for, the latest owner under each name, and how recently that was true.
package inventory

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/hub"
)

// Entry is the latest known owner of a name. It outlives the owner for as long
// as the log does.
type Entry struct {
	Object events.Object `json:"object"`
	// Rules are the names of the rules that matched it when it was last seen.
	Rules []string `json:"rules,omitempty"`
	// States are its maintenance states by source, and Changes counts their changes.
	States  map[string]string `json:"states,omitempty"`
	Changes int               `json:"changes,omitempty"`
	// SeenAt is a time, by the hub's clock, at which it existed.
	SeenAt time.Time `json:"seenAt"`
	Gone   *Gone     `json:"gone,omitempty"`
	// Earlier holds the UIDs of the name's last few owners.
	Earlier []string `json:"earlier,omitempty"`
	// Unpublished holds facts that are decided, but not yet known to be in the log.
	Unpublished []events.Event `json:"unpublished,omitempty"`
}

// Gone describes an owner's deletion.
type Gone struct {
	// Fence is the second of the deletion by the hub's clock.
	Fence    time.Time `json:"fence"`
	Inferred bool      `json:"inferred,omitempty"`
}

// Checkpoint is a watcher's latest word on one watched type.
type Checkpoint struct {
	Hub      string `json:"hub"`
	Resource string `json:"resource"`
	// At is a time, by the hub's clock, up to which every deletion is recorded.
	At time.Time `json:"at,omitzero"`
	// Problem is why the type is not being watched.
	Problem string `json:"problem,omitempty"`
	// NotInstalled says that the type is being waited for, which is no problem.
	NotInstalled bool      `json:"notInstalled,omitempty"`
	WrittenAt    time.Time `json:"writtenAt"`
}

type identity struct {
	UID string `json:"uid"`
}

// Inventory holds the tables.
type Inventory struct {
	Entries     bus.Table[Entry]
	Checkpoints bus.Table[Checkpoint]
	identities  bus.Table[identity]
}

// New returns the inventory on a bus.
func New(b *bus.Bus) *Inventory {
	return &Inventory{
		Entries:     bus.NewTable[Entry](b, bus.Inventory),
		Checkpoints: bus.NewTable[Checkpoint](b, bus.State),
		identities:  bus.NewTable[identity](b, bus.State),
	}
}

// Key returns the key of a name's entry.
func Key(hubName string, name events.Ref) string {
	return events.JoinTokens(hubName, name.Resource, name.Namespace, name.Name)
}

// KeysOf returns the filter for all entries of a type.
func KeysOf(hubName, resource string) string { return events.JoinTokens(hubName, resource) + ".>" }

// CheckpointKey returns the key of a type's checkpoint.
func CheckpointKey(hubName, resource string) string {
	return events.JoinTokens(hubName, "checkpoint", resource)
}

// ErrOtherCluster says that a hub's name now points at another cluster.
var ErrOtherCluster = errors.New("now points at another cluster")

// Verify checks that the hub is the cluster that its name first stood for. On
// any other cluster every known owner would look deleted.
func (i *Inventory) Verify(ctx context.Context, h *hub.Hub) error {
	uid, err := h.Identity(ctx)
	if err != nil {
		return err
	}
	known, err := i.identities.Update(ctx, events.JoinTokens(h.Name, "identity"), func(row *bus.Row[identity]) (bool, error) {
		if row.Value != nil {
			return false, nil
		}
		row.Value = &identity{UID: uid}
		return true, nil
	})
	if err != nil {
		return err
	}
	if known.Value.UID != uid {
		return fmt.Errorf("hub %s %w (its kube-system UID was %s and is %s), so it is stopped; check its kubeconfig",
			h.Name, ErrOtherCluster, known.Value.UID, uid)
	}
	return nil
}
