package hub

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-hq/sexton/internal/safety/policy"
)

// Basis is the parts of an object that a decision has read. The decision stands for as long as
// they do, however often the rest is written.
type Basis []Part

// Part is the value at a path, with all below it.
type Part struct {
	Path []string
	// Presence says that only whether it is there was read.
	Presence bool
	// Condition, if set, narrows a list of conditions to the status of the one with this type.
	Condition string
}

// Field returns the part at a path of keys.
func Field(path ...string) Part { return Part{Path: path} }

// Label returns the part that is one label.
func Label(key string) Part { return Field("metadata", "labels", key) }

// Annotation returns the part that is one annotation.
func Annotation(key string) Part { return Field("metadata", "annotations", key) }

// ConditionStatus returns the part that is one condition's status.
func ConditionStatus(kind string) Part {
	return Part{Path: []string{"status", "conditions"}, Condition: kind}
}

func (p Part) String() string {
	if p.Condition != "" {
		return "the condition " + p.Condition
	}
	return cmp.Or(strings.Join(p.Path, "."), "any field")
}

var (
	// everyBasis is what policy reads of any object before a change.
	everyBasis = Basis{
		Field("metadata", "uid"), Field("metadata", "deletionTimestamp"), Field("metadata", "finalizers"),
		Label(policy.ProtectLabel),
	}
	wholeObject = Field("metadata", "resourceVersion")
)

// RestOn says what the decision to change the object has read of it, besides its UID, its
// finalizers, its protect label and whether it is terminating. Until then, that is all of it.
func (o *Object) RestOn(basis Basis) { o.basis, o.hasBasis = basis, true }

// HasBasis reports whether RestOn was called.
func (o *Object) HasBasis() bool { return o.hasBasis }

// Basis returns all that must stay as it was read for the object to be changed.
func (o *Object) Basis() Basis {
	if !o.hasBasis {
		return Basis{wholeObject}
	}
	return slices.Concat(everyBasis, o.basis)
}

// Become replaces the object with a later version, on which the same decision rests.
func (o *Object) Become(later *Object) {
	basis, hasBasis := o.basis, o.hasBasis
	*o = *later
	o.basis, o.hasBasis = basis, hasBasis
}

// Document returns as much of the object's JSON as was read.
func (o *Object) Document() (map[string]any, error) {
	meta, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&o.ObjectMeta)
	if err != nil {
		return nil, fmt.Errorf("reading the metadata of %s: %w", o.Ref(), err)
	}
	document := map[string]any{}
	maps.Copy(document, o.Content)
	document["metadata"] = meta
	return document, nil
}

// Changed names the first part in which two reads of an object differ, or returns "". What cannot
// be compared differs.
func (b Basis) Changed(before, now *Object) string {
	old, err := before.Document()
	if err != nil {
		return "metadata"
	}
	current, err := now.Document()
	if err != nil {
		return "metadata"
	}
	for _, part := range b {
		was, is := part.locate(old), part.locate(current)
		onlyThere := part.Presence && was.whole && is.whole
		if was.found != is.found || !onlyThere && !reflect.DeepEqual(was.Value, is.Value) {
			return part.String()
		}
	}
	return ""
}

// Pin is a value that a path has. nil stands for none.
type Pin struct {
	Path  []string
	Value any
}

// Pins returns the values by which a server can tell that the basis is as in this document. It
// cannot tell that a condition is still missing, as it finds an entry only by its position.
func (b Basis) Pins(document map[string]any) (pins []Pin) {
	metadataOnly := len(document) == 1
	for _, part := range b {
		at := part.locate(document)
		_, isMap := at.Value.(map[string]any)
		switch {
		case metadataOnly && at.Path[0] != "metadata", slices.Contains(at.Path, "managedFields"):
			// It was never read.
		case part.Condition != "" && at.found:
			entry := slices.Clip(at.Path[:len(at.Path)-1])
			pins = append(pins, Pin{append(entry, "type"), part.Condition}, at.Pin)
		case part.Condition != "":
		case part.Presence && at.whole && isMap:
			// Only a map that is there can lack a key.
			pins = append(pins, Pin{Path: append(slices.Clip(at.Path), "sexton.dev/no-such-key")})
		default:
			pins = append(pins, at.Pin)
		}
	}
	return pins
}

// location is where the way to a part ends: at the part itself, which is whole, at a key that
// is missing, or at something on the way that is no map.
type location struct {
	Pin
	found, whole bool
}

func (p Part) locate(document map[string]any) location {
	if len(p.Path) == 0 || slices.Equal(p.Path, []string{"metadata"}) && !p.Presence {
		return wholeObject.locate(document)
	}
	var value any = document
	for depth, key := range p.Path {
		fields, isMap := value.(map[string]any)
		if !isMap {
			return location{Pin: Pin{p.Path[:depth], value}, found: p.Condition == ""}
		}
		next, found := fields[key]
		if !found {
			return location{Pin: Pin{Path: p.Path[:depth+1]}}
		}
		value = next
	}
	if p.Condition == "" {
		return location{Pin: Pin{p.Path, value}, found: true, whole: true}
	}
	conditions, _ := value.([]any)
	for i, condition := range conditions {
		if fields, _ := condition.(map[string]any); fields["type"] == p.Condition {
			path := slices.Concat(p.Path, []string{strconv.Itoa(i), "status"})
			return location{Pin: Pin{path, fields["status"]}, found: true, whole: true}
		}
	}
	return location{Pin: Pin{Path: p.Path}}
}
