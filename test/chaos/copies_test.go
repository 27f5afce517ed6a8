//go:build chaos

package chaos

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"filippo.io/age"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/snapshot"
	"github.com/sexton-hq/sexton/test/chaos/audit"
	"github.com/sexton-hq/sexton/test/lab"
)

// copies holds what has been read of the snapshots, and how far that was.
type copies struct {
	sync.Mutex
	versions []audit.Version
	// next is a position in the stream, or 0 for its start.
	next uint64
}

// readCopies notes every version of an object that the bus has a copy of, by what the copy itself
// says. It returns a time before which it has missed none. The caller holds the lock of w.copies.
func (w *world) readCopies(ctx context.Context) (complete time.Time, _ error) {
	// A second round takes what was stored during the first, which may be long.
	for range 2 {
		var parts []lab.StoredPart
		err := until(ctx, func() (err error) {
			complete = time.Now()
			parts, err = lab.StoredParts(ctx, w.js, max(w.copies.next, 1))
			return err
		})
		if err != nil {
			return complete, err
		}
		for _, part := range parts {
			copies, err := snapshot.Open(part.Task, []apiv1.SnapshotPart{part.SnapshotPart}, []age.Identity{w.key})
			if err != nil {
				return complete, err
			}
			for _, c := range copies {
				var object struct{ Metadata audit.Version }
				if err := json.Unmarshal(c.Object, &object); err != nil {
					return complete, err
				}
				w.copies.versions = append(w.copies.versions, object.Metadata)
			}
			w.copies.next = part.Msg.Sequence + 1
		}
	}
	return complete, nil
}
