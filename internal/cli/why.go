package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/inspect"
	"github.com/sexton-hq/sexton/internal/process"
	"github.com/sexton-hq/sexton/internal/text"
)

func whyCommand(parts process.Parts) *cobra.Command {
	cmd := &cobra.Command{
		Use: "why RESOURCE/NAME | TASK", Short: "Explain why an object is still there", Args: cobra.RangeArgs(1, 2),
		Long: "Follow any object down to what holds it, and print the least destructive fix. It only reads,\n" +
			"and needs only a kubeconfig. If a Sexton server answers, its tasks are shown too.",
		Example: "  sexton why namespace/infra\n  sexton why cluster edge-7 -n fleet\n  sexton why k3vq",
	}
	flags, configuration, output := addClientFlags(cmd), addConfigFlags(cmd, parts).addRulesFlag(), addFormatFlag(cmd)
	configuration.addKubeFlags()
	configuration.addNamespaceFlags(&flags.namespace)
	cmd.ValidArgsFunction = completeTasks(flags)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		q := question{cmd: cmd, flags: flags, configuration: configuration}
		why, err := q.answer(cmd.Context(), args)
		if err != nil {
			return err
		}
		why.Tree = addressingOf(flags, configuration, q.planner).apply(why.Tree)
		return show(cmd, output, why, func(out io.Writer, why apiv1.Why) { printWhy(out, why, q.planner == nil) })
	}
	return cmd
}

// kubeconfigPatience is how long the kubeconfig's cluster may take to improve on a server's answer.
const kubeconfigPatience = 10 * time.Second

// question is one run of the command.
type question struct {
	cmd           *cobra.Command
	flags         *clientFlags
	configuration *configFlags
	// client is nil if no server answers, and planner if the answer is a server's.
	client  *apiv1.Client
	planner *inspect.Planner
}

// answer has a server say which object is meant, if one watches its type. The hub is read through
// the kubeconfig if none does, or if the server may not read all that the answer needs.
func (q *question) answer(ctx context.Context, args []string) (apiv1.Why, error) {
	query, byTask := q.flags.query(args), len(args) == 1 && !strings.Contains(args[0], "/")
	if byTask {
		query = q.flags.query(nil, "task", args[0])
	}
	var unanswered error
	q.client, unanswered = q.flags.connect()
	// Like kubectl, the plugin means the kubeconfig's cluster.
	meansKubeconfig := q.configuration.kube.given() || isPlugin() && q.flags.hub == "" && q.flags.server == ""
	if meansKubeconfig && !byTask {
		return q.directly(ctx, args)
	}
	if unanswered == nil {
		var served apiv1.Why
		served, unanswered = apiv1.Get[apiv1.Why](ctx, q.client, "/v1/why", query)
		if unanswered == nil {
			return q.improve(ctx, served), nil
		}
	}
	problem, refused := errors.AsType[*apiv1.Problem](unanswered)
	cannotSay := refused &&
		(problem.Status == http.StatusBadRequest || problem.Status >= http.StatusInternalServerError)
	if byTask || !cannotSay && !errors.Is(unanswered, apiv1.ErrUnreachable) {
		return apiv1.Why{}, unanswered
	}
	// Having no server at all is normal, and so is one that does not watch the type.
	expected := q.client == nil || refused && problem.Status == http.StatusBadRequest
	if !refused {
		q.client = nil
	}
	why, err := q.directly(ctx, args)
	switch {
	case err != nil && (refused || !expected):
		return why, errors.Join(unanswered, err)
	case err == nil && !expected:
		say(q.cmd.ErrOrStderr(), "Read through the kubeconfig, so no tasks are shown: %v", unanswered)
	}
	return why, err
}

func (q *question) find(ctx context.Context, hubName string, args []string, namespace string) (inspect.Case, error) {
	hubs, err := q.configuration.direct(ctx, hubName)
	if err != nil {
		return inspect.Case{}, err
	}
	found, err := hubs.find(ctx, args, namespace)
	found.Guessed = !q.configuration.given()
	if err == nil && q.client != nil {
		found.Ask = q.askServer(ctx, found.Hub)
	}
	return found, err
}

func (q *question) directly(ctx context.Context, args []string) (apiv1.Why, error) {
	found, err := q.find(ctx, q.flags.hub, args, q.flags.namespace)
	if err != nil {
		return apiv1.Why{}, err
	}
	q.planner = &found.Planner
	return found.Why(ctx), nil
}

// improve answers again through the kubeconfig, if the server's answer has gaps and the
// kubeconfig leads to the very same object.
func (q *question) improve(ctx context.Context, served apiv1.Why) apiv1.Why {
	if !slices.ContainsFunc(served.Tree.Children, func(n apiv1.Node) bool { return n.Kind == apiv1.NodeUnread }) {
		return served
	}
	object, hubName := served.Object, ""
	if q.configuration.given() {
		hubName = served.Hub
	}
	finding, cancel := context.WithTimeout(ctx, kubeconfigPatience)
	defer cancel()
	found, err := q.find(finding, hubName, []string{object.Resource, object.Name}, object.Namespace)
	if err != nil || found.Live == nil || string(found.Live.UID) != object.UID {
		return served
	}
	q.planner = &found.Planner
	return found.Why(ctx)
}

// askServer returns how to get a server's work on the objects of a hub.
func (q *question) askServer(ctx context.Context, h *hub.Hub) func(context.Context, *hub.Object) (apiv1.Work, bool) {
	cluster, _ := h.Identity(ctx) // Without it, the server goes by the object's UID alone.
	return func(ctx context.Context, object *hub.Object) (apiv1.Work, bool) {
		if q.client == nil {
			return apiv1.Work{}, false
		}
		ref := object.Ref()
		work, err := apiv1.Get[apiv1.Work](ctx, q.client, "/v1/work", url.Values{
			"resource": {ref.Resource}, "namespace": {ref.Namespace}, "name": {ref.Name}, "uid": {ref.UID},
			"cluster": {cluster},
		})
		problem, refused := errors.AsType[*apiv1.Problem](err)
		if err != nil && (!refused || problem.Status != http.StatusNotFound) {
			say(q.cmd.ErrOrStderr(), "Tasks may be missing: %v", err)
			q.client = nil
		}
		return work, err == nil
	}
}

// printWhy prints the tree, and then its conclusion. elsewhere says that the answer is a server's,
// whose hub need not be the kubeconfig's.
func printWhy(out io.Writer, why apiv1.Why, elsewhere bool) {
	tree := why.Tree
	tree.Children = nil
	ending := map[apiv1.NodeKind][]apiv1.Node{}
	for _, node := range why.Tree.Children {
		if node.Kind == apiv1.NodeCause || node.Kind == apiv1.NodeAdvice || node.Kind == apiv1.NodeUnread {
			ending[node.Kind] = append(ending[node.Kind], node)
		} else {
			tree.Children = append(tree.Children, node)
		}
	}
	printNode(out, tree, "", "")
	section := func(title string, kind apiv1.NodeKind) {
		if len(ending[kind]) > 0 {
			fmt.Fprintf(out, "\n%s:\n", title)
		}
		for _, node := range ending[kind] {
			printEnding(out, node)
		}
	}
	section("Not read", apiv1.NodeUnread)
	section("Cause", apiv1.NodeCause)
	title := "What to do"
	onCluster := func(n apiv1.Node) bool { return usesKubeconfig(n.Command) }
	if elsewhere && slices.ContainsFunc(ending[apiv1.NodeAdvice], onCluster) {
		title += ", with a kubeconfig for hub " + text.Printable(why.Hub)
	}
	section(title, apiv1.NodeAdvice)
}

// printEnding prints one entry of the conclusion, and gives each clause of a command's purpose a line.
func printEnding(out io.Writer, node apiv1.Node) {
	if node.Command == "" {
		say(out, "  %s", node.Text)
		return
	}
	for clause := range strings.SplitAfterSeq(node.Text+":", "; ") {
		say(out, "  %s", strings.TrimSpace(clause))
	}
	say(out, "    $ %s", node.Command)
}

// printNode starts the node's own line with first, and those below it with rest.
func printNode(out io.Writer, node apiv1.Node, first, rest string) {
	if node.Command == "" {
		say(out, "%s%s", first, node.Text)
	} else { // A server of an older release has its advice inside the tree.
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
