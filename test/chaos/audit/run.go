package audit

import "time"

// What the run's rules say, and how long the product may take.
const (
	// The rules' own finalizers, and the one that the release rule may force after ForceAfter.
	CleanupFinalizer   = "cluster.open-cluster-management.io/resource-cleanup"
	WebhookFinalizer   = "sexton.dev/cmdb"
	SignalFinalizer    = "sexton.dev/maintenance"
	AbandonedFinalizer = "example.com/abandoned"
	ForceAfter         = 500 * time.Millisecond

	// Conflicts is how many versions of an object must have proved out of date before a delete may name its UID alone.
	Conflicts = 3
	// Fence is how long after an owner has gone its fence may lie: a minute, and the rounding to seconds.
	Fence = 62 * time.Second
	// Moment is how long a pause may take.
	Moment = 2 * time.Second
	// Notice is how long the status may stay green once work has stopped.
	Notice = 45 * time.Second
	// Standstill is how long a cleanup may make no progress under a green status, whatever the cause.
	Standstill = time.Minute
)

// Run is what the log does not say. Each list is in the order of time.
type Run struct {
	// User is the name under which the product acts.
	User string
	// Losses are the times at which the whole bus was lost.
	Losses []time.Time
	// Copies holds each version of an object that was found copied on the bus. With nil, none is required.
	Copies []Version
	// LastRead holds, for each loss, the time up to which the copies had been read before it.
	LastRead []time.Time
	// Marked holds the UIDs of the objects whose receipt says that they were deleted by UID alone.
	Marked []string
	// Fetched holds the versions that the product asked the hub for, one by one, in order to copy them.
	Fetched []Version

	// Pauses last from the answer to "pause" until "resume" is sent.
	Pauses []Span
	// Lags are the times in which a worker could not hear of a pause: it was frozen, or a bus node was away.
	Lags []Span
	// Stops are the times in which a fault kept some work from being done at all.
	Stops   []Span
	Samples []Sample

	Holds    []Hold
	Calls    []Call
	Wishes   []Wish
	Restores []Restore
}

// Version is one version of an object.
type Version struct{ UID, ResourceVersion string }

// Span is a stretch of time.
type Span struct{ From, To time.Time }

func (s Span) has(at time.Time) bool { return !at.Before(s.From) && at.Before(s.To) }

// Sample is one question for the hub's status. One that got no answer is not green.
type Sample struct {
	Span
	Green bool
}

// Hold lasts from when a task was first seen held until its approval was first sent.
type Hold struct {
	Span
	// Owner is a UID, and Reason the task's.
	Owner, Reason string
}

// Call is one call that the webhooks' receiver got.
type Call struct {
	At time.Time
	// Owner is a UID. State is the maintenance state that the call is for, or empty for a deletion.
	Owner, State, ID  string
	Signed, Confirmed bool
}

// Wish asks for a host's maintenance state, by a request or a signal. It lasts until the product
// has said that it is fulfilled, and has no end if it never did.
type Wish struct {
	Span
	// Host is a UID.
	Host, State string
	// Calls says that the state triggers a webhook.
	Calls bool
}

// Restore is a restore of etcd.
type Restore struct {
	// At is a time at which the API server was down for it.
	At time.Time
	// Objects are all that were there afterwards, by UID.
	Objects map[string]Restored
}

// Restored is an object as a restore left it.
type Restored struct {
	Terminating bool
	Finalizers  []string
}

// lostIn reports whether the whole bus was lost between two times.
func (r Run) lostIn(from, to time.Time) bool {
	for _, loss := range r.Losses {
		if (Span{from, to}).has(loss) {
			return true
		}
	}
	return false
}
