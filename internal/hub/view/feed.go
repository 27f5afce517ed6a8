// Package view keeps a list current with the watch of its type, so that asking again takes no request.
//
// A complete list, along with every later change up to some point, is what a list at that point
// would have shown. The hard part is to know how far a watch has got, since its changes carry no
// time. Two things tell: it shows a delete that we have sent, or it passes the version of a list
// that we have asked for. Where neither does, the caller lists again.
package view

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/internal/hub"
)

const (
	// MaxLag is how far a watch may be known to trail, at most, for its silence to count.
	MaxLag = 2 * time.Second
	// maxProbes bounds the lists whose version the watch has yet to pass.
	maxProbes = 64
)

// Feed is the watch of one type on one hub, with the views that it keeps current. Whoever
// runs the watch tells it what happens.
type Feed struct {
	room *Room
	list func(context.Context, Question, func(*hub.Object) error) (version string, _ error)

	mu sync.Mutex
	// on is the client of the open watch, or nil. Until the first has opened or failed, lists wait for it up to opensBy.
	on      *hub.Hub
	opensBy time.Time
	// reached is the version up to which every change has been delivered. So has every
	// change that was made before currentAt.
	reached   string
	currentAt time.Time
	probes    []probe
	// doubted is set when a delete has not shown in time, until the watch next delivers.
	doubted bool
	// advanced is closed and replaced when currentAt moves, and when the watch opens or closes.
	advanced chan struct{}

	views  map[scope]sets.Set[*view]
	shared map[string]*view
}

// probe is a version that the hub had at some time after asked.
type probe struct {
	version string
	asked   time.Time
}

// scope is where in a type a view lies. An empty field is everywhere.
type scope struct{ namespace, name string }

// NewFeed returns the feed of a watch that is about to be opened.
func NewFeed(room *Room) *Feed {
	return &Feed{
		room: room, list: list, opensBy: time.Now().Add(patience), advanced: make(chan struct{}),
		views: map[scope]sets.Set[*view]{}, shared: map[string]*view{},
	}
}

// Opened says that a watch delivers every change after a version. The hub may have been restored
// since the last one, so nothing that is known carries over.
func (f *Feed) Opened(on *hub.Hub, version string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.reset()
	if _, err := resourceversion.CompareResourceVersion(version, version); err == nil {
		f.on, f.reached = on, version // Some aggregated servers' versions have no order.
	}
}

// Closed says that the watch is not open.
func (f *Feed) Closed() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.reset()
}

func (f *Feed) reset() {
	f.dropAll()
	f.on, f.doubted, f.opensBy, f.currentAt, f.probes = nil, false, time.Time{}, time.Time{}, nil
	signal(&f.advanced)
}

func (f *Feed) dropAll() {
	for _, views := range f.views {
		for v := range views {
			f.drop(v)
		}
	}
}

// Changed takes the watch's next change.
func (f *Feed) Changed(object *hub.Object, deleted bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, at := range slices.Compact([]scope{{}, {object.Namespace, ""}, {"", object.Name}, {object.Namespace, object.Name}}) {
		for v := range f.views[at] {
			if !v.take(change{object, deleted}) {
				f.drop(v)
			}
		}
	}
}

// Reached says that Changed has been told all up to a version.
func (f *Feed) Reached(version string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.reached, f.doubted = version, false
	f.passProbes()
}

func (f *Feed) addProbe(p probe) {
	f.probes = append(f.probes[:min(len(f.probes), maxProbes-1)], p)
	f.passProbes()
}

func (f *Feed) passProbes() {
	f.probes = slices.DeleteFunc(f.probes, func(p probe) bool {
		passed := isAtMost(p.version, f.reached)
		if passed {
			f.advance(p.asked)
		}
		return passed
	})
}

func (f *Feed) advance(to time.Time) {
	if to.After(f.currentAt) {
		f.currentAt = to
		signal(&f.advanced)
	}
}

// isAtMost is false for versions that have no order.
func isAtMost(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order <= 0
}

// signal wakes all who wait on a channel.
func signal(waiting *chan struct{}) {
	close(*waiting)
	*waiting = make(chan struct{})
}
