package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sexton-hq/sexton/internal/process/datadir"
)

func tokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "token", Short: "Print the admin token in the data folder", Args: cobra.NoArgs,
		Example: "  kubectl -n sexton exec deploy/sexton -- sexton token",
	}
	dataDir := cmd.Flags().String("data-dir", "", "the server's data `folder`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		_, token, err := datadir.Find(*dataDir)
		if err != nil {
			return fmt.Errorf("no server has run here: %w", err)
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), token)
		return err
	}
	return cmd
}
