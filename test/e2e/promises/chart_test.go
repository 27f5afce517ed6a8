package promises

import (
	"maps"
	"testing"

	"github.com/sexton-hq/sexton/test/lab"
)

func TestChartValuesAreKept(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released, today lab.Build) {
		chart := func(build lab.Build) surface {
			const dir = "deploy/helm/sexton/"
			return chartOf(t, sourceFile(t, build, dir+"values.yaml"), sourceFile(t, build, dir+"values.schema.json"))
		}
		expectKept(t, chart(released), chart(today),
			"values.persistence.size", "schema.split.parts.*.replicas", `schema.mode may be "split"`)
	})
}

// chartOf reads a chart's default values and their schema.
func chartOf(t *testing.T, values, valuesSchema []byte) surface {
	s, defaults := newSurface(), newSurface()
	s.addTypes(t, "values", string(values))
	schemaReader{surface: s, t: t, document: valuesSchema, direction: input}.add("schema", valuesSchema)
	// Helm merges the defaults in first, so a required value that has one asks nothing of a user.
	defaults.addTypes(t, "schema", string(values))
	maps.DeleteFunc(s.demands, func(d demand, _ bool) bool { return defaults.offers[d.on+"."+d.field] != "" })
	return s
}
