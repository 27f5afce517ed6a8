package cli

import (
	"cmp"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/discover"
	"github.com/sexton-hq/sexton/internal/text"
)

// listCommand returns a command that prints what a route answers.
func listCommand[T any](name, short string, forPeople func(io.Writer, T)) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs}
	flags, output := addClientFlags(cmd), addFormatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		client, err := flags.connect()
		if err != nil {
			return err
		}
		list, err := apiv1.Get[T](cmd.Context(), client, "/v1/"+name, flags.query(nil))
		if err != nil {
			return err
		}
		return show(cmd, output, list, forPeople)
	}
	return cmd
}

func cell(items []string) string { return cmp.Or(text.List(items, 4), "-") }

func printRules(out io.Writer, list apiv1.RuleList) {
	table := newTable(out, "RULE", "SOURCE", "HEALTH", "WORKER", "UNFINISHED", "HUBS", "WATCHES")
	for _, r := range list.Items {
		unfinished := 0
		for state, count := range r.Tasks {
			if !state.Ended() {
				unfinished += count
			}
		}
		table.row(r.Name+mark(r.DryRun, "dry run"), r.Source, r.Health, cmp.Or(r.Worker, "-"), strconv.Itoa(unfinished),
			cell(r.Hubs), cmp.Or(text.List(r.Watches, 1), "-"))
	}
	table.end()
	for _, r := range list.Items {
		for _, problem := range r.Problems {
			for line := range strings.Lines(problem) {
				say(out, "Rule %s: %s", r.Name, strings.TrimSpace(line))
			}
		}
	}
}

func printHubs(out io.Writer, list apiv1.HubList) {
	table := newTable(out, "HUB", "SOURCE", "HEALTH", "RULES", "LABELS")
	for _, h := range list.Items {
		var labels []string
		for _, key := range slices.Sorted(maps.Keys(h.Labels)) {
			if key != discover.HubLabel {
				labels = append(labels, key+"="+h.Labels[key])
			}
		}
		table.row(h.Name, h.Source, h.Health, cell(h.Rules), cell(labels))
	}
	table.end()
	for _, h := range list.Items {
		for _, problem := range h.Problems {
			say(out, "Hub %s: %s", h.Name, problem)
		}
	}
	for _, unused := range list.Unused {
		say(out, "The Secret %s is no hub: %s", unused.Secret, unused.Problem)
	}
}
