package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/inspect"
	"github.com/sexton-hq/sexton/internal/task/action"
	"github.com/sexton-hq/sexton/internal/text"
)

// Report is what a scan found on one hub.
type Report struct {
	Hub string `json:"hub"`
	// Cluster is the UID of the hub's kube-system namespace.
	Cluster string `json:"cluster,omitempty"`
	// Time is the second in which the scan began, by the hub's clock.
	Time    time.Time `json:"time,omitzero"`
	Presets []Fit     `json:"presets,omitempty"`
	// Stuck and Orphans have the oldest first.
	Stuck   []events.Blocker `json:"stuck"`
	Orphans []Orphan         `json:"orphans"`
	// Notes say what cannot be scanned, and Errors what failed to be.
	Notes  []string `json:"notes,omitempty"`
	Errors []string `json:"errors,omitempty"`
}

// Options narrow a scan.
type Options struct {
	// OlderThan leaves out objects that have been terminating for less.
	OlderThan time.Duration
	// Rule and Name, if set, are those of the only orphans to report.
	Rule, Name string
}

type scanner struct {
	inspect.Planner
	Options
	report Report
}

// Hub scans the planner's hub for its rules. fits are the presets that were tried
// on it, if any. What cannot be read is reported, and the rest is scanned.
func Hub(ctx context.Context, planner inspect.Planner, fits []Fit, options Options) Report {
	s := &scanner{Planner: planner, Options: options}
	s.report = Report{Hub: s.Hub.Name, Presets: fits, Stuck: []events.Blocker{}, Orphans: []Orphan{}}
	var err error
	s.report.Cluster, err = s.Hub.Identity(ctx)
	if err != nil {
		s.record("", err)
		return s.report
	}
	s.report.Time = s.Hub.Now().Truncate(time.Second).UTC()
	for _, resource := range s.concerned(fits) {
		s.findStuck(ctx, resource)
	}
	for _, rule := range s.Rules.On(s.Hub.Name) {
		if rule.Action.Trace != nil && rule.Replayable() && cmp.Or(s.Rule, rule.Name) == rule.Name {
			s.record("rule "+rule.Name+": ", s.findOrphans(ctx, rule))
		}
	}
	slices.SortStableFunc(s.report.Stuck, func(a, b events.Blocker) int { return a.Since.Compare(b.Since) })
	slices.SortStableFunc(s.report.Orphans, func(a, b Orphan) int { return a.Oldest.Compare(b.Oldest) })
	return s.report
}

// record files each of an error's parts as a note or as an error.
func (s *scanner) record(prefix string, err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, part := range joined.Unwrap() {
			s.record(prefix, part)
		}
		return
	}
	if err == nil {
		return
	}
	list, line := &s.report.Errors, prefix+text.Redact(err.Error())
	if errors.Is(err, action.ErrOneWay) || hub.IsAbsent(err) {
		list = &s.report.Notes
	}
	if !slices.Contains(*list, line) {
		*list = append(*list, line)
	}
}

// concerned returns the types that the rules watch or list on this hub.
func (s *scanner) concerned(fits []Fit) (resources []hub.Resource) {
	for _, fit := range fits {
		resources = append(resources, fit.Served...)
	}
	for _, rule := range s.Rules {
		if rule.AppliesTo(s.Hub.Name) {
			resources = append(resources, rule.Watch.Resources...)
		}
		for _, use := range rule.Action.Uses {
			if use.Hub == s.Hub.Name || use.Hub == "" && rule.AppliesTo(s.Hub.Name) {
				resources = append(resources, hub.Resource{Group: use.Resource.Group, Plural: use.Resource.Plural})
			}
		}
	}
	slices.SortStableFunc(resources, func(a, b hub.Resource) int { return cmp.Compare(a.String(), b.String()) })
	return slices.CompactFunc(resources, func(a, b hub.Resource) bool { return a.String() == b.String() })
}

func (s *scanner) findStuck(ctx context.Context, resource hub.Resource) {
	err := s.Hub.Each(ctx, resource, false, func(object *hub.Object) {
		if object.Terminating() && s.Hub.Now().Sub(object.DeletionTimestamp.Time) >= s.OlderThan {
			s.report.Stuck = append(s.report.Stuck, object.Blocker(""))
		}
	})
	if err != nil {
		s.record("", fmt.Errorf("looking for stuck objects: %w", err))
	}
}
