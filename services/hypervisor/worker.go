// Package hypervisor is the hypervisor worker.
package hypervisor

import "github.com/sexton-hq/sexton/internal/service"

// Worker is the hypervisor worker.
var Worker = service.Service{Name: "hypervisor"}
