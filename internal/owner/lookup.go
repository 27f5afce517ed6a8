package owner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/text"
)

// ErrBadName marks a word that names no watched type, or more than one.
var ErrBadName = errors.New("unknown or ambiguous type")

// Lookup finds the watched type that a word names as kubectl would: by kind,
// plural or short name, with or without its group.
func Lookup(ctx context.Context, rules rule.Set, h *hub.Hub, word string) (hub.Resource, error) {
	name, group, _ := strings.Cut(strings.ToLower(word), ".")
	var known []string
	var found []hub.Resource
	var unreachable error
	for _, rule := range rules.On(h.Name) {
		for _, resource := range rule.Watch.Resources {
			if slices.Contains(known, resource.String()) {
				continue
			}
			known = append(known, resource.String())
			if group != "" && group != resource.Group {
				continue
			}
			// The plain plural and singular work while the hub is away.
			names := []string{resource.Plural, strings.TrimSuffix(resource.Plural, "s")}
			if !slices.Contains(names, name) && unreachable == nil {
				if kind, err := h.Resolve(ctx, resource); err == nil {
					names = kind.Aliases
				} else if !hub.IsNotServed(err) {
					unreachable = err
				}
			}
			if slices.Contains(names, name) {
				found = append(found, resource)
			}
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return hub.Resource{}, fmt.Errorf("%w: %q could be %s or %s; add its group", ErrBadName, word, found[0], found[1])
	case unreachable != nil:
		return hub.Resource{}, unreachable
	}
	return hub.Resource{}, fmt.Errorf("%w: no rule watches %q on hub %s; %s", ErrBadName, word, h.Name, text.Suggest(word, known))
}
