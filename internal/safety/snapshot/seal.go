// Package snapshot keeps copies of the objects that tasks delete. A snapshot is the copies
// for one batch of changes: compressed, cut into parts that fit the bus, and encrypted. A
// server needs only public keys, so it can write snapshots and cannot read them.
package snapshot

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"sync"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/bus"
)

// format is the version of a snapshot's content. Fields may be added without changing it.
const format = 1

// Copy is one object as it was just before a change.
type Copy struct {
	Hub string `json:"hub"`
	events.Ref
	APIVersion      string `json:"apiVersion"`
	ResourceVersion string `json:"resourceVersion"`
	// OwnStatus says that the object's status is its writer's to set, as its type has no
	// subresource for that.
	OwnStatus bool `json:"ownStatus,omitempty"`
	// Finalizer is the one that Sexton takes off the object, if any.
	Finalizer string `json:"finalizer,omitempty"`
	// Object may lack its apiVersion and kind.
	Object json.RawMessage `json:"object"`
}

// content is a snapshot before it is compressed.
type content struct {
	Format int    `json:"format"`
	Task   string `json:"task"`
	Copies []Copy `json:"copies"`
}

// Why a snapshot cannot be opened.
var (
	ErrWrongKey = errors.New("it was encrypted to another key")
	ErrDamaged  = errors.New("it is damaged")
	ErrExpired  = errors.New("a part of it has expired")
	// ErrUnfinished marks one whose writer stopped before its last part, and so deleted nothing.
	ErrUnfinished = errors.New("it was never finished")
)

// Neither constructor fails with these options.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest),
			zstd.WithEncoderConcurrency(2), zstd.WithWindowSize(1<<20), zstd.WithAllLitEntropyCompression(true))
		return encoder
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(128<<20))
		return decoder
	})
)

// idOf is the same for the same versions of the same objects. So a delete that is refused
// again and again replaces its snapshot, and does not push those of other tasks out.
func idOf(copies []Copy) string {
	hash := sha256.New()
	for _, c := range copies {
		_, _ = fmt.Fprintln(hash, c.Hub, c.UID, c.APIVersion, c.ResourceVersion, c.Finalizer, len(c.Object))
	}
	return hex.EncodeToString(hash.Sum(nil)[:12])
}

func checksum(data []byte) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE(data)) }

// seal returns a snapshot's parts. Each is encrypted by itself, so that a snapshot still
// opens when only some of its parts have been replaced.
func seal(task string, copies []Copy, recipients []age.Recipient, partSize int) (parts []bus.SnapshotPart, _ error) {
	var plain bytes.Buffer
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(content{Format: format, Task: task, Copies: copies}); err != nil {
		return nil, err
	}
	id := idOf(copies)
	pieces := slices.Collect(slices.Chunk(compressor().EncodeAll(plain.Bytes(), nil), partSize))
	for i, piece := range pieces {
		data, err := encrypt(piece, recipients)
		if err != nil {
			return nil, err
		}
		parts = append(parts, bus.SnapshotPart{
			Snapshot: id, Index: i, Parts: len(pieces), Checksum: checksum(data), Data: data,
		})
	}
	return parts, nil
}

func encrypt(plain []byte, recipients []age.Recipient) ([]byte, error) {
	var sealed bytes.Buffer
	writer, err := age.Encrypt(&sealed, recipients...)
	if err != nil {
		return nil, err
	}
	_, err = writer.Write(plain)
	err = errors.Join(err, writer.Close())
	return sealed.Bytes(), err
}

// Open returns the copies in one of a task's snapshots. Its parts may be in any order.
func Open(task string, parts []apiv1.SnapshotPart, keys []age.Identity) ([]Copy, error) {
	parts = slices.SortedFunc(slices.Values(parts), func(a, b apiv1.SnapshotPart) int { return a.Index - b.Index })
	if err := checkParts(parts); err != nil {
		return nil, err
	}
	var compressed bytes.Buffer
	for _, part := range parts {
		reader, err := age.Decrypt(bytes.NewReader(part.Data), keys...)
		if _, wrongKey := errors.AsType[*age.NoIdentityMatchError](err); wrongKey {
			return nil, ErrWrongKey
		}
		if err == nil {
			_, err = io.Copy(&compressed, reader)
		}
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
		}
	}
	plain, err := decompressor().DecodeAll(compressed.Bytes(), nil)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	var opened content
	err = json.Unmarshal(plain, &opened)
	switch {
	case opened.Format > format:
		return nil, errors.New("it was written by a newer release of Sexton; use that release's command")
	case err != nil:
		return nil, fmt.Errorf("%w: its content is no snapshot", ErrDamaged)
	case opened.Task != task:
		return nil, fmt.Errorf("%w: it belongs to another task", ErrDamaged)
	}
	return opened.Copies, nil
}

// checkParts tells damage from a wrong key, which age cannot if the damage is in its header.
func checkParts(sorted []apiv1.SnapshotPart) error {
	for _, part := range sorted {
		if part.Checksum != checksum(part.Data) || part.Index >= part.Parts {
			return fmt.Errorf("%w: part %d is not as it was written", ErrDamaged, part.Index+1)
		}
	}
	last := sorted[len(sorted)-1]
	switch {
	case last.Index < last.Parts-1:
		return ErrUnfinished
	case len(sorted) < last.Parts:
		return ErrExpired
	}
	return nil
}
