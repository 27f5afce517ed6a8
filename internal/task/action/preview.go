package action

import (
	"context"
	"encoding/json"

	"github.com/sexton-hq/sexton/internal/safety/guard"
)

// Preview returns a fresh attempt on the same owner as a dry run. What it saves
// is forgotten with it.
func (a *Attempt) Preview() *Attempt {
	return &Attempt{
		TaskID: a.TaskID, Rule: a.Rule, Hub: a.Hub, Guard: &guard.Guard{DryRun: true},
		Owner: a.Owner, Live: a.Live, Fence: a.Fence, Inferred: a.Inferred, Approved: a.Approved, Unprotected: a.Unprotected, Origin: a.Origin,
		Runtime: &scratch{Runtime: a.Runtime, saved: a.Runtime.Saved()},
	}
}

type scratch struct {
	Runtime
	saved json.RawMessage
}

func (s *scratch) Saved() json.RawMessage { return s.saved }

func (s *scratch) Save(_ context.Context, saved json.RawMessage) error {
	s.saved = saved
	return nil
}
