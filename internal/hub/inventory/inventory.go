// Package inventory is what Sexton remembers of the hubs: which cluster each name
// stands for, the latest owner under each name, and how recently that was true.
package inventory

import (
	"context"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/policy"
)

// Entry is the latest known owner of a name. It outlives the owner for as long
// as the log does.
type Entry struct {
	Object events.Object `json:"object"`
	// Rules are the names of the rules that matched it when it was last seen.
	Rules []string `json:"rules,omitempty"`
	// LastLive is set if a watch saw its deletion begin, and a rule needs that.
	LastLive *policy.LastLive `json:"lastLive,omitempty"`
	// FoundDeleting says that a list showed it terminating, so how it was deleted is unknown.
	FoundDeleting bool `json:"foundDeleting,omitempty"`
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

// DeletedAt returns when an owner's deletion began, or the zero time. gone may be nil.
func DeletedAt(owner events.Object, gone *Gone) time.Time {
	if gone != nil && (owner.DeletingAt.IsZero() || gone.Fence.Before(owner.DeletingAt)) {
		return gone.Fence
	}
	return owner.DeletingAt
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
	// Refused says, by rule, why a rule does not fit the type.
	Refused map[string]string `json:"refused,omitempty"`
	// Position is where the next watcher reads the watch's history from.
	Position Position     `json:"position,omitzero"`
	Provider hub.Provider `json:"provider,omitempty"`
	// Versions is that of the type's rules, as rule.Set has it, once all that a list under them showed is recorded.
	Versions string `json:"versions,omitempty"`
}

// Position is a resourceVersion up to which every change is recorded.
type Position struct {
	Version string `json:"version"`
	// Cluster is the one that it belongs to, and Rules are those that watched the type then.
	Cluster string   `json:"cluster"`
	Rules   []string `json:"rules"`
}

// Hold records that a rule puts a finalizer on a type, so that it can be reported
// after the rule is gone.
type Hold struct {
	Hub       string       `json:"hub"`
	Rule      string       `json:"rule"`
	Resource  hub.Resource `json:"resource"`
	Finalizer string       `json:"finalizer"`
	// Removed is set by a watcher that has no such rule. Owners then counts those
	// that carry the finalizer, unless Problem says why they could not be counted.
	Removed bool   `json:"removed,omitempty"`
	Owners  int    `json:"owners"`
	Problem string `json:"problem,omitempty"`

	// Object is the UID of the rule's CleanupRule, if it has one. Deleted is set once that was seen terminating.
	Object  string `json:"object,omitempty"`
	Deleted bool   `json:"deleted,omitempty"`
	// Guarding counts those of the Owners that such a rule's finalizer has yet to be taken off.
	Guarding int `json:"guarding,omitempty"`
}

// Key returns the key that the hold is stored under.
func (h Hold) Key() string { return events.JoinTokens(h.Hub, "hold", h.Resource.String(), h.Finalizer) }

// AllHolds is the filter for the holds on every hub.
const AllHolds = "*.hold.>"

// HoldsOf returns the filter for all holds on a hub.
func HoldsOf(hubName string) string { return events.JoinTokens(hubName, "hold") + ".>" }

// Inventory holds the tables.
type Inventory struct {
	Entries     bus.Table[Entry]
	Checkpoints bus.Table[Checkpoint]
	Holds       bus.Table[Hold]
	identities  bus.Table[identity]
}

// New returns the inventory on a bus.
func New(b *bus.Bus) *Inventory {
	return &Inventory{
		Entries:     bus.NewTable[Entry](b, bus.Inventory),
		Checkpoints: bus.NewTable[Checkpoint](b, bus.State),
		Holds:       bus.NewTable[Hold](b, bus.State),
		identities:  bus.NewTable[identity](b, bus.State),
	}
}

// Key returns the key of a name's entry.
func Key(hubName string, name events.Ref) string {
	return events.JoinTokens(hubName, name.Resource, name.Namespace, name.Name)
}

// KeysOf returns the filter for all entries of a type.
func KeysOf(hubName, resource string) string { return events.JoinTokens(hubName, resource) + ".>" }

// AllCheckpoints is the filter for the checkpoints of every hub.
const AllCheckpoints = "*.checkpoint.>"

// CheckpointKey returns the key of a type's checkpoint.
func CheckpointKey(hubName, resource string) string {
	return events.JoinTokens(hubName, "checkpoint", resource)
}

// Holder is what has a name: the live object, or else the entry of the latest object
// that is known to have had it. Both may be nil. An owner that is terminating has both.
type Holder struct {
	Live  *hub.Object
	Entry *Entry
	// LastLive is that of a live object which is terminating, if it is known.
	LastLive *policy.LastLive
}

// Supersedes reports whether the holder is another than the owner with this UID.
func (h Holder) Supersedes(uid string) bool {
	var liveUID, latestUID string
	if h.Live != nil {
		liveUID = string(h.Live.UID)
	}
	if h.Entry != nil {
		latestUID = h.Entry.Object.UID
	}
	return policy.IsSuperseded(uid, liveUID, latestUID)
}

// HolderOf reads what has an owner's name now. Only a name's latest UID may act, so
// whatever is about to act for an owner asks here first.
func (i *Inventory) HolderOf(ctx context.Context, h *hub.Hub, resource hub.Resource, owner events.Ref) (Holder, error) {
	live, err := h.Find(ctx, resource, owner.Namespace, owner.Name, true)
	same := live != nil && string(live.UID) == owner.UID
	if err != nil || same && !live.Terminating() {
		return Holder{Live: live}, err
	}
	if same {
		row, err := i.Entries.Get(ctx, Key(h.Name, owner))
		if entry := row.Value; entry != nil && entry.Object.UID == owner.UID {
			return Holder{Live: live, Entry: entry, LastLive: entry.LastLive}, nil
		}
		return Holder{Live: live}, err
	}
	// On another cluster, every owner would look gone or replaced.
	if err := i.Verify(ctx, h); err != nil {
		return Holder{}, err
	}
	row, err := i.Entries.Get(ctx, Key(h.Name, owner))
	return Holder{Live: live, Entry: row.Value}, err
}
