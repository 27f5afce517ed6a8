package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"filippo.io/age"
	"golang.org/x/sync/errgroup"

	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/safety/guard"
)

const (
	// A batch's copies are stored whenever they have reached flushSize, and are read
	// readAtOnce at a time. Together these bound the memory that large objects take.
	flushSize  = 2 << 20
	readAtOnce = 16
	// partOverhead is more than the subject and the headers of a part take.
	partOverhead = 512
)

// Store writes one process's snapshots.
type Store struct {
	// Off says why no snapshots are taken. It is empty if they are.
	Off       string
	Retention time.Duration

	bus        *bus.Bus
	recipients []age.Recipient
	maxSize    int
}

// NewStore returns the store on a bus. It makes the data folder's key if that is needed.
func NewStore(b *bus.Bus, on bus.Settings, settings Settings, dataDir string) (_ *Store, err error) {
	s := &Store{Off: settings.Off(on), Retention: settings.Retention.Duration, bus: b, maxSize: int(settings.MaxSize)}
	switch {
	case s.Off != "":
	case len(settings.Recipients) > 0:
		s.recipients, err = parseRecipients(settings.Recipients...)
	default:
		s.recipients = make([]age.Recipient, 1)
		s.recipients[0], err = ownRecipient(dataDir)
	}
	if err != nil {
		return nil, fmt.Errorf("preparing the key for snapshots: %w", err)
	}
	return s, nil
}

// Saved is what Save has done, also if it failed halfway.
type Saved struct {
	// IDs are those of the snapshots that were stored, in order.
	IDs []string
	// Outdated holds the UIDs of the objects that have no copy, as they have gone since they were
	// read, or have changed where no later version will do.
	Outdated []string
}

// Save returns once a copy of each object is durable. hubName and task say whose they are.
func (s *Store) Save(ctx context.Context, hubName, task string, subjects []guard.Going) (saved Saved, _ error) {
	var pending []Copy
	size, room := 0, s.maxSize
	flush := func() error {
		if len(pending) == 0 {
			return nil
		}
		stored, err := s.put(ctx, hubName, task, pending, room)
		if err != nil {
			return fmt.Errorf("no copy of %s could be stored: %w", pending[0].Ref, err)
		}
		saved.IDs = append(saved.IDs, idOf(pending))
		pending, size, room = nil, 0, room-stored
		return nil
	}
	for some := range slices.Chunk(subjects, readAtOnce) {
		copies, err := read(ctx, some)
		if err != nil {
			return saved, err
		}
		for _, c := range copies {
			if c.Object == nil {
				saved.Outdated = append(saved.Outdated, c.UID)
				continue
			}
			pending = append(pending, c)
			size += len(c.Object)
			if size < flushSize {
				continue
			}
			if err := flush(); err != nil {
				return saved, err
			}
		}
	}
	err := flush()
	return saved, err
}

func read(ctx context.Context, subjects []guard.Going) ([]Copy, error) {
	copies := make([]Copy, len(subjects))
	group, ctx := errgroup.WithContext(ctx)
	for i, subject := range subjects {
		group.Go(func() error {
			object, version, err := subject.Copy(ctx)
			if err != nil {
				return fmt.Errorf("no copy of %s could be read: %w", subject.Ref(), err)
			}
			if subject.Exact && version != subject.ResourceVersion {
				object = nil
			}
			copies[i] = Copy{
				Hub: subject.Type.Hub.Name, Ref: subject.Ref(), Object: object,
				APIVersion: subject.Type.Stored().GroupVersion().String(), ResourceVersion: version,
				OwnStatus: !subject.Type.HasStatus, Finalizer: subject.Finalizer,
			}
			return nil
		})
	}
	return copies, group.Wait()
}

// put stores one snapshot, and returns its size. A batch that does not fit would push its own
// first copies out of the store before anything is deleted.
func (s *Store) put(ctx context.Context, hubName, task string, copies []Copy, room int) (size int, _ error) {
	parts, err := seal(task, copies, s.recipients, s.bus.MaxSnapshotPart())
	if err != nil {
		return 0, err
	}
	for _, part := range parts {
		size += len(part.Data) + partOverhead
	}
	if size > room {
		return 0, errors.New("the copies for one batch of deletes are larger than snapshots.maxSize")
	}
	for _, part := range parts {
		if err := s.bus.PutSnapshotPart(ctx, hubName, task, part); err != nil {
			return 0, err
		}
	}
	return size, nil
}
