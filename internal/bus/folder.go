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
	// UnprovenAt is the last at which tasks were lost along with all that could show whose they were.
	UnprovenAt time.Time `json:"unprovenAt,omitzero"`
	Report     string    `json:"report,omitempty"`
	ReportedAt time.Time `json:"reportedAt,omitzero"`
}

// folder is the embedded server's part of the data folder.
type folder struct {
	dir string
	// renewing guards odd, which is what the last renewal found.
	renewing sync.Mutex
	odd      Damage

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
	if json.Unmarshal(stored, &f.ledger) != nil || f.Seal == nil {
		f.ledger = ledger{Damage: f.Damage, LogDamagedAt: f.LogDamagedAt}
		if len(newestBlocks(dir)) > 0 && len(f.Damage) == 0 { // Nothing vouches for these files.
			unknown := Harm{What: ledgerFile + " is missing", Doubtful: true}
			f.Damage = Damage{Tasks.stream(): unknown, Inventory.stream(): unknown}
		}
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
	now, _, _ := f.Seal.renewed(f.dir) // The server will say what it cannot read.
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
		return f.unwritable(err)
	}
	return nil
}

func (f *folder) unwritable(cause error) error {
	return fmt.Errorf("cannot write to the data folder %s: %w; make room or repair it, then start again", f.dir, cause)
}

func (f *folder) read() ledger {
	f.mu.Lock()
	defer f.mu.Unlock()
	copied := f.ledger
	copied.Damage = maps.Clone(f.Damage)
	return copied
}

// renew stores the seal of the blocks as they are now, and reports whether it has found damage. If
// it fails, a loss is only harder to notice.
func (f *folder) renew(stopped bool) (damaged bool) {
	f.renewing.Lock()
	defer f.renewing.Unlock()
	before := f.read().Seal
	now, odd, err := before.renewed(f.dir)
	if err != nil {
		return false
	}
	// A server that runs may be between two blocks, so that takes a second look.
	found := maps.Clone(odd)
	maps.DeleteFunc(found, func(stream string, _ Harm) bool { return !stopped && !f.odd.Hit(stream) })
	f.odd = odd
	f.mu.Lock()
	f.Seal, f.Stopped = now, stopped
	f.mu.Unlock()
	if stopped || len(found) > 0 || !maps.EqualFunc(before, now, block.same) {
		_ = f.note(found)
	}
	return len(found) > 0
}
