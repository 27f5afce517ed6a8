package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/inspect"
	"github.com/sexton-hq/sexton/internal/inspect/scan"
	"github.com/sexton-hq/sexton/internal/process"
	"github.com/sexton-hq/sexton/internal/text"
)

type scanResult struct {
	Hubs []scan.Report `json:"hubs"`
}

func scanCommand(parts process.Parts) *cobra.Command {
	cmd := &cobra.Command{
		Use: "scan", Short: "Find what is stuck or orphaned on a hub today", Args: cobra.NoArgs,
		Long: "List objects that are stuck terminating, and dependents whose owner no longer exists. " +
			"It only reads, and needs only\n" +
			"a kubeconfig: without a configuration, the rules are the presets that fit the hub.\n" +
			"With --apply, a running server opens a task for each missing owner, held until \"sexton approve\".",
		Example: "  sexton scan\n  sexton scan -c sexton.yaml --apply",
	}
	flags, configuration, output := addClientFlags(cmd), addConfigFlags(cmd, parts), addFormatFlag(cmd)
	configuration.addKubeFlags()
	configuration.addNamespaceFlags(&flags.namespace)
	var options scan.Options
	cmd.Flags().DurationVar(&options.OlderThan, "older-than", 0,
		"leave out objects that have been terminating for less")
	cmd.Flags().StringVar(&options.Rule, "rule", "", "only this rule's orphans")
	cmd.Flags().StringVar(&options.Name, "name", "",
		"only the orphans of this owner; with --apply, also if it is in doubt")
	apply := cmd.Flags().Bool("apply", false, "have the server open held tasks for the orphans")
	acceptYesFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (failures error) {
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
			report := scan.Hub(cmd.Context(), planner, hubs.fits, options)
			result.Hubs = append(result.Hubs, report)
			for _, problem := range report.Errors {
				incomplete := fmt.Errorf("the scan of hub %s is incomplete: %s", report.Hub, problem)
				failures = errors.Join(failures, incomplete)
			}
		}
		err = show(cmd, output, result, func(out io.Writer, result scanResult) {
			for _, report := range result.Hubs {
				printReport(out, report, *apply)
			}
		})
		if err == nil && *apply {
			err = adoptOrphans(cmd, output.aside(cmd), flags, result, options.Name != "")
		}
		return errors.Join(failures, err)
	}
	return cmd
}

func nameOf(owner events.Ref) string {
	if owner.Name == "" {
		return owner.Kind + " with UID " + owner.UID
	}
	return owner.String()
}

func printReport(out io.Writer, report scan.Report, applying bool) {
	if report.Cluster == "" {
		return // It could not be reached, which the error says.
	}
	say(out, "Hub %s", report.Hub)
	printFits(out, report.Presets)
	fmt.Fprintln(out)
	say(out, "Stuck terminating: %s", text.Count(len(report.Stuck), "object"))
	if len(report.Stuck) > 0 {
		table := newTable(out, "  AGE", "OBJECT", "FINALIZERS")
		for _, object := range report.Stuck {
			table.row("  "+text.Age(object.Since), object.String(), strings.Join(object.Finalizers, ", "))
		}
		table.end()
	}
	fmt.Fprintln(out)
	say(out, "Orphans: the dependents of %s", text.Count(len(report.Orphans), "missing owner"))
	const shown = 10
	for _, orphan := range report.Orphans {
		say(out, "  %s [%s]: %s, the oldest %s old%s",
			nameOf(orphan.Owner), orphan.Rule, text.Count(len(orphan.Dependents), "object"),
			text.Age(orphan.Oldest), mark(orphan.Doubt != "", "in doubt: "+orphan.Doubt))
		for _, dependent := range orphan.Dependents[:min(len(orphan.Dependents), shown)] {
			say(out, "    %s", inspect.Blocker(dependent))
		}
		if more := len(orphan.Dependents) - shown; more > 0 {
			say(out, "    and %d more", more)
		}
	}
	fmt.Fprintln(out)
	for _, note := range report.Notes {
		say(out, "Note: %s.", note)
	}
	if len(report.Stuck) > 0 {
		say(out, "\"sexton why RESOURCE/NAME\" explains a stuck object.")
	}
	if len(report.Orphans) > 0 && !applying {
		say(out, "With a server running, \"sexton scan --apply\" opens held tasks for the orphans.")
	}
}

func printFits(out io.Writer, fits []scan.Fit) {
	var fitting []string
	for _, fit := range fits {
		if fit.Fits {
			fitting = append(fitting, fit.Preset+mark(fit.Needs != "", "needs settings"))
		}
	}
	if len(fits) > 0 {
		list := cmp.Or(strings.Join(fitting, ", "), "none; a rule of your own can watch any type")
		say(out, "Presets that fit: %s", list)
	}
}

// adoptOrphans goes on past an orphan that the server turns down.
func adoptOrphans(
	cmd *cobra.Command, out io.Writer, flags *clientFlags, result scanResult, named bool,
) (failures error) {
	client, err := flags.connect()
	if err != nil {
		return err
	}
	opened := 0
	for _, report := range result.Hubs {
		for _, orphan := range report.Orphans {
			if orphan.Doubt != "" && !named {
				name := cmp.Or(orphan.Owner.Name, orphan.Owner.UID)
				say(out, "%s is in doubt, so it takes --name %s.", nameOf(orphan.Owner), name)
				continue
			}
			request := apiv1.Orphan{
				Cluster: report.Cluster, Rule: orphan.Rule, Owner: orphan.Owner, ScannedAt: report.Time,
			}
			t, err := apiv1.Post[apiv1.Task](cmd.Context(), client, "/v1/scan", request)
			switch problem, refused := errors.AsType[*apiv1.Problem](err); {
			case err == nil:
				opened++
				say(out, "%s: opened task %s.", nameOf(orphan.Owner), t.ID)
			case refused && problem.Status == http.StatusConflict:
				say(out, "%s is left as it is: %s.", nameOf(orphan.Owner), apiv1.Objection(err))
			case refused && problem.Status != http.StatusUnauthorized && problem.Status != http.StatusForbidden:
				failures = errors.Join(failures, fmt.Errorf("%s: %w", nameOf(orphan.Owner), err))
			default:
				return errors.Join(failures, err)
			}
		}
	}
	hint := mark(opened > 0, `"sexton approve" shows their plans and lets them run`)
	say(out, "Opened %s%s.", text.Count(opened, "held task"), hint)
	return failures
}
