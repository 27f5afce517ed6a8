package cli

import (
	"github.com/spf13/cobra"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/inspect"
)

func releaseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "release TASK --finalizer NAME", Short: "Force one finalizer off the objects that block a task",
		Args: cobra.ExactArgs(1),
		Long: "Force one finalizer off the terminating objects that block a task, as when their agent is dead.\n" +
			"It covers the wave that blocks the task now, and no later one.",
		Example: "  sexton release managedcluster/prod-1 " +
			"--finalizer cluster.open-cluster-management.io/manifest-work-cleanup",
	}
	flags, yes, request := addClientFlags(cmd), addYesFlag(cmd), apiv1.Release{}
	flags.addNamespace(cmd)
	cmd.Flags().StringVar(&request.Finalizer, "finalizer", "", "the finalizer to remove")
	cobra.CheckErr(cmd.MarkFlagRequired("finalizer"))
	cmd.ValidArgsFunction = completeTasks(flags)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := flags.connect()
		if err != nil {
			return err
		}
		t, err := findTask(cmd, flags, client, args[0])
		if err != nil {
			return err
		}
		held, err := t.HeldBy(request.Finalizer)
		if err != nil {
			return err
		}
		out := cmd.OutOrStdout()
		printList(out, "Blocking "+t.Owner.String(), held, len(held)+t.BlockerCount-len(t.Blockers), inspect.Blocker)
		say(out, "Whatever the controller behind %s still had to do for them is skipped.", request.Finalizer)
		if err := confirm(cmd, *yes, "Remove that finalizer from them?"); err != nil {
			return err
		}
		for _, blocker := range held {
			request.Shown = append(request.Shown, blocker.UID)
		}
		if _, err := apiv1.Post[apiv1.Task](cmd.Context(), client, taskPath(t.ID)+"/release", request); err != nil {
			return err
		}
		say(out, "Task %s will remove it, and write forced receipts.", t.ID)
		return nil
	}
	return cmd
}
