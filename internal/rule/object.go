package rule

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule/expr"
)

// Object is the CleanupRule that a rule was compiled from.
type Object struct {
	Name, UID string
	// Generation is the one whose spec the rule has.
	Generation int64
	// DeletedAt is set once the object is deleted. The rule then adds no finalizer and finishes nothing
	// unless a person approves it.
	DeletedAt time.Time

	// Holds is the finalizer as it is written. A deleted rule leaves it to any other rule that has it too.
	Holds string
	// Followed says that another rule still waits for this deleted one.
	Followed bool
}

// Deleted reports whether the rule's CleanupRule is terminating.
func (r *Rule) Deleted() bool { return r.Object != nil && !r.Object.DeletedAt.IsZero() }

// Objects returns the written rules that come from CleanupRules.
func (s Set) Objects() Set { return s.Written().Where(func(r *Rule) bool { return r.Object != nil }) }

// Versions stands for the versions of the CleanupRules among these rules, or is "" if there are none.
// Unlike Digest it is the same in every process, whatever its file.
func (s Set) Versions() string {
	var versions []string
	for _, r := range s.Objects() {
		versions = append(versions, fmt.Sprint(r.Object.UID, r.Object.Generation, r.Deleted()))
	}
	if len(versions) == 0 {
		return ""
	}
	slices.Sort(versions)
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, versions)))[:16]
}

// SettleDeleted gives each deleted rule its place among the others. It is the last step of compiling them.
func (s Set) SettleDeleted() {
	var shared Set
	for _, r := range s.Where((*Rule).Deleted) {
		r.Object.Followed = slices.ContainsFunc(s.Following(r.Name), func(other *Rule) bool { return !other.Deleted() })
		sharing := slices.ContainsFunc(s, func(other *Rule) bool { return other != r && !other.DryRun && r.sharesFinalizer(other) != nil })
		if sharing {
			shared = append(shared, r)
		}
		r.Digest += fmt.Sprint("deleted", r.Object.Followed, sharing)
	}
	for _, r := range shared {
		r.Finalizer = ""
	}
}

// MayRead reports a read of this type's content that the rule must not make. A CleanupRule could
// otherwise spell out a Secret, in its errors or in what it matches, and among them are Sexton's own.
func (r *Rule) MayRead(at yamlfile.Place, resource hub.Resource, reads ...expr.Read) {
	if r.Object != nil && resource.String() == hub.Secrets.String() && slices.ContainsFunc(reads, tellsOfSecret) {
		at.Errorf("a CleanupRule may read of a Secret only its type, name, namespace, uid, labels, owners, " +
			"finalizers and single annotations; put the rule in the configuration file")
	}
}

// tellsOfSecret reports whether a read of a Secret may show its data.
func tellsOfSecret(read expr.Read) bool {
	harmless, path := []string{"name", "namespace", "uid", "labels", "ownerReferences", "finalizers", "creationTimestamp"}, read.Path
	if len(path) >= 3 && path[0] == "metadata" && path[1] == "annotations" {
		return hub.CopiesObject(path[2])
	}
	return !slices.Equal(path, []string{"type"}) &&
		(len(path) < 2 || path[0] != "metadata" || !slices.Contains(harmless, path[1]))
}
