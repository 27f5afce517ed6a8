package events

import (
	"cmp"
	"path"
	"time"
)

// MaxReceipts is the most receipts that one event carries.
const MaxReceipts = 500

// Data is an event's payload. Which fields are set depends on the type.
type Data struct {
	Hub string `json:"hub,omitempty"`
	// Actor is the name of the token whose request caused the event.
	Actor string `json:"actor,omitempty"`
	// Detail says more about an operator's request, such as the reason for a pause.
	Detail string `json:"detail,omitempty"`
	// Object is the owner that the event is about.
	Object *Object `json:"object,omitempty"`
	// Rules are those for which this fact starts work.
	Rules []Rule `json:"rules,omitempty"`
	// Inferred marks a deletion that was not seen, but found afterwards.
	// Object may then be older than the owner's last state.
	Inferred bool `json:"inferred,omitempty"`
	// Fence is the second of the deletion by the API server's clock. Nothing
	// created after it belongs to the deleted owner.
	Fence       time.Time    `json:"fence,omitzero"`
	Maintenance *Maintenance `json:"maintenance,omitempty"`
	Request     *Request     `json:"request,omitempty"`
	Task        *Task        `json:"task,omitempty"`
	Receipts    []Receipt    `json:"receipts,omitempty"`
}

// Ref identifies a Kubernetes object, or a thing in an outside system.
type Ref struct {
	// Resource is "plural.group". It is empty outside Kubernetes.
	Resource  string `json:"resource,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	UID       string `json:"uid"`
}

// String returns "Kind namespace/name".
func (r Ref) String() string {
	return cmp.Or(r.Kind, r.Resource) + " " + path.Join(r.Namespace, r.Name)
}

// Object is an owner's identity and metadata. Of its spec, status and data it holds only the
// Fields that a rule names, and it never holds an annotation that copies them.
type Object struct {
	Ref
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	// Trimmed says that it has more labels or annotations than an event may hold.
	Trimmed bool `json:"trimmed,omitempty"`
	// LongAnnotations says that some annotations are left out because of their length.
	LongAnnotations bool      `json:"longAnnotations,omitempty"`
	CreatedAt       time.Time `json:"createdAt,omitzero"`
	// DeletingAt is the object's deletionTimestamp.
	DeletingAt time.Time `json:"deletingAt,omitzero"`
	// Orphaning says that it was deleted with the propagation policy Orphan, as by
	// "kubectl delete --cascade=orphan", so its dependents are meant to stay.
	Orphaning bool `json:"orphaning,omitempty"`
	// Foreground says that it was deleted with the propagation policy Foreground, so Kubernetes
	// deletes what it owns at once.
	Foreground bool `json:"foreground,omitempty"`
	// Paused says that it is paused for Cluster API.
	Paused bool `json:"paused,omitempty"`
	// Fields are the values that the rules which match it keep, by their watch.fields.
	Fields []Field `json:"fields,omitempty"`
}

// Field is one value that is kept of an owner.
type Field struct {
	Name string `json:"name"`
	// From is the CEL expression that gave it.
	From  string `json:"from"`
	Value string `json:"value"`
	// Error, if set, says why there is no value.
	Error string `json:"error,omitempty"`
}

// Rule names a rule and the worker that runs it.
type Rule struct {
	Name   string `json:"name"`
	Worker string `json:"worker"`
	DryRun bool   `json:"dryRun,omitempty"`
}

// Maintenance is an owner's maintenance state. An empty state is none.
type Maintenance struct {
	// Source says where the state is kept, such as "field:spec.maintenance".
	Source   string `json:"source"`
	State    string `json:"state"`
	Previous string `json:"previous,omitempty"`
}

// Request names the maintenance request that caused an event.
type Request struct {
	// ID is that of the request's own task.
	ID string `json:"id"`
	// Batch is the caller's name for a group of requests, such as a ticket number.
	Batch string `json:"batch,omitempty"`
}

// Task is a task as it stood at the event. Receipts for the watcher's changes
// have a rule and no ID.
type Task struct {
	ID       string    `json:"id,omitempty"`
	Rule     string    `json:"rule"`
	DryRun   bool      `json:"dryRun,omitempty"`
	State    string    `json:"state,omitempty"`
	Reason   string    `json:"reason,omitempty"`
	Message  string    `json:"message,omitempty"`
	Attempts int       `json:"attempts,omitempty"`
	Stuck    bool      `json:"stuck,omitempty"`
	Blockers []Blocker `json:"blockers,omitempty"`
	// Until is the date that it waits for, or has waited for: the end of a delay, or an owner's expiry.
	Until time.Time `json:"until,omitzero"`
	// OtherHubs are the hubs besides the owner's on which the rule has targets.
	OtherHubs []string `json:"otherHubs,omitempty"`
}

// Blocker is something that a task waits for, or leaves alone.
type Blocker struct {
	Ref
	Finalizers []string `json:"finalizers,omitempty"`
	// Since is when it started terminating.
	Since  time.Time `json:"since,omitzero"`
	Detail string    `json:"detail,omitempty"`
}

// Receipt records one change, or in a dry run one that would be made.
type Receipt struct {
	// Action is a verb such as "delete" or "remove-finalizer".
	Action string `json:"action"`
	Target Ref    `json:"target"`
	// Where is the hub or the outside system that was changed.
	Where  string    `json:"where"`
	Detail string    `json:"detail,omitempty"`
	Time   time.Time `json:"time,omitzero"`
	// Forced marks the removal of another controller's finalizer: the work
	// behind that finalizer was skipped.
	Forced bool `json:"forced,omitempty"`
	// By names the person who had the finalizer forced, and Reason is why they did.
	By     string `json:"by,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Unconfirmed marks a change whose answer was lost to a crash or a cut
	// connection. It may or may not have been made.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
	// ByUID marks a delete that named no resourceVersion, because the object kept
	// changing in fields that the rule does not read. Its copy is of a slightly older version.
	ByUID bool `json:"byUID,omitempty"`
}
