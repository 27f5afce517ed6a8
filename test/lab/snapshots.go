package lab

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"filippo.io/age"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-hq/sexton/internal/apiv1"
)

// SnapshotStream holds the copies of deleted objects.
const SnapshotStream = "SEXTON_SNAPSHOTS"

// Key is an age key for snapshots.
type Key struct {
	*age.X25519Identity
	// File is what "sexton undo --identity" takes.
	File string
}

// NewKey makes a key.
func NewKey(t T) Key {
	t.Helper()
	identity, err := age.GenerateX25519Identity()
	Check(t, err)
	return Key{X25519Identity: identity, File: WriteFile(t, "key", identity.String())}
}

// Config returns the line of a configuration that has snapshots encrypted to the key.
func (k Key) Config(more ...string) string {
	return "snapshots: {" + strings.Join(append(more, "recipients: ["+k.Recipient().String()+"]"), ", ") + "}\n"
}

// AdminKubeconfig returns the path of a kubeconfig with an administrator's rights.
func (h *Hub) AdminKubeconfig() string { return WriteFile(h.t, "kubeconfig", string(h.Env.KubeConfig)) }

// StoredPart is a part of a snapshot as the bus has it.
type StoredPart struct {
	apiv1.SnapshotPart
	Task string
	Msg  *jetstream.RawStreamMsg
}

// StoredParts returns the parts of snapshots from a position in their stream on.
func StoredParts(ctx context.Context, js jetstream.JetStream, from uint64) (parts []StoredPart, _ error) {
	stream, err := js.Stream(ctx, SnapshotStream)
	if err != nil {
		return nil, err
	}
	for {
		msg, err := stream.GetMsg(ctx, from, jetstream.WithGetMsgSubject("$KV.sexton-snapshots.>"))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return parts, nil
		}
		if err != nil {
			return nil, err
		}
		tokens := strings.Split(msg.Subject, ".")
		part := apiv1.SnapshotPart{Snapshot: tokens[4], Checksum: msg.Header.Get("Sexton-Checksum"), Data: msg.Data}
		part.Index, _ = strconv.Atoi(tokens[5])
		part.Parts, _ = strconv.Atoi(msg.Header.Get("Sexton-Parts"))
		parts, from = append(parts, StoredPart{SnapshotPart: part, Task: tokens[3], Msg: msg}), msg.Sequence+1
	}
}

// Again returns a handle on the object that has the name now, which must exist.
func (o Object) Again() Object {
	o.hub.t.Helper()
	current := o.Get()
	if current == nil {
		o.hub.t.Fatalf("%s is not there", o)
		return o
	}
	o.UID = string(current.GetUID())
	return o
}
