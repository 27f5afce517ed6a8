package counts

import (
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/process"
)

func TestBadRulesAreRefused(t *testing.T) {
	for keys, want := range map[string]string{
		"counts: {write: annotations}": `did you mean "annotation"?`,
		"counts: {backoff: 0s}":        "backoff: must be longer than zero",
		"watch: {resources: [pods]}":   "watches clusters.fleet.cattle.io and nothing else",
		"finalizer: sexton.dev/counts": "takes no finalizer",
	} {
		file := "{version: 1, rules: [{preset: fleet-counts, " + keys + "}]}"
		if _, err := config.Parse([]byte(file), config.Source{}, process.Parts{Workers: []process.Worker{Worker()}}.Catalog()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}
