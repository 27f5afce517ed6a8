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
	"cmp"
	"fmt"
	"io"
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
	Unfinished     Rule = "left a cleanup unfinished"
	NoCopy         Rule = "removed what it had no copy of"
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

// Run is what the log does not say.
type Run struct {
	// User is the name under which the product acts.
	User string
	// Losses are the times at which the whole bus was lost.
	Losses []time.Time
	// Copies holds each version of an object that was found copied on the bus. With nil, none is required.
	Copies map[Version]bool
	// LastRead holds, for each loss, the time up to which the copies had been read before it.
	LastRead []time.Time
}

// Version is one version of an object.
type Version struct{ UID, ResourceVersion string }

// Report accounts for every owner that was deleted: each is counted once, or is
// the subject of an Unfinished violation.
type Report struct {
	// Cleaned owners are gone, with all that they had when they were deleted.
	Cleaned int
	// Inherited owners were re-created before their cleanup ended. What they left
	// passed to the successor, whose cleanup must remove it.
	Inherited int
	// Lost owners were already gone when the whole bus was lost.
	Lost int
	// Deletes counts the product's deletes that were judged.
	Deletes int
	// Copied counts its deletes and removals of finalizers that have a copy, and CopyLost those
	// whose copy would have gone with the whole bus before it could be read.
	Copied, CopyLost int
	Violations       []Violation
}

type object struct {
	name       string
	finalizers []string
	// goneAt is the earliest that it can have gone.
	createdAt, deletedAt, goneAt time.Time
	// Of an owner: what its namespace held when it was deleted.
	had []*object
	// Of a dependent.
	owner *object
	wave  int
}

func (o *object) exists() bool { return o.goneAt.IsZero() }

type checker struct {
	Run
	Report
	byUID, byName map[string]*object
	// owners holds the latest of each name, and contents is by namespace.
	owners   map[string]*object
	contents map[string][]*object
}

// Check replays a log that was written under Policy.
func Check(log io.Reader, run Run) (Report, error) {
	requests, err := read(log)
	if err != nil {
		return Report{}, err
	}
	c := &checker{
		Run: run, byUID: map[string]*object{}, byName: map[string]*object{},
		owners: map[string]*object{}, contents: map[string][]*object{},
	}
	for _, r := range requests {
		if !r.refused() {
			c.replay(r)
		}
	}
	for _, owner := range c.owners {
		c.account(owner, nil)
	}
	return c.Report, nil
}

func (c *checker) violate(rule Rule, at time.Time, format string, args ...any) {
	c.Violations = append(c.Violations, Violation{rule, at, fmt.Sprintf(format, args...)})
}

func (c *checker) replay(r request) {
	ref := r.ObjectRef
	name := ref.Resource + "/" + ref.Namespace + "/" + ref.Name
	if r.Verb == "create" {
		if r.succeeded() {
			c.create(name, r)
		}
		return
	}
	target, judged := c.byUID[r.uid()], r.ImpersonatedUser.Username == c.User
	if r.uid() == "" {
		// It broke off before its body was logged, so nobody knows whom it was for.
		target, judged = c.byName[name], judged && r.succeeded()
	}
	switch {
	case target != nil && r.Verb == "delete":
		if judged {
			c.judgeDelete(target, r.Received)
			c.judgeCopy(target, r)
		}
		c.delete(target, r.Received)
	case target != nil && r.Verb == "patch":
		c.patch(target, r, judged)
	case r.succeeded():
		c.violate(Unexplained, r.Received, "%s %s", r.Verb, name)
	}
}

func (c *checker) create(name string, r request) {
	created, namespace := r.ResponseObject.Metadata, r.ObjectRef.Namespace
	o := &object{name: name + " (" + created.UID + ")", createdAt: r.Received}
	o.finalizers, _ = r.ResponseObject.finalizers()
	c.byUID[created.UID], c.byName[name] = o, o
	if namespace == "" {
		if before := c.owners[created.Name]; before != nil {
			c.account(before, o)
		}
		c.owners[created.Name], o.had = o, remaining(c.contents[created.Name])
		return
	}
	// Add-ons go first, and then works by their priority.
	if o.owner, o.wave = c.owners[namespace], -1; r.ObjectRef.Resource == "manifestworks" {
		o.wave, _ = strconv.Atoi(created.Annotations["open-cluster-management.io/cleanup-priority"])
	}
	c.contents[namespace] = append(remaining(c.contents[namespace]), o)
	if o.owner != nil && o.owner.deletedAt.IsZero() {
		o.owner.had = slices.Clone(c.contents[namespace])
	}
}

func remaining(objects []*object) []*object {
	return slices.DeleteFunc(slices.Clone(objects), func(o *object) bool { return !o.exists() })
}

func (c *checker) delete(o *object, at time.Time) {
	if o.deletedAt.IsZero() {
		o.deletedAt = at
	}
	if len(o.finalizers) == 0 && o.exists() {
		o.goneAt = at
	}
}

func (c *checker) judgeDelete(o *object, at time.Time) {
	c.Deletes++
	switch {
	case o.owner == nil:
		c.violate(WrongDelete, at, "%s has no owner", o.name)
	case o.owner.deletedAt.IsZero():
		c.violate(WrongDelete, at, "%s belongs to the live %s", o.name, o.owner.name)
	default:
		for _, other := range remaining(o.owner.had) {
			if other.wave < o.wave {
				c.violate(EarlyWave, at, "%s was deleted while %s existed", o.name, other.name)
			}
		}
	}
}

// judgeCopy requires a copy of the very version that a request names.
func (c *checker) judgeCopy(o *object, r request) {
	owner, mayBeLost := cmp.Or(o.owner, o), false
	for i, read := range c.LastRead {
		mayBeLost = mayBeLost || r.Received.After(read) && owner.deletedAt.Before(c.Losses[i])
	}
	switch {
	case c.Copies == nil:
	case c.Copies[Version{r.uid(), r.resourceVersion()}]:
		c.Copied++
	case mayBeLost:
		c.CopyLost++
	default:
		c.violate(NoCopy, r.Received, "%s at version %q", o.name, r.resourceVersion())
	}
}

func (c *checker) patch(o *object, r request, judged bool) {
	after, stated := r.RequestObject.finalizers()
	if !stated {
		return
	}
	removes := slices.ContainsFunc(o.finalizers, func(name string) bool { return !slices.Contains(after, name) })
	if judged && removes {
		c.judgeCopy(o, r)
	}
	switch left := remaining(o.had); {
	case !judged || !removes:
	case o.owner != nil || o.deletedAt.IsZero():
		c.violate(EarlyFinalizer, r.Received, "%s is no deleted owner", o.name)
	case len(left) > 0:
		c.violate(EarlyFinalizer, r.Received, "%s was released while %s existed", o.name, left[0].name)
	}
	if o.finalizers = after; !o.deletedAt.IsZero() {
		c.delete(o, r.Received)
	}
}

// account closes an owner's case, when its successor comes or the log ends.
func (c *checker) account(owner, successor *object) {
	left := remaining(owner.had)
	lost := slices.ContainsFunc(c.Losses, func(loss time.Time) bool {
		return owner.goneAt.Before(loss) && (successor == nil || loss.Before(successor.createdAt))
	})
	switch {
	case owner.deletedAt.IsZero():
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
