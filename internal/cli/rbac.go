package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sexton-hq/sexton/internal/process"
	"github.com/sexton-hq/sexton/internal/text"
)

func rbacCommand(parts process.Parts) *cobra.Command {
	cmd := &cobra.Command{
		Use: "rbac", Short: "Print the least-privilege roles for the configuration", Args: cobra.NoArgs,
		Long:    "Print a ClusterRole for each part that needs one. \"sexton run\" needs them all.",
		Example: "  sexton rbac --preset ocm | kubectl apply -f -",
	}
	flags := addConfigFlags(cmd, parts)
	named := cmd.Flags().String("hub", "", "the hub that the roles are for, if there are several")
	var options process.RoleOptions
	cmd.Flags().BoolVar(&options.ReadOnly, "read-only", false, "leave out every write, for a dry run")
	cmd.Flags().BoolVar(&options.ListAll, "list-all", false,
		"let a rule that deletes Namespaces or CRDs list every type, Secrets too, to find protected objects in them")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := flags.load()
		if err != nil {
			return err
		}
		hub, err := chooseHub(c, *named)
		if err != nil {
			return err
		}
		for _, role := range parts.Roles(c.Rules, hub, options) {
			encoded, err := text.YAML(role)
			if err != nil {
				return fmt.Errorf("encoding a role: %w", err)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "---\n%s", encoded)
		}
		return nil
	}
	return cmd
}
