package cli

import (
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/text"
)

func pauseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "pause", Short: "Stop all changes, or those of a hub or a rule",
		Long: "Stop the next change of every worker. " +
			"Events are still logged, and the pause lasts until \"sexton resume\".\n" +
			"Each pause is a record with an ID of its own, which \"sexton status\" lists.",
		Example: "  sexton pause --hub eu --reason \"etcd restore\"",
	}
	acceptYesFlag(cmd)
	return brakeCommand(cmd, &apiv1.Scope{}, func(*apiv1.Client) error { return nil })
}

func resumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "resume", Short: "Lift pauses and close breakers",
		Long: "Lift pauses and close breakers: all, those of a hub or a rule, or the one that --id names.\n" +
			"Tasks that a breaker has caught stay held until \"sexton approve\".",
		Example: "  sexton resume --hub eu\n  sexton resume --dry-run\n  sexton resume --id 3f9a1c07be --reason \"restore is done\"",
	}
	yes := addYesFlag(cmd)
	rebind := cmd.Flags().Bool("rebind", false,
		"first accept that --hub is now another cluster, and drop its old inventory and tasks")
	scope := &apiv1.Scope{}
	cmd.Flags().StringVar(&scope.ID, "id", "", asCalled(`only the pause or breaker with this ID, which "sexton status" shows`))
	cmd.Flags().BoolVar(&scope.DryRun, "dry-run", false, "only list what would be lifted")
	cmd.MarkFlagsMutuallyExclusive("rebind", "id")
	cmd.MarkFlagsMutuallyExclusive("rebind", "dry-run")
	return brakeCommand(cmd, scope, func(client *apiv1.Client) error {
		if !*rebind {
			return nil
		}
		if scope.Hub == "" || scope.Rule != "" {
			return errors.New("--rebind is for one whole hub: pass --hub, and no --rule")
		}
		say(cmd.ErrOrStderr(), "Hub %s will stand for the cluster that its kubeconfig now points at. "+
			"The old one's inventory and tasks are dropped, with any work undone.", scope.Hub)
		if err := confirm(cmd, *yes, "Rebind hub "+scope.Hub+"?"); err != nil {
			return err
		}
		dropped, err := apiv1.Post[apiv1.Rebound](cmd.Context(), client, "/v1/rebind", scope)
		if err == nil {
			say(cmd.ErrOrStderr(), "Dropped %s and %s.",
				text.Count(dropped.Owners, "owner"), text.Count(dropped.Tasks, "task"))
		}
		return err
	})
}

// brakeCommand completes pause or resume. before is called ahead of the request.
func brakeCommand(cmd *cobra.Command, scope *apiv1.Scope, before func(*apiv1.Client) error) *cobra.Command {
	flags, output := addClientFlags(cmd), addFormatFlag(cmd)
	cmd.Flags().StringVar(&scope.Rule, "rule", "", "only this rule")
	cmd.Flags().StringVar(&scope.Reason, "reason", "", "why, for the log")
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		client, err := flags.connect()
		if err != nil {
			return err
		}
		scope.Hub = flags.hub
		if err := before(client); err != nil {
			return err
		}
		status, err := apiv1.Post[apiv1.Status](cmd.Context(), client, "/v1/"+cmd.Name(), scope)
		if err != nil {
			return err
		}
		return show(cmd, output, status, func(out io.Writer, status apiv1.Status) {
			if status.Resumed != nil { // An older server does not say.
				printResumed(out, *status.Resumed, scope.DryRun)
			}
			if scope.DryRun {
				return
			}
			for _, hub := range status.Hubs {
				printBrakes(out, hub)
				if len(hub.Brakes.Pauses)+len(hub.Brakes.Breakers) == 0 {
					say(out, "Hub %s: no brake is on.", hub.Name)
				}
			}
			query := flags.query(nil, "state", "held", "rule", scope.Rule)
			caught, err := apiv1.Get[apiv1.TaskList](cmd.Context(), client, "/v1/tasks", query)
			caught.Items = slices.DeleteFunc(caught.Items, func(t *apiv1.Task) bool {
				covered := slices.ContainsFunc(status.Hubs, func(hub apiv1.HubStatus) bool { return hub.Name == t.Hub })
				return t.Reason != policy.BreakerOpen || !covered
			})
			if err == nil && len(caught.Items) > 0 {
				say(out, "Held until \"sexton approve\": %s.", text.Count(len(caught.Items), "task"))
			}
		})
	}
	return cmd
}

func printResumed(out io.Writer, resumed apiv1.Resumed, dryRun bool) {
	lifted, stays, nothing := "Lifted", "Still in the way:", "Nothing was lifted."
	if dryRun {
		lifted, stays, nothing = "Would lift", "Would leave", "Nothing would be lifted."
	}
	if len(resumed.Lifted) == 0 {
		say(out, "%s", nothing)
	}
	printEach(out, lifted, resumed.Lifted)
	printEach(out, stays, resumed.Remaining)
	for _, rest := range resumed.Elsewhere {
		var places []string
		if len(rest.Hubs) > 0 {
			places = append(places, text.List(rest.Hubs, 10))
		}
		if rest.NewHubs {
			places = append(places, "any new hub")
		}
		say(out, "The pause %s stays on %s.", rest.ID, strings.Join(places, ", and on "))
	}
}

// printEach gives a pause one line, however many hubs it covers.
func printEach(out io.Writer, start string, brakes []apiv1.Brake) {
	var order []apiv1.Brake
	hubs := map[[2]string][]string{}
	for _, b := range brakes {
		key := [2]string{b.ID, b.Rule}
		if hubs[key] == nil {
			order = append(order, b)
		}
		hubs[key] = append(hubs[key], b.Hub)
	}
	for _, b := range order {
		say(out, "%s %s on %s. ID: %s", start, b, text.List(hubs[[2]string{b.ID, b.Rule}], 10), b.ID)
	}
}

func printBrakes(out io.Writer, hub apiv1.HubStatus) {
	for _, b := range brakesOf(hub.Brakes) {
		what, end := "rule "+b.Rule, ""
		if b.Rule == apiv1.EveryRule {
			what = "every rule"
		}
		if b.TakenFrom != "" {
			end = " It may be the removed rule " + b.TakenFrom + " under a new name."
		}
		if b.ID != "" {
			end += " ID: " + b.ID + mark(b.EveryHub, "every hub")
		}
		if b.Kind == apiv1.KindBreaker {
			say(out, "Hub %s: the breaker of %s opened %s ago (%s).%s", hub.Name, what, text.Age(b.Since), b.Reason, end)
		} else {
			say(out, "Hub %s: %s is paused, by %s %s ago%s.%s",
				hub.Name, what, b.By, text.Age(b.Since), mark(b.Reason != "", b.Reason), end)
		}
	}
}

// brakesOf also reads the answer of an older server, which has one stop for each rule and no IDs.
func brakesOf(brakes apiv1.Brakes) (all []apiv1.Brake) {
	if len(brakes.Records) > 0 {
		return brakes.Records
	}
	add := func(kind string, stops map[string]apiv1.Stop) {
		for _, rule := range slices.Sorted(maps.Keys(stops)) {
			stop := stops[rule]
			all = append(all, apiv1.Brake{Kind: kind, Rule: rule, Since: stop.Since, By: stop.By, Reason: stop.Reason})
		}
	}
	add(apiv1.KindPause, brakes.Pauses)
	add(apiv1.KindBreaker, brakes.Breakers)
	return all
}
