package apiv1

import (
	"errors"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/events"
)

func TestASkipCoversOnlyWhatWasShown(t *testing.T) {
	for name, c := range map[string]struct {
		leaves     int
		shown, now string
		refused    bool
	}{
		"the same":                  {2, "a b", "b a", false},
		"fewer":                     {2, "a b", "b", false},
		"none":                      {2, "a b", "", false},
		"more":                      {2, "a b", "a b c", true},
		"one in another's place":    {2, "a b", "a c", true},
		"fewer, but another":        {2, "a b", "c", true},
		"one that was only counted": {3, "a b", "b c", false},
		"more than were counted":    {3, "a b", "c d", true},
		"only a count was sent":     {2, "", "c d", false},
	} {
		now := &Remains{}
		for uid := range strings.FieldsSeq(c.now) {
			now.Items, now.Count = append(now.Items, events.Blocker{Ref: events.Ref{UID: uid}}), now.Count+1
		}
		skip := Skip{Leaves: &c.leaves, Shown: strings.Fields(c.shown)}
		if err := skip.Covers(now); errors.Is(err, ErrWrongState) != c.refused {
			t.Errorf("%s: %v", name, err)
		}
		if err := (Skip{}).Covers(now); err != nil {
			t.Errorf("%s, without a precondition: %v", name, err)
		}
	}
}
