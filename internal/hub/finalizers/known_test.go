package finalizers

import (
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/internal/hub"
)

func TestEveryEntryIsCompleteAndCanBeFound(t *testing.T) {
	for _, known := range table() {
		if known.Controller == "" || known.Leaks == "" {
			t.Errorf("%s does not say whose it is, or what forcing it leaks", known.Name)
		}
		var on hub.Resource
		if len(known.Groups) > 0 {
			on.Group = known.Groups[0]
		}
		for _, pattern := range append([]string{known.Name}, known.Also...) {
			name := strings.Replace(pattern, "*", "/any", 1)
			if found := LookupOn(name, on); found.Name != known.Name || found.Controller != known.Controller || IsBuiltIn(name) {
				t.Errorf("%s is hidden by %+v", pattern, found)
			}
		}
	}
	if found := Lookup("finalizers.fluxcd.io.example.com"); found.Name != "" {
		t.Errorf("a name without * matched as a prefix: %+v", found)
	}
}
