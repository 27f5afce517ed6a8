// Package metrics is the metrics worker.
package metrics

import "github.com/sexton-hq/sexton/internal/service"

// Worker is the metrics worker.
var Worker = service.Service{Name: "metrics"}
