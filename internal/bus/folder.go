package bus

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/sexton-hq/sexton/internal/process/datadir"
)

// ledgerFile lies beside the server's files, so that it outlasts them.
const ledgerFile = "bus.json"

// ledger is what Sexton knows of the embedded server's files. The server drops what it
// cannot read, and goes on as if that had never been stored.
type ledger struct {
	// Seal is renewed every second. Stopped says that it was taken after the server had stopped.
	Seal    seal `json:"seal,omitempty"`
	Stopped bool `json:"stopped,omitempty"`
	// Damage stays until it has been mended.
	Damage Damage `json:"damage,omitempty"`
	// LogDamagedAt is the last time at which the log was found to have lost something.
	LogDamagedAt time.Time `json:"logDamagedAt,omitzero"`
	Report       string    `json:"report,omitempty"`
	ReportedAt   time.Time `json:"reportedAt,omitzero"`
}

// folder is the embedded server's part of the data folder.
type folder struct {
	dir      string
	renewing sync.Mutex

	mu sync.Mutex
	ledger
}

// openFolder looks for damage before the server starts.
func openFolder(dir string) (*folder, error) {
	f := &folder{dir: dir}
	stored, err := os.ReadFile(filepath.Join(dir, ledgerFile)) //nolint:gosec // The user names the folder.
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if err == nil && json.Unmarshal(stored, &f.ledger) != nil {
		f.ledger = ledger{LogDamagedAt: time.Now().UTC()}
	}
	found := f.Seal.check(dir, !f.Stopped, recent)
	if len(found)+len(f.Damage) > 0 { // The log is what the rest is rebuilt from.
		found = f.Seal.check(dir, !f.Stopped, func(stream string, b block) bool { return stream == Log || recent(stream, b) })
	}
	f.Stopped = false
	err = f.note(found)
	for stream := range f.Damage {
		f.remove(stream, "msgs/index.db") // With it, the server would not read the blocks.
		maps.DeleteFunc(f.Seal, func(name string, _ block) bool { return strings.HasPrefix(name, stream+"/") })
	}
	return f, err
}

// scrub looks for damage while the server runs, and reports whether it has found any.
func (f *folder) scrub() bool {
	found := f.read().Seal.check(f.dir, true, recent)
	maps.DeleteFunc(found, func(_ string, harm Harm) bool { return harm.Doubtful })
	return len(found) > 0 && f.note(found) == nil
}

func (f *folder) path(stream string, below ...string) string {
	return filepath.Join(append([]string{f.dir, streamsFolder, stream}, below...)...)
}

func (f *folder) has(stream string) bool {
	_, err := os.Stat(f.path(stream))
	return err == nil
}

// remove leaves it to the server to say what is wrong with a file that will not go.
func (f *folder) remove(stream, file string) { _ = os.RemoveAll(f.path(stream, file)) }

func (f *folder) note(found Damage) error {
	return f.change(func(l *ledger) {
		for stream, harm := range found {
			if l.Damage == nil {
				l.Damage = Damage{}
			}
			l.Damage.add(stream, harm)
			if stream == Log {
				l.LogDamagedAt = time.Now().UTC()
			}
			slog.Warn("a stream's files are not as they were left", "stream", stream, "what", harm.What)
		}
	})
}

// unsealed describes the blocks that were written after the seal, in the last moments before a crash.
func (f *folder) unsealed() seal {
	now, _ := f.Seal.renewed(f.dir) // The server will say what it cannot read.
	maps.DeleteFunc(now, func(file string, is block) bool { return is.Size <= f.Seal[file].Size })
	return now
}

// change edits the ledger, and stores it.
func (f *folder) change(edit func(*ledger)) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	edit(&f.ledger)
	encoded, err := json.Marshal(f.ledger)
	if err == nil {
		err = datadir.Write(f.dir, ledgerFile, string(encoded))
	}
	if err != nil {
		return fmt.Errorf("cannot write to the data folder %s: %w; make room or repair it, then start again", f.dir, err)
	}
	return nil
}

func (f *folder) read() ledger {
	f.mu.Lock()
	defer f.mu.Unlock()
	copied := f.ledger
	copied.Damage = maps.Clone(f.Damage)
	return copied
}

// renew stores the seal of the blocks as they are now. If that fails, a loss is only harder to notice.
func (f *folder) renew(stopped bool) {
	f.renewing.Lock()
	defer f.renewing.Unlock()
	before := f.read().Seal
	now, err := before.renewed(f.dir)
	if err != nil {
		return
	}
	f.mu.Lock()
	f.Seal = now
	f.mu.Unlock()
	if stopped || !maps.EqualFunc(before, now, block.same) {
		_ = f.change(func(l *ledger) { l.Stopped = stopped })
	}
}
