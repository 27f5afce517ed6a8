package gc

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/test/lab"
)

// BenchmarkUndo times the whole command for 100 clusters. The floor is a bare client that has the
// same objects in hand, and creates them in the same order with 32 requests in flight. It is the
// mean of a run before and one after.
func BenchmarkUndo(b *testing.B) {
	r := newRig(b)
	r.floor(r.fill(20, usual))
	s := r.start()
	s.Env = append(s.Env, "KUBECONFIG="+r.AdminKubeconfig())
	deleted := func() (waves [][]manifest, since string) {
		clusters := r.held(100, usual)
		waves, since = manifestsOf(b, clusters), time.Now().UTC().Format(time.RFC3339Nano)
		r.cleanUp(clusters)
		r.settle(s)
		return waves, since
	}
	halfFloor := func() time.Duration {
		waves, _ := deleted()
		started := time.Now()
		for _, wave := range waves {
			lab.Check(b, lab.Parallel(len(wave), func(i int) error {
				_, err := wave[i].Client().Create(context.Background(), wave[i].content, metav1.CreateOptions{})
				return err
			}))
		}
		return time.Since(started) / 2
	}
	floor := halfFloor()
	_, since := deleted()
	started := time.Now()
	out := s.CLI("undo", "--rule", "ocm", "--since", since, "--yes")
	took := time.Since(started)
	if !strings.Contains(out, "Restored 2600, present 0, failed 0.") {
		b.Fatal(out)
	}
	floor += halfFloor()
	report(b, map[string]float64{"s": took.Seconds(), "floor-s": floor.Seconds(), "x-floor": took.Seconds() / floor.Seconds()})
}

type manifest struct {
	lab.Object
	content *unstructured.Unstructured
}

// manifestsOf returns the clusters' owners, and then their waves in reverse.
func manifestsOf(b *testing.B, clusters []cluster) [][]manifest {
	waves := make([][]manifest, 1+len(clusters[0].waves))
	for _, c := range clusters {
		for i, wave := range append(slices.Clone(c.waves), []lab.Object{c.owner}) {
			for _, object := range wave {
				waves[i] = append(waves[i], manifest{Object: object})
			}
		}
	}
	for _, wave := range waves {
		lab.Check(b, lab.Parallel(len(wave), func(i int) error {
			content, err := wave[i].Client().Get(context.Background(), wave[i].Name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			for _, field := range []string{"uid", "resourceVersion", "creationTimestamp", "managedFields", "finalizers"} {
				unstructured.RemoveNestedField(content.Object, "metadata", field)
			}
			wave[i].content = content
			return nil
		}))
	}
	slices.Reverse(waves)
	return waves
}
