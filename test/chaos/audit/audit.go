// Package audit judges a chaos run by one API server's audit log. It imports only
// the standard library, so it cannot share a mistake with the product.
//
// An owner is a ManagedCluster or a Tenant, and its dependents are in the namespace
// of its name. A dependent belongs to the owner that had the name when the dependent
// was created. Kubernetes has no transaction across objects, so a delete by UID that
// was decided under an old owner may arrive after its successor; that is no violation.
//
// A client cannot act on a change before the server has received it. So requests are
// replayed in the order of their arrival, and all times are by one clock.
package audit

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"
)

// Rule is a promise that a run can break.
type Rule string

// The rules.
const (
	WrongDelete    Rule = "deleted what no deleted owner had"
	EarlyWave      Rule = "began a wave early"
	EarlyFinalizer Rule = "removed a finalizer before its work was done"
	WrongForce     Rule = "forced a finalizer that it had to leave"
	Unguarded      Rule = "made a change without its preconditions"
	Unapproved     Rule = "did what needed an approval"
	Unfinished     Rule = "left a cleanup unfinished"
	NoCopy         Rule = "removed what it had no copy of"
	WrongCall      Rule = "called a webhook wrongly"
	WrongState     Rule = "got a maintenance state wrong"
	Paused         Rule = "changed something during a pause"
	FalseGreen     Rule = "looked healthy while work was stopped"
	// Unexplained is a log that the checker cannot vouch for.
	Unexplained Rule = "the log has a request that cannot be judged"
)

// Violation is one breach of a rule.
type Violation struct {
	Rule   Rule
	At     time.Time
	Detail string
}

func (v Violation) String() string {
	return fmt.Sprintf("%s %s: %s", v.At.Format("15:04:05.000000"), v.Rule, v.Detail)
}

// Report accounts for every owner that was deleted: each is counted once, or is
// the subject of an Unfinished violation. One that a restore brings back is a new case.
type Report struct {
	// Cleaned owners are gone, with all that they had when they were deleted.
	Cleaned int
	// Inherited owners were re-created before their cleanup ended. What they left
	// passed to the successor, whose cleanup must remove it.
	Inherited int
	// Lost owners were already gone when the whole bus was lost.
	Lost int
	// Undone owners were being cleaned up when a restore of etcd took them.
	Undone int
	// Deletes counts the product's deletes that were judged, and ByUID those of them that named no version.
	Deletes, ByUID int
	// FewRefusals counts the deletes by UID alone that needed a conflict which the read for a copy had met.
	FewRefusals int
	// Forced counts the other controllers' finalizers that it removed, Confirmed the owners that it
	// released on a webhook's word, and States the maintenance states that it wrote.
	Forced, Confirmed, States int
	// Copied counts its deletes and removals of finalizers that have a copy, and CopyLost those
	// whose copy would have gone with the whole bus before it could be read.
	Copied, CopyLost int
	// Overruns counts the changes that a pause came too late for, as it may.
	Overruns int
	// Stopped counts the samples of the status that had to show a problem.
	Stopped    int
	Violations []Violation
}

type object struct {
	uid, name, resource string
	// home is an owner's name, or a dependent's namespace.
	home       string
	finalizers []string
	// goneAt is the earliest that it can have gone.
	createdAt, deletedAt, goneAt time.Time
	// refused holds the versions that the product's deletes named in vain.
	refused []string

	// Of an owner: what its namespace held when it was deleted, and when its cleanup last moved.
	had     []*object
	movedAt time.Time
	// Of a dependent.
	owner *object
	wave  int
	// Of a host.
	states []state
}

func (o *object) exists() bool { return o.goneAt.IsZero() }

func (o *object) deleted() bool { return !o.deletedAt.IsZero() }

type checker struct {
	Run
	Report
	byUID, byName map[string]*object
	// owners holds the latest of each name, and contents is by namespace.
	owners   map[string]*object
	contents map[string][]*object

	// These hold the run's lists by UID.
	copies map[string][]Version
	holds  map[string][]Hold
	calls  map[string][]Call
	wishes map[string][]Wish
	// greens are the times in which every sample of the status was green.
	greens []Span
}

// Check replays the log.
func (l *Log) Check(run Run) Report {
	c := &checker{
		Run: run, byUID: map[string]*object{}, byName: map[string]*object{},
		owners: map[string]*object{}, contents: map[string][]*object{},
		copies: group(run.Copies, func(v Version) string { return v.UID }),
		holds:  group(run.Holds, func(h Hold) string { return h.Owner }),
		calls:  group(run.Calls, func(c Call) string { return c.Owner }),
		wishes: group(run.Wishes, func(w Wish) string { return w.Host }),
		greens: greens(run.Samples),
	}
	// What the log does not have is judged between its requests, by the objects as they were then.
	calls, restores := run.Calls, run.Restores
	catchUp := func(before func(time.Time) bool) {
		for {
			switch call, restore := len(calls) > 0 && before(calls[0].At), len(restores) > 0 && before(restores[0].At); {
			case call && (!restore || calls[0].At.Before(restores[0].At)):
				c.judgeCall(calls[0])
				calls = calls[1:]
			case restore:
				c.restore(restores[0])
				restores = restores[1:]
			default:
				return
			}
		}
	}
	for _, r := range l.requests {
		catchUp(r.Received.After)
		c.replay(r)
	}
	catchUp(func(time.Time) bool { return true })
	for _, owner := range c.owners {
		c.account(owner, nil)
	}
	c.judgeWishes()
	c.judgeSamples()
	return c.Report
}

func group[Item any](items []Item, key func(Item) string) map[string][]Item {
	groups := map[string][]Item{}
	for _, item := range items {
		groups[key(item)] = append(groups[key(item)], item)
	}
	return groups
}

func (c *checker) violate(rule Rule, at time.Time, format string, args ...any) {
	c.Violations = append(c.Violations, Violation{rule, at, fmt.Sprintf(format, args...)})
}

func (c *checker) replay(r *request) {
	target, judged := c.byUID[r.uid()], r.ImpersonatedUser.Username == c.User
	if r.refused() {
		if judged && target != nil && r.Verb == "delete" && r.ResponseStatus.Code == http.StatusConflict {
			target.refused = append(target.refused, r.resourceVersion())
		}
		return
	}
	if judged && !r.keepsBooks() {
		c.judgePause(r.Received, r.Verb+" "+r.name())
	}
	if r.uid() == "" {
		// It broke off before its body was logged, so nobody knows whom it was for.
		target, judged = c.byName[r.name()], judged && r.succeeded()
	}
	switch {
	case r.Level == "Metadata":
		if judged && !r.keepsBooks() && r.ObjectRef.Resource != "events" && r.ObjectRef.Subresource != "status" {
			c.violate(Unexplained, r.Received, "%s %s", r.Verb, r.name())
		}
	case r.Verb == "create":
		if r.succeeded() {
			c.create(r)
		}
	case target != nil && r.Verb == "delete":
		if judged {
			c.judgeDelete(target, r)
		}
		c.delete(target, r.Received)
	case target != nil && r.Verb == "patch":
		c.patchFinalizers(target, r, judged)
		c.patchState(target, r, judged)
	case r.succeeded():
		c.violate(Unexplained, r.Received, "%s %s", r.Verb, r.name())
	}
}

func (c *checker) create(r *request) {
	created, ref := r.ResponseObject.Metadata, r.ObjectRef
	o := &object{
		uid: created.UID, name: r.name() + " (" + created.UID + ")", resource: ref.Resource, createdAt: r.Received,
	}
	o.finalizers, _ = r.ResponseObject.finalizers()
	c.byUID[o.uid], c.byName[r.name()] = o, o
	switch ref.Resource {
	case "managedclusters", "tenants":
		o.home = created.Name
		if before := c.owners[o.home]; before != nil {
			c.account(before, o)
		}
		c.owners[o.home], o.had = o, remaining(c.contents[o.home])
	case "managedclusteraddons", "manifestworks":
		// Add-ons go first, and then works by their priority.
		o.home, o.owner, o.wave = ref.Namespace, c.owners[ref.Namespace], -1
		if ref.Resource == "manifestworks" {
			o.wave, _ = strconv.Atoi(created.Annotations.Priority)
		}
		c.contents[o.home] = append(remaining(c.contents[o.home]), o)
		if o.owner != nil && !o.owner.deleted() {
			o.owner.had = slices.Clone(c.contents[o.home])
		}
	case "nodemaintenances":
		o.owner = c.byName["hosts//"+created.Name]
	}
}

func remaining(objects []*object) []*object {
	return slices.DeleteFunc(slices.Clone(objects), func(o *object) bool { return !o.exists() })
}

// delete also follows each change to an object that is terminating.
func (c *checker) delete(o *object, at time.Time) {
	if owner := c.owners[o.home]; owner != nil {
		c.judgeStandstill(owner, at)
		owner.movedAt = at
	}
	if !o.deleted() {
		o.deletedAt = at
	}
	if len(o.finalizers) == 0 && o.exists() {
		o.goneAt = at
	}
}

func (c *checker) judgeDelete(o *object, r *request) {
	c.Deletes++
	switch at := r.Received; {
	case o.owner == nil || o.home == "":
		c.violate(WrongDelete, at, "%s has no owner", o.name)
	case !o.owner.deleted():
		c.violate(WrongDelete, at, "%s belongs to the live %s", o.name, o.owner.name)
	default:
		for _, other := range remaining(o.owner.had) {
			if other.wave < o.wave {
				c.violate(EarlyWave, at, "%s was deleted while %s existed", o.name, other.name)
			}
		}
		c.judgeApproval(o, at)
	}
	c.judgePreconditions(o, r)
	c.judgeCopy(o, r)
}

// judgeApproval keeps a delete behind its fence and its breaker. A successor's task has its own.
func (c *checker) judgeApproval(o *object, at time.Time) {
	owner, approved := o.owner, false
	if c.owners[o.home] != owner {
		return
	}
	for _, hold := range c.holds[owner.uid] {
		approved = approved || hold.Reason == "Fenced" && hold.To.Before(at)
		if hold.Reason == "BreakerOpen" && hold.has(at) && !c.lostIn(owner.deletedAt, at) {
			c.violate(Unapproved, at, "%s was deleted while a breaker held the task", o.name)
		}
	}
	if late := o.createdAt.Sub(owner.goneAt); !owner.exists() && late > Fence && !approved {
		c.violate(Unapproved, at, "%s was created %s after %s had gone", o.name, late.Round(time.Second), owner.name)
	}
}

// account closes an owner's case, when its successor comes or the log ends.
func (c *checker) account(owner, successor *object) {
	left := remaining(owner.had)
	lost := slices.ContainsFunc(c.Losses, func(loss time.Time) bool {
		return owner.goneAt.Before(loss) && (successor == nil || loss.Before(successor.createdAt))
	})
	if successor == nil && len(c.Samples) > 0 {
		c.judgeStandstill(owner, c.Samples[len(c.Samples)-1].To)
	}
	switch {
	case !owner.deleted():
	case owner.exists():
		c.violate(Unfinished, owner.deletedAt, "%s is still terminating", owner.name)
	case len(left) == 0:
		c.Cleaned++
	case lost:
		c.Lost++
	case successor != nil:
		c.Inherited++
	default:
		c.violate(Unfinished, owner.deletedAt, "%s is gone, and %s is not", owner.name, left[0].name)
	}
}
