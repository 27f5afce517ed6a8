package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/process"
	"github.com/sexton-hq/sexton/internal/text"
)

// configFlags are the flags of every command that reads the configuration.
type configFlags struct {
	source       config.Source
	resourceList string
	catalog      config.Catalog
	cmd          *cobra.Command
	kube         kubeFlags
	// manifests are the paths of CleanupRules, for a command that takes them.
	manifests      []string
	takesManifests bool
	// uninstalling says that the command must know every hub, and goes by what was last in force.
	uninstalling bool
}

func addConfigFlags(cmd *cobra.Command, parts process.Parts) *configFlags {
	f := &configFlags{catalog: parts.Catalog(), cmd: cmd}
	flags := cmd.Flags()
	flags.StringVarP(&f.source.File, "config", "c", os.Getenv("SEXTON_CONFIG"),
		"configuration `file` (or SEXTON_CONFIG)")
	presets := f.catalog.PresetNames()
	flags.StringSliceVar(&f.source.Presets, "preset", nil, "add a preset's rule: "+strings.Join(presets, ", "))
	flags.BoolVar(&f.source.DryRun, "dry-run", false, "make every rule a dry run: record plans and change nothing")
	flags.StringVar(&f.resourceList, "gc-resource-list", "",
		"the ocm preset's types in order, as OCM takes them: `group/version/plural,...`")
	complete(cmd, "preset", presets...)
	return f
}

func (f *configFlags) loadFile() (*config.Config, error) {
	if f.cmd.Flags().Changed("gc-resource-list") {
		override, err := resourceListOverride(f.resourceList)
		if err != nil {
			return nil, fmt.Errorf("--gc-resource-list: %w", err)
		}
		f.source.Overrides = map[string]string{"ocm": override}
	}
	return config.Load(f.source, f.catalog)
}

// resourceListOverride turns OCM's flag into the ocm preset's targets.
func resourceListOverride(list string) (string, error) {
	if strings.TrimSpace(list) == "" {
		return "", errors.New("the list is empty; name at least one type, or leave the flag out")
	}
	type target struct {
		Resource  string `json:"resource"`
		Namespace string `json:"namespace"`
		Optional  bool   `json:"optional,omitempty"`
	}
	var targets []target
	for i, entry := range strings.Split(list, ",") {
		entry = strings.TrimSpace(entry)
		if _, err := hub.ParseResource(entry); err != nil || strings.Count(entry, "/") != 2 {
			return "", fmt.Errorf("entry %d, %q, is not group/version/plural (a core type has no group: /v1/secrets)",
				i+1, entry)
		}
		// As in the preset, these go before the clusters do when OCM is uninstalled.
		own := strings.HasSuffix(entry, "/managedclusteraddons") || strings.HasSuffix(entry, "/manifestworks")
		own = own && strings.Contains(entry, ".open-cluster-management.io/")
		targets = append(targets, target{Resource: entry, Namespace: "${owner.name}", Optional: own})
	}
	encoded, err := json.Marshal(targets)
	return "gc: {targets: " + string(encoded) + "}", err
}

// chooseHubs returns the named hubs, or all of them.
func chooseHubs(c *config.Config, named []string) ([]string, error) {
	for _, name := range named {
		if !slices.Contains(c.HubNames(), name) {
			return nil, fmt.Errorf("there is no hub %q; %s", name, text.Suggest(name, c.HubNames()))
		}
	}
	return slices.DeleteFunc(c.HubNames(), func(name string) bool {
		return len(named) > 0 && !slices.Contains(named, name)
	}), nil
}

// chooseHub returns the named hub, or the only one.
func chooseHub(c *config.Config, named string) (string, error) {
	hubs, err := chooseHubs(c, strings.Fields(named))
	if err != nil {
		return "", err
	}
	if len(hubs) > 1 {
		return "", fmt.Errorf("there are %d hubs; pass --hub with one of %s", len(hubs), text.List(hubs, 10))
	}
	return hubs[0], nil
}

func configCommand(parts process.Parts) *cobra.Command {
	sub := func(use, short string, run func(*cobra.Command, *config.Config) error) *cobra.Command {
		cmd := &cobra.Command{Use: use + " [FILE] [MANIFESTS...]", Short: short}
		flags := addConfigFlags(cmd, parts).addRulesFlag()
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			flags.takeArguments(args)
			c, err := flags.load()
			if err != nil {
				return err
			}
			return run(cmd, c)
		}
		return cmd
	}
	cmd := &cobra.Command{
		Use: "config", Short: "Check or print the configuration", Args: cobra.NoArgs,
		Example: "  sexton config check sexton.yaml\n  sexton config show --preset ocm",
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		sub("check", "Check the configuration and CleanupRule manifests, contacting nothing", func(cmd *cobra.Command, c *config.Config) error {
			rules := c.Rules.Written()
			for _, r := range rules {
				for _, warning := range r.Warnings {
					say(cmd.ErrOrStderr(), "warning: %s", warning)
				}
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "ok: %s (%s) on %s (%s)\n", text.Count(len(rules), "rule"),
				text.List(rules.Names(), 10), text.Count(len(c.Hubs), "hub"), text.List(c.HubNames(), 10))
			return err
		}),
		sub("show", "Print the configuration with presets and defaults expanded",
			func(cmd *cobra.Command, c *config.Config) error { return c.Show(cmd.OutOrStdout()) }),
		schemaCommand(parts),
	)
	return cmd
}
