package cli

import (
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/process"
)

func whyCommand(parts process.Parts) *cobra.Command {
	cmd := &cobra.Command{
		Use: "why RESOURCE/NAME | TASK", Short: "Explain why an object is still there", Args: cobra.RangeArgs(1, 2),
		Long: "Show an object's finalizers, its tasks, what blocks them, and the command that would clear it.\n" +
			"When no server answers, or none of its rules watches the type, the hub is read through the kubeconfig.",
		Example: "  sexton why managedcluster/prod-1\n  sexton why cluster edge-7 -n fleet\n  sexton why k3vq",
	}
	flags, configuration, output := addClientFlags(cmd), addConfigFlags(cmd, parts), addFormatFlag(cmd)
	configuration.addKubeFlags()
	configuration.addNamespaceFlags(&flags.namespace)
	cmd.ValidArgsFunction = completeTasks(flags)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		query, byTask := flags.query(args), len(args) == 1 && !strings.Contains(args[0], "/")
		if byTask {
			query = flags.query(nil, "task", args[0])
		}
		var why apiv1.Why
		client, err := flags.connect()
		if err == nil {
			why, err = apiv1.Get[apiv1.Why](cmd.Context(), client, "/v1/why", query)
		}
		problem, refused := errors.AsType[*apiv1.Problem](err)
		cannotSay := refused &&
			(problem.Status == http.StatusBadRequest || problem.Status >= http.StatusInternalServerError)
		if !byTask && (cannotSay || errors.Is(err, apiv1.ErrUnreachable)) {
			unanswered := err
			why, err = whyDirectly(cmd, configuration, flags, args)
			if err != nil {
				return errors.Join(unanswered, err)
			}
			say(cmd.ErrOrStderr(), "Read through the kubeconfig, so no tasks are shown: %v", unanswered)
		}
		if err != nil {
			return err
		}
		return show(cmd, output, why, func(out io.Writer, why apiv1.Why) { printNode(out, why.Tree, "", "") })
	}
	return cmd
}

func whyDirectly(cmd *cobra.Command, configuration *configFlags, flags *clientFlags, args []string) (apiv1.Why, error) {
	hubs, err := configuration.direct(cmd.Context(), flags.hub)
	if err != nil {
		return apiv1.Why{}, err
	}
	found, err := hubs.find(cmd.Context(), args, flags.namespace)
	if err != nil {
		return apiv1.Why{}, err
	}
	return found.Why(cmd.Context()), nil
}

// printNode starts the node's own line with first, and those below it with rest.
func printNode(out io.Writer, node apiv1.Node, first, rest string) {
	if node.Command == "" {
		say(out, "%s%s", first, node.Text)
	} else {
		say(out, "%s%s:", first, node.Text)
		say(out, "%s  $ %s", rest, node.Command)
	}
	for i, child := range node.Children {
		if i < len(node.Children)-1 {
			printNode(out, child, rest+"├─ ", rest+"│  ")
		} else {
			printNode(out, child, rest+"└─ ", rest+"   ")
		}
	}
}
