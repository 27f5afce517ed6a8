package cli

import (
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/text"
)

func replayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "replay --since TIME", Short: "Take past deletions through today's rules", Args: cobra.NoArgs,
		Long: "Show what each past event would do against today's state and today's rules. " +
			"With --apply, do it, within the budget.\n" +
			"It never touches a re-created owner's objects, overrides a skip, " +
			"or repeats a maintenance request or a notification.",
		Example: "  sexton replay --since 7d --rule tenants\n  sexton replay --since 7d --rule tenants --apply",
	}
	flags, output, yes := addClientFlags(cmd), addFormatFlag(cmd, "jsonl", "json"), addYesFlag(cmd)
	since := cmd.Flags().String("since", "", "start at this time, or this long ago (2h, 7d)")
	until := cmd.Flags().String("until", "", "end at this time, or this long ago")
	rule := cmd.Flags().String("rule", "", "only this rule")
	name := cmd.Flags().String("name", "", "only owners of this name")
	apply := cmd.Flags().Bool("apply", false, "open the tasks, and follow them")
	reason := cmd.Flags().String("reason", "", "with --apply: why, for the record")
	cobra.CheckErr(cmd.MarkFlagRequired("since"))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *reason != "" && !*apply {
			return errReasonNeedsApply
		}
		client, err := flags.connect()
		if err != nil {
			return err
		}
		query := flags.query(nil, "since", *since, "until", *until, "rule", *rule, "name", *name)
		r := replaying{cmd: cmd, client: client, output: output, query: query}
		if !*apply || !*yes {
			preview, err := r.pass(false, true)
			if err != nil {
				return err
			}
			r.tell("%s would be opened, with %s.",
				text.Count(len(preview.tasks), "task"), text.Count(preview.changes, "change"))
			if !*apply || len(preview.tasks) == 0 {
				return preview.failure()
			}
			if err := confirm(cmd, false, "Open them?"); err != nil {
				return err
			}
			if preview.expect != "" {
				query.Set("expect", preview.expect)
			}
		}
		if *reason != "" {
			query.Set("reason", *reason)
		}
		applied, err := r.pass(true, *yes)
		r.tell("Opened %s.", text.Count(len(applied.tasks), "task"))
		if err == nil {
			err = r.follow(applied.tasks)
		}
		if err != nil {
			return err
		}
		return applied.failure()
	}
	return cmd
}

type replaying struct {
	cmd    *cobra.Command
	client *apiv1.Client
	output *format
	query  url.Values
}

func (r replaying) tell(format string, args ...any) { say(r.output.aside(r.cmd), format, args...) }

type replayTotals struct {
	tasks             []string
	changes, failures int
	// expect stands for the rules that the steps were made with.
	expect string
}

func (t replayTotals) failure() error {
	if t.failures == 0 {
		return nil
	}
	return fmt.Errorf("%s failed; a replay is safe to repeat", text.Count(t.failures, "step"))
}

// pass reads the log once, and prints either every step or those that failed.
func (r replaying) pass(apply, printAll bool) (totals replayTotals, err error) {
	each := apiv1.GetEach[apiv1.ReplayStep]
	if apply {
		each = apiv1.PostEach[apiv1.ReplayStep]
	}
	err = each(r.cmd.Context(), r.client, "/v1/replay", r.query, func(step apiv1.ReplayStep) error {
		totals.expect = step.Expect
		switch step.Verdict {
		case apiv1.ReplayOpens:
			totals.tasks = append(totals.tasks, step.Task)
			totals.changes += step.PlanCount
		case apiv1.ReplayFailed:
			totals.failures++
		}
		if !printAll && step.Verdict != apiv1.ReplayFailed {
			return nil
		}
		return show(r.cmd, r.output, step, printStep)
	})
	return totals, err
}

func printStep(out io.Writer, step apiv1.ReplayStep) {
	verdict := string(step.Verdict)
	if step.Task != "" {
		verdict += " task " + step.Task
	}
	if step.Rule != "" {
		verdict = "[" + step.Rule + "] " + verdict
	}
	at := step.Time.Local().Format(time.DateTime)
	say(out, "%s  %s  %-19s  %s  %s: %s", at, step.Hub, step.Type.Short(), step.Owner, verdict, step.Message)
	printList(out, "Plan", step.Plan, step.PlanCount, describeReceipt)
}

// follow shows progress until every task has had an attempt, or none has for a while.
func (r replaying) follow(pending []string) error {
	const patience = 30 * time.Second
	ctx, total, states := r.cmd.Context(), len(pending), map[apiv1.State]int{}
	for progressed := time.Now(); len(pending) > 0; {
		// Tasks run roughly in order, so only the first few are worth asking about.
		before := len(pending)
		for i := 0; i < min(len(pending), 8); {
			t, err := apiv1.Get[apiv1.Task](ctx, r.client, taskPath(pending[i]), nil)
			if err != nil {
				return fmt.Errorf("the tasks go on, but are no longer followed: %w", err)
			}
			if t.State == apiv1.Pending {
				i++
				continue
			}
			states[t.State]++
			pending = slices.Delete(pending, i, i+1)
			if before-len(pending) == 100 {
				break
			}
		}
		switch {
		case len(pending) < before:
			progressed = time.Now()
			r.tell("%d of %d tried: %s", total-len(pending), total, countStates(states))
		case time.Since(progressed) > patience:
			r.tell("No worker has taken up the other %s yet; see \"sexton status\".", text.Count(len(pending), "task"))
			return nil
		default:
			time.Sleep(200 * time.Millisecond)
		}
	}
	if states[apiv1.Held] > 0 {
		r.tell("\"sexton tasks --state held\" says why, and \"sexton approve\" lets held tasks run.")
	}
	return nil
}

func countStates(counts map[apiv1.State]int) string {
	var parts []string
	for _, state := range apiv1.States {
		if counts[state] > 0 {
			parts = append(parts, fmt.Sprint(counts[state], " ", state))
		}
	}
	return strings.Join(parts, ", ")
}
