package rule

import (
	"maps"
	"slices"
	"strings"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/text"
)

// maxKept bounds the labels that are stored of an owner, and likewise its annotations and its fields. Kubernetes
// takes over a megabyte of labels, which is more than a message on the bus may hold.
const maxKept = 32 << 10

// Fit returns an owner as it can be stored. If it has too many labels or annotations, those that
// these rules name are kept first.
func (s Set) Fit(owner events.Object) events.Object {
	labels, annotations := s.fit(owner.Labels, hub.Label), s.fit(owner.Annotations, hub.Annotation)
	owner.Trimmed = owner.Trimmed || len(labels) < len(owner.Labels) || len(annotations) < len(owner.Annotations)
	owner.Labels, owner.Annotations = labels, annotations
	owner.Fields = owner.Fields[:text.Fitting(owner.Fields, len(owner.Fields), maxKept, text.Size)]
	return owner
}

func (s Set) fit(all map[string]string, partOf func(key string) hub.Part) map[string]string {
	if text.Size(all) <= maxKept {
		return all
	}
	read := ownerPolicyReads
	for _, r := range s {
		read = slices.Concat(read, r.Watch.Reads(), r.Watch.Maintenance.Reads(), r.Reads)
	}
	var named, own, rest []string
	for _, key := range slices.Sorted(maps.Keys(all)) {
		switch path := partOf(key).Path; {
		case slices.ContainsFunc(read, func(part hub.Part) bool { return slices.Equal(part.Path, path) }):
			named = append(named, key)
		case strings.HasPrefix(key, policy.OwnPrefix):
			own = append(own, key)
		default:
			rest = append(rest, key)
		}
	}
	keys, kept := slices.Concat(named, own, rest), map[string]string{}
	size := func(key string) int { return text.Size(key) + text.Size(all[key]) + len(":,") }
	for _, key := range keys[:max(len(named), text.Fitting(keys, len(keys), maxKept-len("{"), size))] {
		kept[key] = all[key]
	}
	return kept
}

// Unkept returns a part of a stored owner that these reads need and that may have been trimmed away, or "".
func Unkept(owner events.Object, reads hub.Basis) string {
	if !owner.Trimmed {
		return ""
	}
	kept := map[string]map[string]string{"labels": owner.Labels, "annotations": owner.Annotations}
	for _, part := range reads {
		if len(part.Path) < 2 || part.Path[0] != "metadata" {
			continue
		}
		values, trimmable := kept[part.Path[1]]
		if _, there := values[part.Path[len(part.Path)-1]]; trimmable && (len(part.Path) == 2 || !there) {
			return part.String()
		}
	}
	return ""
}
