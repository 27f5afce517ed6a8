package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/inspect"
	"github.com/sexton-hq/sexton/internal/process"
)

type releaseFlags struct {
	client            *clientFlags
	configuration     *configFlags
	yes               *bool
	finalizer, reason string
	direct, contents  bool
}

func releaseCommand(parts process.Parts) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "release TASK | RESOURCE/NAME --finalizer NAME",
		Short: "Force one finalizer off a task's blockers, or with --direct off an object",
		Args:  cobra.RangeArgs(1, 2),
		Long: "Force one finalizer off the terminating objects that block a task, as when their agent is dead.\n" +
			"It covers the wave that blocks the task now, and no later one.\n\n" +
			"With --direct, force it off the named object itself. That uses your kubeconfig and needs no server.\n" +
			"It shows what is skipped, asks, saves a copy of the object, and leaves a Kubernetes Event.",
		Example: "  sexton release managedcluster/prod-1 " +
			"--finalizer cluster.open-cluster-management.io/manifest-work-cleanup\n" +
			"  sexton release database/orders -n shop --finalizer example.com/drop-database --direct\n" +
			"  sexton release namespace/shop --finalizer example.com/drop-database --direct --contents",
	}
	f := &releaseFlags{client: addClientFlags(cmd), configuration: addConfigFlags(cmd, parts), yes: addYesFlag(cmd)}
	f.configuration.addRulesFlag().addKubeFlags()
	flags := cmd.Flags()
	flags.StringVarP(&f.client.namespace, "namespace", "n", "", "the named object's namespace")
	flags.StringVar(&f.finalizer, "finalizer", "", "the finalizer to remove")
	flags.BoolVar(&f.direct, "direct", false, "free the named object itself, with your own credentials")
	flags.BoolVar(&f.contents, "contents", false, "with --direct, free what is inside the named Namespace instead")
	flags.StringVar(&f.reason, "reason", "", "why, for the record and the Kubernetes Event")
	flags.Lookup("dry-run").Usage = "with --direct, only show what would be freed"
	cobra.CheckErr(flags.MarkHidden("gc-resource-list"))
	cobra.CheckErr(cmd.MarkFlagRequired("finalizer"))
	cmd.ValidArgsFunction = completeTasks(f.client)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if f.direct {
			return f.releaseDirectly(cmd, args)
		}
		// A server would pass over these, and so do what the user has not asked for.
		onlyDirect := []string{"contents", "dry-run", "config", "preset", "rules"}
		if i := slices.IndexFunc(onlyDirect, flags.Changed); i >= 0 {
			return fmt.Errorf("--%s needs --direct", onlyDirect[i])
		}
		if f.configuration.kube.given() {
			return fmt.Errorf("%s needs --direct", f.configuration.kube.args()[0])
		}
		return f.releaseBlockers(cmd, strings.Join(args, "/"))
	}
	return cmd
}

// releaseBlockers has the server force the finalizer off what a task waits for.
func (f *releaseFlags) releaseBlockers(cmd *cobra.Command, named string) error {
	client, err := f.client.connect()
	if err != nil {
		return fmt.Errorf("%w; to free the object itself, pass --direct", err)
	}
	t, err := findTask(cmd, f.client, client, named)
	if err != nil {
		return err
	}
	action, err := actionOf(t, apiv1.VerbRelease, f.finalizer)
	if err != nil {
		return err
	}
	out := cmd.OutOrStdout()
	printList(out, "Blocking "+t.Owner.String(), action.Holder.Objects, action.Holder.Count, inspect.Blocker)
	printEffect(out, action)
	if err := confirm(cmd, *f.yes, "Remove that finalizer from them?"); err != nil {
		return err
	}
	request := apiv1.Release{Finalizer: f.finalizer, Steering: steering(action, f.reason, !*f.yes)}
	for _, blocker := range action.Holder.Objects {
		request.Shown = append(request.Shown, blocker.UID)
	}
	if _, err := apiv1.Post[apiv1.Task](cmd.Context(), client, taskPath(t.ID)+"/release", request); err != nil {
		return err
	}
	say(out, "Task %s will remove it, and write forced receipts%s.", t.ID, mark(action.Idle, "but not yet"))
	return nil
}
