// Package finalizer is the finalizer worker.
package finalizer

import "github.com/sexton-hq/sexton/internal/service"

// Worker is the finalizer worker.
var Worker = service.Service{Name: "finalizer"}
