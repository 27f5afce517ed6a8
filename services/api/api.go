// Package api serves the HTTP API under /v1/, which the command line uses too.
package api

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/lru"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/process"
	"github.com/sexton-hq/sexton/internal/task"
)

// Service is the api.
var Service = process.Service{
	Name: "api", Start: start, Access: access, SectionAccess: reviewAccess, Greeting: greeting, Scans: true,
	Sections: map[string]config.Section{
		alertSection: {
			Schema: yamlfile.SchemaOf[[]alertMapping]("Each entry turns firing alerts into maintenance requests."), Check: checkAlerts,
		},
		authSection: {
			Schema: yamlfile.SchemaOf[authSettings]("The ways in which people sign in under their own names. Static tokens work beside them."), Check: checkAuth,
		},
	},
}

type api struct {
	process.Shared
	Tasks     *task.Store
	Inventory *inventory.Inventory
	index     *task.Index
	tokens    *tokens
	alerts    *prometheus.CounterVec

	decodedAuth atomic.Pointer[authInForce]
	reviews     *reviews
	people      people
	sessions    sessionStore
	discovery   discovery
	// codes limits the codes that go to the provider, and failedLogins the lines in the log.
	codes, failedLogins *rate.Limiter

	unreported unreported
	removed    removedHubs
}

func start(ctx context.Context, shared process.Shared) (manager.Plan, error) {
	tokens, err := newTokens(ctx, shared)
	if err != nil {
		return nil, err
	}
	tasks := task.NewStore(shared.Bus)
	a := &api{
		Shared: shared, Tasks: tasks, Inventory: inventory.New(shared.Bus),
		index: task.NewIndex(tasks), tokens: tokens, alerts: newAlertCounter(shared.Metrics),
		reviews: newReviews(), people: people{usages: lru.New(maxRemembered)}, sessions: newSessionStore(shared.Bus),
		codes: rate.NewLimiter(codesPerSecond, 5*codesPerSecond), failedLogins: rate.NewLimiter(1, 20),
	}
	a.Metrics.MustRegister(taskCollector{a}, statusCollector{a}, snapshotCollector{a})
	a.mount(a.routes())
	a.Mux.Handle("/v1/", a.handler(route{role: viewer, serve: a.noRoute}))
	a.startConsole()
	if !a.Manager.Limited() { // Otherwise it may not read other hubs' keys.
		go a.followRemovedHubs(ctx)
	}
	return a.jobs, nil
}

// jobs need only the bus, so the api is ready whatever becomes of a hub.
func (a *api) jobs(_ *manager.State, hubName string) []manager.Job {
	start := func(ctx context.Context, job *manager.Scope) {
		listed, inherited := job.Part("task list"), job.Part("pauses of every hub")
		job.Go(func() { a.index.Follow(ctx, hubName, listed) })
		workers := job.Part("list of workers")
		job.Go(func() { a.followUnreported(ctx, hubName, func() { workers(nil) }) })
		// A hub's own parts may have no permission to read the other hubs' pauses.
		job.Go(func() {
			once := false
			_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
				// Only once the hub has been reached is it known whether its cluster is paused under another name.
				cluster, err := a.Inventory.Cluster(ctx, hubName)
				if err == nil && (cluster != "" || !once) {
					err = a.Brakes.Inherit(ctx, hubName)
					once = err == nil
				}
				inherited(err)
				return err == nil && cluster != "", nil
			})
		})
	}
	return []manager.Job{{Hub: hubName, Name: "api", BusOnly: true, Start: start}, a.roomJob(hubName)}
}

func (a *api) state() *manager.State { return a.Manager.Current() }

func (a *api) noRoute(w http.ResponseWriter, r *request) error {
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete} {
		_, pattern := a.Mux.Handler(&http.Request{Method: method, URL: r.URL})
		if strings.HasPrefix(pattern, method+" /v1/") {
			w.Header().Add("Allow", method)
		}
	}
	if allowed := w.Header().Values("Allow"); len(allowed) > 0 {
		return apiv1.Errorf(http.StatusMethodNotAllowed, "%s takes %s, not %s",
			r.URL.Path, strings.Join(allowed, " and "), r.Method)
	}
	return apiv1.Errorf(http.StatusNotFound, "there is no route %s %s", r.Method, r.URL.Path)
}

func (a *api) routes() []route {
	return slices.Concat(
		a.taskRoutes(),
		a.eventRoutes(),
		a.steerRoutes(),
		a.controlRoutes(),
		a.undoRoutes(),
		a.replayRoutes(),
		a.scanRoutes(),
		a.whyRoutes(),
		a.maintenanceRoutes(),
		a.alertRoutes(),
		a.lifecycleRoutes(),
		a.inForceRoutes(),
		a.openAPIRoutes(),
	)
}
