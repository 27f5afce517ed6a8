package health

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestAProblemThatIsNotMetAgainEndsByItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var board Board
		away := errors.New("away")
		expect := func(want ...string) {
			t.Helper()
			if got := board.Problems(); !slices.Equal(got, want) || !slices.Equal(board.Faults(), want) {
				t.Errorf("the problems are %q and the faults %q; want %q", got, board.Faults(), want)
			}
		}
		board.Set("bus", away)
		for range 3 {
			board.Met("event log", away)
			time.Sleep(afterwards - time.Second)
			expect("bus: away", "event log: away")
		}
		time.Sleep(time.Second)
		expect("bus: away")

		board.Met("event log", away)
		expect("bus: away", "event log: away")
		board.Met("event log", nil)
		expect("bus: away")
	})
}
