package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/process"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/safety/uninstall"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/text"
)

func uninstallCommand(parts process.Parts) *cobra.Command {
	cmd := &cobra.Command{
		Use: "uninstall", Short: "Take Sexton's finalizers off the hubs", Args: cobra.NoArgs,
		Long: "Show which finalizers would go, ask, stop the watcher from adding them, and take them off.\n" +
			"It uses the hubs' kubeconfigs, or else yours. A server, if one answers, adds what it knows of tasks and removed rules.",
	}
	configuration, server, yes := addConfigFlags(cmd, parts).addRulesFlag(), addClientFlags(cmd), addYesFlag(cmd)
	configuration.uninstalling = true
	rule := cmd.Flags().String("rule", "", "only this rule, which may be a removed one")
	adopted := cmd.Flags().Bool("include-adopted", false, "also remove finalizers that bear another controller's name")
	leftovers := cmd.Flags().Bool("leftovers", false, "only finalizers that no rule holds any more; no rule is stopped")
	reason := cmd.Flags().String("reason", "", "why, for the record in the ConfigMap "+uninstall.ConfigMap)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *leftovers && *reason != "" {
			return errors.New("--leftovers leaves no record, so it takes no --reason")
		}
		c, err := configuration.loadInForce(cmd.Context(), server.hub)
		if err != nil {
			return err
		}
		only := uninstallScope{hub: server.hub, rule: *rule, leftovers: *leftovers}
		requests, err := uninstallRequests(c, askServer(cmd, server), only)
		if err != nil {
			return err
		}
		out, total := cmd.OutOrStdout(), 0
		for i := range requests {
			requests[i].IncludeAdopted, requests[i].Reason = *adopted, *reason
			findings, err := requests[i].Plan(cmd.Context())
			if err != nil {
				return err
			}
			total += printFindings(out, requests[i].Hub, findings)
		}
		if configuration.source.DryRun {
			return nil
		}
		question := "Stop adding these finalizers, and remove " + text.Count(total, "finalizer") + "?"
		if only.leftovers {
			question = "Remove " + text.Count(total, "finalizer") + "?"
		}
		if err := confirm(cmd, *yes, question); err != nil {
			return err
		}
		for _, request := range requests {
			err := request.Apply(cmd.Context(), func(made []events.Receipt) {
				for _, receipt := range made {
					say(out, "%s", describeReceipt(receipt))
				}
			})
			if err != nil {
				return err
			}
			undo := fmt.Sprintf(" To undo, delete the ConfigMap %s/%s and restart the watcher.",
				request.Hub.Namespace, uninstall.ConfigMap)
			if only.leftovers {
				undo = ""
			}
			say(out, "Hub %s: done.%s", request.Hub.Name, undo)
		}
		return nil
	}
	return cmd
}

// serverView is what a server adds to an uninstall. It is empty if none answers.
type serverView struct {
	tasks     map[string]*apiv1.Task
	leftovers []apiv1.Leftover
}

func askServer(cmd *cobra.Command, flags *clientFlags) serverView {
	view := serverView{tasks: map[string]*apiv1.Task{}}
	var tasks apiv1.TaskList
	var leftovers apiv1.LeftoverList
	client, err := flags.connect()
	if err == nil {
		tasks, err = apiv1.Get[apiv1.TaskList](cmd.Context(), client, "/v1/tasks", nil)
	}
	if err == nil {
		leftovers, err = apiv1.Get[apiv1.LeftoverList](cmd.Context(), client, "/v1/leftovers", nil)
	}
	if err != nil {
		say(cmd.ErrOrStderr(), "Going by the hub alone: %v", err)
	}
	for _, t := range tasks.Items {
		view.tasks[t.ID] = t
	}
	view.leftovers = leftovers.Items
	return view
}

// leftoversOn returns a stand-in for each rule that has left a finalizer on a hub.
func (v serverView) leftoversOn(hubName string) (rules []*rule.Rule, _ error) {
	for _, leftover := range v.leftovers {
		if leftover.Hub != hubName {
			continue
		}
		resource, err := hub.ParseResource(leftover.Resource)
		if err != nil {
			return nil, fmt.Errorf("the server's list of leftovers: %w", err)
		}
		rules = append(rules, &rule.Rule{
			Name: leftover.Rule, Finalizer: leftover.Finalizer, Trigger: policy.Trigger{Delete: true},
			Watch: rule.Watch{Resources: []hub.Resource{resource}},
		})
	}
	return rules, nil
}

// uninstallScope narrows an uninstall. Its zero value covers everything.
type uninstallScope struct {
	hub, rule string
	leftovers bool
}

func uninstallRequests(c *config.Config, view serverView, only uninstallScope) (requests []uninstall.Request, _ error) {
	hubs, err := chooseHubs(c, strings.Fields(only.hub))
	if err != nil {
		return nil, err
	}
	clients, known := hub.NewSet(c.Hubs), []string{}
	outOfScope := func(r *rule.Rule) bool {
		if r.Finalizer != "" {
			known = append(known, r.Name)
		}
		return r.Finalizer == "" || only.rule != "" && r.Name != only.rule
	}
	for _, name := range hubs {
		leftovers, err := view.leftoversOn(name)
		if err != nil {
			return nil, err
		}
		request := uninstall.Request{Leftovers: slices.DeleteFunc(leftovers, outOfScope), OnlyLeftovers: only.leftovers}
		if !only.leftovers {
			request.Rules = slices.DeleteFunc(c.Rules.On(name), outOfScope)
		}
		if len(request.Rules)+len(request.Leftovers) == 0 {
			continue
		}
		request.Hub, err = clients.Get(name)
		if err != nil {
			return nil, err
		}
		request.Task = func(ruleName, uid string) *apiv1.Task {
			return view.tasks[task.ID(name, events.Rule{Name: ruleName}, uid)]
		}
		requests = append(requests, request)
	}
	switch {
	case len(requests) == 0 && only.leftovers:
		return nil, errors.New(`no running server reports such a leftover finalizer; "sexton status" lists them`)
	case len(requests) == 0 && only.rule != "":
		return nil, fmt.Errorf("no rule %q has a finalizer; %s", only.rule, text.Suggest(only.rule, known))
	}
	return requests, nil
}

// printFindings returns how many finalizers would be removed.
func printFindings(out io.Writer, h *hub.Hub, findings []uninstall.Finding) (total int) {
	for _, finding := range findings {
		say(out, "Hub %s, rule %s: %s on %s", h.Name, finding.Rule.Name, finding.Rule.Finalizer, finding.Resource)
		line := func(what string, objects []*hub.Object) {
			names := make([]string, len(objects))
			for i, object := range objects {
				names[i] = object.Ref().String()
			}
			if len(names) > 0 {
				say(out, "  %s: %s", what, text.List(names, 5))
			}
		}
		line("remove from", finding.Remove)
		line("keep, as their tasks are unfinished", finding.Unfinished)
		if len(finding.Unfinished) > 0 {
			say(out, `  If no Sexton will finish those, take the finalizer out of each with "kubectl edit".`)
		}
		line("keep for the controller it is named after, without which deletions hang (--include-adopted removes it)",
			finding.Adopted)
		total += len(finding.Remove)
	}
	return total
}
