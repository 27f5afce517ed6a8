package api

import (
	"fmt"
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
)

func TestAResumeNamesWhatItLiftsAndWhatStays(t *testing.T) {
	brakes := []apiv1.Brake{
		{ID: "all", Hub: "eu", Rule: "*"}, {ID: "a1", Hub: "eu", Rule: "a"}, {ID: "a2", Hub: "eu", Rule: "a"},
		{ID: "old", Hub: "eu", Rule: "gone"}, {ID: "old", Hub: "eu", Rule: "b", TakenFrom: "gone"},
		{ID: "all", Hub: "us", Rule: "*"},
	}
	names := func(brakes []apiv1.Brake) (all string) {
		for _, b := range brakes {
			all += fmt.Sprintf(" %s/%s/%s", b.Hub, b.Rule, b.ID)
		}
		return all
	}
	digests := map[string]bool{}
	for _, c := range []struct {
		scope             apiv1.Scope
		blocked           string
		lifted, remaining string
	}{
		{scope: apiv1.Scope{}, lifted: names(brakes)},
		{scope: apiv1.Scope{}, blocked: "us", lifted: names(brakes[:5]), remaining: " us/*/all"},
		{scope: apiv1.Scope{Hub: "us"}, lifted: " us/*/all"},
		{scope: apiv1.Scope{ID: "all"}, lifted: " eu/*/all us/*/all", remaining: names(brakes[1:5])},
		{scope: apiv1.Scope{ID: "a1"}, lifted: " eu/a/a1", remaining: " eu/*/all eu/a/a2"},
		{scope: apiv1.Scope{Hub: "eu", Rule: "a"}, lifted: " eu/a/a1 eu/a/a2", remaining: " eu/*/all"},
		{scope: apiv1.Scope{Hub: "eu", Rule: "b"}, lifted: " eu/b/old", remaining: " eu/*/all"},
		{scope: apiv1.Scope{Hub: "eu", Rule: "gone"}, lifted: " eu/gone/old eu/b/old", remaining: " eu/*/all"},
		{scope: apiv1.Scope{Hub: "us", Rule: "a"}, remaining: " us/*/all"},
	} {
		hubs := []string{"eu", "us"}
		if c.scope.Hub != "" {
			hubs = []string{c.scope.Hub}
		}
		plan := resumption{scope: c.scope, hubs: hubs, names: hubs, brakes: brakes, blocked: map[string]error{c.blocked: errTooLarge}}
		got := plan.outcome(func(apiv1.Brake) bool { return true })
		if names(got.Lifted) != c.lifted || names(got.Remaining) != c.remaining || digests[got.Digest] {
			t.Errorf("%+v lifts%s and leaves%s, with the digest %s", c, names(got.Lifted), names(got.Remaining), got.Digest)
		}
		digests[got.Digest] = true
	}
}

func TestAResumeSaysWhereALiftedPauseGoesOn(t *testing.T) {
	on := func(hubs ...string) (brakes []apiv1.Brake) {
		for _, name := range hubs {
			brakes = append(brakes, apiv1.Brake{ID: "all", Kind: apiv1.KindPause, Hub: name, Rule: "*", EveryHub: true})
		}
		return brakes
	}
	for name, c := range map[string]struct {
		sees               []string
		staying, remaining []apiv1.Brake
		everyHub           bool
		elsewhere          string
	}{
		"lifted everywhere":    {everyHub: true, elsewhere: "[]"},
		"another pause stays":  {staying: []apiv1.Brake{{ID: "other", Hub: "us"}}, everyHub: true, elsewhere: "[]"},
		"a viewer of us":       {sees: []string{"eu", "us"}, staying: on("us", "asia"), elsewhere: "[{all * [us] true}]"},
		"a user of eu alone":   {sees: []string{"eu"}, staying: on("us"), elsewhere: "[{all * [] true}]"},
		"listed as in the way": {staying: on("us"), remaining: on("us"), elsewhere: "[]"},
	} {
		got := withElsewhere(apiv1.Resumed{Lifted: on("eu"), Remaining: c.remaining}, c.staying, caller{hubs: c.sees})
		if got.Lifted[0].EveryHub != c.everyHub || fmt.Sprint(got.Elsewhere) != c.elsewhere {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
