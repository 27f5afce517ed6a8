package cli

import (
	"cmp"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/inspect"
	"github.com/sexton-hq/sexton/internal/text"
)

func tasksCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "tasks [ID | RESOURCE/NAME]", Aliases: []string{"task"}, Short: "List tasks, or show one",
		Args:    cobra.MaximumNArgs(2),
		Example: "  sexton tasks --state stuck,held,dead\n  sexton tasks managedcluster/prod-1\n  sexton tasks k3vq",
	}
	flags, output := addClientFlags(cmd), addFormatFlag(cmd)
	flags.addNamespace(cmd)
	rule := cmd.Flags().String("rule", "", "only this rule's tasks")
	state := cmd.Flags().String("state", "", "only these states, with commas between them; stuck counts as one")
	batch := cmd.Flags().String("batch", "", "only this batch of maintenance requests, and the work that they started")
	complete(cmd, "state", "pending", "waiting", "stuck", "retrying", "held", "done", "skipped", "dead")
	cmd.ValidArgsFunction = completeTasks(flags)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := flags.connect()
		if err != nil {
			return err
		}
		if len(args) == 1 && !strings.Contains(args[0], "/") {
			t, err := apiv1.Get[*apiv1.Task](cmd.Context(), client, taskPath(args[0]), nil)
			if err != nil {
				return err
			}
			return show(cmd, output, t, printTask)
		}
		query := flags.query(args, "rule", *rule, "state", *state, "batch", *batch)
		list, err := apiv1.Get[apiv1.TaskList](cmd.Context(), client, "/v1/tasks", query)
		if err != nil {
			return err
		}
		if len(list.Items) == 0 && output.name == "" {
			say(cmd.ErrOrStderr(), "No tasks found.")
			return nil
		}
		return show(cmd, output, list, func(out io.Writer, list apiv1.TaskList) { printTasks(out, list.Items) })
	}
	return cmd
}

func taskPath(id string) string { return "/v1/tasks/" + url.PathEscape(id) }

// findTask returns the task that an argument names: an ID, or the RESOURCE/NAME
// of an owner that has one task, or one that has not ended.
func findTask(cmd *cobra.Command, flags *clientFlags, client *apiv1.Client, arg string) (*apiv1.Task, error) {
	if !strings.Contains(arg, "/") {
		t, err := apiv1.Get[*apiv1.Task](cmd.Context(), client, taskPath(arg), nil)
		if err == nil && flags.hub != "" && flags.hub != t.Hub {
			return nil, fmt.Errorf("task %s is on hub %s, not %s", t.ID, t.Hub, flags.hub)
		}
		return t, err
	}
	list, err := apiv1.Get[apiv1.TaskList](cmd.Context(), client, "/v1/tasks", flags.query([]string{arg}))
	if err != nil {
		return nil, err
	}
	// A request that has been written only mirrors the work, which is what people steer.
	if slices.ContainsFunc(list.Items, func(t *apiv1.Task) bool { return t.Request == nil }) {
		list.Items = slices.DeleteFunc(list.Items, func(t *apiv1.Task) bool {
			return t.Request != nil && (t.State == apiv1.Waiting || t.State.Ended())
		})
	}
	var open []*apiv1.Task
	var ids []string
	for _, t := range list.Items {
		ids = append(ids, t.ID+" ("+t.Rule+", "+string(t.State)+")")
		if !t.State.Ended() || len(list.Items) == 1 {
			open = append(open, t)
		}
	}
	switch {
	case len(ids) == 0:
		return nil, fmt.Errorf("%s has no task", arg)
	case len(open) != 1 || strings.HasSuffix(arg, "/"):
		return nil, fmt.Errorf("%s is ambiguous; name one of the tasks %s", arg, text.List(ids, 5))
	}
	return findTask(cmd, flags, client, open[0].ID) // A list has no plans.
}

func completeTasks(flags *clientFlags) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) (ids []cobra.Completion, _ cobra.ShellCompDirective) {
		if client, err := flags.connect(); err == nil {
			list, _ := apiv1.Get[apiv1.TaskList](cmd.Context(), client, "/v1/tasks", flags.query(nil, "limit", "200"))
			for _, t := range list.Items {
				ids = append(ids, cobra.CompletionWithDesc(t.ID, text.Printable(stateOf(t)+" "+t.Owner.String())))
			}
		}
		return ids, cobra.ShellCompDirectiveNoFileComp
	}
}

func stateOf(t *apiv1.Task) string {
	return string(t.State) + mark(t.Stuck, "stuck") + mark(t.DryRun, "dry run")
}

// printTaskLine names a task that a command is about to ask about.
func printTaskLine(out io.Writer, t *apiv1.Task, message string) {
	say(out, "%s  %s  %s  %s: %s", t.ID, t.Hub, t.Rule, t.Owner, message)
}

func printTasks(out io.Writer, tasks []*apiv1.Task) {
	table := newTable(out, "ID", "HUB", "RULE", "OWNER", "STATE", "AGE", "REASON", "MESSAGE")
	defer table.end()
	for _, t := range tasks {
		message := text.Clip(t.Message, 100)
		table.row(t.ID, t.Hub, t.Rule, t.Owner.String(), stateOf(t), text.Age(t.CreatedAt), t.Reason, message)
	}
}

func printTask(out io.Writer, t *apiv1.Task) {
	table := newTable(out)
	field := func(name, value string) {
		if value != "" {
			table.row(name+":", value)
		}
	}
	field("ID", t.ID)
	field("Hub", t.Hub)
	field("Rule", t.Rule)
	field("Owner", t.Owner.String()+" ("+t.Owner.UID+")")
	for _, kept := range t.Owner.Fields {
		field("Field "+kept.Name, cmp.Or(kept.Error, strconv.Quote(kept.Value)))
	}
	if t.Gone != nil {
		field("Gone since", t.Gone.Fence.Format(time.RFC3339)+mark(t.Gone.Inferred, "inferred"))
	}
	if t.Origin != nil {
		field("Request", t.Origin.ID+" by "+t.Origin.Actor)
		field("Batch", t.Origin.Batch)
	}
	if t.Request != nil {
		field("Asks for", strconv.Quote(t.Request.State)+mark(t.Request.Reason != "", t.Request.Reason))
	}
	field("State", stateOf(t))
	field("Reason", t.Reason)
	field("Message", t.Message)
	if t.State == apiv1.Waiting && t.Until.After(time.Now()) && t.WaitingSince.IsZero() {
		field("Waits until", t.Until.Format(time.RFC3339)+", in "+text.Until(t.Until))
	}
	field("Warning", t.Warning)
	field("Age", text.Age(t.CreatedAt))
	field("Attempts", strconv.Itoa(t.Attempts))
	field("Changes", strconv.Itoa(t.Changes))
	if t.Undo != nil {
		field("Undo", "It "+t.Undo.Message)
	}
	field("Stopped to undo by", t.UndoneBy)
	if t.LastError != t.Message {
		field("Last error", t.LastError)
	}
	if t.State == apiv1.Retrying {
		field("Next attempt", "in "+text.Until(t.NextAttempt))
	}
	table.end()
	printList(out, "Blocked by", t.Blockers, t.BlockerCount, inspect.Blocker)
	printList(out, "Left alone", t.Kept, t.KeptCount, inspect.Blocker)
	printList(out, "Plan", t.Plan, t.PlanCount, describeReceipt)
	if t.Left != nil {
		printRemains(out, "Left behind by the skip", t.Left)
	}
	printList(out, "Steered", t.Commands, 0, describeCommand)
}

func describeCommand(c apiv1.Command) string {
	what := strings.TrimSpace(string(c.Verb) + " " + c.Finalizer)
	return c.At.Format(time.RFC3339) + "  " + what + " " + byWhom(c.By, c.Reason)
}

func byWhom(name, reason string) string {
	if reason == "" {
		return "by " + name
	}
	return "by " + name + ": " + reason
}

func printList[T any](out io.Writer, title string, items []T, total int, describe func(T) string) {
	if len(items) > 0 {
		say(out, "%s:", title)
	}
	for _, item := range items {
		say(out, "  %s", describe(item))
	}
	if total > len(items) {
		say(out, "  and %d more", total-len(items))
	}
}

func describeReceipt(r events.Receipt) string {
	line := r.Action + " " + r.Target.String()
	if r.Detail != "" {
		line += ": " + r.Detail
	}
	forced := "forced"
	if r.By != "" {
		forced += " " + byWhom(r.By, r.Reason)
	}
	return line + mark(r.Forced, forced) + mark(r.Unconfirmed, "unconfirmed")
}
