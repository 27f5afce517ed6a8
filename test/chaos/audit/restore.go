package audit

import (
	"slices"
	"time"
)

// restore turns every object back to how a restore of etcd left it. An owner that vanishes while
// it lives has not been deleted: it may still be in use.
func (c *checker) restore(restore Restore) {
	for name, owner := range c.owners {
		unfinished := owner.exists() || len(remaining(owner.had)) > 0
		switch restored, kept := restore.Objects[owner.uid]; {
		case kept && restored.Terminating: // Its case goes on.
		case owner.deleted() && unfinished:
			c.Undone++
		default:
			c.account(owner, nil)
		}
		delete(c.owners, name)
	}
	clear(c.contents)
	for uid, o := range c.byUID {
		restored, kept := restore.Objects[uid]
		if !kept {
			if o.exists() {
				o.goneAt = restore.At
			}
			continue
		}
		o.goneAt, o.movedAt, o.finalizers, o.refused = time.Time{}, restore.At, restored.Finalizers, nil
		if !restored.Terminating {
			o.deletedAt = time.Time{}
		}
		switch o.resource {
		case "managedclusters", "tenants":
			c.owners[o.home] = o
		case "managedclusteraddons", "manifestworks":
			c.contents[o.home] = append(c.contents[o.home], o)
		}
	}
	for name, owner := range c.owners {
		if !owner.deleted() {
			owner.had = slices.Clone(c.contents[name])
		}
	}
}

// wasRestored reports whether etcd was restored between an object's creation and a time.
func (c *checker) wasRestored(o *object, at time.Time) bool {
	return slices.ContainsFunc(c.Restores, func(r Restore) bool { return Span{o.createdAt, at}.has(r.At) })
}
