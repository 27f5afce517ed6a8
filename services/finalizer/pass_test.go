package finalizer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// notebook is a runtime that only keeps what is saved.
type notebook struct {
	action.Runtime
	saved json.RawMessage
}

func (n *notebook) Saved() json.RawMessage { return n.saved }

func (n *notebook) Save(_ context.Context, saved json.RawMessage) error {
	n.saved = saved
	return nil
}

func TestClocksAreBoundedAndOutlastAFailedRead(t *testing.T) {
	a := &action.Attempt{Guard: &guard.Guard{}, Runtime: &notebook{}}
	// see makes an attempt that finds the objects from first up to last, and returns how many clocks are saved.
	see := func(first, last int, readErr error) int {
		p, err := converge(t.Context(), a, func(_ context.Context, p *pass) error {
			for i := first; i < last; i++ {
				if p.due(&hub.Object{ObjectMeta: metav1.ObjectMeta{UID: types.UID(fmt.Sprintf("%036d", i))}}, time.Hour) {
					t.Fatalf("object %d is due at once", i)
				}
			}
			return p.tolerateRead(readErr)
		})
		if err != nil {
			t.Fatal(err)
		}
		return len(p.memory.Clocks)
	}
	for _, step := range []struct {
		what              string
		first, last, want int
		readErr           error
	}{
		{what: "a first pass", last: 10, want: 10},
		{what: "a failed read", want: 10, readErr: errors.New("timeout")},
		{what: "some have gone", first: 6, last: 10, want: 4},
		{what: "too many", first: 6, last: 4 * maxClocks, want: maxClocks},
		{what: "all have gone"},
	} {
		if got := see(step.first, step.last, step.readErr); got != step.want {
			t.Errorf("%s: %d clocks, want %d", step.what, got, step.want)
		}
	}
}
