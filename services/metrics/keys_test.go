package metrics

import (
	"testing"

	"github.com/sexton-hq/sexton/events"
)

func TestWhoseGroupAKeyNames(t *testing.T) {
	plain := Spec{Labels: Labels{Name: "job", Namespace: "ns", Hub: "hub"}}
	opted, unnamed, narrowed := plain, plain, plain
	opted.KeysWithoutNamespace = true
	unnamed.KeysWithoutNamespace, unnamed.Labels.Namespace = true, ""
	narrowed.KeysWithoutNamespace, narrowed.Labels.Kind, narrowed.MatchLabels = true, "kind", map[string]string{"team": "a"}
	for name, c := range map[string]struct {
		spec   Spec
		key    groupKey
		shared bool
		want   claim
	}{
		"no opt-in":                     {plain, groupKey{"job": "import-1"}, false, noNamespace},
		"no opt-in, own namespace":      {plain, groupKey{"job": "import-1", "ns": "imports"}, false, exact},
		"opt-in":                        {opted, groupKey{"job": "import-1", "instance": "w0"}, false, byName},
		"empty namespace":               {opted, groupKey{"job": "import-1", "ns": ""}, false, byName},
		"longer name":                   {opted, groupKey{"job": "import-10"}, false, unrelated},
		"own namespace":                 {opted, groupKey{"job": "import-1", "ns": "imports"}, false, exact},
		"other namespace":               {opted, groupKey{"job": "import-1", "ns": "other"}, false, unrelated},
		"usual label, own namespace":    {unnamed, groupKey{"job": "import-1", "namespace": "imports"}, false, exact},
		"usual label, other namespace":  {unnamed, groupKey{"job": "import-1", "namespace": "other"}, false, unrelated},
		"shared gateway, no hub":        {opted, groupKey{"job": "import-1"}, true, noHub},
		"shared gateway, own hub":       {opted, groupKey{"job": "import-1", "hub": "eu"}, true, byName},
		"other hub":                     {opted, groupKey{"job": "import-1", "hub": "us"}, false, unrelated},
		"kind and matchLabels":          {narrowed, groupKey{"job": "import-1", "kind": "Job", "team": "a"}, false, byName},
		"other kind":                    {narrowed, groupKey{"job": "import-1", "kind": "CronJob", "team": "a"}, false, unrelated},
		"lacks one of the matched ones": {narrowed, groupKey{"job": "import-1", "kind": "Job"}, false, unrelated},
	} {
		if got := c.spec.claimOf(c.key, events.Ref{Kind: "Job", Namespace: "imports", Name: "import-1"}, "eu", c.shared); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
	node := events.Ref{Kind: "Node", Name: "n1"}
	if plain.claimOf(groupKey{"job": "n1"}, node, "eu", false) != exact ||
		plain.claimOf(groupKey{"job": "n1", "ns": "a"}, node, "eu", false) != unrelated {
		t.Errorf("a cluster-scoped owner must have the keys without a namespace, and only those")
	}
}
