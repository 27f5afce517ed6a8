package watcher

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/text"
)

// maxUndecided bounds the objects that are remembered for each rule.
const maxUndecided = 100

// warnings tells people of mistakes that make a rule do nothing, and that would otherwise look like
// a rule with nothing to do.
type warnings struct {
	show func(...string)

	mu sync.Mutex
	// undecided holds, by rule and UID, why the rule's where cannot be evaluated for an object.
	undecided map[string]map[string]string
	// ofType is what is wrong with the name of the watched type.
	ofType string
}

// noteMatch takes the result of matching an object. One that goes while it fails is remembered until the
// next list, as it may have had a cleanup coming.
func (w *warnings) noteMatch(ruleName, uid string, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	failing := w.undecided[ruleName]
	switch _, known := failing[uid]; {
	case err == nil && known:
		delete(failing, uid)
	case err == nil || known || len(failing) == maxUndecided:
		return
	case failing == nil:
		w.undecided[ruleName] = map[string]string{uid: text.Clip(err.Error(), 500)}
	default:
		failing[uid] = text.Clip(err.Error(), 500)
	}
	w.update()
}

// startList forgets the objects, which the list shows again. absent says that the hub has no such type.
func (w *warnings) startList(resource hub.Resource, absent bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.undecided, w.ofType = map[string]map[string]string{}, ""
	// Every type that can be installed has a group.
	if absent && resource.Group == "" {
		w.ofType = fmt.Sprintf(`there is no type %q, and none can be installed; write the plural with its group, `+
			`as "kubectl api-resources -o name" prints it`, resource)
	}
	w.update()
}

func (w *warnings) update() {
	var lines []string
	if w.ofType != "" {
		lines = append(lines, w.ofType)
	}
	for _, name := range slices.Sorted(maps.Keys(w.undecided)) {
		if causes := slices.Collect(maps.Values(w.undecided[name])); len(causes) > 0 {
			lines = append(lines, fmt.Sprintf("rule %s leaves objects alone for which its watch.where fails, such as %s", name, slices.Min(causes)))
		}
	}
	w.show(lines...)
}
