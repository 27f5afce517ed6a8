package process

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/process/health"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/text"
)

const (
	// Bounds on one problem's bytes, on the lines of one kind in a report, and on a hub's reports.
	maxProblem = 2048
	maxLine    = 512
	maxLines   = 10
	maxReports = 50

	// A report is renewed every reportEvery. One that is older than Silence is that of a
	// process which has died, hangs or has lost the bus. It is kept for reportLifetime.
	reportEvery    = 10 * time.Second
	reportLifetime = 5 * time.Minute
)

const (
	// Silence is how long a process may say nothing before it counts as gone.
	Silence = 35 * time.Second
	// Handover is how long the work of a process that has stopped may wait for its successor.
	Handover = 15 * time.Second
)

// Report is how one process stands, as it concerns one hub. Reports are kept on
// the bus, so that the api can show those of the parts that run apart from it.
type Report struct {
	Command   string    `json:"command,omitempty"`
	Host      string    `json:"host,omitempty"`
	StartedAt time.Time `json:"startedAt,omitzero"`
	// Duties are those that the process has on the hub, and Workers those that it runs.
	Duties  []Duty   `json:"duties,omitempty"`
	Workers []string `json:"workers,omitempty"`
	// DryRuns are the rules that it only plans.
	DryRuns []string `json:"dryRuns,omitempty"`
	// Stopped marks the last report of a process that was told to stop.
	Stopped bool `json:"stopped,omitempty"`

	// Faults and Warnings are those of its jobs on the hub. SharedFaults belong to no hub, and may name any.
	Faults       []string `json:"faults,omitempty"`
	SharedFaults []string `json:"sharedFaults,omitempty"`
	Warnings     []string `json:"warnings,omitempty"`

	Config *apiv1.ConfigProblem `json:"config,omitempty"`
	// Unopened is why the process cannot use the hub's kubeconfig.
	Unopened string `json:"unopened,omitempty"`
	// MissingGrants describes the safeguards that the process lacks.
	MissingGrants []string      `json:"missingGrants,omitempty"`
	Objects       ObjectsReport `json:"objects,omitzero"`
	WrittenAt     time.Time     `json:"writtenAt"`
}

// Process names the report's process for people.
func (r Report) Process() string { return "sexton " + r.Command + " on " + r.Host }

// Current reports whether the process runs, or has stopped just now.
func (r Report) Current() bool {
	if r.Stopped {
		return time.Since(r.WrittenAt) <= Handover
	}
	return time.Since(r.WrittenAt) <= Silence
}

// reports holds a hub's reports by process. Each hub has a copy, because a part's
// permissions may be limited to its hubs' keys.
type reports map[string]Report

func reportsKey(hubName string) string { return events.JoinTokens(hubName, "reports") }

// dropOld drops what nobody needs any more, and leaves only its name to a process that has gone silent.
func (r reports) dropOld() {
	newestFirst := func(a, b string) int { return r[b].WrittenAt.Compare(r[a].WrittenAt) }
	for i, id := range slices.SortedFunc(maps.Keys(r), newestFirst) {
		switch old := r[id]; {
		case old.Current():
		case old.Stopped, i >= maxReports, time.Since(old.WrittenAt) > reportLifetime:
			delete(r, id)
		default:
			r[id] = Report{Command: old.Command, Host: old.Host, WrittenAt: old.WrittenAt}
		}
	}
}

// Reporter writes this process's reports, and reads everyone's.
type Reporter struct {
	process *process
	bus     *bus.Bus
	table   bus.Table[reports]
	board   *health.Board
	// identity holds what all of its reports have in common.
	identity Report
	// jobs is nil until they have been started.
	jobs atomic.Pointer[manager.Jobs]
}

func (p *process) newReporter(b *bus.Bus, board *health.Board) *Reporter {
	host, _ := os.Hostname() // The command alone still tells much.
	identity := Report{Command: p.Command, Host: host, StartedAt: time.Now().UTC()}
	for _, worker := range p.Run.Workers {
		identity.Workers = append(identity.Workers, worker.Name)
	}
	return &Reporter{process: p, bus: b, table: bus.NewTable[reports](b, bus.State), board: board, identity: identity}
}

// Read returns what the processes have to say about a hub, also those that have lately gone silent.
// This one's report is as of now, even if it cannot be stored.
func (r *Reporter) Read(ctx context.Context, hubName string) (found []Report, _ error) {
	row, err := r.table.Get(ctx, reportsKey(hubName))
	if err != nil {
		return nil, err
	}
	all := *cmp.Or(row.Value, &reports{})
	delete(all, r.bus.ProcessID())
	if state := r.process.manager.Current(); slices.Contains(state.Served, hubName) {
		own := r.own(state, hubName)
		own.WrittenAt = time.Now().UTC()
		all[r.bus.ProcessID()] = own
	}
	all.dropOld()
	for _, id := range slices.Sorted(maps.Keys(all)) {
		found = append(found, all[id])
	}
	return found, nil
}

// Unclaimed returns the duties that no report has as its own.
func Unclaimed(duties []Duty, reports []Report) []Duty {
	return slices.DeleteFunc(duties, func(duty Duty) bool {
		return slices.ContainsFunc(reports, func(r Report) bool { return slices.ContainsFunc(r.Duties, duty.Is) })
	})
}

// Duties returns all that some process must do on a hub.
func (r *Reporter) Duties(hubName string) []Duty {
	return r.process.Build.duties(r.process.manager.Current(), hubName)
}

// own returns this process's report, less its time.
func (r *Reporter) own(state *manager.State, hubName string) Report {
	p, own := r.process, r.identity
	own.Duties, own.Config = p.Run.duties(state, hubName), p.problem.Load()
	own.DryRuns = state.Rules.On(hubName).Where(func(r *rule.Rule) bool { return r.DryRun }).Names()
	own.SharedFaults = bounded(append(r.board.Faults(), p.listener.certificate.Faults()...))
	missing, _ := p.missingGrants.Load(hubName)
	own.MissingGrants, _ = missing.([]string)
	if jobs := r.jobs.Load(); jobs != nil {
		faults, warnings := jobs.Faults(hubName)
		own.Faults, own.Warnings = bounded(faults), bounded(warnings)
		if err := jobs.Unopened()[hubName]; err != nil {
			own.Unopened = text.Clip(text.Redact(err.Error()), maxProblem)
		}
	}
	own.Objects = p.rights.report(state.Rules.On(hubName), hubName)
	if damage := r.bus.DamageReport(); damage != "" {
		own.Warnings = append(own.Warnings, damage)
	}
	return own
}

func bounded(lines []string) (kept []string) {
	for _, line := range lines[:min(len(lines), maxLines)] {
		kept = append(kept, text.Clip(text.Redact(line), maxLine))
	}
	if len(lines) > maxLines {
		kept = append(kept, fmt.Sprintf("and %d more, which its log names", len(lines)-maxLines))
	}
	return kept
}

// run keeps this process's reports current until ctx ends, and then says that it has stopped.
func (r *Reporter) run(ctx context.Context) {
	written := map[string]Report{}
	leave := func(ctx context.Context, hubName string) {
		last := r.identity
		last.Duties, last.Stopped, last.WrittenAt = written[hubName].Duties, true, time.Now().UTC()
		_ = r.write(ctx, hubName, last) // Failing that, it grows old.
		delete(written, hubName)
	}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		state := r.process.manager.Current()
		var failure error
		for _, name := range state.Served {
			now, last := r.own(state, name), written[name]
			now.WrittenAt = last.WrittenAt
			if reflect.DeepEqual(last, now) && time.Since(last.WrittenAt) < reportEvery {
				continue
			}
			now.WrittenAt = time.Now().UTC()
			if err := r.write(ctx, name, now); err != nil {
				failure = err // The next round tries again.
			} else {
				written[name] = now
			}
		}
		for name := range written {
			if !slices.Contains(state.Served, name) {
				leave(ctx, name)
			}
		}
		if ctx.Err() == nil {
			r.board.Note("storing its report", failure)
		}
	}, 250*time.Millisecond)

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	for name := range written {
		leave(ctx, name)
	}
}

func (r *Reporter) write(ctx context.Context, hubName string, report Report) error {
	_, err := r.table.Update(ctx, reportsKey(hubName), func(row *bus.Row[reports]) (bool, error) {
		all := *cmp.Or(row.Value, &reports{})
		all[r.bus.ProcessID()] = report
		all.dropOld()
		row.Value, row.TTL = &all, reportLifetime
		return true, nil
	})
	return err
}
