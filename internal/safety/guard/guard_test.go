package guard

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/policy"
)

// apply makes one change, and returns its receipts.
func apply(t *testing.T, change Change) (made []events.Receipt, err error) {
	g := &Guard{Ledger: LedgerFunc(func(receipts []events.Receipt) { made = receipts })}
	_, err = g.Apply(t.Context(), change)
	return made, err
}

func TestOnlyAChangeThatMayHaveBeenMadeLeavesAReceipt(t *testing.T) {
	const none, confirmed, unconfirmed = "none", "confirmed", "unconfirmed"
	for name, c := range map[string]struct {
		result error
		want   string
	}{
		"made":               {nil, confirmed},
		"nothing to change":  {ErrUnchanged, none},
		"refused":            {errors.New("forbidden"), none},
		"never connected":    {&net.OpError{Err: syscall.ECONNREFUSED}, none},
		"a file is missing":  {fmt.Errorf("reading tokenFile: %w", &fs.PathError{Err: syscall.ENOENT}), none},
		"the line was cut":   {&net.OpError{Err: syscall.ECONNRESET}, unconfirmed},
		"the answer is late": {context.DeadlineExceeded, unconfirmed},
	} {
		made, _ := apply(t, Change{Do: func(context.Context) error { return c.result }})
		got := none
		for _, receipt := range made {
			got = map[bool]string{false: confirmed, true: unconfirmed}[receipt.Unconfirmed]
		}
		if got != c.want {
			t.Errorf("%s: the receipt is %s, want %s", name, got, c.want)
		}
	}
}

// The objects have no client, so a request would fail in another way.
func TestAnActionThatForgetsToAskPolicyIsRefused(t *testing.T) {
	kind := &hub.Type{Hub: &hub.Hub{}}
	live := &hub.Object{Type: kind}
	protected := &hub.Object{Type: kind, ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{policy.ProtectLabel: "true"}}}
	for name, change := range map[string]Change{
		"deleting a protected object": deletion(protected),
		"patching one":                Patch(protected, "stamp", "", nil),
		"forcing a live object":       ForceFinalizer(live, "example.com/agent"),
	} {
		made, err := apply(t, change)
		if err == nil || !strings.Contains(err.Error(), "refused: ") || len(made) > 0 {
			t.Errorf("%s: %v, with the receipts %v", name, err, made)
		}
	}
}

func TestADeleteByUIDIsNotSentLongAfterItsRead(t *testing.T) {
	object, g := &hub.Object{Type: &hub.Type{Hub: &hub.Hub{}}}, &Guard{}
	byUID, late := deletionByUID(object, &contention{}), time.Now().Add(-2*maxReadAge)
	if err := g.lastCheck(byUID, late)(); !errors.Is(err, ErrStale) || unanswered(&url.Error{Err: err}) {
		t.Errorf("late: %v", err)
	}
	if err := errors.Join(g.lastCheck(byUID, time.Now().Add(time.Minute))(), g.lastCheck(deletion(object), late)()); err != nil {
		t.Errorf("in time, or with a resourceVersion: %v", err)
	}
}

func TestARefusedPatchIsNotTakenForAFailedTest(t *testing.T) {
	for name, c := range map[string]struct {
		err  error
		want bool
	}{
		"a failed test": {apierrors.NewGenericServerResponse(http.StatusUnprocessableEntity, "", schema.GroupResource{}, "", "", 0, false), true},
		"validation":    {apierrors.NewInvalid(schema.GroupKind{}, "a", field.ErrorList{field.Required(nil, "")}), false},
		"a webhook":     {&apierrors.StatusError{ErrStatus: metav1.Status{Reason: metav1.StatusReasonInvalid}}, false},
	} {
		if got := failedTest(c.err); got != c.want {
			t.Errorf("%s: %t", name, got)
		}
	}
}
