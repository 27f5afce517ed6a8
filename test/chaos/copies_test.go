//go:build chaos

package chaos

import (
	"context"
	"encoding/json"
	"time"

	"filippo.io/age"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/snapshot"
	"github.com/sexton-hq/sexton/test/chaos/audit"
	"github.com/sexton-hq/sexton/test/lab"
)

// readCopies notes every version of an object that the bus has a copy of, by what the copy itself
// says. It returns a time before which it has missed none.
func (w *world) readCopies(ctx context.Context) (complete time.Time, _ error) {
	from := uint64(1)
	// A second round takes what was stored during the first, which may be long.
	for range 2 {
		var parts []lab.StoredPart
		err := until(ctx, func() (err error) {
			complete = time.Now()
			parts, err = lab.StoredParts(ctx, w.js, from)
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
				w.copies[object.Metadata] = true
			}
			from = part.Msg.Sequence + 1
		}
	}
	return complete, nil
}
