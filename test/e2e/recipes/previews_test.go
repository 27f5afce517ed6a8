package recipes

import (
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

func testPreviewNamespaces(t *testing.T, h *lab.Hub, r recipe) {
	preview := func(name string, parts ...string) lab.Object {
		return h.Create(lab.Namespace, lab.Name(name), append(parts, lab.Label("env", "preview"))...)
	}
	const past = "2020-01-01"
	production := h.Create(lab.Namespace, lab.Name("production"), lab.Annotation("sexton.dev/expires", past))
	pinned := preview("pr-pinned", lab.Annotation("janitor/ttl", "forever"))
	extended := preview("pr-extended", lab.Annotation("janitor/expires", past), lab.Annotation("sexton.dev/ttl", "2w"))
	mistyped := preview("pr-mistyped", lab.Annotation("sexton.dev/ttl", "3"))
	protected := preview("pr-protected", lab.Label("sexton.dev/protect", "true"))
	closed := preview("pr-closed", lab.Annotation("janitor/expires", past))
	plain := preview("pr-plain")

	s := r.run(h)
	closed.WaitTerminating()
	s.WaitTask(mistyped, apiv1.Waiting, "BadExpiry")
	lab.Untouched(plain)

	s.Reload(string(r.with(t, "after", "1s")))
	plain.WaitTerminating()
	s.WaitTask(protected, apiv1.Waiting, "Kept")
	lab.Untouched(production, pinned, extended, mistyped, protected)
	hasNoTask(t, s, production, pinned, extended)
}
