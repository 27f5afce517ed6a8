package api

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/inspect"
	"github.com/sexton-hq/sexton/internal/inspect/explain"
	"github.com/sexton-hq/sexton/internal/inspect/scan"
	"github.com/sexton-hq/sexton/internal/text"
)

const (
	// Any viewer may ask for a scan, so a hub rests between two: for scanRest times as long as the first took,
	// and at least minScanRest.
	scanRest    = 5
	minScanRest = 2 * time.Second
	// A request waits for scanPatience, and a scan goes on without it for up to maxScan.
	scanPatience = 3 * time.Second
	maxScan      = 5 * time.Minute
	// maxStuckListed bounds the objects and the causes in an answer.
	maxStuckListed = 500
)

// stuckPage is the part of a scan that needs no rules.
type stuckPage struct {
	// Scanning says that there is nothing else yet, and to ask again.
	Scanning bool      `json:"scanning,omitempty"`
	Time     time.Time `json:"time,omitzero"`
	Types    int       `json:"types"`
	Objects  int       `json:"objects"`
	// Stuck has the oldest of StuckCount.
	Stuck      []events.Blocker   `json:"stuck,omitempty"`
	StuckCount int                `json:"stuckCount"`
	Causes     []scan.Cause       `json:"causes,omitempty"`
	Obstacles  []explain.Obstacle `json:"obstacles,omitempty"`
	// Unread says what may not be read, and Errors what failed to be.
	Unread []string `json:"unread,omitempty"`
	Errors []string `json:"errors,omitempty"`
}

// scans holds the latest scan of each hub, which all viewers share. One runs at a time.
type scans struct {
	running sync.Mutex

	mu     sync.Mutex
	latest map[string]*hubScan
}

// hubScan may be read once done is closed.
type hubScan struct {
	done chan struct{}
	page stuckPage
	// restsUntil is when another may start.
	restsUntil time.Time
}

func (a *api) stuckRoute() route {
	s := &scans{latest: map[string]*hubScan{}}
	query := map[string]string{"hub": "The hub to scan", "waiting": "With true, take the latest scan instead of starting one"}
	return get(route{path: "/console/api/stuck", query: query}, func(r *request) (stuckPage, error) {
		hubs, err := a.hubsFor(r, r.param("hub"))
		if err != nil {
			return stuckPage{}, err
		}
		if len(hubs) != 1 {
			return stuckPage{}, apiv1.Errorf(http.StatusBadRequest, "name the hub to scan")
		}
		planner, err := a.planner(hubs[0])
		if err != nil {
			return stuckPage{}, err
		}
		latest := s.of(hubs[0], r.param("waiting") == "true", func() stuckPage {
			ctx, cancel := context.WithTimeout(context.Background(), maxScan)
			defer cancel()
			if err := a.Inventory.Verify(ctx, planner.Hub); err != nil {
				return stuckPage{Errors: []string{text.Redact(err.Error())}}
			}
			return stuckPageOf(scan.Hub(ctx, inspect.Planner{Hub: planner.Hub}, nil, scan.Options{ForServer: true}))
		})
		select {
		case <-latest.done:
			return latest.page, nil
		case <-time.After(scanPatience):
			return stuckPage{Scanning: true}, nil
		}
	})
}

// stuckWhyRoute is /v1/why for an object of any type. It answers only for one that a scan would list,
// so that a viewer cannot learn through it which other objects exist.
func (a *api) stuckWhyRoute() route {
	query := map[string]string{
		"hub": "The object's hub", "resource": "Its type, as plural.group", "namespace": "Its namespace", "name": "Its name", "uid": "Its UID",
	}
	return get(route{path: "/console/api/stuck/why", query: query}, func(r *request) (apiv1.Why, error) {
		named := events.Ref{Resource: r.param("resource"), Namespace: r.param("namespace"), Name: r.param("name"), UID: r.param("uid")}
		if named.Resource == "" || named.Name == "" || named.UID == "" {
			return apiv1.Why{}, apiv1.Errorf(http.StatusBadRequest, "give a resource, a name and a uid")
		}
		hubs, err := a.hubsFor(r, r.param("hub"))
		if err := cmp.Or(err, checkName(named)); err != nil {
			return apiv1.Why{}, err
		}
		found, err := a.findCase(r.Context(), hubs, named)
		if err := cmp.Or(err, found.Unread); err != nil {
			return apiv1.Why{}, err
		}
		if found.Live == nil || string(found.Live.UID) != named.UID || !found.Live.Terminating() {
			return apiv1.Why{}, apiv1.Errorf(http.StatusNotFound, "it is not terminating any more")
		}
		return a.explain(r, found)
	})
}

// keptScan is how long a finished scan is there for whoever has been waiting for it.
const keptScan = time.Minute

// of returns the scan of a hub that is under way or too recent to repeat, or else starts one.
func (s *scans) of(hubName string, waiting bool, run func() stuckPage) *hubScan {
	s.mu.Lock()
	defer s.mu.Unlock()
	if latest := s.latest[hubName]; latest != nil && (waiting || latest.restsUntil.IsZero() || time.Now().Before(latest.restsUntil)) {
		return latest
	}
	next := &hubScan{done: make(chan struct{})}
	s.latest[hubName] = next
	go func() {
		s.running.Lock()
		started := time.Now()
		next.page = run()
		rest := max(scanRest*time.Since(started), minScanRest)
		s.running.Unlock()

		s.mu.Lock()
		defer s.mu.Unlock()
		next.restsUntil = time.Now().Add(rest)
		close(next.done)
		time.AfterFunc(max(rest, keptScan), func() { s.forget(hubName, next) })
	}()
	return next
}

func (s *scans) forget(hubName string, old *hubScan) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest[hubName] == old {
		delete(s.latest, hubName)
	}
}

func stuckPageOf(report scan.Report) stuckPage {
	return stuckPage{
		Time: report.Time, Types: report.Types, Objects: report.Objects, StuckCount: report.StuckCount,
		Stuck:     slices.Clone(report.Stuck[:min(len(report.Stuck), maxStuckListed)]),
		Causes:    slices.Clone(report.Causes[:min(len(report.Causes), maxStuckListed)]),
		Obstacles: report.Obstacles, Unread: report.Unread, Errors: report.Errors,
	}
}
