package apiv1

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/sexton-hq/sexton/events"
)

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

// Verdict is what a replay makes of an event.
type Verdict string

// The verdicts.
const (
	// ReplayOpens says that a task is opened, or in a preview would be.
	ReplayOpens   Verdict = "opens"
	ReplayNothing Verdict = "nothing"
	ReplayFailed  Verdict = "failed"
)

// ReplayStep is one line of /v1/replay: an event as one rule takes it.
type ReplayStep struct {
	Event string      `json:"event"`
	Type  events.Type `json:"type"`
	Time  time.Time   `json:"time"`
	Hub   string      `json:"hub"`
	Owner events.Ref  `json:"owner"`
	// Rule is empty when the verdict holds for every rule.
	Rule    string  `json:"rule,omitempty"`
	Verdict Verdict `json:"verdict"`
	Message string  `json:"message"`
	// Task is the ID of the task that is opened, and Plan the start of its changes.
	Task      string           `json:"task,omitempty"`
	Plan      []events.Receipt `json:"plan,omitempty"`
	PlanCount int              `json:"planCount,omitempty"`
}

// PostEach is GetEach for a request that changes something.
func PostEach[Item any](ctx context.Context, c *Client, path string, query url.Values, visit func(Item) error) error {
	body, err := c.send(ctx, http.MethodPost, path, query, nil)
	if err != nil {
		return err
	}
	return each(body, visit)
}
