package snapshot

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/guard"
)

func newKey(t *testing.T) *age.X25519Identity {
	key, err := age.GenerateX25519Identity()
	if err != nil {
		t.Fatal(err)
	}
	return key
}

func sealed(t *testing.T, copies []Copy, to ...age.Recipient) (parts []apiv1.SnapshotPart) {
	made, err := seal("task", copies, to, 100)
	if err != nil || len(made) < 3 {
		t.Fatalf("%d parts, %v", len(made), err)
	}
	for _, part := range made {
		parts = append(parts, apiv1.SnapshotPart(part))
	}
	return parts
}

func TestOpeningASnapshot(t *testing.T) {
	key, second, secret := newKey(t), newKey(t), rand.Text()+rand.Text()
	copies := []Copy{{
		Hub: "eu", Ref: events.Ref{Resource: "secrets", Name: "a", UID: "1"},
		Object: json.RawMessage(`{"data":"` + secret + `<>","large":9007199254740993}`),
	}}
	type parts = []apiv1.SnapshotPart
	flip := func(at int, fixChecksum bool) func(parts) parts {
		return func(p parts) parts {
			p[1].Data[(at+len(p[1].Data))%len(p[1].Data)] ^= 1
			if fixChecksum {
				p[1].Checksum = checksum(p[1].Data)
			}
			return p
		}
	}
	asIs := func(p parts) parts { return p }
	for name, c := range map[string]struct {
		change func(parts) parts
		key    age.Identity
		task   string
		want   error
	}{
		"as written":             {asIs, key, "task", nil},
		"with the second key":    {asIs, second, "task", nil},
		"in another order":       {func(p parts) parts { return append(p[1:], p[0]) }, key, "task", nil},
		"partly written again":   {func(p parts) parts { return append(p[1:], sealed(t, copies, key.Recipient())[0]) }, key, "task", nil},
		"with another key":       {asIs, newKey(t), "task", ErrWrongKey},
		"under another task":     {asIs, key, "other", ErrDamaged},
		"damaged in the header":  {flip(50, false), key, "task", ErrDamaged},
		"changed on purpose":     {flip(-1, true), key, "task", ErrDamaged},
		"without its first part": {func(p parts) parts { return p[1:] }, key, "task", ErrExpired},
		"without its last part":  {func(p parts) parts { return p[:len(p)-1] }, key, "task", ErrUnfinished},
	} {
		written := sealed(t, copies, key.Recipient(), second.Recipient())
		if slices.ContainsFunc(written, func(p apiv1.SnapshotPart) bool { return bytes.Contains(p.Data, []byte(secret[:12])) }) {
			t.Fatal("a part has plain text")
		}
		got, err := Open(c.task, c.change(written), []age.Identity{c.key})
		if !errors.Is(err, c.want) || err == nil && !reflect.DeepEqual(got, copies) {
			t.Errorf("%s: got %s, %v; want the error %v", name, got, err, c.want)
		}
	}
}

func TestTheDataFoldersKey(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, KeyFile)
	made, err := ownRecipient(dir)
	if info, _ := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("%v, %v", info, err)
	}
	content, _ := os.ReadFile(path)
	asOnWindows := "\ufeff" + strings.ReplaceAll(string(content), "\n", " \r\n") + "\r\n"
	if err := os.WriteFile(path, []byte(asOnWindows), 0o600); err != nil {
		t.Fatal(err)
	}
	if again, err := ownRecipient(dir); err != nil || !reflect.DeepEqual(again, made) {
		t.Errorf("the second time: %v, %v", again, err)
	}

	cut := content[:len(content)-5]
	if err := os.WriteFile(path, cut, 0o600); err != nil {
		t.Fatal(err)
	}
	_, err = ownRecipient(dir)
	if after, _ := os.ReadFile(path); err == nil || strings.Contains(err.Error(), "KEY-1") || !bytes.Equal(after, cut) {
		t.Errorf("a damaged key was replaced or quoted: %v", err)
	}
}

func TestAssess(t *testing.T) {
	at, week := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC), 7*24*time.Hour
	copied := Summary{First: "a", Last: "b", LastAt: at.Add(time.Hour), Owner: true}
	for want, f := range map[string]Facts{
		"": {},
		"full: can be undone until 2026-01-08 12:00 UTC": {Summary: copied, FirstAt: at, Changed: true, OwnerGone: true},
		"full: can be undone for 7d after it runs":       {Ahead: true},
		"partial: can be partly undone for 7d after it runs; this does not come back: what Kubernetes deletes with a Namespace": {
			Ahead: true, Planned: []Gap{"", GapOf(events.Receipt{Action: "delete", Target: events.Ref{Resource: "namespaces"}})},
		},
		"partial: can be partly undone until 2026-01-08 13:00 UTC; this does not come back: objects whose copies have expired": {
			Summary: copied,
		},
		"partial: can be partly undone until 2026-01-08 12:00 UTC; this does not come back: objects that went without a copy": {
			Summary: copied, FirstAt: at, Ahead: true, Off: "it is off",
		},
		"partial: can be partly undone until 2026-01-08 12:00 UTC; this does not come back: the owner, which went before it could be copied": {
			Summary: Summary{First: "a"}, FirstAt: at, OwnerGone: true,
		},
		"none: cannot be undone: its copies have expired":            {Summary: copied, LastGone: true},
		"none: cannot be undone: it is off":                          {Ahead: true, Off: "it is off"},
		"none: cannot be undone: it has no copies of anything":       {Changed: true},
		"none: cannot be undone: its changes are outside Kubernetes": {Changed: true, Summary: Summary{Gaps: []Gap{Outside}}},
	} {
		f.Retention = week
		got := ""
		if undo := Assess(f); undo != nil {
			got = string(undo.Extent) + ": " + undo.Message
		}
		if got != want {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	}
}

func TestABatchThatWouldPushItselfOutIsRefused(t *testing.T) {
	on := bus.Settings{Replicas: 1, Retention: yamlfile.Duration{Duration: time.Hour}, MaxLogSize: 1 << 20}
	settings := Settings{Retention: on.Retention, MaxSize: 1 << 10}
	on.Snapshots = settings.Limits(on)
	dir := t.TempDir()
	b, err := (&bus.Opener{Settings: on, DataDir: dir}).Open(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	store, err := NewStore(b, on, settings, dir)
	if err != nil {
		t.Fatal(err)
	}
	noise := make([]byte, 2<<10)
	_, _ = rand.Read(noise) // It never fails.
	object := &hub.Object{Type: &hub.Type{Hub: &hub.Hub{Name: "eu"}}, Content: map[string]any{"data": noise}}
	saved, err := store.Save(t.Context(), "eu", "task", []guard.Going{{Object: object}})
	if err == nil || !strings.Contains(err.Error(), "larger than snapshots.maxSize") || len(saved.IDs) > 0 {
		t.Errorf("got %+v, %v", saved, err)
	}
}
