package brake

import "testing"

func TestANewHubTakesAPauseOfEveryHubUnlessItWasResumed(t *testing.T) {
	everywhere := alice
	everywhere.EveryHub = true
	// The hub's copy has changed since that pause began.
	later := State{Pauses: map[string]Stop{"other": Stop{}.with(carol)}, ChangedAt: carol.Since}
	for name, c := range map[string]struct {
		writer             string
		restored, lostOnce bool
		want               []Pause
	}{
		"another installation has a brake there": {writer: "other", want: []Pause{everywhere}},
		"it was resumed before the bus was lost": {writer: "earlier", lostOnce: true},
		"it was resumed after the bus's backup":  {writer: "self", restored: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := &record{State: State{Pauses: map[string]Stop{}, Breakers: map[string]Stop{}}, Restored: c.restored}
			copied := &hubCopy{installations: map[string]*installation{c.writer: {Brakes: later}}}
			r.catchUp(copied, []peerPause{{Pause: everywhere, rule: "*", stop: Stop{Adopted: c.lostOnce}}}, "self")
			expectPauses(t, r.Pauses["*"], c.want...)
			expectPauses(t, r.Pauses["other"], carol)
		})
	}
}
