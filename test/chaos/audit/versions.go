package audit

import (
	"cmp"
	"slices"
	"strconv"
)

// judgePreconditions requires a delete to name a UID and a version. After repeated conflicts
// the UID will do, if the receipt says so.
func (c *checker) judgePreconditions(o *object, r *request) {
	if r.namedUID() == "" {
		c.violate(Unguarded, r.Received, "%s was deleted by its name", o.name)
		return
	}
	if r.resourceVersion() != "" {
		return
	}
	c.ByUID++
	if len(o.refused) < Conflicts {
		c.FewRefusals++
	}
	switch conflicts := len(o.refused) + len(c.overtaken(o)); {
	case conflicts < Conflicts:
		c.violate(Unguarded, r.Received, "%s was deleted by UID alone after %d conflicts", o.name, conflicts)
	case !slices.Contains(c.Marked, o.uid) && !c.mayBeLost(o, r):
		c.violate(Unguarded, r.Received, "%s was deleted by UID alone, and no receipt says so", o.name)
	}
}

// overtaken returns the versions that were out of date before they could be copied. No delete is sent for those.
func (c *checker) overtaken(o *object) (versions []Version) {
	for _, v := range c.Fetched {
		used := slices.Contains(c.copies[o.uid], v) || slices.Contains(o.refused, v.ResourceVersion)
		if v.UID == o.uid && !used && !slices.Contains(versions, v) {
			versions = append(versions, v)
		}
	}
	return versions
}

// judgeCopy requires a copy of the very version that a request names. For one that names none, the
// version last read will do, which is newer than those that the conflicts showed to be out of date.
func (c *checker) judgeCopy(o *object, r *request) {
	named := r.resourceVersion()
	fits := func(copied Version) bool {
		if named != "" {
			return copied.ResourceVersion == named
		}
		refusals := min(len(o.refused), Conflicts)
		return refusals == 0 || number(copied.ResourceVersion) > number(o.refused[refusals-1])
	}
	switch {
	case c.Copies == nil:
	case slices.ContainsFunc(c.copies[o.uid], fits):
		c.Copied++
	case c.mayBeLost(o, r):
		c.CopyLost++
	default:
		c.violate(NoCopy, r.Received, "%s at version %q", o.name, named)
	}
}

func number(resourceVersion string) uint64 {
	n, _ := strconv.ParseUint(resourceVersion, 10, 64) // These servers have no other kind.
	return n
}

// mayBeLost reports whether what the bus knew of a request may have gone with it before it was read.
func (c *checker) mayBeLost(o *object, r *request) bool {
	owner := o
	if o.home != "" {
		owner = cmp.Or(o.owner, o)
	}
	for i, read := range c.LastRead {
		if r.Received.After(read) && owner.deletedAt.Before(c.Losses[i]) {
			return true
		}
	}
	return false
}
