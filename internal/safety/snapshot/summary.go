package snapshot

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/safety/guard"
)

// Gap is a reason why an undo cannot bring everything back.
type Gap string

// The gaps. They are stored in tasks.
const (
	Uncopied   Gap = "Uncopied"
	Namespace  Gap = "Namespace"
	Definition Gap = "Definition"
	Volume     Gap = "Volume"
	Outside    Gap = "Outside"
	Collected  Gap = "Collected"
	Forgotten  Gap = "Forgotten"
	// These are worked out when they are asked for.
	expired    Gap = "Expired"
	noOwner    Gap = "NoOwner"
	foreground Gap = "Foreground"
)

var gapTexts = map[Gap]string{
	Uncopied:   "objects that went without a copy",
	Namespace:  "what Kubernetes deletes with a Namespace",
	Definition: "what Kubernetes deletes with a CRD",
	Volume:     "data on disks",
	Outside:    "anything outside Kubernetes",
	Collected:  "any targets that Kubernetes deleted with an earlier wave, as they could not be read before it",
	Forgotten:  "whatever the task had noted here before the data folder lost its record",
	foreground: "what Kubernetes deleted first, targets included, as the owner was deleted with --cascade=foreground",
	expired:    "objects whose copies have expired",
	noOwner:    "the owner, which went before it could be copied",
}

// GapOf returns what no copy can cover of a change, or "".
func GapOf(change events.Receipt) Gap {
	switch {
	case change.Target.Resource == "":
		return Outside
	case change.Action == guard.ActionDelete, change.Action == guard.ActionRemoveFinalizer:
		return GapOfDeleting(change.Target.Resource)
	}
	return ""
}

// GapOfDeleting returns what goes with an object of a type and is not in its copy, or "".
func GapOfDeleting(resource string) Gap {
	switch resource {
	case "namespaces":
		return Namespace
	case "customresourcedefinitions.apiextensions.k8s.io":
		return Definition
	case "persistentvolumeclaims", "persistentvolumes":
		return Volume
	}
	return ""
}

// Summary is what a task knows of its snapshots. It is stored in the task, and its
// methods leave their receiver's list alone.
type Summary struct {
	// First and Last are the IDs of the oldest and the newest, and LastAt is when that was stored.
	First  string    `json:"first,omitempty"`
	Last   string    `json:"last,omitempty"`
	LastAt time.Time `json:"lastAt,omitzero"`
	// Owner says that the task's owner is among the copies.
	Owner bool  `json:"owner,omitempty"`
	Gaps  []Gap `json:"gaps,omitempty"`
}

// With returns the summary after a Save.
func (s Summary) With(saved Saved, now time.Time) Summary {
	if len(saved.IDs) == 0 {
		return s
	}
	s.First, s.Last, s.LastAt = cmp.Or(s.First, saved.IDs[0]), saved.IDs[len(saved.IDs)-1], now.UTC()
	return s
}

// Recover returns the summary of a task whose record was lost, as far as its snapshots show it.
func Recover(ctx context.Context, stored *bus.Snapshots, hubName, task string) (s Summary, _ error) {
	err := stored.Each(ctx, hubName, task, func(part bus.SnapshotPart) error {
		s.First, s.Last = cmp.Or(s.First, part.Snapshot), part.Snapshot
		return nil
	})
	if err != nil || s.First == "" {
		return s, err
	}
	s.Owner, s.Gaps = true, []Gap{Forgotten}
	s.LastAt, err = stored.StoredAt(ctx, hubName, task, s.Last)
	return s, err
}

// WithGap returns the summary with a gap, which may be "".
func (s Summary) WithGap(gap Gap) Summary {
	if gap != "" && !slices.Contains(s.Gaps, gap) {
		s.Gaps = append(slices.Clip(s.Gaps), gap)
	}
	return s
}

// Facts is what decides how far a task can be undone.
type Facts struct {
	Summary
	// FirstAt is when the first snapshot was stored, or zero if it is gone. LastGone says
	// that the last one is gone too.
	FirstAt  time.Time
	LastGone bool
	// Retention is how long a snapshot is kept, and Off why the task takes none from now on.
	Retention time.Duration
	Off       string
	// Changed says that the task has changed something, and Ahead that it has yet to end.
	Changed, Ahead bool
	// OwnerGone says that the owner no longer exists.
	OwnerGone bool
	// Foreground says that Kubernetes deletes what the owner owns without waiting for the task.
	Foreground bool
	// Planned holds the gaps of the changes that are ahead.
	Planned []Gap
}

// Assess says whether a task can be undone, and until when. It returns nil if there is
// nothing to undo, and nothing is ahead.
func Assess(f Facts) *apiv1.Undo {
	kept := f.First != "" && !f.LastGone
	switch {
	case kept, f.Ahead && f.Off == "":
	case f.First != "":
		undo := cannot("its copies have expired")
		undo.Expired = true
		return undo
	case !f.Ahead && slices.Equal(f.Gaps, []Gap{Outside}):
		return cannot("its changes are outside Kubernetes")
	case f.Ahead, f.Changed && f.Off != "":
		return cannot(f.Off)
	case f.Changed:
		return cannot("it has no copies of anything")
	default:
		return nil
	}
	undo := &apiv1.Undo{Extent: apiv1.UndoFull, Expired: f.First != "" && f.FirstAt.IsZero()}
	period := "for " + yamlfile.Duration{Duration: f.Retention}.Days() + " after it runs"
	if kept {
		undo.Until = cmp.Or(f.FirstAt, f.LastAt).Add(f.Retention).UTC().Truncate(time.Second)
		period = "until " + undo.Until.Format("2006-01-02 15:04 UTC")
	}
	undo.Message = "can be undone " + period
	if lost := f.lost(); len(lost) > 0 {
		undo.Extent = apiv1.UndoPartial
		undo.Message = "can be partly undone " + period + "; this does not come back: " + strings.Join(lost, "; ")
	}
	return undo
}

func cannot(why string) *apiv1.Undo {
	return &apiv1.Undo{Extent: apiv1.UndoNone, Message: "cannot be undone: " + why}
}

// lost describes the task's gaps.
func (f Facts) lost() (texts []string) {
	all := f.Summary
	for _, gap := range f.Planned {
		all = all.WithGap(gap)
	}
	if f.Ahead && f.Off != "" {
		all = all.WithGap(Uncopied)
	}
	if f.First != "" && f.FirstAt.IsZero() {
		all = all.WithGap(expired)
	}
	if f.Foreground {
		all = all.WithGap(foreground)
	}
	if f.OwnerGone && !f.Owner {
		all = all.WithGap(noOwner)
	}
	for _, gap := range all.Gaps {
		texts = append(texts, cmp.Or(gapTexts[gap], string(gap)))
	}
	return texts
}
