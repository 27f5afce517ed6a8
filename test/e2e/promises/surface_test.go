package promises

import (
	"fmt"
	"slices"
	"testing"
)

// surface is one side of a build that users depend on, in a form that can be compared.
type surface struct {
	// offers maps the name of each thing to its type or value. A later build may add to these.
	offers map[string]string
	// demands are the conditions that input has to meet. A later build may drop these, and may add
	// them only to things that are new.
	demands map[demand]bool
}

// demand is a condition on the offer named by on: a required field, or else some other limit.
type demand struct{ on, field, limit string }

func newSurface() surface { return surface{offers: map[string]string{}, demands: map[demand]bool{}} }

// present is the value of an offer that has nothing to it but its name.
const present = "present"

const nothingToCompare = "nothing was found in the release, so the comparison proves nothing"

// breaks lists what worked with the released surface and does not with today's.
func breaks(released, today surface) (found []string) {
	if len(released.offers) == 0 {
		return []string{nothingToCompare}
	}
	for name, was := range released.offers {
		is, ok := today.offers[name]
		switch {
		case !ok:
			found = append(found, name+": is gone")
		case is != was:
			found = append(found, fmt.Sprintf("%s: was %s, and is %s", name, was, is))
		}
	}
	for d := range today.demands {
		_, existed := released.offers[d.on]
		switch {
		case !existed || released.demands[d]:
		case d.field != "":
			found = append(found, d.on+": now requires "+d.field)
		default:
			found = append(found, d.on+": is now limited by "+d.limit)
		}
	}
	slices.Sort(found)
	return found
}

// expectKept fails the test for each break. The landmarks are offers that every release has, so
// that a reader which misses a whole kind of them cannot pass.
func expectKept(t *testing.T, released, today surface, landmarks ...string) {
	t.Helper()
	for _, name := range landmarks {
		if _, ok := released.offers[name]; !ok {
			t.Errorf("%q was not found in the release, so the comparison is incomplete", name)
		}
	}
	for _, problem := range breaks(released, today) {
		t.Error(problem)
	}
	t.Logf("Compared %d items.", len(released.offers))
}
