package policy

import (
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestByHand(t *testing.T) {
	labelled := func(value string) map[string]string { return map[string]string{ProtectLabel: value} }
	for name, c := range map[string]struct {
		edit    func(*ByHandFacts)
		verdict Verdict
		reason  string
	}{
		"another controller's":  {func(*ByHandFacts) {}, Allow, ""},
		"not on the object":     {func(f *ByHandFacts) { f.Finalizer = "example.com/other" }, Skip, "NotCarried"},
		"a live object":         {func(f *ByHandFacts) { f.Object.DeletionTimestamp = nil }, Keep, "NotTerminating"},
		"a protected object":    {func(f *ByHandFacts) { f.Object.Labels = labelled("true") }, Keep, Protected},
		"a protected Namespace": {func(f *ByHandFacts) { f.NamespaceLabels = labelled("true") }, Keep, Protected},
		"protection turned off": {func(f *ByHandFacts) { f.NamespaceLabels = labelled("false") }, Allow, ""},
		"a known rule's":        {func(f *ByHandFacts) { f.Rule = "ocm" }, Keep, "HeldByRule"},
		"an unknown rule's":     {func(f *ByHandFacts) { f.Own = true }, Keep, "HeldByRule"},
		"a claim in use":        {func(f *ByHandFacts) { f.Awaited = "Pod a/b" }, Keep, "StillAwaited"},
		"a bound volume":        {func(f *ByHandFacts) { f.Users = "claim a/b" }, Keep, "StillInUse"},
		"paused, and named":     {func(f *ByHandFacts) { f.Paused = true }, Allow, ""},
		"paused, in a crowd":    {func(f *ByHandFacts) { f.Paused, f.Wholesale = true, true }, Keep, "PausedObject"},
		"Pods cannot be listed": {func(f *ByHandFacts) { f.Unknown = errors.New("forbidden") }, Fail, "Unread"},
	} {
		facts := ByHandFacts{
			Object:    &metav1.ObjectMeta{DeletionTimestamp: new(metav1.Now()), Finalizers: []string{"example.com/agent"}},
			Finalizer: "example.com/agent",
		}
		c.edit(&facts)
		if got := ByHand(facts); got.Verdict != c.verdict || got.Reason != c.reason {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
