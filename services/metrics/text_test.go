package metrics

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/internal/hub/mirror"
)

func filter(t *testing.T, spec *Spec, contentType, body, gone string) string {
	t.Helper()
	parsed, err := spec.parse(contentType, []byte(body))
	if err != nil {
		t.Fatalf("%v in:\n%s", err, body)
	}
	var out strings.Builder
	if err := parsed.write(&out, sets.New(subject{Key: mirror.Key{Name: gone}})); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestWhichLinesGo(t *testing.T) {
	spec := &Spec{Labels: Labels{Name: "name"}, Families: []string{"jobs", "runs_total", "took", "wait", "a.b"}}
	// The lines that start with a dash go.
	const marked = `# TYPE jobs gauge
-jobs{name="x"} 1 1700000000000
-  jobs { a = "}" , name = "x" , }	NaN
jobs{name="xx",other_name="x"} +Inf
jobs{note="\",name=\"x"} 1
jobs{name="y"} 1 # {name="x"} 1
jobs_count{name="x"} 1
jobs_total{name="x"} 1

# TYPE runs counter
-runs_total{name="x"} 1
-runs_created{name="x"} 1.7e9
# TYPE took summary
-took{name="x",quantile="0.5"} 1
-took_sum{name="x"} 1
-took_count{name="x"} 1
# TYPE took_bucket gauge
took_bucket{name="x"} 1
-wait_bucket{name="x",le="+Inf"} 1 # {trace="a"} 1
-wait{name="x"} {count:1,sum:1,bucket:[+Inf:1]}
-{"a.b","name"="x"} 1
{"a.c","name"="x"} 1
up 1`
	var body, want string
	for line := range strings.Lines(marked) {
		line, goes := strings.CutPrefix(line, "-")
		body += line
		if !goes {
			want += line
		}
	}
	if got := filter(t, spec, "text/plain", body, "x"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestBrokenLinesAreRefused(t *testing.T) {
	for _, line := range []string{`a`, `a{`, `a{b`, `a{b=`, `a{b="c`, `a{b="c\`, `a{b="c"`, `a{b="c"}`, `a{b=c} 1`, `a{,} 1`, `{b="c"} 1`, `a one`, `<html>`} {
		if _, err := (&Spec{}).parseText([]byte("up 1\n" + line)); err == nil || !strings.Contains(err.Error(), "line 2") {
			t.Errorf("%s: got %v", line, err)
		}
	}
}

// The Go client's encoders are the oracle: a filtered scrape is what they write once
// the series is deleted.
func TestFilteringEqualsDeleting(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{`"`, `\`, "\n", "n", ",", "{", "}", "=", " ", "#", "é", `name="`}
	value := func() (s string) {
		for range 1 + random.IntN(4) {
			s += pieces[random.IntN(len(pieces))]
		}
		return s
	}
	for range 300 {
		family, label := []string{"took", "took.s"}[random.IntN(2)], []string{"name", "k8s.name"}[random.IntN(2)]
		registry := prometheus.NewRegistry()
		took := prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: family, Help: value(), Buckets: []float64{1}}, []string{"a", label})
		registry.MustRegister(took)
		gone := value()
		for _, name := range []string{"stays", gone, gone, value(), value()} {
			took.WithLabelValues(value(), name).Observe(1)
		}
		format := expfmt.NewFormat([]expfmt.FormatType{expfmt.TypeTextPlain, expfmt.TypeOpenMetrics}[random.IntN(2)]).WithEscapingScheme(model.NoEscaping)
		before := encode(t, registry, format)
		took.DeletePartialMatch(prometheus.Labels{label: gone})
		spec := &Spec{Labels: Labels{Name: label}, Families: []string{family}}
		if got, want := filter(t, spec, string(format), before, gone), encode(t, registry, format); got != want {
			t.Fatalf("without %q: got\n%s\nwant\n%s", gone, got, want)
		}
	}
}

func encode(t *testing.T, registry *prometheus.Registry, format expfmt.Format) string {
	t.Helper()
	families, err := registry.Gather()
	var out bytes.Buffer
	encoder := expfmt.NewEncoder(&out, format, expfmt.WithCreatedLines())
	if err == nil {
		err = encoder.Encode(families[0])
	}
	if err == nil {
		err = encoder.(expfmt.Closer).Close()
	}
	if err != nil {
		t.Fatal(err)
	}
	return out.String()
}
