package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/finalizers"
	"github.com/sexton-hq/sexton/internal/inspect"
	"github.com/sexton-hq/sexton/internal/process/datadir"
	"github.com/sexton-hq/sexton/internal/safety/release"
	"github.com/sexton-hq/sexton/internal/text"
)

// releaseDirectly is "release --direct".
func (f *releaseFlags) releaseDirectly(cmd *cobra.Command, args []string) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	// The rules stay as they are written, since one that is a dry run holds no finalizer.
	preview := f.configuration.source.DryRun
	f.configuration.source.DryRun = false
	planner, err := f.configuration.directOne(ctx, f.client.hub)
	if err != nil {
		return err
	}
	named, err := f.findNamed(ctx, planner, args)
	if err != nil {
		return err
	}
	request := release.Request{Hub: planner.Hub, Finalizer: f.finalizer, Reason: f.reason, Wholesale: f.contents}
	objects, err := f.choose(ctx, out, request, named)
	if err != nil {
		return err
	}
	request.HeldBy = f.heldBy(cmd, planner, objects)
	plan, err := request.Plan(ctx, objects)
	if err != nil {
		return err
	}
	if len(plan.Free) == 0 && !f.contents {
		return fmt.Errorf("%s is left as it is: %s", withGroup(named.Ref()), plan.Left[0].Why)
	}
	printReleasePlan(out, plan)
	if len(plan.Free) == 0 {
		return errors.New("none of them can be freed")
	}
	if preview {
		return nil
	}
	question := "Remove the finalizer from " + text.Count(len(plan.Free), "object") + "?"
	if err := confirm(cmd, *f.yes, question); err != nil {
		return err
	}
	return f.apply(ctx, out, plan)
}

// findNamed takes no guess: it looks in one namespace, as kubectl would, and prefers no type.
func (f *releaseFlags) findNamed(ctx context.Context, planner inspect.Planner, args []string) (*hub.Object, error) {
	w, err := parseWanted(args, cmp.Or(f.client.namespace, planner.Hub.ContextNamespace()))
	if err != nil {
		return nil, err
	}
	found := w.on(ctx, planner.Hub, nil)
	var cases []inspect.Case
	for _, object := range found.objects {
		cases = append(cases, inspect.Case{Planner: planner, Ref: object.Ref()})
	}
	switch {
	case len(cases) > 1:
		return nil, ambiguous(cases)
	case len(cases) == 1:
		return found.objects[0], nil
	case found.unread != nil:
		return nil, found.unread
	}
	return nil, fmt.Errorf("%s does not exist", withGroup(found.absent(w.name)))
}

// choose returns the objects that the command is about, each of which has the finalizer.
func (f *releaseFlags) choose(
	ctx context.Context, out io.Writer, request release.Request, named *hub.Object,
) ([]*hub.Object, error) {
	isNamespace := named.Type.Resource == hub.Namespaces
	switch {
	case isNamespace && f.finalizer == string(corev1.FinalizerKubernetes):
		return nil, errors.New(`the finalizer "kubernetes" goes once the Namespace is empty, and removing it ` +
			`would strand the contents; "sexton why" names theirs, and --contents frees them`)
	case f.contents && !isNamespace:
		return nil, errors.New("--contents is for a Namespace, such as namespace/team-a")
	case !f.contents && !named.HasFinalizer(f.finalizer):
		return nil, fmt.Errorf("%s has no finalizer %q; %s%s", withGroup(named.Ref()), f.finalizer,
			text.Suggest(f.finalizer, named.Finalizers), mark(isNamespace, "--contents looks inside it"))
	case !f.contents:
		return []*hub.Object{named}, nil
	}
	objects, unread := request.Contents(ctx, named.Name)
	if len(unread) > 0 {
		what := make([]string, len(unread))
		for i, missed := range unread {
			what[i] = cmp.Or(missed.Resource.String(), "some API groups")
		}
		slices.Sort(what)
		say(out, "Not searched: %s: %v", text.List(what, 3), cmp.Or(unread.Failure(), errors.New("no permission")))
	}
	if named.HasFinalizer(f.finalizer) {
		say(out, "The Namespace itself has that finalizer too. Leave out --contents to remove it.")
	}
	if len(objects) == 0 {
		return nil, fmt.Errorf("nothing with the finalizer %q was found in Namespace %s", f.finalizer, named.Name)
	}
	return objects, nil
}

func printReleasePlan(out io.Writer, plan release.Plan) {
	printList(out, "Left alone", plan.Left, 0, func(left release.Left) string {
		return withGroup(left.Object.Ref()) + ": " + left.Why
	})
	if len(plan.Free) == 0 {
		return
	}
	title := "On " + plan.Hub.Where() + ", " + plan.Finalizer + " would be removed from"
	printList(out, title, plan.Free, 0, func(object *hub.Object) string {
		return withGroup(object.Ref()) + ", terminating for " + text.Age(object.DeletionTimestamp.Time)
	})
	// One finalizer may stand for different work on different types.
	var on hub.Resource
	if first := plan.Free[0].Type; first == plan.Free[len(plan.Free)-1].Type {
		on = first.Resource
	}
	switch known := finalizers.LookupOn(plan.Finalizer, on); {
	case finalizers.IsBuiltIn(plan.Finalizer):
		say(out, "It is Kubernetes' own and waits for nothing any more, so check that kube-controller-manager runs.")
	case known.Leaks != "":
		say(out, "That skips the work of %s, and can leave behind %s.", known.Controller, known.Leaks)
	default:
		say(out, "That skips whatever its controller still had to do. What this leaves behind is unknown.")
	}
	if slices.ContainsFunc(plan.Free, finalizers.IsPaused) {
		say(out, "It is paused. If its controller runs, lifting the pause lets it finish, and skips nothing.")
	}
	for _, unchecked := range plan.Unchecked {
		say(out, "Not checked, as you may not read it: %s.", unchecked)
	}
}

func (f *releaseFlags) apply(ctx context.Context, out io.Writer, plan release.Plan) (failures error) {
	copies, err := release.NewCopies(cmp.Or(f.client.dataDir, datadir.Default()), time.Now())
	if err != nil {
		return err
	}
	say(out, "Copies go to %s, and are kept for %d days.", copies.Folder, release.KeptDays)
	err = plan.Apply(ctx, copies, func(outcome release.Outcome) {
		switch {
		case outcome.Err != nil:
			failures = errors.Join(failures, fmt.Errorf("%s: %w", outcome.Object, outcome.Err))
		case !outcome.Removed:
			say(out, "%s: nothing to do, as the object that was shown or its finalizer has gone.", outcome.Object)
		case len(outcome.Remaining) > 0:
			say(out, "%s: removed. It still has %s.", outcome.Object, text.List(outcome.Remaining, 5))
		default:
			say(out, "%s: removed.", outcome.Object)
		}
	})
	return errors.Join(failures, err)
}
