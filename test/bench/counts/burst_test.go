package counts

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/sexton-hq/sexton/test/lab"
)

const (
	clusterCount = 1000
	bundleCount  = 20
	namespace    = "fleet-default"
)

// BenchmarkBurst changes each of 20 BundleDeployments of 1,000 Clusters once. It goes
// bundle by bundle, as a rollout does, so that one Cluster's changes are far apart.
// The second round adds a replica. Memory is the peak of a whole "sexton run".
//
// The baseline for settling is a bare client that writes to each Cluster once.
func BenchmarkBurst(b *testing.B) {
	h := lab.NewCluster(b, lab.Fleet...).Use(b)
	clusters := h.CreateMany(lab.FleetCluster, clusterCount, func(i int) (string, []string) { return fmt.Sprint(namespace, "/c", i), nil })
	h.CreateMany(lab.Namespace, clusterCount, func(i int) (string, []string) { return lab.DeploymentNamespace(clusters[i]), nil })
	started := time.Now()
	lab.Check(b, lab.Parallel(clusterCount, func(i int) error {
		return patchStatus(b, clusters[i], fmt.Appendf(nil, `{"status": {"namespace": %q}}`, lab.DeploymentNamespace(clusters[i])))
	}))
	baseline := time.Since(started)

	deployment := func(i int) lab.Object {
		return h.Object(lab.BundleDeployment, fmt.Sprint(lab.DeploymentNamespace(clusters[i%clusterCount]), "/bundle-", i/clusterCount))
	}
	// The lab would remove its own objects one by one. These end with the cluster.
	lab.Check(b, lab.Parallel(clusterCount*bundleCount, func(i int) error {
		created := &unstructured.Unstructured{}
		created.SetGroupVersionKind(lab.BundleDeployment.Resource().GroupVersion().WithKind(lab.BundleDeployment.Kind))
		created.SetName(deployment(i).Name)
		_, err := deployment(i).Client().Create(b.Context(), created, metav1.CreateOptions{})
		return err
	}))

	config, seen := lab.StartNATS(b).Config()+"rules: [{preset: fleet-counts}]", watchWrites(b, h)
	var replicas []*lab.Sexton
	var before lab.Counts
	for round := range 2 {
		s := lab.NewSexton(b, config, "run")
		s.Env = append(s.Env, "KUBECONFIG="+h.DirectKubeconfig())
		h.Grant(lab.Roles(b, "--config", s.ConfigFile)...)
		s.Launch()
		lab.EventuallyWithin(b, 10*time.Minute, "the first list", func() bool { _, ok := s.PublishedCounts(clusters[0]); return ok })
		replicas = append(replicas, s)
		seen.waitFor(b, before)
		objects := 10 + round
		want := lab.Healthy(objects * bundleCount)
		before = want

		b.Run(fmt.Sprint("replicas=", len(replicas)), func(b *testing.B) {
			status, requests, started := healthyStatus(b, objects), writeRequests(b, replicas), time.Now()
			lab.Check(b, lab.Parallel(clusterCount*bundleCount, func(i int) error { return patchStatus(b, deployment(i), status) }))
			changed := time.Now()
			settled, most := seen.waitFor(b, want)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(changed.Sub(started).Seconds(), "s-burst")
			b.ReportMetric(settled.Sub(changed).Seconds(), "s-settle")
			b.ReportMetric(settled.Sub(changed).Seconds()/baseline.Seconds(), "x-bare-writes")
			b.ReportMetric(float64(most), "most-writes/cluster")
			b.ReportMetric((writeRequests(b, replicas)-requests)/clusterCount, "requests/cluster")
			b.ReportMetric(peakMemory(replicas), "peak-MB")
			if most > 3 {
				b.Errorf("a Cluster was written %d times", most)
			}
		})
	}
}

func patchStatus(b *testing.B, object lab.Object, patch []byte) error {
	_, err := object.Client().Patch(b.Context(), object.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}

// healthyStatus has the list of resources too, which is most of a real one's size.
func healthyStatus(b *testing.B, objects int) []byte {
	var resources []string
	for i := range objects {
		resources = append(resources, fmt.Sprintf("{apiVersion: apps/v1, kind: Deployment, namespace: shop, name: part-%d}", i))
	}
	patch, err := yaml.YAMLToJSON(fmt.Appendf(nil, "status: {resourceCounts: {desiredReady: %d, ready: %[1]d}, resources: [%s]}",
		objects, strings.Join(resources, ", ")))
	lab.Check(b, err)
	return patch
}

// observed is what a watch of the Clusters has shown of their annotations.
type observed struct {
	mu     sync.Mutex
	counts map[string]lab.Counts
	writes map[string]int
	last   time.Time
}

func watchWrites(b *testing.B, h *lab.Hub) *observed {
	o := &observed{counts: map[string]lab.Counts{}, writes: map[string]int{}}
	stream, err := h.Client.Resource(lab.FleetCluster.Resource()).Watch(b.Context(), metav1.ListOptions{})
	lab.Check(b, err)
	go func() {
		for event := range stream.ResultChan() {
			cluster, ok := event.Object.(*unstructured.Unstructured)
			if !ok {
				continue
			}
			if counts, annotated := lab.AnnotatedCounts(cluster); annotated {
				o.mu.Lock()
				o.counts[cluster.GetName()], o.last = counts, time.Now()
				o.writes[cluster.GetName()]++
				o.mu.Unlock()
			}
		}
	}()
	return o
}

// waitFor waits until every Cluster has these counts. It returns when the last got
// them, and the most writes that any has had since the call before.
func (o *observed) waitFor(b *testing.B, want lab.Counts) (settled time.Time, most int) {
	lab.Eventually(b, fmt.Sprintf("every Cluster to have %+v", want), func() bool {
		o.mu.Lock()
		defer o.mu.Unlock()
		for name, counts := range o.counts {
			if most = max(most, o.writes[name]); counts != want {
				return false
			}
		}
		if len(o.counts) < clusterCount {
			return false
		}
		settled = o.last
		clear(o.writes)
		return true
	})
	return settled, most
}

var writesTotal = regexp.MustCompile(`sexton_fleet_count_writes_total\{.*\} (\S+)`)

// writeRequests includes those that lost to another replica's.
func writeRequests(b *testing.B, replicas []*lab.Sexton) (total float64) {
	for _, s := range replicas {
		_, scrape := s.Fetch("/metrics")
		for _, match := range writesTotal.FindAllStringSubmatch(scrape, -1) {
			count, err := strconv.ParseFloat(match[1], 64)
			lab.Check(b, err)
			total += count
		}
	}
	return total
}

func peakMemory(replicas []*lab.Sexton) (megabytes float64) {
	for _, s := range replicas {
		megabytes = max(megabytes, s.PeakMB())
	}
	return megabytes
}
