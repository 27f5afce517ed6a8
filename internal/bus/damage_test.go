package bus

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
)

func openFolderAt(t *testing.T, dir string) *Bus {
	settings := Settings{Replicas: 1, Retention: yamlfile.Duration{Duration: time.Hour}, MaxLogSize: 1 << 30}
	b, err := (&Opener{Settings: settings, DataDir: dir}).Open(t.Context(), nil)
	check(t, err)
	return b
}

// Enough records for two blocks.
const (
	storedRecords = 30
	recordSize    = 300 << 10
)

// storedFolder returns a data folder as a clean stop, or a crash, has left it.
func storedFolder(t *testing.T, crash bool) string {
	dir := t.TempDir()
	b := openFolderAt(t, dir)
	for i := range storedRecords {
		row := Row[string]{Key: fmt.Sprint("eu.", i), Value: new(strings.Repeat("x", recordSize))}
		check(t, NewTable[string](b, Tasks).Put(t.Context(), &row))
	}
	b.Close()
	if crash {
		check(t, b.embedded.folder.change(func(l *ledger) { l.Stopped = false }))
	}
	return dir
}

func TestNoRecordIsLostUnnoticed(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	harms := map[string]func(content []byte) []byte{
		"untouched": func(content []byte) []byte { return content },
		"emptied":   func([]byte) []byte { return []byte{} },
		"removed":   func([]byte) []byte { return nil },
		"cut short": func(content []byte) []byte { return content[:random.IntN(len(content)/2)] },
		"flipped": func(content []byte) []byte {
			content[random.IntN(len(content))] ^= 1
			return content
		},
	}
	for _, crash := range []bool{false, true} {
		original := os.DirFS(storedFolder(t, crash))
		blocks, _ := fs.Glob(original, streamsFolder+"/"+Tasks.stream()+"/msgs/*.blk")
		if len(blocks) < 2 {
			t.Fatalf("the records fill only %v", blocks)
		}
		for _, block := range blocks {
			for _, name := range slices.Sorted(maps.Keys(harms)) {
				t.Run(fmt.Sprint(filepath.Base(block), " ", name, ", crash ", crash), func(t *testing.T) {
					dir := t.TempDir()
					check(t, os.CopyFS(dir, original))
					content, err := fs.ReadFile(original, block)
					check(t, errors.Join(err, os.Remove(filepath.Join(dir, block))))
					if content = harms[name](content); content != nil {
						check(t, os.WriteFile(filepath.Join(dir, block), content, 0o600))
					}

					b := openFolderAt(t, dir)
					defer b.Close()
					table, found := NewTable[string](b, Tasks), 0
					check(t, table.Scan(t.Context(), ">", func(Row[string]) { found++ }))
					if noticed := b.Damage().HitBucket(Tasks); noticed != (found < storedRecords) {
						t.Errorf("%d of %d records are left, and the damage is %v", found, storedRecords, b.Damage())
					}
					for _, i := range []int{0, storedRecords / 2, storedRecords - 1} {
						_, err := table.Update(t.Context(), fmt.Sprint("eu.", i), func(row *Row[string]) (bool, error) {
							row.Value = new("again")
							return true, nil
						})
						check(t, err)
					}
				})
			}
		}
	}
}

func TestABlockThatWasEmptyAtTheLastSealIsMissed(t *testing.T) {
	dir := t.TempDir()
	b := openFolderAt(t, dir)
	sealed, err := os.ReadFile(filepath.Join(dir, ledgerFile))
	check(t, err)
	check(t, NewTable[string](b, Tasks).Put(t.Context(), &Row[string]{Key: "eu.first", Value: new("skipped")}))
	b.Close()
	check(t, os.WriteFile(filepath.Join(dir, ledgerFile), sealed, 0o600)) // As after a crash in that second.
	check(t, os.Remove(b.embedded.folder.path(Tasks.stream(), "msgs/1.blk")))

	b = openFolderAt(t, dir)
	defer b.Close()
	if damage := b.Damage(); !damage.HitBucket(Tasks) || damage.Doubtful() {
		t.Errorf("the only block of the tasks is gone, and the damage is %v", damage)
	}
}

func TestDamageIsFoundWhileTheServerRuns(t *testing.T) {
	dir := t.TempDir()
	b := openFolderAt(t, dir)
	defer b.Close()
	folder := b.embedded.folder
	put := func(key string) {
		check(t, NewTable[string](b, Tasks).Put(t.Context(), &Row[string]{Key: key, Value: &key}))
		folder.renew(false)
	}
	put("eu.before")
	if folder.scrub() {
		t.Fatalf("a sound folder has the damage %v", b.Damage())
	}

	file, err := os.OpenFile(folder.path(Tasks.stream(), "msgs/1.blk"), os.O_WRONLY, 0)
	check(t, err)
	_, err = file.WriteAt([]byte("!"), 30)
	check(t, errors.Join(err, file.Close()))
	put("eu.after")
	if !folder.scrub() || !b.Damage().HitBucket(Tasks) {
		t.Errorf("a later write has hidden the damage: %v", b.Damage())
	}
}
