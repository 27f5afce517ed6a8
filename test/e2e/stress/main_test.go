// Package stress tests that Sexton keeps working under stress, and does not look healthy when it has stopped.
package stress

import (
	"testing"

	"github.com/sexton-hq/sexton/test/lab"
)

// The tests that share this cluster run one after another, unless each watches only objects of its own.
var cluster *lab.Cluster

func TestMain(m *testing.M) { lab.Main(m, &cluster, lab.Tenant, lab.App) }

// useWithOwnNamespace is cluster.Use for a parallel test, with a namespace for Sexton's own ConfigMaps.
func useWithOwnNamespace(t *testing.T) (h *lab.Hub, namespace string) {
	h, namespace = cluster.Use(t), lab.Name("sexton")
	h.Abandon() // The copy of the brakes in kube-system is other tests'.
	h.Create(lab.Namespace, namespace)
	return h, namespace
}
