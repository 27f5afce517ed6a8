package hub

import (
	"encoding/json"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// FieldManager is the name under which the API server records Sexton's changes.
const FieldManager = "sexton"

// Added reports whether the API server has it on record that Sexton added this finalizer.
func (o *Object) Added(finalizer string) bool {
	return slices.Contains(o.addedFinalizers, "v:"+strconv.Quote(finalizer))
}

// noteManagedFields keeps the little that is needed of an object's managed fields, which
// are often larger than all the rest.
func (o *Object) noteManagedFields(entries []metav1.ManagedFieldsEntry) {
	for _, entry := range entries {
		if entry.Manager != FieldManager || entry.FieldsV1 == nil {
			continue
		}
		var fields map[string]any
		if json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) == nil {
			o.noteOwnFields(fields)
		}
	}
}

// noteManagedContent is noteManagedFields for the metadata of an unstructured object.
func (o *Object) noteManagedContent(meta map[string]any) {
	entries, _ := meta["managedFields"].([]any)
	for _, entry := range entries {
		if entry, _ := entry.(map[string]any); entry["manager"] == FieldManager {
			fields, _ := entry["fieldsV1"].(map[string]any)
			o.noteOwnFields(fields)
		}
	}
}

func (o *Object) noteOwnFields(fields map[string]any) {
	listed, _, _ := unstructured.NestedFieldNoCopy(fields, "f:metadata", "f:finalizers")
	keys, _ := listed.(map[string]any)
	for key := range keys {
		o.addedFinalizers = append(o.addedFinalizers, key)
	}
}
