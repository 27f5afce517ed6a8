// Package webhook is the webhook worker.
package webhook

import "github.com/sexton-hq/sexton/internal/service"

// Worker is the webhook worker.
var Worker = service.Service{Name: "webhook"}
