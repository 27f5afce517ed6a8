package events_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sexton-hq/sexton/events"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	os.Exit(m.Run())
}

var deleted = events.Event{
	ID: "1", Type: events.ObjectDeleted, Time: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC),
	Data: events.Data{
		Hub: "eu", Fence: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), Inferred: true,
		Object: &events.Object{Ref: events.Ref{Resource: "nodes", Kind: "Node", Name: "n1.example.com", UID: "u"}, Labels: map[string]string{"a": "b"}},
		Rules:  []events.Rule{{Name: "r", Worker: "gc"}},
	},
}

func ExampleEvent_Subject() {
	fmt.Println(deleted.Subject())
	fmt.Println(events.Filter{Hub: "eu", Type: events.TaskDone}.Subject())
	// Output:
	// sexton.log.eu.owner.object_deleted.nodes.=.n1_example_com
	// sexton.log.eu.*.task_done.*.*.*
}

func TestAnyTextIsOneReversibleToken(t *testing.T) {
	valid := regexp.MustCompile(`^[A-Za-z0-9_=-]+$`)
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.OneOf(rapid.String(), rapid.StringMatching(`[a._=*> 0-9A-F-]{0,6}`)).Draw(t, "text")
		token := events.EncodeToken(text)
		if back, err := events.DecodeToken(token); err != nil || back != text || !valid.MatchString(token) {
			t.Fatalf("%q became %q and came back as %q, %v", text, token, back, err)
		}
	})
	for _, token := range []string{"a=", "a=4", "=zz"} {
		if _, err := events.DecodeToken(token); err == nil {
			t.Errorf("%q was decoded", token)
		}
	}
}

func TestAnIDFollowsFromTheFact(t *testing.T) {
	id := func(hub string, fact ...string) string {
		return events.New(events.ObjectDeleted, events.Data{Hub: hub}, fact...).ID
	}
	if first := id("eu", "a", "b"); first != id("eu", "a", "b") || first == id("us", "a", "b") || first == id("eu", "ab", "") {
		t.Error("IDs must be equal for a repeat, and for nothing else")
	}
}

func TestAnEventComesBackFromItsCloudEvent(t *testing.T) {
	encoded, err := json.Marshal(deleted)
	if err != nil {
		t.Fatal(err)
	}
	var back events.Event
	if err := json.Unmarshal(encoded, &back); err != nil || !reflect.DeepEqual(back, deleted) {
		t.Errorf("%s came back as %+v, %v", encoded, back, err)
	}
	for _, broken := range [][2]string{{`"fence"`, `"x"`}, {`"uid":"u"`, `"uid":""`}, {`"hub"`, `"x"`}, {"dev.sexton.", "com.example."}, {`"1.0"`, `"9"`}} {
		if json.Unmarshal([]byte(strings.Replace(string(encoded), broken[0], broken[1], 1)), &back) == nil {
			t.Errorf("an event without %s was accepted", broken[0])
		}
	}
	if err := json.Unmarshal([]byte(strings.Replace(string(encoded), "object.deleted", "later.type", 1)), &back); err != nil {
		t.Errorf("a later release's type was refused: %v", err)
	}
}

// FuzzEvent checks that whatever is accepted can be stored and read again.
func FuzzEvent(f *testing.F) {
	encoded, _ := json.Marshal(deleted)
	f.Add(encoded)
	f.Add([]byte(`{"specversion":"0.3","id":"1","source":"s","type":"dev.sexton.task.done","data":{}}`))
	f.Fuzz(func(t *testing.T, input []byte) {
		var event, back events.Event
		if event.UnmarshalJSON(input) != nil {
			return
		}
		if tokens := strings.Count(event.Subject(), ".") + 1; tokens != 8 {
			t.Fatalf("%q has %d tokens", event.Subject(), tokens)
		}
		if encoded, err := json.Marshal(event); err == nil && (json.Unmarshal(encoded, &back) != nil || back.Subject() != event.Subject()) {
			t.Fatalf("%s does not come back", encoded)
		}
	})
}
