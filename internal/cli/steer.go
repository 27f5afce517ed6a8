package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/inspect"
	"github.com/sexton-hq/sexton/internal/text"
)

// remainsPatience is how long a skip waits for the lists of what stays behind, for all of its tasks together.
const remainsPatience = 20 * time.Second

var errReasonNeedsApply = errors.New("--reason needs --apply")

func addReasonFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("reason", "", "why, for the record")
}

// steered is a task with what a command would do to it.
type steered struct {
	*apiv1.Task
	action apiv1.Action
	// left is what a skip was shown to leave, if the list was whole.
	left *apiv1.Remains
}

func retryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "retry TASK...", Short: "Try tasks again now",
		Long: "Try tasks again now, whatever their state. A TASK is an ID, the start of one, or RESOURCE/NAME.",
	}
	return steerCommand(cmd, "will be tried again", func(_ *apiv1.Client, tasks []steered) (question string) {
		for _, t := range tasks {
			if t.action.Idle || len(t.action.Caveats) > 0 || t.State == apiv1.Held || t.State == apiv1.Dead {
				printEffect(cmd.OutOrStdout(), t.action)
			}
			if t.SkippedBy != "" && question == "" {
				question = "Task " + t.ID + " was skipped by " + t.SkippedBy + ". Undo that and do its work?"
			}
		}
		return question
	})
}

func runNowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "run-now TASK...", Short: "End the delay of tasks",
		Long: "Let tasks that wait for their rule's delay run at once. Every other check still applies.\n" +
			"To cancel such a task instead, skip it. A TASK is an ID, the start of one, or RESOURCE/NAME.",
		Example: "  sexton run-now node/worker-7",
	}
	return steerCommand(cmd, "runs now", func(_ *apiv1.Client, tasks []steered) string {
		out := cmd.OutOrStdout()
		for _, t := range tasks {
			say(out, "Task %s (%s):", t.ID, t.Owner)
			printEffect(out, t.action)
			printList(out, "Plan", t.Plan, t.PlanCount, describeReceipt)
		}
		return "Run " + text.Count(len(tasks), "task") + " now?"
	})
}

func skipCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "skip TASK...", Short: "Give up on tasks, and let their owners go",
		Long: "List what would stay behind, ask, end the tasks with their work undone, and release their finalizers.\n" +
			"A TASK is an ID, the start of one, or RESOURCE/NAME.",
		Example: "  sexton skip managedcluster/prod-1 --reason \"moved to another hub\"",
	}
	return steerCommand(cmd, "will be skipped", func(client *apiv1.Client, tasks []steered) string {
		out := cmd.OutOrStdout()
		listing, cancel := context.WithTimeout(cmd.Context(), remainsPatience)
		defer cancel()
		for i, t := range tasks {
			printTaskLine(out, t.Task, t.Message)
			printEffect(out, t.action)
			left, err := apiv1.Get[apiv1.Remains](listing, client, taskPath(t.ID)+"/remains", nil)
			if err != nil && listing.Err() != nil {
				left.Incomplete = "the lists were not finished within " + remainsPatience.String()
			} else if err != nil {
				left.Incomplete = err.Error()
			}
			printRemains(out, "Stays behind", &left)
			if left.Incomplete == "" {
				tasks[i].left = &left
			}
		}
		return "Skip " + text.Count(len(tasks), "task") + "?"
	})
}

// steerCommand finds every task, shows what would happen and asks, before it changes any. show returns
// the question, or "" if none is needed.
func steerCommand(cmd *cobra.Command, result string, show func(*apiv1.Client, []steered) string) *cobra.Command {
	flags, yes, reason := addClientFlags(cmd), addYesFlag(cmd), addReasonFlag(cmd)
	flags.addNamespace(cmd)
	cmd.Args, cmd.ValidArgsFunction = cobra.MinimumNArgs(1), completeTasks(flags)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := flags.connect()
		if err != nil {
			return err
		}
		tasks := make([]steered, len(args))
		for i, arg := range args {
			tasks[i].Task, err = findTask(cmd, flags, client, arg)
			if err == nil {
				tasks[i].action, err = actionOf(tasks[i].Task, apiv1.Verb(cmd.Name()), "")
			}
			if err != nil {
				return err
			}
		}
		question := show(client, tasks)
		asks := question != "" && !*yes
		if err := confirm(cmd, !asks, question); err != nil {
			return err
		}
		for _, t := range tasks {
			body := apiv1.Skip{Steering: steering(t.action, *reason, asks)}
			if asks && t.left != nil {
				body.Leaves = &t.left.Count
				for _, item := range t.left.Items {
					body.Shown = append(body.Shown, item.UID)
				}
			}
			if _, err := apiv1.Post[apiv1.Task](cmd.Context(), client, taskPath(t.ID)+"/"+cmd.Name(), body); err != nil {
				return err
			}
			say(cmd.OutOrStdout(), "Task %s (%s) %s%s.", t.ID, t.Owner, result, mark(t.action.Idle, "which changes nothing for now"))
		}
		return nil
	}
	return cmd
}

// actionOf returns what the server says that a command would do. If it lists no such action, the task
// itself says why it is refused, or what it does on a server that is too old to tell.
func actionOf(t *apiv1.Task, verb apiv1.Verb, finalizer string) (apiv1.Action, error) {
	if t.Refusal != "" && verb != apiv1.VerbSkip {
		return apiv1.Action{}, fmt.Errorf("you may not %s task %s: %s", verb, t.ID, t.Refusal)
	}
	for _, action := range t.Actions {
		if action.Verb == verb && (action.Holder == nil || action.Holder.Finalizer == finalizer) {
			return action, nil
		}
	}
	action, err := t.Action(verb, finalizer, apiv1.Situation{Finalizer: t.Finalizer, Followers: t.Followers})
	action.Expect = ""
	return action, err
}

// steering binds a command to what was shown, if a person has answered to that.
func steering(action apiv1.Action, reason string, asked bool) apiv1.Steering {
	if !asked {
		return apiv1.Steering{Reason: reason}
	}
	return apiv1.Steering{Reason: reason, Expect: action.Expect}
}

func printEffect(out io.Writer, action apiv1.Action) {
	say(out, "%s", strings.Join(append([]string{action.Effect}, action.Caveats...), " "))
}

// printSurprises is printEffect for a command whose usual effect needs no saying.
func printSurprises(out io.Writer, action apiv1.Action) {
	if action.Idle {
		say(out, "%s", action.Effect)
	}
	for _, caveat := range action.Caveats {
		say(out, "%s", caveat)
	}
}

func printRemains(out io.Writer, title string, left *apiv1.Remains) {
	printList(out, title, left.Items, left.Count, inspect.Blocker)
	switch {
	case left.Incomplete != "":
		say(out, "More may stay behind than is listed: %s.", left.Incomplete)
	case left.Count == 0:
		say(out, "%s: nothing.", title)
	}
}
