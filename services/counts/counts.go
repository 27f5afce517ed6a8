package counts

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
)

// counts are Fleet's eight numbers of deployed objects.
type counts [len(fieldNames)]int64

// The positions in counts.
const (
	desiredReady = iota
	ready
	notReady
	modified
	missing
	orphaned
	unknown
	waitApplied
)

var fieldNames = [...]string{
	"desiredReady", "ready", "notReady", "modified", "missing", "orphaned", "unknown", "waitApplied",
}

// listLimit is where an agent cuts the lists of non-ready and modified objects.
const listLimit = 10

func (c *counts) add(other counts, times int64) {
	for i := range c {
		c[i] += times * other[i]
	}
}

// fields returns all eight under Fleet's names, zeros included.
func (c counts) fields() map[string]int64 {
	fields := make(map[string]int64, len(c))
	for i, name := range fieldNames {
		fields[name] = c[i]
	}
	return fields
}

// String returns the counts as JSON.
func (c counts) String() string {
	encoded, _ := json.Marshal(c.fields()) // Integers always encode.
	return string(encoded)
}

// fromAnnotation reads what String wrote. ok is false for anything else.
func fromAnnotation(value string) (c counts, ok bool) {
	var fields map[string]int64
	if json.Unmarshal([]byte(value), &fields) != nil || len(fields) != len(c) {
		return counts{}, false
	}
	for i, name := range fieldNames {
		c[i], ok = fields[name]
		if !ok {
			return counts{}, false
		}
	}
	return c, true
}

// fromStatus reads status.resourceCounts, of a Cluster or a BundleDeployment.
func fromStatus(object map[string]any) (c counts, ok bool) {
	fields, ok := statusField(object, "resourceCounts").(map[string]any)
	for i, name := range fieldNames {
		c[i], _ = fields[name].(int64)
	}
	return c, ok
}

// countDeployment returns what a BundleDeployment adds to its Cluster.
func countDeployment(deployment map[string]any) counts {
	// The controllers of Fleet v0.12.0 to v0.12.6 write zeros for older agents, whose lists are right.
	if reported, _ := fromStatus(deployment); reported != (counts{}) {
		return reported
	}
	return fromLists(deployment)
}

// fromLists counts as a newer agent would, except that the lists may have been cut.
// An object that neither list names is then unknown.
func fromLists(deployment map[string]any) (c counts) {
	nonReady, changed := entries(deployment, "nonReadyStatus"), entries(deployment, "modifiedStatus")
	live := identities(entries(deployment, "resources"))
	c[desiredReady] = int64(live.Len())

	explained := sets.New[identity]()
	for _, entry := range changed {
		id := identify(entry)
		if explained.Has(id) {
			continue
		}
		explained.Insert(id)
		switch {
		case entry["missing"] == true:
			c[missing]++
			if !live.Has(id) {
				c[desiredReady]++
			}
		case entry["delete"] == true:
			c[orphaned]++
		default:
			c[modified]++
		}
	}

	rest := ready
	if len(nonReady) >= listLimit || len(changed) >= listLimit {
		rest = unknown
	}
	unexplained := live.Difference(explained)
	c[notReady] = int64(unexplained.Intersection(identities(nonReady)).Len())
	c[rest] = int64(unexplained.Len()) - c[notReady]
	return c
}

// identity is a deployed object's apiVersion, kind, namespace and name.
type identity [4]string

func identify(entry map[string]any) (id identity) {
	for i, field := range [...]string{"apiVersion", "kind", "namespace", "name"} {
		id[i], _ = entry[field].(string)
	}
	return id
}

func identities(entries []map[string]any) sets.Set[identity] {
	found := make(sets.Set[identity], len(entries))
	for _, entry := range entries {
		found.Insert(identify(entry))
	}
	return found
}

func entries(deployment map[string]any, list string) (found []map[string]any) {
	items, _ := statusField(deployment, list).([]any)
	for _, item := range items {
		if entry, ok := item.(map[string]any); ok {
			found = append(found, entry)
		}
	}
	return found
}

func statusField(object map[string]any, name string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(object, "status", name)
	return value
}
