package action

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/internal/hub"
)

var (
	start      = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	configMaps = &hub.Type{Hub: &hub.Hub{}, Kind: "ConfigMap"}
)

func made(name, generateName string, at time.Time) *hub.Object {
	return &hub.Object{Type: configMaps, Manager: "operator", ObjectMeta: metav1.ObjectMeta{
		Name: name, GenerateName: generateName, CreationTimestamp: metav1.NewTime(at.Truncate(time.Second)),
	}}
}

// stored returns what the next attempt would find.
func stored(t *testing.T, l Lineages, now time.Time) Lineages {
	t.Helper()
	encoded, err := json.Marshal(l.Trimmed(false, now))
	next := Lineages{}
	if err == nil && string(encoded) != "null" {
		err = json.Unmarshal(encoded, &next)
	}
	if err != nil || len(next) > maxLineages {
		t.Fatalf("%d lineages: %v", len(next), err)
	}
	return next
}

// Each object is back a second after its delete, and each delete has an attempt of its own.
func TestDeletesOfWhatComesBackSlowDownToOneAMinute(t *testing.T) {
	for name, c := range map[string]struct {
		count, atMost int
		next          func(i, generation int) (name, generateName string)
	}{
		"the same names":   {20, 8, func(i, _ int) (string, string) { return fmt.Sprint(i), "" }},
		"too many names":   {150, 9, func(i, _ int) (string, string) { return fmt.Sprint(i), "" }},
		"generated names":  {20, 10, func(i, n int) (string, string) { return fmt.Sprint("pod-", i, "-", n), "pod-" }},
		"names of its own": {20, 25, func(i, n int) (string, string) { return fmt.Sprint(i, "-", n), "" }},
	} {
		t.Run(name, func(t *testing.T) {
			l, objects, deletes := Lineages{}, make([]*hub.Object, c.count), make([]int, c.count)
			for i := range objects {
				name, prefix := c.next(i, 0)
				objects[i] = made(name, prefix, start.Add(-time.Hour))
			}
			now := start
			run := func(period time.Duration) {
				for end := now.Add(period); now.Before(end); now = now.Add(time.Second) {
					var due []*hub.Object
					for i, object := range objects {
						if !l.notBefore(object, "", now).After(now) {
							deletes[i]++
							name, prefix := c.next(i, deletes[i])
							due, objects[i] = append(due, object), made(name, prefix, now)
						}
					}
					if len(due) > 0 {
						l.noteDeleted(due, "", now, now)
						l = stored(t, l, now)
					}
				}
			}
			run(2 * time.Minute)
			if most := slices.Max(deletes); most > c.atMost {
				t.Errorf("one was deleted %d times in two minutes", most)
			}
			before := slices.Clone(deletes)
			run(3 * time.Minute)
			for i := range deletes {
				if more := deletes[i] - before[i]; more != 3 {
					t.Fatalf("object %d was deleted %d times in the next three minutes", i, more)
				}
			}
		})
	}
}

func TestOldObjectsThatGoOneByOneAreNotTakenForRecreated(t *testing.T) {
	for _, generateName := range []string{"", "pod-"} {
		l := Lineages{}
		for i := range 100 {
			now := start.Add(time.Duration(i) * time.Second)
			object := made(fmt.Sprint("pod-", i), generateName, start.Add(-time.Second))
			if at := l.notBefore(object, "", now); at.After(now) {
				t.Fatalf("object %d is put off until %s", i, at)
			}
			l.noteDeleted([]*hub.Object{object}, "", now, now)
			if lineage, unsettled := l.unsettled(now); unsettled {
				t.Fatalf("after object %d the work waits for %+v", i, lineage)
			}
		}
	}
}

func TestWorkIsDoneOnlyOnceWhatCameBackStaysGone(t *testing.T) {
	l := Lineages{}
	for deletes, want := range []time.Duration{0, briefSettle, settle} {
		l.noteDeleted([]*hub.Object{made("a", "", start)}, "", start, start)
		_, early := l.unsettled(start.Add(want - time.Millisecond))
		if _, late := l.unsettled(start.Add(want)); early != (want > 0) || late {
			t.Errorf("after %d deletes it does not settle in %s", deletes+1, want)
		}
	}
	if kept := l.Trimmed(false, start.Add(time.Hour)); kept != nil {
		t.Errorf("an hour later it remembers %v", kept)
	}
}
