package hub

import (
	"encoding/json"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// FieldManager is the name under which the API server records Sexton's changes.
const FieldManager = "sexton"

// UndoManager is that of "sexton undo". Under Sexton's own, every finalizer on a restored object
// would pass for one that Sexton added.
const UndoManager = "sexton-undo"

// Added reports whether the API server has it on record that Sexton added this finalizer.
func (o *Object) Added(finalizer string) bool {
	return slices.Contains(o.addedFinalizers, "v:"+strconv.Quote(finalizer))
}

// noteManagedFields keeps the little that is needed of an object's managed fields, which
// are often larger than all the rest.
func (o *Object) noteManagedFields(entries []metav1.ManagedFieldsEntry) {
	var first creator
	for _, entry := range entries {
		if entry.Time != nil {
			first.consider(entry.Manager, entry.Subresource, entry.Time.Time)
		}
		o.Restored = o.Restored || entry.Manager == UndoManager
		if entry.Manager != FieldManager || entry.FieldsV1 == nil {
			continue
		}
		var fields map[string]any
		if json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) == nil {
			o.noteOwnFields(fields)
		}
	}
	o.Manager = first.manager
}

// noteManagedContent is noteManagedFields for the metadata of an unstructured object.
func (o *Object) noteManagedContent(meta map[string]any) {
	entries, _ := meta["managedFields"].([]any)
	var first creator
	for _, entry := range entries {
		entry, _ := entry.(map[string]any)
		manager, _ := entry["manager"].(string)
		subresource, _ := entry["subresource"].(string)
		written, _ := entry["time"].(string)
		if at, err := time.Parse(time.RFC3339, written); err == nil {
			first.consider(manager, subresource, at)
		}
		o.Restored = o.Restored || manager == UndoManager
		if manager == FieldManager {
			fields, _ := entry["fieldsV1"].(map[string]any)
			o.noteOwnFields(fields)
		}
	}
	o.Manager = first.manager
}

// creator finds the manager with the oldest write to the object itself.
type creator struct {
	manager string
	at      time.Time
}

func (c *creator) consider(manager, subresource string, at time.Time) {
	if subresource == "" && manager != FieldManager && (c.manager == "" || at.Before(c.at)) {
		*c = creator{manager, at}
	}
}

func (o *Object) noteOwnFields(fields map[string]any) {
	listed, _, _ := unstructured.NestedFieldNoCopy(fields, "f:metadata", "f:finalizers")
	keys, _ := listed.(map[string]any)
	for key := range keys {
		o.addedFinalizers = append(o.addedFinalizers, key)
	}
}
