// Package events is the public contract of Sexton's event log: the event types,
// their payload, the NATS subjects they are stored under, and a JSON Schema.
//
// Delivery is at least once. An event's ID is derived from the fact that it
// reports, so a reader that must not act twice can remember IDs.
package events

import (
	"crypto/sha256"
	_ "embed"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
)

// ContentType is the media type of an encoded Event.
const ContentType = "application/cloudevents+json"

// Schema is the JSON Schema of an encoded Event.
//
//go:embed schema.json
var Schema string

// Type is the CloudEvents type of an Event. Later releases add types, so a
// reader should ignore those it does not know.
type Type string

// TypePrefix starts every Type.
const TypePrefix = "dev.sexton."

// Facts about an owner.
const (
	ObjectDeleting       Type = TypePrefix + "object.deleting"
	ObjectDeleted        Type = TypePrefix + "object.deleted"
	MaintenanceChanged   Type = TypePrefix + "maintenance.changed"
	MaintenanceRequested Type = TypePrefix + "maintenance.requested"
)

// Facts about a task.
const (
	TaskPending  Type = TypePrefix + "task.pending"
	TaskWaiting  Type = TypePrefix + "task.waiting"
	TaskRetrying Type = TypePrefix + "task.retrying"
	TaskHeld     Type = TypePrefix + "task.held"
	TaskDone     Type = TypePrefix + "task.done"
	TaskSkipped  Type = TypePrefix + "task.skipped"
	TaskDead     Type = TypePrefix + "task.dead"
	TaskReceipts Type = TypePrefix + "task.receipts"
	// TaskStuck says that the owner of a task that has ended still hangs.
	TaskStuck Type = TypePrefix + "task.stuck"
)

// What a person asked for. Data.Actor names the token.
const (
	OperatorRetry   Type = TypePrefix + "operator.retry"
	OperatorSkip    Type = TypePrefix + "operator.skip"
	OperatorApprove Type = TypePrefix + "operator.approve"
	OperatorRelease Type = TypePrefix + "operator.release"
	OperatorPause   Type = TypePrefix + "operator.pause"
	OperatorResume  Type = TypePrefix + "operator.resume"
	OperatorReplay  Type = TypePrefix + "operator.replay"
	OperatorScan    Type = TypePrefix + "operator.scan"
	OperatorRebind  Type = TypePrefix + "operator.rebind"
	OperatorUndo    Type = TypePrefix + "operator.undo"
	OperatorRunNow  Type = TypePrefix + "operator.run-now"
)

// Short returns the type without TypePrefix.
func (t Type) Short() string { return strings.TrimPrefix(string(t), TypePrefix) }

// Event is one fact in the log. Its JSON form is a structured CloudEvent 1.0.
type Event struct {
	ID   string
	Type Type
	Time time.Time
	Data Data
}

// New returns an event that happens now. The fact's strings, with the type and
// the hub, decide its ID: they must be equal for a repeat and for nothing else.
func New(kind Type, data Data, fact ...string) Event {
	hash := sha256.New()
	for _, part := range append([]string{string(kind), data.Hub}, fact...) {
		_, _ = fmt.Fprintf(hash, "%d:%s", len(part), part)
	}
	return Event{ID: hex.EncodeToString(hash.Sum(nil)[:16]), Type: kind, Time: time.Now().UTC(), Data: data}
}

// Source returns the CloudEvents source, which names the hub.
func (e Event) Source() string { return path.Join("/sexton/hubs", e.Data.Hub) }

// MarshalJSON encodes the event as a structured CloudEvent.
func (e Event) MarshalJSON() ([]byte, error) {
	envelope := event.New()
	envelope.SetID(e.ID)
	envelope.SetType(string(e.Type))
	envelope.SetTime(e.Time)
	envelope.SetSource(e.Source())
	if object := e.Data.Object; object != nil {
		envelope.SetSubject(path.Join(object.Resource, object.Namespace, object.Name))
	}
	if err := envelope.SetData(event.ApplicationJSON, e.Data); err != nil {
		return nil, fmt.Errorf("encoding event data: %w", err)
	}
	return envelope.MarshalJSON()
}

// UnmarshalJSON decodes a structured CloudEvent, and refuses one that lacks
// what its type promises.
func (e *Event) UnmarshalJSON(encoded []byte) error {
	var envelope event.Event
	if err := envelope.UnmarshalJSON(encoded); err != nil {
		return fmt.Errorf("not a CloudEvent: %w", err)
	}
	if err := envelope.Validate(); err != nil {
		return fmt.Errorf("not a CloudEvent: %w", err)
	}
	*e = Event{ID: envelope.ID(), Type: Type(envelope.Type()), Time: envelope.Time()}
	if err := json.Unmarshal(envelope.Data(), &e.Data); err != nil {
		return fmt.Errorf("data of event %q: %w", e.ID, err)
	}
	return e.validate()
}

func (e Event) validate() error {
	object := e.Data.Object
	switch {
	case !strings.HasPrefix(string(e.Type), TypePrefix):
		return fmt.Errorf("type %q does not start with %s", e.Type, TypePrefix)
	case strings.TrimSpace(string(e.Type)) != string(e.Type):
		return fmt.Errorf("type %q ends in a space", e.Type)
	case e.Type.Topic() != TopicOwner:
		return nil
	case e.Data.Hub == "" || object == nil || object.Resource == "" || object.Name == "" || object.UID == "":
		return errors.New("the event lacks a hub, or its object's resource, name or uid")
	case e.Type == ObjectDeleted && e.Data.Fence.IsZero():
		return errors.New("a deletion has no fence")
	case (e.Type == MaintenanceChanged || e.Type == MaintenanceRequested) && e.Data.Maintenance == nil:
		return errors.New("a maintenance event has no state")
	}
	return nil
}
