package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"filippo.io/age"
	"github.com/spf13/cobra"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/process/datadir"
	"github.com/sexton-hq/sexton/internal/safety/snapshot"
	"github.com/sexton-hq/sexton/internal/text"
	"github.com/sexton-hq/sexton/internal/undo"
)

// undoRun is one call of "sexton undo".
type undoRun struct {
	cmd    *cobra.Command
	server *clientFlags
	kube   *kubeFlags
	output *format
	yes    *bool

	identity, rule, since, reason string
	contexts                      map[string]string
	dryRun                        bool

	client *apiv1.Client
	keys   []age.Identity
	hubs   undo.Hubs
}

func undoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "undo [TASK | RESOURCE/NAME]", Short: "Put back what a cleanup deleted", Args: cobra.MaximumNArgs(2),
		Long: "Put back what one task, the tasks of an owner, or a rule's recent tasks deleted.\n" +
			"It shows what it will create, asks, and stops those tasks. The copies are decrypted here, and created\n" +
			"with your own kubeconfig. It overwrites nothing, so it can always be run again.\n" +
			`Give what -o yaml prints to "kubectl create", as "kubectl apply" would overwrite what exists.`,
		Example: "  sexton undo managedcluster/prod-1 --reason \"wrong cluster\"\n" +
			"  sexton undo --rule previews --since 2h --dry-run\n  sexton undo k3vq -o yaml | kubectl create -f -",
	}
	connection := &configFlags{cmd: cmd}
	u := &undoRun{
		cmd: cmd, server: addClientFlags(cmd), kube: &connection.kube, output: addFormatFlag(cmd, "yaml"),
		yes: addYesFlag(cmd), hubs: undo.Hubs{},
	}
	u.server.addNamespace(cmd)
	connection.addKubeFlags()
	flags := cmd.Flags()
	flags.StringVar(&u.identity, "identity", "",
		"`file` with the age private key; by default, "+snapshot.KeyFile+" in the data folder")
	flags.StringVar(&u.rule, "rule", "", "this rule's tasks")
	flags.StringVar(&u.since, "since", "", "with --rule: tasks since this `time`, or a duration like 2h")
	flags.StringVar(&u.reason, "reason", "", "why, for the log")
	flags.StringToStringVar(&u.contexts, "hub-context", nil,
		"the kubeconfig's context for each hub, as `HUB=CONTEXT`, where there are several")
	flags.BoolVar(&u.dryRun, "dry-run", false, "have the API server check each object, and change nothing")
	cmd.MarkFlagsMutuallyExclusive("dry-run", "output")
	cmd.ValidArgsFunction = completeTasks(u.server)
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return u.run(cmd.Context(), args) }
	return cmd
}

func (u *undoRun) run(ctx context.Context, args []string) error {
	query, err := u.query(args)
	if err != nil {
		return err
	}
	u.client, err = u.server.connect()
	if err != nil {
		return err
	}
	tasks, err := u.fetch(ctx, query)
	if err != nil {
		return err
	}
	if len(tasks) == 0 {
		return errors.New(`no task that Sexton remembers has anything to undo; see "sexton tasks"`)
	}
	tasks, err = u.follow(ctx, tasks)
	if err != nil {
		return err
	}
	if u.output.name != "" {
		return printManifests(u.cmd, undo.NewPlan(tasks, time.Now()))
	}
	plan, err := u.survey(ctx, tasks)
	if err != nil {
		return err
	}
	printUndoPlan(u.cmd.OutOrStdout(), plan)
	if !u.dryRun {
		plan, err = u.stop(ctx, plan)
	}
	if err != nil {
		return err
	}
	plan.Restore(ctx, u.hubs, u.dryRun)
	return reportUndo(u.cmd.OutOrStdout(), plan, u.dryRun)
}

func (u *undoRun) query(args []string) (url.Values, error) {
	switch {
	case len(args) == 0 && (u.rule == "" || u.since == ""):
		return nil, errors.New("name a task or an owner, or pass --rule with --since")
	case len(args) > 0 && u.since != "":
		return nil, errors.New("--since goes with --rule alone; leave it out to undo a task or an owner")
	case len(args) == 1 && !strings.Contains(args[0], "/"):
		return u.server.query(nil, "task", args[0], "rule", u.rule), nil
	}
	return u.server.query(args, "rule", u.rule, "since", u.since), nil
}

// fetch returns the selected tasks with their copies opened. A key that opens none of them
// is an error.
func (u *undoRun) fetch(ctx context.Context, query url.Values) ([]*undo.Task, error) {
	tasks, err := undo.Fetch(ctx, u.client, query)
	if err != nil || !slices.ContainsFunc(tasks, (*undo.Task).HasSnapshots) {
		return tasks, err
	}
	first := u.keys == nil
	file := cmp.Or(u.identity, filepath.Join(datadir.Locate(u.server.dataDir), snapshot.KeyFile))
	if first {
		u.keys, err = snapshot.ReadKeys(file) // Only once, as it may be a pipe.
	}
	if errors.Is(err, fs.ErrNotExist) && u.identity == "" {
		return nil, fmt.Errorf("there is no key in %s; pass --identity with the private key of one of "+
			`snapshots.recipients, or with what "sexton snapshots key" prints on the server`, file)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the key: %w", err)
	}
	var opened, wrongKey bool
	for _, task := range tasks {
		task.Open(u.keys)
		opened = opened || len(task.Waves) > 0
		wrongKey = wrongKey || errors.Is(errors.Join(task.Unopened...), snapshot.ErrWrongKey)
	}
	if first && wrongKey && !opened {
		return nil, fmt.Errorf("the key in %s is the wrong one for these copies; "+
			"pass --identity with the key that was in use when they were made", file)
	}
	return tasks, nil
}

// fetchTask returns one task as it is now.
func (u *undoRun) fetchTask(ctx context.Context, id string) (*undo.Task, error) {
	tasks, err := u.fetch(ctx, url.Values{"task": {id}})
	if err != nil {
		return nil, err
	}
	if len(tasks) != 1 {
		return nil, fmt.Errorf("the server sent %s for the ID %s", text.Count(len(tasks), "task"), id)
	}
	return tasks[0], nil
}

// follow adds the tasks of the owners that these have deleted.
func (u *undoRun) follow(ctx context.Context, tasks []*undo.Task) ([]*undo.Task, error) {
	var all []*apiv1.Task
	for _, name := range undo.HubsOf(tasks) {
		list, err := apiv1.Get[apiv1.TaskList](ctx, u.client, "/v1/tasks", url.Values{"hub": {name}})
		if err != nil {
			return nil, fmt.Errorf("looking for the tasks of what was deleted on hub %s: %w", name, err)
		}
		all = append(all, list.Items...)
	}
	followed, err := undo.Follow(tasks, all, func(id string) (*undo.Task, error) { return u.fetchTask(ctx, id) })
	if err != nil || len(undo.HubsOf(followed)) == len(undo.HubsOf(tasks)) {
		return followed, err
	}
	return u.follow(ctx, followed)
}

// survey plans the undo, and compares the plan with the hubs.
func (u *undoRun) survey(ctx context.Context, tasks []*undo.Task) (*undo.Plan, error) {
	plan := undo.NewPlan(tasks, time.Now())
	clusters := plan.Clusters()
	for _, name := range slices.Sorted(maps.Keys(clusters)) {
		if err := u.openHub(ctx, name, clusters[name]); err != nil {
			return nil, err
		}
	}
	return plan, plan.Survey(ctx, u.hubs)
}

// openHub makes sure that the user's kubeconfig leads to the cluster that the copies came from.
func (u *undoRun) openHub(ctx context.Context, name, cluster string) error {
	overrides := u.kube.overrides
	overrides.CurrentContext = cmp.Or(u.contexts[name], overrides.CurrentContext)
	client, err := hub.Open(hub.Settings{
		Name: name, Kubeconfig: yamlfile.Path(u.kube.kubeconfig), Overrides: &overrides, MaxInFlight: undo.InFlight,
	})
	if err != nil {
		return err
	}
	reached, err := client.Identity(ctx)
	if err != nil {
		return err
	}
	if reached != cluster {
		return fmt.Errorf("your kubeconfig leads to another cluster than hub %s (its kube-system UID is %s, not %s); "+
			"pass --context, or for several hubs --hub-context %[1]s=CONTEXT", name, reached, cluster)
	}
	u.hubs[name] = client
	return nil
}
