package policy

import "time"

// Rebuilt is the reason of a task that is held because the data folder has lost what became of it.
const Rebuilt = "Rebuilt"

// RebuiltGate returns the gate of such a task.
func RebuiltGate() *Gate {
	return &Gate{Reason: Rebuilt, Message: "the data folder was damaged, and the log cannot show that nobody " +
		"had skipped this task; approve it to run it, or skip it"}
}

// IsGate reports whether a hold with this reason lasts until its task is approved.
func IsGate(reason string) bool {
	return reason == BreakerOpen || reason == OverBudget || reason == Orphaned || reason == Rebuilt
}

// RebuildFacts is what the log shows of an unfinished task whose record was lost, or may have gone back.
type RebuildFacts struct {
	// LogWhole says that the log lacks nothing of the time that the record does not cover.
	LogWhole bool
	// SkippedEarlier says that a person skipped the task before its latest trigger, which may or may not have ended that.
	SkippedEarlier bool
	// Gate is one that had caught the task.
	Gate *Gate
}

// Rebuild returns the gate that holds the task, or nil if it may go on. What was lost may have been a skip.
func Rebuild(f RebuildFacts) *Gate {
	if !f.LogWhole || f.SkippedEarlier {
		return RebuiltGate()
	}
	return f.Gate
}

// unprovenFor is how long after a loss a maintenance state may be one from before it, as a state does not say when it was set.
const unprovenFor = time.Hour

// PredatesLoss reports whether new work may have had a task before tasks were lost without a trace.
// deleted is when the owner's deletion began, and is zero for work on a maintenance state.
func PredatesLoss(lostAt, created, deleted, now time.Time) bool {
	if !deleted.IsZero() && deleted.Before(lostAt) {
		return true
	}
	return deleted.IsZero() && created.Before(lostAt) && now.Sub(lostAt) < unprovenFor
}
