package bus

import (
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// Where the embedded server keeps its streams, below the data folder.
const (
	streamsFolder = "jetstream/$G/streams"
	blockFiles    = "*/msgs/*.blk"
)

// seal describes the server's blocks of messages, by their paths below streamsFolder. The server
// appends to a block, replaces it with a smaller one, or removes it.
type seal map[string]block

type block struct {
	Size int64  `json:"size"`
	Sum  uint32 `json:"crc32"`
	// Changed is in nanoseconds. file is set once this process has seen the block.
	Changed int64 `json:"changed"`
	file    fs.FileInfo
}

func (b block) same(other block) bool { return b.Size == other.Size && b.Changed == other.Changed }

// renewed returns the seal of the blocks as they are now. It reads only what has been written since.
// A stream's newest block only ever grows, so one that has done anything else keeps its entry, and is odd.
func (s seal) renewed(dataDir string) (_ seal, odd Damage, _ error) {
	streams, now, odd := filepath.Join(dataDir, streamsFolder), seal{}, Damage{}
	names, err := fs.Glob(os.DirFS(streams), blockFiles)
	for _, name := range names {
		renewed, failure := s[name].renewed(filepath.Join(streams, name))
		if failure == nil {
			now[name] = renewed
		} else if !errors.Is(failure, fs.ErrNotExist) {
			err = failure
		}
	}
	newest := newestBlocks(dataDir)
	for name, was := range s {
		stream, number := placeOf(name)
		if is := now[name]; was.file != nil && stream != Queue && number >= newest[stream] && !was.grewInto(is) {
			now[name], odd[stream] = was, Harm{What: path.Base(name) + " was removed, replaced or cut short"}
		}
	}
	return now, odd, err
}

func (b block) grewInto(now block) bool {
	return b.file != nil && now.file != nil && os.SameFile(b.file, now.file) && now.Size >= b.Size
}

func placeOf(name string) (stream string, number int) {
	stream, _, _ = strings.Cut(name, "/")
	number, _ = strconv.Atoi(strings.TrimSuffix(path.Base(name), ".blk"))
	return stream, number
}

func newestBlocks(dataDir string) map[string]int {
	newest := map[string]int{}
	names, _ := fs.Glob(os.DirFS(filepath.Join(dataDir, streamsFolder)), blockFiles) // The pattern is sound.
	for _, name := range names {
		stream, number := placeOf(name)
		newest[stream] = max(newest[stream], number)
	}
	return newest
}

func (b block) renewed(name string) (block, error) {
	info, err := os.Stat(name)
	if err != nil {
		return b, err
	}
	now := block{Size: info.Size(), Changed: info.ModTime().UnixNano(), file: info}
	if !b.grewInto(now) && !b.same(now) {
		b = block{}
	}
	now.Sum, err = extendSum(b.Sum, name, b.Size, now.Size)
	return now, err
}

// extendSum adds a part of a file to a checksum.
func extendSum(sum uint32, name string, from, to int64) (uint32, error) {
	if from == to {
		return sum, nil
	}
	file, err := os.Open(name) //nolint:gosec // It is in the data folder.
	if err != nil {
		return 0, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.NewSectionReader(file, from, to-from))
	return crc32.Update(sum, crc32.IEEETable, content), err
}

// recent leaves out the older blocks of the log and the snapshots, which may be gigabytes.
func recent(stream string, b block) bool {
	return strings.HasPrefix(stream, Bucket("").stream()) || time.Since(time.Unix(0, b.Changed)) < 24*time.Hour
}

// check returns what has happened to the blocks that no writing explains. It reads those that toRead
// asks for. If the server has run on since the seal was taken, the older blocks, which it may have
// rewritten, are doubtful.
func (s seal) check(dataDir string, ranOn bool, toRead func(stream string, b block) bool) Damage {
	damage, newest := Damage{}, newestBlocks(dataDir)
	for name, was := range s {
		stream, number := placeOf(name)
		ranOn := ranOn && (number < newest[stream] || stream == Queue)
		name = filepath.Join(dataDir, streamsFolder, name)
		var harm Harm
		switch info, err := os.Stat(name); {
		case err != nil: // One that was empty may have been written since.
			harm = Harm{What: "is missing", Doubtful: ranOn && errors.Is(err, fs.ErrNotExist)}
		case was.Size == 0:
		case info.Size() < was.Size:
			harm = Harm{What: "was cut short", Doubtful: ranOn && info.Size() > 0}
		case toRead(stream, was):
			if sum, err := extendSum(0, name, 0, was.Size); err != nil || sum != was.Sum {
				now, err := os.Stat(name)
				harm = Harm{What: "has changed", Doubtful: ranOn && (err != nil || now.Size() != was.Size)}
			}
		}
		// The other streams drop blocks all the time, and nothing is rebuilt of them.
		matters := stream == Log || stream == Tasks.stream() || stream == Inventory.stream()
		if harm.What != "" && (matters || !harm.Doubtful) {
			harm.What = path.Base(name) + " " + harm.What
			damage.add(stream, harm)
		}
	}
	return damage
}
