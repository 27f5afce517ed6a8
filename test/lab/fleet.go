package lab

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Rancher Fleet's kinds.
var (
	FleetCluster = Kind{
		Group: "fleet.cattle.io", Version: "v1alpha1", Plural: "clusters", Kind: "Cluster", Namespaced: true, Base: "spec: {}",
	}
	BundleDeployment = Kind{
		Group: "fleet.cattle.io", Version: "v1alpha1", Plural: "bundledeployments", Kind: "BundleDeployment", Namespaced: true, Base: "spec: {}",
	}
	Fleet = []Kind{FleetCluster, BundleDeployment}
)

// CountsAnnotation is where the fleet-counts preset writes.
const CountsAnnotation = "sexton.dev/resource-counts"

// Counts are Fleet's resource counts.
type Counts struct {
	DesiredReady int `json:"desiredReady"`
	Ready        int `json:"ready"`
	NotReady     int `json:"notReady"`
	Modified     int `json:"modified"`
	Missing      int `json:"missing"`
	Orphaned     int `json:"orphaned"`
	Unknown      int `json:"unknown"`
	WaitApplied  int `json:"waitApplied"`
}

// Healthy returns the counts of this many ready objects.
func Healthy(objects int) Counts { return Counts{DesiredReady: objects, Ready: objects} }

// Status returns the part that sets status.resourceCounts.
func (c Counts) Status() string {
	encoded, _ := json.Marshal(c) // Integers always encode.
	return fmt.Sprintf("status: {resourceCounts: %s}", encoded)
}

// DeploymentNamespace returns the namespace for a Fleet Cluster's BundleDeployments.
func DeploymentNamespace(cluster Object) string {
	return "cluster-" + cluster.Namespace + "-" + cluster.Name + "-1a2b"
}

// CreateFleetCluster makes "namespace/name", with its status.namespace set.
func (h *Hub) CreateFleetCluster(name string, parts ...string) Object {
	h.t.Helper()
	cluster := h.Create(FleetCluster, name, parts...)
	cluster.Patch("status: {namespace: "+DeploymentNamespace(cluster)+"}", "status")
	return cluster
}

// Deploy gives a Fleet Cluster a BundleDeployment, with each part merged into its status.
func (h *Hub) Deploy(cluster Object, name string, statuses ...string) Object {
	h.t.Helper()
	deployment := h.Create(BundleDeployment, DeploymentNamespace(cluster)+"/"+name)
	for _, status := range statuses {
		deployment.Patch(status, "status")
	}
	return deployment
}

// AnnotatedCounts returns the counts in a Fleet Cluster's annotation, if it has them.
func AnnotatedCounts(cluster *unstructured.Unstructured) (counts Counts, ok bool) {
	err := json.Unmarshal([]byte(cluster.GetAnnotations()[CountsAnnotation]), &counts)
	return counts, err == nil
}

// WaitCounts waits until a Fleet Cluster's annotation has these counts.
func (o Object) WaitCounts(want Counts) {
	o.hub.t.Helper()
	o.WaitFor(fmt.Sprintf("to have the counts %+v", want), func(u *unstructured.Unstructured) bool {
		got, ok := AnnotatedCounts(u)
		return ok && got == want
	})
}

// PublishedCounts returns a Fleet Cluster's counts in the gauge, if it has them.
func (s *Sexton) PublishedCounts(cluster Object) (counts Counts, ok bool) {
	s.t.Helper()
	_, scrape := s.Fetch("/metrics")
	prefix := fmt.Sprintf(`sexton_fleet_cluster_resources{cluster=%q,hub="default",namespace=%q,state="`, cluster.Name, cluster.Namespace)
	states := map[string]float64{}
	for line := range strings.Lines(scrape) {
		if rest, found := strings.CutPrefix(strings.TrimSpace(line), prefix); found {
			state, number, _ := strings.Cut(rest, `"} `)
			value, err := strconv.ParseFloat(number, 64)
			Check(s.t, err)
			states[state] = value
		}
	}
	encoded, err := json.Marshal(states)
	Check(s.t, err)
	Check(s.t, json.Unmarshal(encoded, &counts))
	return counts, len(states) > 0
}
