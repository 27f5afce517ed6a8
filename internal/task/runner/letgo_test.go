package runner

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnOwnersTasksTakeTurnsButNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var turns ownerTurns
		expect := func(uid string, wantBehind bool, wantWait, keep time.Duration) {
			asked := time.Now()
			behind, leave := turns.take(t.Context(), uid)
			if waited := time.Since(asked); behind != wantBehind || waited != wantWait {
				t.Errorf("%s: behind %t, after %s", uid, behind, waited)
			}
			time.Sleep(keep)
			leave()
		}
		var tasks sync.WaitGroup
		tasks.Go(func() { expect("a", false, 0, time.Second) })
		synctest.Wait()
		tasks.Go(func() { expect("a", true, time.Second, time.Hour) })
		synctest.Wait()
		expect("b", false, 0, 0)
		expect("a", true, maxTurnWait, 0)
		if tasks.Wait(); len(turns.queues) > 0 {
			t.Errorf("left over: %v", turns.queues)
		}
	})
}
