package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/inspect"
	"github.com/sexton-hq/sexton/internal/process"
	"github.com/sexton-hq/sexton/internal/text"
)

func planCommand(parts process.Parts) *cobra.Command {
	cmd := &cobra.Command{
		Use: "plan RESOURCE/NAME", Short: "Show what deleting an object would do", Args: cobra.RangeArgs(1, 2),
		Long: "Show what each rule would do if the object were deleted now. " +
			"It changes nothing, and needs no server.\n" +
			"Without a configuration, the rules are the presets that fit the hub.",
		Example: "  sexton plan managedcluster/prod-1\n" +
			"  sexton plan -c sexton.yaml hypervisor/node-7 --maintenance termination",
	}
	configuration, output := addConfigFlags(cmd, parts).addRulesFlag(), addFormatFlag(cmd)
	hubName := cmd.Flags().String("hub", "", "only this hub")
	var namespace string
	configuration.addKubeFlags()
	configuration.addNamespaceFlags(&namespace)
	state := cmd.Flags().String("maintenance", "", "plan for the object entering this `state` instead")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("maintenance") && *state == "" {
			return errors.New("--maintenance: the state is empty; name one, or leave the flag out")
		}
		hubs, err := configuration.direct(cmd.Context(), *hubName)
		if err != nil {
			return err
		}
		found, err := hubs.find(cmd.Context(), args, namespace)
		if err != nil {
			return err
		}
		if found.Live == nil {
			return fmt.Errorf("%s does not exist; \"sexton scan\" finds what a deleted owner left behind", found.Ref)
		}
		for _, fit := range hubs.fits {
			if fit.Needs != "" && slices.Contains(fit.Served, found.Live.Type.Resource) {
				say(cmd.ErrOrStderr(), "The preset %s is left out, as it needs a configuration.", fit.Preset)
			}
		}
		plan := found.Pretend(cmd.Context(), found.Live, *state)
		err = show(cmd, output, plan, printPlan)
		for _, rule := range plan.Rules {
			if rule.Error != "" {
				err = errors.Join(err, fmt.Errorf("the plan of rule %s is incomplete: %s", rule.Rule, rule.Error))
			}
		}
		return err
	}
	return cmd
}

func printPlan(out io.Writer, plan inspect.Plan) {
	if plan.Maintenance == "" {
		say(out, "If %s on hub %s were deleted now:", plan.Owner, plan.Hub)
	} else {
		say(out, "If %s on hub %s entered the state %s now:", plan.Owner, plan.Hub, plan.Maintenance)
	}
	if len(plan.Rules) == 0 {
		say(out, "No rule has tasks for %s, so Sexton would do nothing.", plan.Owner.Resource)
	}
	for _, rule := range plan.Rules {
		fmt.Fprintln(out)
		after := mark(len(rule.After) > 0, "after "+strings.Join(rule.After, ", "))
		when := mark(rule.Delay != "", "after a delay of "+rule.Delay) +
			mark(!rule.ExpiresAt.IsZero(), "if it is left until it expires at "+rule.ExpiresAt.Format(time.RFC3339))
		say(out, "Rule %s%s%s%s: %s", rule.Rule, mark(rule.DryRun, "dry run"), after, when,
			text.Count(len(rule.Changes()), "change"))
		printWaves(out, rule)
	}
}

func printWaves(out io.Writer, plan inspect.RulePlan) {
	for i, wave := range plan.Waves {
		number := fmt.Sprint(i+1, ".")
		for _, change := range wave {
			say(out, "  %-3s %s", number, describeReceipt(change))
			number = ""
		}
	}
	printList(out, "Terminating already", plan.Terminating, 0, inspect.Blocker)
	printList(out, "Left alone", plan.Kept, 0, inspect.Blocker)
	switch {
	case plan.Error != "":
		say(out, "Incomplete: %s", plan.Error)
	case plan.State != apiv1.Done || len(plan.Waves) == 0:
		say(out, "Then %s: %s", plan.State, plan.Message)
		printList(out, "Blocked by", plan.Blockers, 0, inspect.Blocker)
	}
}
