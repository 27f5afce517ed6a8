package api

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestViewersShareAScanAndAHubRestsAfterIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, runs := &scans{latest: map[string]*hubScan{}}, 0
		ask := func(waiting bool) *hubScan {
			return s.of("eu", waiting, func() stuckPage {
				runs++
				time.Sleep(4 * time.Second)
				return stuckPage{Objects: runs}
			})
		}
		expect := func(when string, scan *hubScan, want int) {
			t.Helper()
			if <-scan.done; scan.page.Objects != want {
				t.Errorf("%s, a viewer gets scan %d, want %d", when, scan.page.Objects, want)
			}
		}
		ask(false)
		expect("during the first", ask(false), 1)
		time.Sleep(19 * time.Second)
		expect("while the hub rests", ask(false), 1)
		time.Sleep(2 * time.Second)
		expect("having waited for the first", ask(true), 1)
		expect("after the rest", ask(false), 2)
		time.Sleep(keptScan + time.Second)
		expect("long afterwards", ask(true), 3)
	})
}
