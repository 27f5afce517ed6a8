package view

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule/expr"
)

// linger is how long a view is kept after its last use.
const linger = 10 * time.Second

// view is one list, and the changes since. Its feed's lock guards it.
type view struct {
	Question
	room *Room
	// asked is when the list was, and took how long it took. version is the list's, or "" while it is under way.
	asked   time.Time
	took    time.Duration
	version string
	// early holds the changes that came while the list was under way.
	early []change

	objects map[types.UID]entry
	// filed holds the objects by key, if the question has an index.
	filed map[expr.Key]sets.Set[types.UID]
	size  int64

	dropped bool
	expiry  *time.Timer
	// changed is closed and replaced at every change of the above.
	changed chan struct{}
}

type change struct {
	object  *hub.Object
	deleted bool
}

type entry struct {
	object *hub.Object
	keys   []expr.Key
	size   int64
}

// open starts a view whose list is about to be asked for.
func (f *Feed) open(q Question) *view {
	v := &view{
		Question: q, room: f.room, asked: time.Now(), changed: make(chan struct{}),
		objects: map[types.UID]entry{}, filed: map[expr.Key]sets.Set[types.UID]{},
	}
	at := scope{q.Namespace, q.Name}
	if f.views[at] == nil {
		f.views[at] = sets.New[*view]()
	}
	f.views[at].Insert(v)
	if q.Index != nil {
		if earlier := f.shared[q.listID()]; earlier != nil {
			f.drop(earlier)
		}
		f.shared[q.listID()] = v
	}
	return v
}

// complete ends a view's list. reached is how far the watch had got before that was asked for.
func (f *Feed) complete(v *view, version, reached string) {
	if v.dropped {
		return
	}
	// The hub has gone back, so the watch says nothing about what it has now.
	if !isAtMost(reached, version) {
		f.dropAll()
		return
	}
	early := v.early
	v.version, v.took, v.early = version, time.Since(v.asked), nil
	v.expiry = time.AfterFunc(linger, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.drop(v)
	})
	for _, c := range early {
		v.claim(-c.object.Footprint())
		if !v.take(c) {
			f.drop(v)
			return
		}
	}
	f.addProbe(probe{version, v.asked})
	signal(&v.changed)
}

func (f *Feed) drop(v *view) {
	if v.dropped {
		return
	}
	v.claim(-v.size)
	v.dropped, v.objects, v.filed, v.early = true, nil, nil, nil
	at := scope{v.Namespace, v.Name}
	if f.views[at].Delete(v).Len() == 0 {
		delete(f.views, at)
	}
	if v.Index != nil {
		delete(f.shared, v.listID())
	}
	signal(&v.changed)
}

// take applies a change, and reports whether the view can go on.
func (v *view) take(c change) bool {
	if v.version == "" {
		v.early = append(v.early, c)
		return v.claim(c.object.Footprint())
	}
	_, known := v.objects[c.object.UID]
	selected := !c.deleted && v.Matches(c.object)
	if !known && !selected || isAtMost(c.object.ResourceVersion, v.version) {
		return true
	}
	defer signal(&v.changed)
	v.remove(c.object.UID)
	if !selected {
		return true
	}
	if v.Detail == Content && c.object.Content == nil {
		return false
	}
	e, err := v.entryOf(c.object)
	return err == nil && v.add(e)
}

// entryOf needs no lock. The entry has its own copy of the object, since readers change theirs.
func (v *view) entryOf(object *hub.Object) (entry, error) {
	e := entry{object: new(*object), size: object.Footprint()}
	if v.Index == nil {
		return e, nil
	}
	fields, err := object.Fields()
	if err == nil {
		e.keys = v.Index.KeysOf(fields)
	}
	return e, err
}

// add reports whether there was room.
func (v *view) add(e entry) bool {
	uid := e.object.UID
	v.objects[uid] = e
	for _, key := range e.keys {
		if v.filed[key] == nil {
			v.filed[key] = sets.New[types.UID]()
		}
		v.filed[key].Insert(uid)
	}
	return v.claim(e.size)
}

func (v *view) remove(uid types.UID) {
	e := v.objects[uid]
	delete(v.objects, uid)
	for _, key := range e.keys {
		if v.filed[key].Delete(uid).Len() == 0 {
			delete(v.filed, key)
		}
	}
	v.claim(-e.size)
}

func (v *view) claim(size int64) bool {
	v.size += size
	return v.room.claim(size)
}

// answer returns copies of the objects that a question asks for, in a list's order.
func (v *view) answer(q Question) (objects []*hub.Object) {
	v.expiry.Reset(linger)
	uids := sets.New[types.UID]()
	if q.Index == nil {
		uids = sets.KeySet(v.objects)
	}
	for _, key := range q.lookups() {
		uids = uids.Union(v.filed[key])
	}
	for uid := range uids {
		objects = append(objects, new(*v.objects[uid].object))
	}
	slices.SortFunc(objects, func(a, b *hub.Object) int {
		return cmp.Compare(a.Namespace+"/"+a.Name, b.Namespace+"/"+b.Name)
	})
	return objects
}
