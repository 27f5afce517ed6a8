// Package scan finds what is wrong on a hub today: objects that are stuck terminating, objects whose
// owner or Namespace is gone, and APIs and webhooks that would block a deletion. It only reads.
package scan

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/inspect"
	"github.com/sexton-hq/sexton/internal/inspect/explain"
	"github.com/sexton-hq/sexton/internal/task/action"
	"github.com/sexton-hq/sexton/internal/text"
)

// Report is what a scan found on one hub.
type Report struct {
	Hub string `json:"hub"`
	// Cluster is the UID of the hub's kube-system namespace, if that may be read.
	Cluster string `json:"cluster,omitempty"`
	// Namespace is set if only that one was swept.
	Namespace string `json:"namespace,omitempty"`
	// Time is the second in which the scan began, by the hub's clock. It is zero if the hub did not answer.
	Time time.Time `json:"time,omitzero"`
	// Types and Objects count what was read.
	Types   int   `json:"types"`
	Objects int   `json:"objects"`
	Presets []Fit `json:"presets,omitempty"`
	// Stuck and Orphans have the oldest first. Stuck has at most 50,000 of StuckCount.
	Stuck      []events.Blocker `json:"stuck"`
	StuckCount int              `json:"stuckCount"`
	Causes     []Cause          `json:"causes,omitempty"`
	// Obstacles will block the next deletion.
	Obstacles        []explain.Obstacle `json:"obstacles,omitempty"`
	WithoutNamespace []Stray            `json:"withoutNamespace,omitempty"`
	WithoutOwner     []Stray            `json:"withoutOwner,omitempty"`
	// Orphans are found by the rules' ties, and not by owner references.
	Orphans []Orphan `json:"orphans"`
	// Unread says what could not be read, Notes what cannot be scanned, and Errors what failed to be.
	Unread []string `json:"unread,omitempty"`
	Notes  []string `json:"notes,omitempty"`
	Errors []string `json:"errors,omitempty"`
}

// Found reports whether anything is wrong on the hub. An orphan in doubt does not count.
func (r Report) Found() bool {
	return r.StuckCount+len(r.Obstacles)+len(r.WithoutNamespace)+len(r.WithoutOwner) > 0 ||
		slices.ContainsFunc(r.Orphans, func(o Orphan) bool { return o.Doubt == "" })
}

// Options narrow a scan.
type Options struct {
	// Namespace, if set, is the only one to sweep.
	Namespace string
	// OlderThan leaves out objects that have been terminating for less.
	OlderThan time.Duration
	// Rule and Name, if set, are those of the only orphans to report.
	Rule, Name string
	// ForServer says that a server scans for its viewers. It has no namespace of its own to fall back on.
	ForServer bool
	// Progress, if set, is called after each type.
	Progress func(listed, types, objects int)
}

type scanner struct {
	inspect.Planner
	Options
	cluster *explain.Cluster
	// guessed is set when the rules are only presets that fit.
	guessed bool
	report  Report
}

// Hub scans the planner's hub. fits are the presets that were tried on it, if any. What
// cannot be read is reported, and the rest is scanned.
func Hub(ctx context.Context, planner inspect.Planner, fits []Fit, options Options) Report {
	s := &scanner{Planner: planner, Options: options, guessed: len(fits) > 0}
	s.cluster = &explain.Cluster{Hub: s.Hub, Frugal: s.ForServer}
	s.report = Report{Hub: s.Hub.Name, Presets: fits, Stuck: []events.Blocker{}, Orphans: []Orphan{}}
	var err error
	s.report.Cluster, err = s.Hub.Identity(ctx)
	if err != nil && !apierrors.IsForbidden(err) {
		s.record("", err)
		return s.report
	}
	s.report.Time = s.Hub.Now().Truncate(time.Second).UTC()
	s.survey(ctx)
	for _, rule := range s.Rules.On(s.Hub.Name) {
		if rule.Action.Trace != nil && rule.Replayable() && cmp.Or(s.Rule, rule.Name) == rule.Name {
			s.record("rule "+rule.Name+": ", s.findOrphans(ctx, rule))
		}
	}
	slices.SortStableFunc(s.report.Orphans, func(a, b Orphan) int { return a.Oldest.Compare(b.Oldest) })
	s.report.Unread = s.cluster.Unread()
	return s.report
}

// survey finds all that needs no rule.
func (s *scanner) survey(ctx context.Context) {
	kinds, undiscovered := s.Hub.Listable(ctx)
	if len(kinds) == 0 {
		s.record("", undiscovered)
		return
	}
	s.cluster.Missed(hub.Resource{}, undiscovered)
	c, unread := s.sweep(ctx, kinds)
	if s.Namespace == "" && !s.ForServer && !readAnyNamespaced(kinds, unread) && unread.Failure() == nil {
		s.Namespace = s.Hub.ContextNamespace()
		s.report.Notes = append(s.report.Notes,
			"you may not list anything in all namespaces, so only "+s.Namespace+" was swept; -n names another")
		c, unread = s.sweep(ctx, kinds)
	}
	for _, missed := range unread {
		if apierrors.IsForbidden(missed.Err) {
			s.cluster.Missed(missed.Resource, missed.Err)
		} else {
			s.record("looking for stuck objects: ", missed.Err)
		}
	}
	r := &s.report
	r.Namespace, r.Types = s.Namespace, len(hub.Swept(kinds, s.Namespace))-len(unread)
	if r.Types == 0 && unread.Failure() == nil {
		r.Errors = append(r.Errors, "no type may be listed; pass -n with a namespace in which you have rights")
	}
	if s.Namespace != "" {
		s.addNamespace(ctx, c)
	}
	r.Objects, r.StuckCount = c.objects, c.stuckCount
	slices.SortFunc(c.stuck, func(a, b *hub.Object) int {
		return cmp.Or(a.DeletionTimestamp.Compare(b.DeletionTimestamp.Time), strings.Compare(a.Type.Kind, b.Type.Kind),
			strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
	for _, object := range c.stuck {
		r.Stuck = append(r.Stuck, object.Blocker(""))
	}
	r.Causes = groupByCause(c.stuck, s.diagnose(ctx))
	r.WithoutNamespace = s.withoutNamespace(ctx, c)
	r.WithoutOwner = s.withoutOwner(ctx, c, kinds, undiscovered == nil)
	r.Obstacles = slices.Concat(s.cluster.DeadAPIs(ctx), s.cluster.DeadWebhooks(ctx, s.Namespace),
		s.cluster.DeadConversions(ctx, append(explain.Converted(hub.Swept(kinds, s.Namespace)), unread.Failed()...)))
	if c.overflow || c.stuckCount > len(c.stuck) {
		r.Notes = append(r.Notes, "there is too much to look into everything; -n narrows the scan")
	}
}

func (s *scanner) sweep(ctx context.Context, kinds []*hub.Type) (*census, hub.Unreads) {
	c, listed := newCensus(s.Hub.Now().Add(-s.OlderThan)), 0
	kinds = hub.Swept(kinds, s.Namespace)
	return c, hub.Survey(ctx, kinds, hub.Selection{Namespace: s.Namespace}, c.add, func() {
		listed++
		if s.Progress != nil {
			s.Progress(listed, len(kinds), c.objects)
		}
	})
}

func readAnyNamespaced(kinds []*hub.Type, unread hub.Unreads) bool {
	return slices.ContainsFunc(hub.Swept(kinds, "any"), func(kind *hub.Type) bool {
		return !slices.ContainsFunc(unread, func(u hub.Unread) bool { return u.Resource == kind.Resource })
	})
}

// addNamespace counts the swept Namespace itself. A mistyped name must not pass for a clean one.
func (s *scanner) addNamespace(ctx context.Context, c *census) {
	namespace, err := s.Hub.Find(ctx, hub.Namespaces, "", s.Namespace, false)
	switch {
	case s.cluster.Missed(hub.Namespaces, err):
	case namespace != nil:
		c.add(namespace)
	case c.objects == 0:
		s.report.Errors = append(s.report.Errors, "there is no Namespace "+s.Namespace)
	}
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
	if s.guessed && apierrors.IsForbidden(err) {
		// Nobody asked for that rule.
		list, line = &s.report.Notes, prefix+"no permission to look for its orphans"
	}
	if errors.Is(err, action.ErrOneWay) || hub.IsAbsent(err) {
		list = &s.report.Notes
	}
	if !slices.Contains(*list, line) {
		*list = append(*list, line)
	}
}
