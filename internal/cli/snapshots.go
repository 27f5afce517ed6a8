package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/sexton-hq/sexton/internal/process/datadir"
	"github.com/sexton-hq/sexton/internal/safety/snapshot"
)

func snapshotsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "snapshots", Short: "Print the key that opens the copies of deleted objects", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	key := &cobra.Command{
		Use: "key", Short: "Print the private key in the data folder", Args: cobra.NoArgs,
		Long: "Print the private key in the data folder, for \"sexton undo --identity\" on another machine.\n" +
			"A server has one if it uses the embedded bus, and snapshots.recipients is not set.",
		Example: "  kubectl -n sexton exec deploy/sexton -- sexton snapshots key > snapshots.key",
	}
	dataDir := key.Flags().String("data-dir", "", "the server's data `folder`")
	remove := key.Flags().Bool("delete", false, "delete the key instead, once you keep it elsewhere")
	yes := addYesFlag(key)
	key.RunE = func(cmd *cobra.Command, _ []string) error {
		path := filepath.Join(datadir.Locate(*dataDir), snapshot.KeyFile)
		content, err := datadir.ReadLine(path)
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("there is no %s; a server makes one only with the embedded bus, "+
				"and without snapshots.recipients", path)
		}
		if err != nil {
			return err
		}
		if !*remove {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), content)
			return err
		}
		question := "Only this key opens the copies that were made with it. Delete " + path + "?"
		if err := confirm(cmd, *yes, question); err != nil {
			return err
		}
		return os.Remove(path)
	}
	cmd.AddCommand(key)
	return cmd
}
