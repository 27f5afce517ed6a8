package policy

import "time"

// The reasons of tasks that wait for a date.
const (
	// Delayed says that the rule's delay has not run out.
	Delayed = "Delayed"
	// Expiring is the notice that an owner will be deleted, and Postponed says that the notice is still ahead.
	Expiring  = "Expiring"
	Postponed = "Postponed"
	BadExpiry = "BadExpiry"
)

// Expiry is when a rule deletes one of its owners. The zero value is never.
type Expiry struct {
	// At is the date, and NoticeAt is when people are told of it.
	At, NoticeAt time.Time
	// Source says what gave the date.
	Source string
	// Problem, if set, says which value could not be read. There is no date then.
	Problem string
}

// IsSet reports whether there is a date or a problem, either of which calls for a task.
func (e Expiry) IsSet() bool { return !e.At.IsZero() || e.Problem != "" }

func (e Expiry) String() string {
	if e.Problem != "" {
		return "it does not expire, because " + e.Problem
	}
	return "it will be deleted at " + e.At.Format(time.RFC3339) + ", by " + e.Source
}

// ExpiryFacts is what is known about an owner that has an Expiry.
type ExpiryFacts struct {
	Expiry
	// Now is by the hub's clock.
	Now time.Time
	// Noticed says that the notice for this very date has gone out.
	Noticed bool
}

// Expire decides whether an owner is deleted now. A notice always comes first, however late that is.
func Expire(f ExpiryFacts) Decision {
	wait := Decision{Verdict: Wait, Reason: Expiring, Message: f.String(), Until: f.At}
	switch {
	case f.Problem != "":
		return decide(Wait, BadExpiry, f.String())
	case f.Now.Before(f.NoticeAt):
		return Decision{Verdict: Wait, Reason: Postponed, Message: f.String(), Until: f.NoticeAt}
	case f.Now.Before(f.At), !f.Noticed:
		return wait
	}
	return allow
}

func delayed(until time.Time) Decision {
	return Decision{
		Verdict: Wait, Reason: Delayed, Until: until,
		Message: "the rule's delay ends at " + until.Format(time.RFC3339),
	}
}
