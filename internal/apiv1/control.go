package apiv1

import (
	"time"

	"github.com/sexton-hq/sexton/events"
)

// None is the body of a request that has none.
type None struct{}

// Approval is the body of POST /v1/tasks/{id}/approve: the hold as it was shown.
type Approval struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// RuleDigest, if given, must still be the task's.
	RuleDigest string `json:"ruleDigest,omitempty"`
	// Comment says why, for the record. Expect is as in Steering.
	Comment string `json:"comment,omitempty"`
	Expect  string `json:"expect,omitempty"`
}

// Release is the body of POST /v1/tasks/{id}/release.
type Release struct {
	Finalizer string `json:"finalizer"`
	// Shown holds the UIDs of the blockers that were shown.
	Shown []string `json:"shown"`
	Steering
}

// Scope is the body of POST /v1/pause, /v1/resume and /v1/rebind. An empty hub or rule is all.
type Scope struct {
	Hub    string `json:"hub,omitempty"`
	Rule   string `json:"rule,omitempty"`
	Reason string `json:"reason,omitempty"`
	// ID has a resume lift only that pause, or close only that breaker.
	ID string `json:"id,omitempty"`
	// DryRun has a resume only say what it would do.
	DryRun bool `json:"dryRun,omitempty"`
	// Digest is from such a dry run. The resume is refused if it would do anything else.
	Digest string `json:"digest,omitempty"`
}

// Resumed is what a resume has done, or in a dry run would do.
type Resumed struct {
	Lifted []Brake `json:"lifted"`
	// Remaining lists the brakes that still stop some of the same work.
	Remaining []Brake `json:"remaining"`
	// Digest stands for both lists.
	Digest string `json:"digest"`
	// Elsewhere lists the lifted pauses that go on beyond the hubs in those lists. Such a pause has no EveryHub in Lifted.
	Elsewhere []PauseElsewhere `json:"elsewhere,omitempty"`
}

// PauseElsewhere is what is left of a pause that a resume lifts on only some of its hubs.
type PauseElsewhere struct {
	ID   string `json:"id"`
	Rule string `json:"rule"`
	// Hubs has only those that the caller may see. NewHubs says that a hub which is added is still paused.
	Hubs    []string `json:"hubs,omitempty"`
	NewHubs bool     `json:"newHubs,omitempty"`
}

// Orphan is the body of POST /v1/scan: an owner that a scan found missing.
type Orphan struct {
	// Cluster is the UID of the scanned hub's kube-system namespace.
	Cluster string `json:"cluster"`
	Rule    string `json:"rule"`
	// Owner has its resource. It also has a name or a UID, unless only Fields are known.
	Owner events.Ref `json:"owner"`
	// Fields are the values of the rule's watch.fields that the dependents show.
	Fields map[string]string `json:"fields,omitempty"`
	// ScannedAt is by the hub's clock. Nothing created after it is touched.
	ScannedAt time.Time `json:"scannedAt"`
	// Reason says why the task is opened, for the record.
	Reason string `json:"reason,omitempty"`
}

// Status is the answer of GET /v1/status, and of a pause or a resume.
type Status struct {
	Hubs []HubStatus `json:"hubs"`
	// Loading says that some hubs or some hubs' tasks are not known yet, so that no total is.
	Loading bool `json:"loading,omitempty"`
	// Resumed is set in the answer to a resume.
	Resumed *Resumed `json:"resumed,omitempty"`
	// SnapshotsOff says why no copies are kept of what is deleted. It is empty if they are.
	SnapshotsOff string `json:"snapshotsOff,omitempty"`
	// Config lists the processes whose configuration file is not wholly in force.
	Config []ConfigProblem `json:"config,omitempty"`
	// RemovedHubs lists the hubs that have unfinished work but are not configured any more.
	RemovedHubs []RemovedHub `json:"removedHubs,omitempty"`
}

// RemovedHub counts the tasks that rest until a hub is configured again.
type RemovedHub struct {
	Name       string `json:"name"`
	Unfinished int    `json:"unfinished"`
}

// ConfigProblem says why a process does not run on its configuration file as it is now.
type ConfigProblem struct {
	// Process is the command that it runs, such as "worker gc".
	Process string `json:"process"`
	// Error is why the file cannot be loaded. Its last good version stays in force.
	Error string `json:"error,omitempty"`
	// Restart names the changed keys that take effect only at a restart.
	Restart []string `json:"restart,omitempty"`
}

// Watch is a watcher's latest word on one watched type.
type Watch struct {
	Hub      string `json:"hub"`
	Resource string `json:"resource"`
	// At is a time, by the hub's clock, up to which every deletion is recorded.
	At time.Time `json:"at,omitzero"`
	// Problem is why the type is not being watched.
	Problem string `json:"problem,omitempty"`
	// NotInstalled says that the type is being waited for, which is no problem.
	NotInstalled bool      `json:"notInstalled,omitempty"`
	WrittenAt    time.Time `json:"writtenAt"`
	// Refused says, by rule, why a rule does not fit the type.
	Refused map[string]string `json:"refused,omitempty"`
}

// EveryRule is the key in Brakes.Pauses of a pause of the whole hub.
const EveryRule = "*"

// Brakes are one hub's pauses and open breakers, by rule.
type Brakes struct {
	Pauses    map[string]Stop `json:"pauses,omitempty"`
	Breakers  map[string]Stop `json:"breakers,omitempty"`
	ChangedAt time.Time       `json:"changedAt,omitzero"`
	// Records lists each by itself. A rule may have several pauses, and Pauses shows only one of them.
	Records []Brake `json:"records,omitempty"`
}

// The kinds of a Brake.
const (
	KindPause   = "pause"
	KindBreaker = "breaker"
)

// Brake is one pause or one open breaker, on one hub.
type Brake struct {
	// ID is the same on all hubs that one pause covers.
	ID   string `json:"id"`
	Kind string `json:"kind"`
	Hub  string `json:"hub"`
	// Rule is a rule's name, or EveryRule.
	Rule     string    `json:"rule"`
	Since    time.Time `json:"since"`
	By       string    `json:"by,omitempty"`
	Reason   string    `json:"reason,omitempty"`
	EveryHub bool      `json:"everyHub,omitempty"`
	// TakenFrom names the removed rule whose brake this is. Rule may be that one under a new name.
	TakenFrom string `json:"takenFrom,omitempty"`
}

// String returns words such as "the pause of rule ocm by alice (audit)".
func (b Brake) String() string {
	words := "the " + b.Kind + " of rule " + b.Rule
	if b.Rule == EveryRule {
		words = "the pause of every rule"
	}
	if b.TakenFrom != "" {
		words += ", taken over from the removed rule " + b.TakenFrom + ","
	}
	if b.By != "" {
		words += " by " + b.By
	}
	if b.Reason != "" {
		words += " (" + b.Reason + ")"
	}
	return words
}

// Stop is one pause, or one open breaker.
type Stop struct {
	Since time.Time `json:"since"`
	// By names the token or person that paused. It is empty for a breaker.
	By     string `json:"by,omitempty"`
	Reason string `json:"reason,omitempty"`
	// EveryHub marks a pause that also covers the hubs that are added while it lasts.
	EveryHub bool `json:"everyHub,omitempty"`
}

// HubStatus is how one hub stands.
type HubStatus struct {
	Name string `json:"name"`
	// OK says that no work on the hub is stopped or needs a person. Otherwise Problems has
	// a line for each reason, and Health is a word for the worst.
	OK       bool     `json:"ok"`
	Health   string   `json:"health"`
	Problems []string `json:"problems"`
	// Loading says that the api has not read the hub's tasks yet. The counts in Rules mean nothing until it has.
	Loading bool `json:"loading,omitempty"`
	// Problem says why the hub is not being watched, if it is not.
	Problem string `json:"problem,omitempty"`
	// Faults are those of the Problems that no other field shows, such as a worker that is not running.
	Faults []string `json:"faults,omitempty"`
	// Warnings need a look, but stop no work.
	Warnings []string `json:"warnings,omitempty"`
	// Twins are other names of the same cluster.
	Twins []string `json:"twins,omitempty"`
	// MissingGrants describes the permissions without which a safety rule is not checked.
	MissingGrants []string     `json:"missingGrants,omitempty"`
	Watches       []Watch      `json:"watches"`
	Brakes        Brakes       `json:"brakes"`
	Rules         []RuleStatus `json:"rules"`
}

// RuleStatus counts one rule's tasks on one hub.
type RuleStatus struct {
	Name   string `json:"name"`
	DryRun bool   `json:"dryRun,omitempty"`
	// Removed marks a rule that has unfinished tasks but is not configured any more.
	Removed bool `json:"removed,omitempty"`
	// Problem says why the rule does not fit the hub. Its tasks wait until it does.
	Problem string `json:"problem,omitempty"`
	// Faults are those of the hub's that are this rule's, each as it goes on after the rule's name.
	Faults []string      `json:"faults,omitempty"`
	Tasks  map[State]int `json:"tasks"`
	Stuck  int           `json:"stuck"`
	// StuckIn counts the stuck tasks by their state, under which Tasks counts them too.
	StuckIn map[State]int `json:"stuckIn,omitempty"`
}
