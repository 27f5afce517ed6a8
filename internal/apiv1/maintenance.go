package apiv1

import "github.com/sexton-hq/sexton/events"

// MaintenanceRequest is the body of POST /v1/maintenance.
type MaintenanceRequest struct {
	// Hub may be left out if the token sees only one.
	Hub       string `json:"hub,omitempty"`
	Resource  string `json:"resource"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// State must be there. An empty one ends a maintenance.
	State  *string `json:"state"`
	Reason string  `json:"reason,omitempty"`
	Batch  string  `json:"batch,omitempty"`
}

// Accepted is the answer to a maintenance request.
type Accepted struct {
	ID string `json:"id"`
	// URL is the path of the request's task, as in the Location header.
	URL string `json:"url"`
	// Repeat says that the request had been accepted before.
	Repeat bool  `json:"repeat"`
	Task   *Task `json:"task"`
}

// AlertGroup is the part of Alertmanager's webhook that is read.
type AlertGroup struct {
	Alerts []Alert `json:"alerts"`
}

// Alert is one alert of a group.
type Alert struct {
	Status      string            `json:"status"`
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations,omitempty"`
	StartsAt    string            `json:"startsAt"`
}

// AlertResults is the answer of POST /v1/alertmanager, in the order of the alerts.
type AlertResults struct {
	Items []AlertResult `json:"items"`
}

// AlertResult is what became of one alert.
type AlertResult struct {
	// Result is accepted, repeat, resolved, unmatched, refused or failed.
	Result string `json:"result"`
	URL    string `json:"url,omitempty"`
	Detail string `json:"detail,omitempty"`
}

// Request is an outside system's wish for a maintenance state. Previous is the
// state that the owner had when it arrived.
type Request struct {
	events.Maintenance
	Reason string `json:"reason,omitempty"`
	// Digest tells a repeat from another request with the same key.
	Digest string `json:"digest"`
}

// Origin is a maintenance request, and the name of the token or person that made it.
type Origin struct {
	events.Request
	Actor string `json:"actor"`
}

// Stamp records the origin, if there is one, in an event.
func (o *Origin) Stamp(data *events.Data) {
	if o != nil {
		data.Actor, data.Request = o.Actor, &o.Request
	}
}
