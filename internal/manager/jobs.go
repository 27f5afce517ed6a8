package manager

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/process/health"
)

// reopenEvery is how often a hub that could not be opened is tried again.
const reopenEvery = time.Second

// Job is work on one hub that goes on for as long as the state in force calls for it.
type Job struct {
	// Hub and Name identify the job. If several plans name one job, it runs once.
	Hub, Name string
	// Digest stands for what the job was made from. When it changes, or the hub's
	// settings do, the job is stopped and then started again.
	Digest string
	// BusOnly says that the job never contacts its hub, and so needs no kubeconfig.
	BusOnly bool
	// Start starts the work with Scope.Go, and must not wait for anything.
	Start func(ctx context.Context, job *Scope)
}

// Plan returns the jobs that a state calls for on one hub.
type Plan func(state *State, hubName string) []Job

// Scope is what a running job has. Its problems go when it does.
type Scope struct {
	// Hub is nil for a job that is BusOnly.
	Hub *hub.Hub

	job     Job
	board   health.Board
	work    sync.WaitGroup
	stop    context.CancelFunc
	stopped atomic.Bool

	mu       sync.Mutex
	warnings []string
}

// Go runs work that returns when the job's context ends.
func (s *Scope) Go(work func()) { s.work.Go(work) }

// Report sets a part's problem, or with nil clears it. A problem makes the process unready.
func (s *Scope) Report(part string, err error) { s.board.Set("hub "+s.job.Hub+": "+part, err) }

// Note is Report for a problem that leaves the process ready.
func (s *Scope) Note(part string, err error) { s.board.Note("hub "+s.job.Hub+": "+part, err) }

// Warn sets what people should know of the job, and that stops no work. It logs what is new.
func (s *Scope) Warn(warnings ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, warning := range warnings {
		if !slices.Contains(s.warnings, warning) {
			slog.Warn("something needs a look", "hub", s.job.Hub, "warning", warning)
		}
	}
	s.warnings = warnings
}

// Part marks a part as starting, and returns the function that reports on it.
func (s *Scope) Part(name string) (report func(error)) {
	s.Report(name, health.ErrStarting)
	return func(err error) { s.Report(name, err) }
}

type jobKey struct{ hub, name string }

// Jobs keeps the jobs that plans call for running.
type Jobs struct {
	manager *Manager
	plans   []Plan
	// changed is signalled when a job has stopped, so its successor can start, and when a hub has a new client.
	changed chan struct{}
	all     sync.WaitGroup
	log     health.Board

	mu       sync.Mutex
	running  map[jobKey]*Scope
	unopened map[string]error
}

// Start starts the jobs of the state in force, and follows its changes until ctx ends.
func (m *Manager) Start(ctx context.Context, plans []Plan) *Jobs {
	j := &Jobs{manager: m, plans: plans, changed: make(chan struct{}, 1), running: map[jobKey]*Scope{}}
	state := m.Current()
	j.reconcile(ctx, state)
	j.all.Go(func() { m.Clients.Follow(ctx, j.noteChange) })
	j.all.Go(func() {
		for reopen := time.Tick(reopenEvery); ; {
			select {
			case <-ctx.Done():
				return
			case <-state.replaced:
			case <-j.changed:
			case <-reopen:
				if len(j.Unopened()) == 0 {
					continue
				}
			}
			state = m.Current()
			j.reconcile(ctx, state)
		}
	})
	return j
}

// Wait returns when the context given to Start has ended, and every job has stopped.
func (j *Jobs) Wait() { j.all.Wait() }

// reconcile waits for no job, so one that is slow to stop delays only its own successor.
func (j *Jobs) reconcile(ctx context.Context, state *State) {
	wanted, unopened := j.wanted(state)
	j.mu.Lock()
	defer j.mu.Unlock()
	for name := range j.unopened {
		j.log.Set("hub "+name, unopened[name])
	}
	for name, err := range unopened {
		j.log.Set("hub "+name, err)
	}
	j.unopened = unopened
	for key, old := range j.running {
		if next := wanted[key]; next == nil || next.job.Digest != old.job.Digest || next.Hub != old.Hub {
			old.stop()
		}
		if old.stopped.Load() {
			delete(j.running, key)
		}
	}
	for key, next := range wanted {
		if j.running[key] == nil && ctx.Err() == nil {
			j.running[key] = next
			j.start(ctx, next)
		}
	}
}

// wanted returns the jobs that can run, and why the other hubs' cannot.
func (j *Jobs) wanted(state *State) (wanted map[jobKey]*Scope, unopened map[string]error) {
	wanted, unopened = map[jobKey]*Scope{}, map[string]error{}
	for _, name := range state.Served {
		open := sync.OnceValues(func() (*hub.Hub, error) {
			if state.Unlisted != nil {
				return nil, state.Unlisted
			}
			return j.manager.Clients.Get(name)
		})
		for _, plan := range j.plans {
			for _, job := range plan(state, name) {
				scope := &Scope{job: job}
				if !job.BusOnly {
					client, err := open()
					if err != nil {
						unopened[name] = err
						continue
					}
					scope.Hub = client
				}
				wanted[jobKey{job.Hub, job.Name}] = scope
			}
		}
	}
	return wanted, unopened
}

func (j *Jobs) start(ctx context.Context, scope *Scope) {
	ctx, scope.stop = context.WithCancel(ctx)
	scope.job.Start(ctx, scope)
	j.all.Go(func() {
		<-ctx.Done()
		scope.work.Wait()
		scope.stopped.Store(true)
		j.noteChange()
	})
}

func (j *Jobs) noteChange() {
	select {
	case j.changed <- struct{}{}:
	default:
	}
}

// Unopened returns, by hub, why its kubeconfig cannot be used.
func (j *Jobs) Unopened() map[string]error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.unopened
}

// Problems returns a line for each thing that keeps a job from working.
func (j *Jobs) Problems() (lines []string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, err := range j.unopened {
		lines = append(lines, err.Error())
	}
	// A part that only looks at a hub now and then, as the api does, is ready without it.
	needed := map[*hub.Hub]bool{nil: true}
	for _, scope := range j.running {
		lines = append(lines, scope.board.Problems()...)
		if !needed[scope.Hub] {
			needed[scope.Hub], lines = true, append(lines, scope.Hub.Health.Problems()...)
		}
	}
	return lines
}

// Faults returns the faults and the warnings of one hub's jobs, sorted.
func (j *Jobs) Faults(hubName string) (faults, warnings []string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	faults = j.manager.Clients.Health(hubName).Faults()
	for key, scope := range j.running {
		if key.hub != hubName {
			continue
		}
		faults = append(faults, scope.board.Faults()...)
		scope.mu.Lock()
		warnings = append(warnings, scope.warnings...)
		scope.mu.Unlock()
	}
	for i, line := range faults {
		faults[i] = strings.TrimPrefix(line, "hub "+hubName+": ")
	}
	slices.Sort(faults)
	slices.Sort(warnings)
	return faults, warnings
}
