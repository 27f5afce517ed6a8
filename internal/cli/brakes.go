package cli

import (
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/text"
)

func pauseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "pause", Short: "Stop all changes, or those of a hub or a rule",
		Long: "Stop the next change of every worker. " +
			"Events are still logged, and the pause lasts until \"sexton resume\".",
		Example: "  sexton pause --hub eu --reason \"etcd restore\"",
	}
	acceptYesFlag(cmd)
	return brakeCommand(cmd, func(*apiv1.Client, apiv1.Scope) error { return nil })
}

func resumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "resume", Short: "Lift pauses and close breakers",
		Long: "Lift pauses and close breakers: all, or those of a hub or a rule.\n" +
			"Tasks that a breaker has caught stay held until \"sexton approve\".",
		Example: "  sexton resume --hub eu",
	}
	yes := addYesFlag(cmd)
	rebind := cmd.Flags().Bool("rebind", false,
		"first accept that --hub is now another cluster, and drop its old inventory and tasks")
	return brakeCommand(cmd, func(client *apiv1.Client, scope apiv1.Scope) error {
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
func brakeCommand(cmd *cobra.Command, before func(*apiv1.Client, apiv1.Scope) error) *cobra.Command {
	flags, output, scope := addClientFlags(cmd), addFormatFlag(cmd), apiv1.Scope{}
	cmd.Flags().StringVar(&scope.Rule, "rule", "", "only this rule")
	cmd.Flags().StringVar(&scope.Reason, "reason", "", "why, for the log")
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		client, err := flags.connect()
		if err != nil {
			return err
		}
		scope.Hub = flags.hub
		if err := before(client, scope); err != nil {
			return err
		}
		status, err := apiv1.Post[apiv1.Status](cmd.Context(), client, "/v1/"+cmd.Name(), scope)
		if err != nil {
			return err
		}
		return show(cmd, output, status, func(out io.Writer, status apiv1.Status) {
			for _, hub := range status.Hubs {
				printBrakes(out, hub)
				if len(hub.Brakes.Pauses)+len(hub.Brakes.Breakers) == 0 {
					say(out, "Hub %s: no brake is on.", hub.Name)
				}
			}
			query := flags.query(nil, "state", "held", "rule", scope.Rule)
			caught, err := apiv1.Get[apiv1.TaskList](cmd.Context(), client, "/v1/tasks", query)
			caught.Items = slices.DeleteFunc(caught.Items, func(t *apiv1.Task) bool {
				return t.Reason != policy.BreakerOpen
			})
			if err == nil && len(caught.Items) > 0 {
				say(out, "Held until \"sexton approve\": %s.", text.Count(len(caught.Items), "task"))
			}
		})
	}
	return cmd
}

func printBrakes(out io.Writer, hub apiv1.HubStatus) {
	for _, rule := range slices.Sorted(maps.Keys(hub.Brakes.Pauses)) {
		stop, what := hub.Brakes.Pauses[rule], "rule "+rule
		if rule == apiv1.EveryRule {
			what = "every rule"
		}
		say(out, "Hub %s: %s is paused, by %s %s ago%s.",
			hub.Name, what, stop.By, text.Age(stop.Since), mark(stop.Reason != "", stop.Reason))
	}
	for _, rule := range slices.Sorted(maps.Keys(hub.Brakes.Breakers)) {
		stop := hub.Brakes.Breakers[rule]
		say(out, "Hub %s: the breaker of rule %s opened %s ago (%s).",
			hub.Name, rule, text.Age(stop.Since), stop.Reason)
	}
}
