package explain

import (
	"slices"
	"testing"

	"github.com/sexton-hq/sexton/events"
)

func TestACauseCountsAllOfARulesBlockers(t *testing.T) {
	const agent = "x.io/agent"
	sample := object(t, "configmaps", "ConfigMap", "metadata: {namespace: ns, name: a}")
	followed := slices.Repeat([]events.Blocker{{Finalizers: []string{agent}}}, samples)
	for name, c := range map[string]struct {
		// earlier objects were blamed before the rule's, and blamed of those that were followed.
		earlier, blamed int
		held            map[string]int
		want            string
	}{
		"counted":               {0, 3, map[string]int{agent: 30}, "30 objects wait for it"},
		"others carry another":  {0, 3, map[string]int{agent: 3, "x.io/other": 27}, "3 objects wait for it"},
		"not counted":           {0, 3, nil, "at least 3 objects wait for it"},
		"one has another cause": {0, 2, map[string]int{agent: 30}, "at least 2 objects wait for it"},
		"also reached before":   {2, 3, map[string]int{agent: 30}, "at least 30 objects wait for it"},
		"all reached before":    {30, 0, map[string]int{agent: 30}, "30 objects wait for it"},
	} {
		var f findings
		for range c.earlier {
			f.blameFinalizer(sample, agent, "it")
		}
		before := slices.Clone(f.causes)
		for range c.blamed {
			f.blameFinalizer(sample, agent, "it")
		}
		f.tally(before, followed, c.held)
		if got := f.conclusion()[0].Text; got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
