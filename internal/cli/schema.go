package cli

import (
	"github.com/spf13/cobra"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/discover"
	"github.com/sexton-hq/sexton/internal/process"
)

func crdsCommand(parts process.Parts) *cobra.Command {
	return &cobra.Command{
		Use: "crds", Short: "Print the CRD of CleanupRules", Args: cobra.NoArgs,
		Example: "  sexton crds | kubectl apply --server-side -f -",
		RunE: func(cmd *cobra.Command, _ []string) error {
			return printManifest(cmd.OutOrStdout(), discover.Definition(parts.Catalog().Catalog))
		},
	}
}

func schemaCommand(parts process.Parts) *cobra.Command {
	cmd := &cobra.Command{Use: "schema", Short: "Print the file's JSON Schema, for editors", Args: cobra.NoArgs}
	ofRule := cmd.Flags().Bool("cleanuprule", false, "print that of a CleanupRule's manifest instead")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		document := struct {
			Dialect string `json:"$schema"`
			*yamlfile.Schema
		}{"http://json-schema.org/draft-07/schema#", parts.Catalog().Schema()}
		if *ofRule {
			document.Schema = discover.ManifestSchema(parts.Catalog().Catalog)
		}
		return show(cmd, &format{name: "json"}, document, nil)
	}
	return cmd
}
