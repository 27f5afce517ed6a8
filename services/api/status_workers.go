package api

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/process"
)

// unreported keeps the signs of life of workers that write no reports, as those of release 2c2487b.
type unreported struct {
	mu sync.Mutex
	// seen holds, by hub, when each duty was last seen served.
	seen map[string]map[process.Duty]time.Time
}

func (u *unreported) set(hubName string, seen map[process.Duty]time.Time) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.seen == nil {
		u.seen = map[string]map[process.Duty]time.Time{}
	}
	u.seen[hubName] = seen
}

func (u *unreported) seenAt(hubName string, duty process.Duty) time.Time {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.seen[hubName][duty]
}

// runs reports whether a process that reports runs this worker.
func runs(reports []process.Report, worker string) bool {
	return slices.ContainsFunc(reports, func(r process.Report) bool {
		return !r.Stopped && slices.Contains(r.Workers, worker)
	})
}

// addUnserved names each rule and notification that no worker serves.
func (a *api) addUnserved(status *apiv1.HubStatus, reports []process.Report, tasks tally) {
	for _, duty := range process.Unclaimed(a.Reports.Duties(status.Name), reports) {
		if time.Since(a.unreported.seenAt(status.Name, duty)) <= process.Handover {
			continue
		}
		line := fmt.Sprintf(`%s does nothing, as its worker is not running; start "sexton worker %s"`,
			duty.Name, duty.Worker)
		if runs(reports, duty.Worker) {
			line = fmt.Sprintf("%s does nothing, as the %s worker's configuration lacks it", duty.Name, duty.Worker)
		}
		if requests := tasks.rules[duty.OnRequest]; requests != nil && requests.unfinished == 0 {
			status.Warnings = append(status.Warnings, line)
		} else if ruleName, isRule := strings.CutPrefix(duty.Name, "rule "); isRule {
			addRuleFault(status, ruleName, strings.TrimPrefix(line, duty.Name+" "))
		} else {
			status.Faults = append(status.Faults, line)
		}
	}
}

// addOnlyPlanned names each rule that a watcher takes for a dry run, and that a worker should really run.
// That worker gets no task, and ends those that only plan.
func addOnlyPlanned(status *apiv1.HubStatus, reports []process.Report) {
	for _, watcher := range reports {
		for _, name := range watcher.DryRuns {
			acts := func(worker process.Report) bool {
				serves := slices.ContainsFunc(worker.Duties, func(duty process.Duty) bool { return duty.Name == "rule "+name })
				return serves && !worker.Stopped && !slices.Contains(worker.DryRuns, name)
			}
			if watcher.Command == "watcher" && slices.ContainsFunc(reports, acts) {
				status.Faults = append(status.Faults, fmt.Sprintf(
					"rule %s misses deletions, as it is a dry run for %s and not for its worker", name, watcher.Process()))
			}
		}
	}
}

// followUnreported looks for the workers that write no reports until ctx ends. It asks the bus about
// them only while a duty is unclaimed. looked is called after each look.
func (a *api) followUnreported(ctx context.Context, hubName string, looked func()) {
	defer a.unreported.set(hubName, nil)
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		defer looked()
		reports, err := a.Reports.Read(ctx, hubName)
		if err != nil {
			return // Status fails in the same way.
		}
		reports = slices.DeleteFunc(reports, func(r process.Report) bool { return r.Stopped })
		seen := map[process.Duty]time.Time{}
		for _, duty := range process.Unclaimed(a.Reports.Duties(hubName), reports) {
			seen[duty] = a.unreported.seenAt(hubName, duty)
			if !runs(reports, duty.Worker) && a.showsLife(ctx, hubName, duty) {
				seen[duty] = time.Now()
			}
		}
		a.unreported.set(hubName, seen)
	}, 2*time.Second)
}

// showsLife reports whether the bus shows a worker on the duty. One that takes no messages cannot be
// told from the other parts of its release, so any of them counts.
func (a *api) showsLife(ctx context.Context, hubName string, duty process.Duty) bool {
	if duty.Consumer != "" {
		return a.Bus.Pulled(ctx, hubName, duty.Consumer)
	}
	return !a.Manager.Limited() && a.Brakes.FollowedByRelease(ctx, hubName)
}
