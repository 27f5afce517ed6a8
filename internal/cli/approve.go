package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/text"
)

func approveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "approve [TASK...]", Short: "Show the plans of held tasks, and let them run",
		Long: "Show the plans of held tasks, ask, and let those tasks run. " +
			"Tasks that are held later are not covered.\n" +
			"A plan is as of the task's latest attempt, and the approval also covers dependents that arrive later.\n" +
			"A task that is held by its fence must be named by itself: " +
			"its plan deletes objects that are newer than its owner.",
		Example: "  sexton approve --rule ocm\n  sexton approve k3vq managedcluster/prod-1",
	}
	flags, yes := addClientFlags(cmd), addYesFlag(cmd)
	flags.addNamespace(cmd)
	rule := cmd.Flags().String("rule", "", "this rule's held tasks")
	batch := cmd.Flags().String("batch", "", "the held tasks of this batch of maintenance requests")
	all := cmd.Flags().Bool("all", false, "all held tasks")
	reason := addReasonFlag(cmd)
	cmd.ValidArgsFunction = completeTasks(flags)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		filtered := *all || *rule != "" || *batch != ""
		if len(args) > 0 && filtered || len(args) == 0 && !filtered && flags.hub == "" {
			return errors.New("name tasks, or else pass --rule, --hub, --batch or --all")
		}
		client, err := flags.connect()
		if err != nil {
			return err
		}
		if len(args) == 0 {
			query := flags.query(nil, "state", "held,pending", "rule", *rule, "batch", *batch)
			list, err := apiv1.Get[apiv1.TaskList](cmd.Context(), client, "/v1/tasks", query)
			if err != nil {
				return err
			}
			ids := approvable(cmd, list.Items)
			isPending := func(t *apiv1.Task) bool { return t.State == apiv1.Pending }
			if len(ids) == 0 && slices.ContainsFunc(list.Items, isPending) {
				say(cmd.OutOrStdout(), "No task is ready for approval yet.")
				return nil
			}
			return approve(cmd, flags, client, ids, *reason, *yes, false)
		}
		return approve(cmd, flags, client, args, *reason, *yes, true)
	}
	return cmd
}

func approvableWholesale(t *apiv1.Task) bool {
	action, err := t.Action(apiv1.VerbApprove, "", apiv1.Situation{})
	return err == nil && action.Wholesale
}

// approvable returns the IDs of the tasks that a wholesale approval may cover.
func approvable(cmd *cobra.Command, listed []*apiv1.Task) (ids []string) {
	left, pending := map[string]int{}, 0
	for _, t := range slices.Backward(listed) {
		switch {
		case t.State == apiv1.Pending:
			pending++
		case !approvableWholesale(t):
			left[t.Reason]++
		default:
			ids = append(ids, t.ID)
		}
	}
	if pending > 0 {
		say(cmd.ErrOrStderr(), "Leaving out %s with no plan yet; ask again in a moment.", text.Count(pending, "task"))
	}
	for reason, count := range left {
		say(cmd.ErrOrStderr(), "Leaving out %s held as %s; see \"sexton tasks --state held\".",
			text.Count(count, "task"), reason)
	}
	return ids
}

func approve(
	cmd *cobra.Command, flags *clientFlags, client *apiv1.Client, names []string, reason string, yes, named bool,
) (failures error) {
	out, changes := cmd.OutOrStdout(), 0
	var tasks []*apiv1.Task
	var effects []string
	shown := map[string]apiv1.Steering{}
	for _, name := range names {
		t, err := findTask(cmd, flags, client, name)
		if err != nil {
			return err
		}
		action, err := actionOf(t, apiv1.VerbApprove, "")
		switch {
		case err != nil && named:
			return err
		case t.Refusal != "":
			say(cmd.ErrOrStderr(), "Leaving out task %s: %s.", t.ID, t.Refusal)
			continue
		case action.Idle && !named:
			say(cmd.ErrOrStderr(), "Leaving out task %s. %s", t.ID, action.Effect)
			continue
		case !action.Wholesale && !named:
			continue // It has moved on since the list.
		}
		shown[t.ID] = steering(action, reason, !yes)
		printTaskLine(out, t, t.Message)
		printList(out, "Plan as of "+t.UpdatedAt.Local().Format(zonedTime), t.Plan, t.PlanCount, describeReceipt)
		if t.LastError != "" {
			say(out, "Last error: %s", t.LastError)
		}
		if t.Undo != nil {
			say(out, "This %s.", t.Undo.Message)
		}
		printSurprises(out, action)
		if !action.Idle && !slices.Contains(effects, action.Effect) {
			effects = append(effects, action.Effect)
		}
		tasks = append(tasks, t)
		changes += t.PlanCount
	}
	if len(tasks) == 0 {
		say(out, "There is nothing to approve.")
		return nil
	}
	for _, effect := range effects {
		say(out, "%s", effect)
	}
	question := "Approve " + text.Count(len(tasks), "task") + ", with " + text.Count(changes, "change") + "?"
	if err := confirm(cmd, yes, question); err != nil {
		return err
	}
	approved := 0
	for _, t := range tasks {
		approval := apiv1.Approval{Reason: t.Reason, Message: t.Message, RuleDigest: t.RuleDigest}
		approval.Comment, approval.Expect = shown[t.ID].Reason, shown[t.ID].Expect
		_, err := apiv1.Post[apiv1.Task](cmd.Context(), client, taskPath(t.ID)+"/approve", approval)
		failures = errors.Join(failures, err)
		if err == nil {
			approved++
		}
	}
	say(out, "Approved %s.", text.Count(approved, "task"))
	return failures
}
