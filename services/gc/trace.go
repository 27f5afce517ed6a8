package gc

import (
	"context"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// Trace implements action.Tracer.
func (s *Spec) Trace(ctx context.Context, a *action.Attempt, owners *hub.Type) ([]action.Trace, error) {
	return s.Targets.Trace(ctx, a, owners)
}
