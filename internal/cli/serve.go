package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sexton-hq/sexton/internal/process"
	"github.com/sexton-hq/sexton/internal/process/datadir"
	"github.com/sexton-hq/sexton/internal/text"
)

// consoleHelp ends the help of the commands that serve the console.
const consoleHelp = "\n\nThe console is at http://127.0.0.1:8470/console/, or wherever --listen says. Sign in with the token that\n" +
	"\"sexton token\" prints, or with one from --tokens-file. The configuration's key auth lets people sign in as themselves."

func serveCommands(parts process.Parts) []*cobra.Command {
	only := func(run process.Parts) func([]string) (process.Parts, error) {
		return func([]string) (process.Parts, error) { return run, nil }
	}
	var names []string
	for _, worker := range parts.Workers {
		names = append(names, worker.Name)
	}
	workers := func(args []string) (process.Parts, error) {
		for _, name := range args {
			if !slices.Contains(names, name) {
				return process.Parts{}, fmt.Errorf("there is no worker %q; %s", name, text.Suggest(name, names))
			}
		}
		return parts.Only(args...), nil
	}
	return []*cobra.Command{
		serveCommand(parts, only(parts), &cobra.Command{
			Use: "run", Short: "Run everything in one process", Args: cobra.NoArgs,
			Long: "Run the watcher, every worker, the API and the console in one process.\n" +
				"Unless the configuration names a bus, a built-in one keeps events and tasks in the data folder." + consoleHelp,
			Example: "  sexton run --preset ocm\n  sexton run --config sexton.yaml --dry-run",
		}),
		serveCommand(parts, only(parts.Only("watcher")), &cobra.Command{
			Use: "watcher", Short: "Run only the watcher, on an outside bus", Args: cobra.NoArgs,
			Example: "  sexton watcher --config sexton.yaml",
		}),
		serveCommand(parts, workers, &cobra.Command{
			Use: "worker NAME...", Short: "Run only these workers, on an outside bus",
			Args: cobra.MinimumNArgs(1), ValidArgs: names,
			Long:    "Run only these workers, on an outside bus. The workers are " + strings.Join(names, ", ") + ".",
			Example: "  sexton worker gc finalizer --config sexton.yaml",
		}),
		serveCommand(parts, only(parts.Only("api")), &cobra.Command{
			Use: "api", Short: "Run only the API and the console, on an outside bus", Args: cobra.NoArgs,
			Long:    "Run only the API and the console, on an outside bus." + consoleHelp,
			Example: "  sexton api --config sexton.yaml --tokens-file tokens.yaml",
		}),
	}
}

func serveCommand(
	parts process.Parts, choose func(args []string) (process.Parts, error), cmd *cobra.Command,
) *cobra.Command {
	options := process.Options{Build: parts}
	configuration, flags := addConfigFlags(cmd, parts), cmd.Flags()
	flags.StringVar(&options.DataDir, "data-dir", datadir.Default(),
		"`folder` for the embedded bus and the admin token (or SEXTON_DATA_DIR)")
	flags.StringVar(&options.Listen, "listen", "127.0.0.1:8470", "`address` to serve HTTP on")
	flags.StringVar(&options.TLSCert, "tls-cert", "",
		"serve HTTPS with the certificate chain in this PEM `file`, reloaded on change")
	flags.StringVar(&options.TLSKey, "tls-key", "", "PEM `file` with the certificate's key")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	if cmd.Name() == "run" || cmd.Name() == "api" {
		flags.StringVar(&options.TokensFile, "tokens-file", "", "YAML `file` of named API tokens, reloaded on change")
		flags.IntVar(&options.RateLimit, "rate-limit", 500, "`requests` a second that the API takes from one token or person")
	}
	flags.StringSliceVar(&options.Hubs, "hub", nil, "serve only these hubs")
	level := flags.String("log-level", "info", "debug, info, warn or error")
	format := flags.String("log-format", "text", "text or json")
	complete(cmd, "log-level", "debug", "info", "warn", "error")
	complete(cmd, "log-format", "text", "json")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if err := setUpLogging(cmd, *level, *format); err != nil {
			return err
		}
		options.Run, err = choose(args)
		if err != nil {
			return err
		}
		options.Config, err = configuration.loadFile()
		if err != nil {
			return err
		}
		if options.Config.Bus.URL == "" && cmd.Name() != "run" {
			return errors.New("parts that run apart need bus.url in the configuration; " +
				"\"sexton run\" has a bus of its own")
		}
		if _, err := chooseHubs(options.Config, options.Hubs); err != nil && !options.Config.KnownHubs().Open {
			return err
		}
		options.Command = strings.Join(append([]string{cmd.Name()}, args...), " ")
		options.Source = configuration.source
		return process.Run(cmd.Context(), options)
	}
	return cmd
}

func setUpLogging(cmd *cobra.Command, levelName, format string) error {
	var level slog.Level
	if level.UnmarshalText([]byte(levelName)) != nil {
		return fmt.Errorf("--log-level: %q is not debug, info, warn or error", levelName)
	}
	options := &slog.HandlerOptions{Level: level}
	switch format {
	case "text":
		slog.SetDefault(slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), options)))
	case "json":
		slog.SetDefault(slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), options)))
	default:
		return fmt.Errorf("--log-format: %q is not text or json", format)
	}
	return nil
}
