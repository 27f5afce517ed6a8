// Package stress tests that Sexton keeps working under stress, and does not look healthy when it has stopped.
package stress

import (
	"testing"

	"github.com/sexton-hq/sexton/test/lab"
)

// The tests that share this cluster run one after another, unless each watches only objects of its own.
var cluster *lab.Cluster

func TestMain(m *testing.M) { lab.Main(m, &cluster, lab.Tenant, lab.App) }
