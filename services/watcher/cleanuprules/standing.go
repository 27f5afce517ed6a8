package cleanuprules

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sexton-hq/sexton/internal/discover"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/text"
)

// Bounds on a status.
const (
	maxMissing = 10
	maxMessage = 2048
	maxNamed   = 5
)

// standing is all that a CleanupRule's status is made from.
type standing struct {
	verdict manager.RuleObject
	dryRun  bool
	tasks   discover.Tasks
	// resting counts the real tasks that the rule, as it is now, does not run.
	resting int
	// hubs are those that it runs on. Some of them may be away, or lack all of its types.
	hubs, away, notInstalled []string
	// undiscovered are the hubs that it names and that do not exist.
	undiscovered []string
	missing      []discover.MissingRights
	// behind names what has not taken up the rules as they are now.
	behind []string
	// Each of these is the first cause of its kind.
	whyAway, unfit, noWorker string
	// unwatched has the cause for each hub that answers, and on which a watch fails.
	unwatched []string
	// waitsFor says what keeps a deleted object.
	waitsFor []string
}

func (s standing) status(before discover.Status, now time.Time) discover.Status {
	status := discover.Status{
		ObservedGeneration: s.verdict.Generation, Hubs: s.hubs, Tasks: s.tasks, MissingRights: s.missing,
		InForce: before.InForce, // It may fit again, when the file does.
	}
	if s.verdict.InForce.Spec != "" {
		status.InForce = &s.verdict.InForce
	}
	was := before.Ready()
	ready := discover.Condition{
		Type: "Ready", Status: "False", ObservedGeneration: s.verdict.Generation, LastTransitionTime: was.LastTransitionTime,
	}
	ready.Reason, ready.Message = s.judge(was.Reason == discover.InForce && was.ObservedGeneration == s.verdict.Generation)
	ready.Message = text.Clip(text.Printable(strings.ReplaceAll(ready.Message, "\n", "; ")), maxMessage)
	if ready.Reason == discover.InForce {
		ready.Status = "True"
	}
	if ready.Status != was.Status {
		ready.LastTransitionTime = now.UTC().Format(time.RFC3339)
	}
	status.Conditions = []discover.Condition{ready}
	return status
}

// judge returns the reason and the message of the condition Ready. Once a generation has been ready, it
// stays so while other rules spread, and while some of its hubs work.
func (s standing) judge(wasReady bool) (reason, message string) {
	switch v := s.verdict; {
	case v.Deleted && len(s.waitsFor) == 0:
		return discover.BeingDeleted, "nothing depends on it any more"
	case v.Deleted:
		return discover.BeingDeleted, "waiting for " + strings.Join(s.waitsFor[:min(len(s.waitsFor), maxNamed)], "; for ") + s.restingNote()
	case v.Reason != "" && v.InForce.Spec != "":
		return v.Reason, fmt.Sprintf("generation %d stays in force: %s", v.InForce.Generation, v.Problem)
	case v.Reason != "":
		return v.Reason, v.Problem
	case len(s.hubs) == 0 && len(s.undiscovered) > 0:
		return discover.NoHub, "there is no hub " + text.List(s.undiscovered, maxNamed)
	case len(s.hubs) == 0:
		return discover.NoHub, "its hubSelector matches no hub"
	case len(s.missing) > 0:
		first := s.missing[0]
		return discover.LacksRights, fmt.Sprintf("on hub %s, Sexton may not %s; apply the role in status.missingRights",
			text.List(first.Hubs, maxNamed), strings.Join(first.Rights[:min(len(first.Rights), maxNamed)], "; "))
	case len(s.behind) > 0 && !wasReady:
		return discover.Starting, "waiting for " + text.List(slices.Compact(slices.Sorted(slices.Values(s.behind))), maxNamed)
	case s.unfit != "":
		return discover.DoesNotFit, s.unfit
	case s.noWorker != "":
		return discover.NoWorker, fmt.Sprintf("its worker is not running; start \"sexton worker %s\"", s.noWorker)
	case len(s.away) == len(s.hubs):
		return discover.NotWatching, s.whyAway
	case len(s.unwatched) > 0 && (!wasReady || len(s.unwatched)+len(s.away) == len(s.hubs)):
		return discover.NotWatching, s.unwatched[0]
	}
	return discover.InForce, s.describe()
}

func (s standing) describe() string {
	message := "in force on " + text.List(s.hubs, maxNamed)
	if s.dryRun {
		message = "a dry run on " + text.List(s.hubs, maxNamed)
	}
	note := func(what string, hubs []string) {
		if len(hubs) > 0 {
			message += "; " + what + " " + text.List(hubs, maxNamed)
		}
	}
	note("away:", s.away)
	note("none of its types is installed on", s.notInstalled)
	note("there is no hub", s.undiscovered)
	message += s.restingNote()
	if len(s.unwatched) > 0 {
		message += "; " + s.unwatched[0]
	}
	return message
}

func (s standing) restingNote() string {
	if s.resting == 0 {
		return ""
	}
	return "; it has become a dry run, or left the hub, for " + text.Count(s.resting, "unfinished task") + ", which only a skip ends"
}
