// Package cli is the sexton command line.
package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/sexton-hq/sexton/internal/process"
	"github.com/sexton-hq/sexton/internal/text"
)

// version is set by the linker in a release build.
var version string

// Main runs the command line, and returns the exit status.
func Main(parts process.Parts) int {
	// Whatever client-go would log comes back as an error too.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	err := newRoot(parts).ExecuteContext(ctx)
	if errors.Is(err, errFound) {
		return 2
	}
	if err != nil {
		for line := range strings.Lines(err.Error()) {
			fmt.Fprintln(os.Stderr, program()+":", text.Printable(asCalled(strings.TrimSpace(line))))
		}
		return 1
	}
	return 0
}

func newRoot(parts process.Parts) *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "sexton",
		Short: "Sexton finishes what a deletion starts",
		Long: "Sexton finishes what a deletion starts. When a Kubernetes object goes away, it removes\n" +
			"what depended on it, in order, proves that it is gone, and only then lets the object go.\n\n" +
			"\"sexton run\" also serves a console, at http://127.0.0.1:8470/console/. Sign in there with\n" +
			"the token that \"sexton token\" prints.",
		Example:      "  sexton run --preset ocm --dry-run\n  sexton tasks",
		Annotations:  map[string]string{cobra.CommandDisplayNameAnnotation: program()},
		Version:      versionLine(),
		SilenceUsage: true, SilenceErrors: true,
	}
	root.SetVersionTemplate("{{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see \"%s --help\"", err, cmd.CommandPath())
	})
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Serve", serveCommands(parts)...)
	group("Set up",
		configCommand(parts),
		rbacCommand(parts),
		crdsCommand(parts),
		snapshotsCommand(),
		tokenCommand(),
		refuseEmpty(uninstallCommand(parts), "hub", "rule"),
	)
	group("Look",
		scanCommand(parts),
		planCommand(parts),
		whyCommand(parts),
		statusCommand(),
		listCommand("rules", "List the rules, with their sources and health", printRules),
		listCommand("hubs", "List the hubs, with their sources and health", printHubs),
		tasksCommand(),
		eventsCommand(),
	)
	group("Steer",
		retryCommand(),
		runNowCommand(),
		skipCommand(),
		releaseCommand(parts),
		refuseEmpty(approveCommand(), "hub", "rule", "batch"),
		refuseEmpty(undoCommand(), "hub", "rule"),
		pauseCommand(),
		refuseEmpty(resumeCommand(), "hub", "rule", "id"),
		refuseEmpty(replayCommand(), "hub", "rule", "name"),
	)
	root.AddCommand(&cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) { fmt.Fprintln(cmd.OutOrStdout(), versionLine()) },
	})
	renameInHelp(root)
	return root
}

// refuseEmpty is for flags that narrow a change. A script whose variable is unset must not change everything.
func refuseEmpty(cmd *cobra.Command, flags ...string) *cobra.Command {
	cmd.PreRunE = func(*cobra.Command, []string) error {
		for _, name := range flags {
			if flag := cmd.Flag(name); flag.Changed && strings.TrimSpace(flag.Value.String()) == "" {
				return fmt.Errorf("--%s is empty; give it a value, or leave the flag out to mean all", name)
			}
		}
		return nil
	}
	return cmd
}

func versionLine() string {
	name := version
	if info, ok := debug.ReadBuildInfo(); ok && name == "" {
		name = info.Main.Version
	}
	return fmt.Sprintf("sexton %s %s %s/%s", name, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

// complete offers fixed values for a flag.
func complete(cmd *cobra.Command, flag string, values ...string) {
	completions := cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)
	// It fails only for a flag that does not exist.
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, completions))
}
