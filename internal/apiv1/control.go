package apiv1

import (
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/safety/brake"
	"github.com/sexton-hq/sexton/internal/task"
)

// None is the body of a request that has none.
type None struct{}

// Approval is the body of POST /v1/tasks/{id}/approve: the hold as it was shown.
type Approval struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// Release is the body of POST /v1/tasks/{id}/release.
type Release struct {
	Finalizer string `json:"finalizer"`
	// Shown holds the UIDs of the blockers that were shown.
	Shown []string `json:"shown"`
}

// Scope is the body of POST /v1/pause and /v1/resume. An empty hub or rule is all.
type Scope struct {
	Hub    string `json:"hub,omitempty"`
	Rule   string `json:"rule,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// Orphan is the body of POST /v1/scan: an owner that a scan found missing.
type Orphan struct {
	// Cluster is the UID of the scanned hub's kube-system namespace.
	Cluster string `json:"cluster"`
	Rule    string `json:"rule"`
	// Owner has its resource, and a name, a UID or both.
	Owner events.Ref `json:"owner"`
	// ScannedAt is by the hub's clock. Nothing created after it is touched.
	ScannedAt time.Time `json:"scannedAt"`
}

// Status is the answer of GET /v1/status, and of a pause or a resume.
type Status struct {
	Hubs []HubStatus `json:"hubs"`
}

// HubStatus is how one hub stands.
type HubStatus struct {
	Name string `json:"name"`
	// Problem says why the hub is not being watched. It is empty when all is well.
	Problem string                 `json:"problem,omitempty"`
	Watches []inventory.Checkpoint `json:"watches"`
	Brakes  brake.State            `json:"brakes"`
	Rules   []RuleStatus           `json:"rules"`
}

// RuleStatus counts one rule's tasks on one hub.
type RuleStatus struct {
	Name   string `json:"name"`
	DryRun bool   `json:"dryRun,omitempty"`
	// Removed marks a rule that has unfinished tasks but is not configured any more.
	Removed bool               `json:"removed,omitempty"`
	Tasks   map[task.State]int `json:"tasks"`
	Stuck   int                `json:"stuck"`
}
