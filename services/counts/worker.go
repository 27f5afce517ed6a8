// Package counts is the counts worker.
package counts

import "github.com/sexton-hq/sexton/internal/service"

// Worker is the counts worker.
var Worker = service.Service{Name: "counts"}
