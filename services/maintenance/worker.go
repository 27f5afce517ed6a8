// Package maintenance is the maintenance worker.
package maintenance

import "github.com/sexton-hq/sexton/internal/service"

// Worker is the maintenance worker.
var Worker = service.Service{Name: "maintenance"}
