package process

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/text"
)

const (
	maxProblem = 2048
	// A report is renewed every reportEvery while it has something to say. One that is
	// older than reportLifetime is that of a process which has died.
	reportEvery    = 10 * time.Second
	reportLifetime = 35 * time.Second
)

// Report is what is wrong with one process, as it concerns one hub. Reports are kept on
// the bus, so that the api can show those of the parts that run apart from it.
type Report struct {
	Config *apiv1.ConfigProblem `json:"config,omitempty"`
	// Unopened is why the process cannot use the hub's kubeconfig.
	Unopened string `json:"unopened,omitempty"`
	// MissingGrants describes the safeguards that the process lacks.
	MissingGrants []string  `json:"missingGrants,omitempty"`
	WrittenAt     time.Time `json:"writtenAt"`
}

// reports holds a hub's reports by process. Each hub has a copy, because a part's
// permissions may be limited to its hubs' keys.
type reports map[string]Report

func reportsKey(hubName string) string { return events.JoinTokens(hubName, "reports") }

func (r reports) dropOld() {
	maps.DeleteFunc(r, func(_ string, report Report) bool { return time.Since(report.WrittenAt) > reportLifetime })
}

// Reports returns what the living processes have to say about a hub.
func Reports(ctx context.Context, b *bus.Bus, hubName string) (found []Report, _ error) {
	row, err := bus.NewTable[reports](b, bus.State).Get(ctx, reportsKey(hubName))
	if row.Value == nil {
		return nil, err
	}
	row.Value.dropOld()
	for _, id := range slices.Sorted(maps.Keys(*row.Value)) {
		found = append(found, (*row.Value)[id])
	}
	return found, nil
}

// report keeps this process's reports current until ctx ends, and then takes them back.
// It writes nothing while all is well.
func (p *process) report(ctx context.Context, b *bus.Bus, jobs *manager.Jobs) {
	written := map[string]Report{}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		unopened := jobs.Unopened()
		for _, name := range p.manager.Current().Served {
			now := Report{Config: p.problem.Load()}
			if err := unopened[name]; err != nil {
				now.Unopened = text.Clip(text.Redact(err.Error()), maxProblem)
			}
			missing, _ := p.missingGrants.Load(name)
			now.MissingGrants, _ = missing.([]string)
			last, known := written[name]
			now.WrittenAt = last.WrittenAt
			same := known && reflect.DeepEqual(last, now)
			if same && (now.isEmpty() || time.Since(last.WrittenAt) < reportEvery) {
				continue
			}
			now.WrittenAt = time.Now().UTC()
			if writeReport(ctx, b, name, now) == nil { // Otherwise the next round tries again.
				written[name] = now
			}
		}
	}, 250*time.Millisecond)

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	for name, last := range written {
		if !last.isEmpty() {
			_ = writeReport(ctx, b, name, Report{}) // Failing that, it grows old.
		}
	}
}

func (r Report) isEmpty() bool {
	return r.Config == nil && r.Unopened == "" && len(r.MissingGrants) == 0
}

func writeReport(ctx context.Context, b *bus.Bus, hubName string, report Report) error {
	table := bus.NewTable[reports](b, bus.State)
	_, err := table.Update(ctx, reportsKey(hubName), func(row *bus.Row[reports]) (bool, error) {
		all := *cmp.Or(row.Value, &reports{})
		_, had := all[b.ProcessID()]
		delete(all, b.ProcessID())
		if !report.isEmpty() {
			all[b.ProcessID()] = report
		}
		all.dropOld()
		row.Value, row.TTL = &all, reportLifetime
		return had || !report.isEmpty(), nil
	})
	return err
}
