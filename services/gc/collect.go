package gc

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule/target"
	"github.com/sexton-hq/sexton/internal/task/action"
	"github.com/sexton-hq/sexton/internal/text"
)

// maxRounds ends an attempt that keeps finding more to delete.
const maxRounds = 200

func (s *Spec) run(ctx context.Context, a *action.Attempt) (action.Outcome, error) {
	s.warnOfAnotherCollector(a)
	outcome, err := s.collect(ctx, a)
	return outcome, s.report(ctx, a, outcome, err)
}

// collect deletes the first wave that still has objects, and looks again from the
// top. So a wave starts only when every earlier one is known to be gone, even
// if an earlier one has gained an object meanwhile.
func (s *Spec) collect(ctx context.Context, a *action.Attempt) (action.Outcome, error) {
	copiedAhead := map[*hub.Hub]bool{}
	for round := 0; ; round++ {
		remaining, later, err := s.firstRemaining(ctx, a)
		if err != nil {
			return action.Outcome{}, err
		}
		if len(remaining) == 0 {
			return a.OnceSettled(done(a)), nil
		}
		wave := s.firstWave(remaining)
		if round == maxRounds && !a.Guard.DryRun {
			return waitFor(wave, remaining).Within(10 * time.Second), nil
		}
		if on := wave[0].Type.Hub; !copiedAhead[on] {
			a.Ahead = func(ctx context.Context) ([]*hub.Object, error) {
				copiedAhead[on] = true
				return ownedAhead(ctx, a, wave, remaining, later)
			}
		}
		step := fmt.Sprint(len(later), "/", priority(wave[0].Annotations[s.PriorityAnnotation]))
		progress, putOff, err := a.Delete(ctx, step, wave)
		a.Ahead = nil
		if err != nil {
			return action.Outcome{}, err
		}
		if progress == 0 && putOff != nil {
			return *putOff, nil
		}
		if progress == 0 {
			return waitFor(wave, remaining), nil
		}
	}
}

// firstRemaining returns the objects of the first target that has any, and the targets after that.
func (s *Spec) firstRemaining(ctx context.Context, a *action.Attempt) ([]*hub.Object, target.List, error) {
	for i, t := range s.Targets {
		// What a later target must leave alone would go with its Namespace, so that is found first.
		if t.Resource.HoldsObjects() {
			if err := findKept(ctx, a, s.Targets[i+1:]); err != nil {
				return nil, nil, err
			}
		}
		if found, err := t.Find(ctx, a); err != nil || len(found) > 0 {
			return found, s.Targets[i+1:], err
		}
	}
	return nil, nil, nil
}

// findKept has the attempt note what these targets must leave alone.
func findKept(ctx context.Context, a *action.Attempt, targets target.List) error {
	for _, t := range targets {
		if _, err := t.Find(ctx, a); err != nil {
			return err
		}
	}
	return nil
}

func (s *Spec) firstWave(objects []*hub.Object) (wave []*hub.Object) {
	lowest := maxPriority
	for _, object := range objects {
		p := priority(object.Annotations[s.PriorityAnnotation])
		switch {
		case p < lowest:
			lowest = p
			wave = append(wave[:0], object)
		case p == lowest:
			wave = append(wave, object)
		}
	}
	return wave
}

const maxPriority = 100

// priority reads the annotation as OCM does: whatever is not a number from 0 to
// 100 means 0, so 300 goes first.
func priority(annotation string) int {
	if p, err := strconv.Atoi(annotation); err == nil && p >= 0 && p <= maxPriority {
		return p
	}
	return 0
}

func waitFor(wave, remaining []*hub.Object) action.Outcome {
	blockers := action.Blockers(wave)
	message := fmt.Sprintf("%s: %d left; waiting for %s",
		wave[0].Type.Resource.Plural, len(remaining), action.Describe(blockers))
	return action.Wait("ResourceRemaining", message, blockers...)
}

func done(a *action.Attempt) action.Outcome {
	if kept := a.Kept(); len(kept) > 0 {
		count := text.Count(len(kept), "kept object")
		return action.Done("NoResource", fmt.Sprintf("nothing is left but %s: %s", count, action.Describe(kept)))
	}
	return action.Done("NoResource", "nothing is left to clean up")
}
