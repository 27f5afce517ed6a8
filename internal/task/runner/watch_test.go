package runner

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule/expr"
	"github.com/sexton-hq/sexton/internal/task/action"
)

func TestOnlyItsOwnObjectsConcernATaskWithKeys(t *testing.T) {
	for _, c := range []struct {
		tenant           string
		blocks, concerns bool
	}{{"acme", false, true}, {"globex", false, false}, {"", false, false}, {"globex", true, true}} {
		s := &waiter{running: true, named: sets.New[string](), passed: sets.New[string]()}
		if c.blocks {
			s.named.Insert("uid")
		}
		f := &typeWatch{listeners: map[scope]map[*waiter][]action.Interest{}}
		f.add(s, action.Interest{Keys: []expr.Key{{Path: "data\ntenant", Value: "acme"}}, Content: true})
		new(waker).deliver(f, &hub.Object{
			ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "b", UID: "uid"},
			Content:    map[string]any{"data": map[string]any{"tenant": c.tenant}},
		}, false)
		if s.wakePending != c.concerns || s.passed.Has("uid") == c.concerns {
			t.Errorf("%+v: woken %t", c, s.wakePending)
		}
	}
}
