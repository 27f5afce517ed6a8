package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/inspect/scan"
	"github.com/sexton-hq/sexton/internal/process"
	"github.com/sexton-hq/sexton/internal/text"
)

// errFound has the program exit with 2. The report has said the rest.
var errFound = errors.New("the scan found something")

type scanResult struct {
	Hubs []scan.Report `json:"hubs"`
}

func scanCommand(parts process.Parts) *cobra.Command {
	cmd := &cobra.Command{
		Use: "scan", Short: "Find what is stuck or orphaned on a hub today", Args: cobra.NoArgs,
		Long: "Sweep every type. Group what is stuck terminating by its cause, and list the objects whose namespace\n" +
			"or owner is gone, and the APIs and webhooks that will block the next deletion. It only reads, and\n" +
			"needs only a kubeconfig: without a configuration, the rules for orphans are the presets that fit.\n" +
			"With --apply, a running server opens a task for each missing owner, held until \"sexton approve\".",
		Example: "  sexton scan\n  sexton scan -n shop --older-than 1h --exit-code\n" +
			"  sexton scan -c sexton.yaml --apply",
	}
	flags, configuration, output := addClientFlags(cmd), addConfigFlags(cmd, parts).addRulesFlag(), addFormatFlag(cmd)
	configuration.addKubeFlags()
	configuration.addNamespaceFlags(&flags.namespace)
	var options scan.Options
	cmd.Flags().DurationVar(&options.OlderThan, "older-than", 0,
		"leave out objects that have been terminating for less")
	cmd.Flags().StringVar(&options.Rule, "rule", "", "only this rule's orphans")
	cmd.Flags().StringVar(&options.Name, "name", "",
		"only the orphans of this owner; with --apply, also if it is in doubt")
	apply := cmd.Flags().Bool("apply", false, "have the server open held tasks for the orphans")
	exitCode := cmd.Flags().Bool("exit-code", false, "exit with 2 if anything is found; an error is still 1")
	reason := cmd.Flags().String("reason", "", "with --apply: why, for the record")
	acceptYesFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (failures error) {
		if *reason != "" && !*apply {
			return errReasonNeedsApply
		}
		hubs, err := configuration.direct(cmd.Context(), flags.hub)
		if err != nil {
			return err
		}
		if c := hubs.planners[0]; options.Rule != "" && c.Rules.Get(options.Rule) == nil {
			suggestion := text.Suggest(options.Rule, c.Rules.Written().Names())
			return fmt.Errorf("there is no rule %q; %s", options.Rule, suggestion)
		}
		var result scanResult
		for _, planner := range hubs.planners {
			var wipe func()
			options.Namespace = hubs.scope(planner.Hub, flags.namespace)
			options.Progress, wipe = showProgress(cmd.ErrOrStderr(), planner.Hub.Name)
			report := scan.Hub(cmd.Context(), planner, hubs.fits, options)
			wipe()
			result.Hubs = append(result.Hubs, report)
			for _, problem := range report.Errors {
				incomplete := fmt.Errorf("the scan of hub %s is incomplete: %s", report.Hub, problem)
				failures = errors.Join(failures, incomplete)
			}
		}
		err = show(cmd, output, result, func(out io.Writer, result scanResult) {
			for i, report := range result.Hubs {
				printReport(out, report, addressingOf(flags, configuration, &hubs.planners[i]), *apply)
			}
		})
		if err == nil && *apply {
			err = adoptOrphans(cmd, output.aside(cmd), flags, result, options.Name != "", *reason)
		}
		if failures == nil && err == nil && *exitCode && slices.ContainsFunc(result.Hubs, scan.Report.Found) {
			return errFound
		}
		return errors.Join(failures, err)
	}
	return cmd
}

// adoptOrphans goes on past an orphan that the server turns down.
func adoptOrphans(
	cmd *cobra.Command, out io.Writer, flags *clientFlags, result scanResult, named bool, reason string,
) (failures error) {
	client, err := flags.connect()
	if err != nil {
		return err
	}
	var opened []string
	for _, report := range result.Hubs {
		for _, orphan := range report.Orphans {
			if orphan.Doubt != "" && !named {
				say(out, "%s is in doubt, so it takes --name %s.", orphan, text.ShellWord(orphan.Name()))
				continue
			}
			request := apiv1.Orphan{
				Cluster: report.Cluster, Rule: orphan.Rule, Owner: orphan.Owner, Fields: orphan.Fields, ScannedAt: report.Time,
				Reason: reason,
			}
			t, err := apiv1.Post[apiv1.Task](cmd.Context(), client, "/v1/scan", request)
			switch problem, refused := errors.AsType[*apiv1.Problem](err); {
			case err == nil:
				opened = append(opened, t.ID)
				young := mark(report.Time.Sub(orphan.Newest) < youngOrphan,
					"so young that its owner may be yet to come")
				say(out, "%s: opened task %s. Its newest dependent is %s old%s.",
					orphan, t.ID, text.Age(orphan.Newest), young)
			case refused && problem.Status == http.StatusConflict:
				say(out, "%s is left as it is: %s.", orphan, apiv1.Objection(err))
			case refused && problem.Status != http.StatusUnauthorized && problem.Status != http.StatusForbidden:
				failures = errors.Join(failures, fmt.Errorf("%s: %w", orphan, err))
			default:
				return errors.Join(failures, err)
			}
		}
	}
	held, err := awaitHolds(cmd.Context(), out, client, opened)
	hint := mark(held > 0, `"sexton approve --all" shows their plans, and asks`)
	say(out, "Opened %s%s.", text.Count(held, "held task"), hint)
	return errors.Join(failures, err)
}

const (
	// youngOrphan is the age below which dependents may well have been applied before their owner.
	youngOrphan = time.Hour
	// holdPatience is how long to wait for the next of the new tasks to have its first attempt.
	holdPatience = 20 * time.Second
)

// awaitHolds counts the tasks once "approve" would find them. A task is held only after its
// first attempt, and a list shows that a moment later.
func awaitHolds(ctx context.Context, out io.Writer, client *apiv1.Client, ids []string) (held int, _ error) {
	for progress := time.Now(); len(ids) > 0 && time.Since(progress) < holdPatience; {
		list, err := apiv1.Get[apiv1.TaskList](ctx, client, "/v1/tasks", url.Values{"state": {"held"}})
		if err != nil {
			return held, err
		}
		listed := sets.New[string]()
		for _, t := range list.Items {
			if approvableWholesale(t) {
				listed.Insert(t.ID)
			}
		}
		before := len(ids)
		ids = slices.DeleteFunc(ids, listed.Has)
		if len(ids) < before {
			held += before - len(ids)
			progress = time.Now()
			continue
		}
		t, err := apiv1.Get[apiv1.Task](ctx, client, taskPath(ids[0]), nil)
		if err != nil {
			return held, err
		}
		if t.State != apiv1.Pending && !approvableWholesale(&t) {
			say(out, "Task %s is %s: %s", t.ID, t.State, t.Message)
			ids, progress = ids[1:], time.Now()
			continue
		}
		time.Sleep(100 * time.Millisecond)
	}
	if len(ids) > 0 {
		say(out, "No worker has taken up %s yet; see \"sexton status\".", text.Count(len(ids), "task"))
	}
	return held, nil
}
