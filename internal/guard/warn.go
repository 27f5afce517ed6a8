package guard

import (
	"context"

	"github.com/sexton-hq/sexton/internal/hub"
)

// WithWarning returns the change such that, once made, it records a Warning Event
// on the object.
func (c Change) WithWarning(object *hub.Object, reason, message string) Change {
	do := c.Do
	c.Do = func(ctx context.Context) error {
		if err := do(ctx); err != nil {
			return err
		}
		recordEvent(ctx, object, Warning, reason, message)
		return nil
	}
	return c
}
