package promises

import (
	"net/http"
	"time"

	"github.com/sexton-hq/sexton/test/lab"
)

// Each brake has a rule of its own, so that it holds only the tasks that are meant for it.
var storedConfig = "rules:\n" + hostsRule +
	tenantsRule("plain", "budget: none") +
	tenantsRule("paused", "budget: none") +
	tenantsRule("tripped", "budget: {tasks: 1, per: 2h}") +
	tenantsRule("spent", "budget: {tasks: 1, per: 2h}") +
	tenantsRule("failing", "retry: {initial: 1ms, giveUpAfter: 1ms}")

// storedWork has a function for each kind of thing that a release can leave behind. Each runs
// against the release, and returns what to check against today's build. The holds come last, when
// today's build has been at work for long enough to have broken them if it were going to.
var storedWork = []func(*upgrade) (finish func()){
	(*upgrade).storeInventory,
	(*upgrade).storeWaiting,
	(*upgrade).storeRequest,
	(*upgrade).storeSpentBudget,
	(*upgrade).storeDead,
	(*upgrade).storeSkipped,
	(*upgrade).storeBreakerAndApproval,
	(*upgrade).storePaused,
	(*upgrade).storeProtected,
	(*upgrade).storeFenced,
}

// The owner goes while nothing runs, so only the stored inventory knows that it was there.
func (u *upgrade) storeInventory() func() {
	f := newTenant(u.h, "plain", "missed")
	u.whileStopped = append(u.whileStopped, f.owner.Remove)
	return func() {
		if !u.wait(f, "done", "").Gone.Inferred {
			u.t.Errorf("the deletion of %s was not inferred", f.owner)
		}
		lab.Gone(f.first, f.second)
	}
}

// block deletes an owner whose first wave does not end until it is released.
func (u *upgrade) block(rule, name string) (family, task) {
	f := newTenant(u.h, rule, name, lab.Held)
	f.owner.Delete()
	f.first.WaitTerminating()
	return f, u.wait(f, "waiting", "")
}

// cleanUp takes one owner to its end, which spends one task of the rule's budget.
func (u *upgrade) cleanUp(rule string) {
	f := newTenant(u.h, rule, "done")
	f.owner.Delete()
	f.waitCleanedUp()
	u.wait(f, "done", "")
}

func (u *upgrade) storeWaiting() func() {
	f, stored := u.block("plain", "waiting")
	return func() {
		lab.Untouched(f.second)
		f.first.Release()
		u.expectFinished(f, stored)
	}
}

func (u *upgrade) storeRequest() func() {
	f := newHost(u.h)
	request := requestTermination(u.t, u.s, f.owner)
	f.first.WaitTerminating()
	work := u.wait(f, "waiting", "")
	waitRequest(u.t, u.s, request, "waiting", "Working")
	return func() {
		repeat := requestTermination(u.t, u.s, f.owner)
		if !repeat.Repeat || repeat.ID != request.ID {
			u.t.Errorf("the key of the request %s is forgotten: %+v", request.ID, repeat)
		}
		requestState(u.t, u.s, f.owner, "manual").Expect(http.StatusConflict, "key")
		lab.Untouched(f.second)
		f.first.Release()
		waitRequest(u.t, u.s, request, "done", "Completed")
		done := u.wait(f, "done", "")
		if done.ID != work.ID || done.Origin.ID != request.ID {
			u.t.Errorf("the work of the request %s is now %+v", request.ID, done)
		}
		lab.Gone(f.first, f.second)
		lab.Untouched(f.owner)
	}
}

// The budget is used up but the breaker is closed, so only the stored count can open it.
func (u *upgrade) storeSpentBudget() func() {
	u.cleanUp("spent")
	return func() {
		f := newTenant(u.h, "spent", "over-budget")
		f.owner.Delete()
		u.wait(f, "held", "BreakerOpen")
		lab.Untouched(f.first, f.second)
	}
}

func (u *upgrade) storeDead() func() {
	f := newTenant(u.h, "failing", "dead")
	u.h.Gateway.Fail(http.StatusInternalServerError, lab.Match(http.MethodDelete, f.owner.Name+"/secrets/first"))
	f.owner.Delete()
	stored := u.wait(f, "dead", "")
	// The fault ends with the release, so nothing but its state keeps the task from running.
	u.whileStopped = append(u.whileStopped, func() { u.h.Gateway.Intercept(nil) })
	return func() {
		u.wait(f, "dead", stored.Reason)
		lab.Untouched(f.first, f.second)
		u.s.CLI("retry", stored.ID)
		u.expectFinished(f, stored)
	}
}

func (u *upgrade) storeSkipped() func() {
	f, stored := u.block("plain", "skipped")
	u.s.CLI("skip", stored.ID, "--yes")
	f.owner.WaitGone()
	u.wait(f, "skipped", "")
	u.whileStopped = append(u.whileStopped, f.first.Release)
	return func() {
		if u.wait(f, "skipped", "").SkippedBy != "admin" {
			u.t.Errorf("the task of %s no longer says who skipped it", f.owner)
		}
		lab.Untouched(f.second)
	}
}

// The breaker holds two tasks. One is approved, and has a wave still to go.
func (u *upgrade) storeBreakerAndApproval() func() {
	u.cleanUp("tripped")
	held, approved := newTenant(u.h, "tripped", "breaker"), newTenant(u.h, "tripped", "approved", lab.Held)
	held.owner.Delete()
	approved.owner.Delete()
	heldTask, approvedTask := u.wait(held, "held", "BreakerOpen"), u.wait(approved, "held", "BreakerOpen")
	u.s.CLI("approve", approvedTask.ID, "--yes")
	approved.first.WaitTerminating()
	u.wait(approved, "waiting", "")
	return func() {
		lab.Untouched(approved.second)
		approved.first.Release()
		u.expectFinished(approved, approvedTask)

		u.waitMetric(`sexton_breaker_open{hub="default",rule="tripped"} 1`)
		u.wait(held, "held", "BreakerOpen")
		lab.Untouched(held.first, held.second)
		u.s.CLI("approve", heldTask.ID, "--yes")
		u.expectFinished(held, heldTask)
	}
}

func (u *upgrade) storePaused() func() {
	f := newTenant(u.h, "paused", "paused")
	u.s.CLI("pause", "--rule", "paused", "--reason", "upgrading")
	f.owner.Delete()
	stored := u.wait(f, "held", "Paused")
	return func() {
		u.waitMetric(`sexton_paused{hub="default",rule="paused"} 1`)
		u.wait(f, "held", "Paused")
		lab.Untouched(f.first, f.second)
		u.s.CLI("resume", "--rule", "paused")
		u.expectFinished(f, stored)
	}
}

func (u *upgrade) storeProtected() func() {
	f := newTenant(u.h, "plain", "protected")
	f.owner.Patch(lab.Label("sexton.dev/protect", "true"))
	f.owner.Delete()
	stored := u.wait(f, "held", "Protected")
	return func() {
		u.wait(f, "held", "Protected")
		lab.Untouched(f.first, f.second)
		f.owner.Patch("metadata: {labels: {sexton.dev/protect: null}}")
		u.expectFinished(f, stored)
	}
}

func (u *upgrade) storeFenced() func() {
	f, _ := u.block("plain", "fenced")
	f.owner.Release()
	fence, err := time.Parse(time.RFC3339, u.wait(f, "waiting", "").Gone.Fence)
	lab.Check(u.t, err)
	lab.Eventually(u.t, "the fence's second to pass", func() bool { return time.Since(fence) > time.Second })
	young := u.h.Create(lab.ConfigMap, f.owner.Name+"/young")
	f.first.Release()
	stored := u.wait(f, "held", "Fenced")
	return func() {
		u.wait(f, "held", "Fenced")
		lab.Untouched(young)
		u.s.CLI("approve", stored.ID, "--yes")
		u.expectFinished(f, stored)
		lab.Gone(young)
	}
}
