package brake

import (
	"context"
	"fmt"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/safety/policy"
)

// CheckCopy returns an error if the hub's own copy of its brakes cannot be read, or says
// that any installation has paused the whole hub. It is for a command that has no bus, and acts for no rule.
func CheckCopy(ctx context.Context, h *hub.Hub) error {
	copied, err := readCopy(ctx, h)
	if err != nil {
		return fmt.Errorf("reading the hub's pause: %w", err)
	}
	stop, paused := copied.merged().Pauses[apiv1.EveryRule]
	if !paused {
		return nil
	}
	message := "hub " + h.Name + " is paused by " + stop.By
	if stop.Reason != "" {
		message += " (" + stop.Reason + ")"
	}
	return &guard.HeldError{Reason: policy.Paused, Message: message + `; "sexton resume" lifts that`}
}
