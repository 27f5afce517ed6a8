package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/text"
)

func retryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "retry TASK...", Short: "Try tasks again now",
		Long: "Try tasks again now, whatever their state. A TASK is an ID, the start of one, or RESOURCE/NAME.",
	}
	yes := addYesFlag(cmd)
	return steerCommand(cmd, "will be tried again", func(tasks []*apiv1.Task) error {
		for _, t := range tasks {
			if t.SkippedBy != "" {
				question := fmt.Sprintf("Task %s was skipped by %s. Undo that and do its work?", t.ID, t.SkippedBy)
				return confirm(cmd, *yes, question)
			}
		}
		return nil
	})
}

func runNowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "run-now TASK...", Short: "End the delay of tasks",
		Long: "Let tasks that wait for their rule's delay run at once. Every other check still applies.\n" +
			"To cancel such a task instead, skip it. A TASK is an ID, the start of one, or RESOURCE/NAME.",
		Example: "  sexton run-now node/worker-7",
	}
	yes := addYesFlag(cmd)
	return steerCommand(cmd, "runs now", func(tasks []*apiv1.Task) error {
		for _, t := range tasks {
			if err := t.Delayed(); err != nil {
				return err
			}
		}
		for _, t := range tasks {
			say(cmd.OutOrStdout(), "Task %s (%s) would wait until %s.", t.ID, t.Owner, t.Until.Format(time.RFC3339))
			printList(cmd.OutOrStdout(), "Plan", t.Plan, t.PlanCount, describeReceipt)
		}
		return confirm(cmd, *yes, "Run "+text.Count(len(tasks), "task")+" now?")
	})
}

func skipCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "skip TASK...", Short: "Give up on tasks, and let their owners go",
		Long: "End tasks with their work undone, and release their finalizers.\n" +
			"A TASK is an ID, the start of one, or RESOURCE/NAME.",
	}
	yes := addYesFlag(cmd)
	return steerCommand(cmd, "will be skipped", func(tasks []*apiv1.Task) error {
		printTasks(cmd.OutOrStdout(), tasks)
		say(cmd.OutOrStdout(),
			"Skipping releases the rule's finalizer with the work undone: what is left stays behind.")
		for _, t := range tasks {
			if len(t.Followers) > 0 {
				say(cmd.OutOrStdout(), "After task %s comes the work of %s, which is then held, "+
					"if it applies, until you approve or skip it.",
					t.ID, strings.Join(t.Followers, ", "))
			}
		}
		return confirm(cmd, *yes, "Skip "+text.Count(len(tasks), "task")+"?")
	})
}

// steerCommand finds every task and asks, before it changes any.
func steerCommand(cmd *cobra.Command, result string, ask func([]*apiv1.Task) error) *cobra.Command {
	flags := addClientFlags(cmd)
	flags.addNamespace(cmd)
	cmd.Args, cmd.ValidArgsFunction = cobra.MinimumNArgs(1), completeTasks(flags)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := flags.connect()
		if err != nil {
			return err
		}
		tasks := make([]*apiv1.Task, len(args))
		for i, arg := range args {
			tasks[i], err = findTask(cmd, flags, client, arg)
			if err != nil {
				return err
			}
		}
		if err := ask(tasks); err != nil {
			return err
		}
		for _, t := range tasks {
			path := taskPath(t.ID) + "/" + cmd.Name()
			if _, err := apiv1.Post[apiv1.Task](cmd.Context(), client, path, apiv1.None{}); err != nil {
				return err
			}
			say(cmd.OutOrStdout(), "Task %s (%s) %s.", t.ID, t.Owner, result)
		}
		return nil
	}
	return cmd
}
