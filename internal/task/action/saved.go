package action

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
)

// Load returns what the task saved last, or the zero value.
func Load[T any](a *Attempt) (T, error) {
	var saved T
	if encoded := a.Runtime.Saved(); len(encoded) > 0 {
		if err := json.Unmarshal(encoded, &saved); err != nil {
			return saved, Permanent(fmt.Errorf("reading what the task saved: %w", err))
		}
	}
	return saved, nil
}

// Save stores what a later attempt could not learn again. Call it before the
// step that destroys the knowledge. It must stay under 512 KiB.
func Save[T any](ctx context.Context, a *Attempt, saved T) error {
	encoded, err := json.Marshal(saved)
	if err == nil && len(encoded) > 512<<10 {
		err = errors.New("it is larger than 512 KiB")
	}
	if err != nil {
		return Permanent(fmt.Errorf("saving the task's progress: %w", err))
	}
	return a.Runtime.Save(ctx, encoded)
}
