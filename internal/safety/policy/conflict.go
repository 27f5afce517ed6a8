package policy

// Precondition is what a delete asks of its object.
type Precondition int

// The preconditions.
const (
	// SameVersion deletes the object only if it is exactly as it was listed.
	SameVersion Precondition = iota
	// SameUID deletes it if a last read shows it unchanged in all that was decided on.
	SameUID
	// NotNow leaves it to a later attempt.
	NotNow
)

const (
	// conflictsBeforeUID is how many deletes must have lost to writes that no decision reads.
	conflictsBeforeUID = 3
	// maxConflicts is how many may lose in one attempt.
	maxConflicts = 6
)

// ConflictFacts is what one attempt has seen of an object that others write to.
type ConflictFacts struct {
	// Conflicts counts the deletes that failed because it had changed. The hub refused them, or the read
	// for the copy found a later version. Without the latter, a hot object might never get to a delete.
	Conflicts int
	// Changed names something that the rule or policy reads, and that has changed meanwhile.
	Changed string
}

// Conflict decides how to delete an object again. One that is written faster than a request travels
// never has the version that was read, so the version is given up. That leaves one request's time
// unguarded, which is not risked while anything that matters is changing.
func Conflict(f ConflictFacts) Precondition {
	switch {
	case f.Conflicts >= maxConflicts:
		return NotNow
	case f.Conflicts >= conflictsBeforeUID && f.Changed == "":
		return SameUID
	}
	return SameVersion
}
