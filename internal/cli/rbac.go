package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"

	"github.com/spf13/cobra"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/discover"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/process"
	"github.com/sexton-hq/sexton/internal/process/rbac"
	"github.com/sexton-hq/sexton/internal/text"
)

func rbacCommand(parts process.Parts) *cobra.Command {
	cmd := &cobra.Command{
		Use: "rbac", Short: "Print the least-privilege roles for the configuration", Args: cobra.NoArgs,
		Long: "Print a ClusterRole for each part that needs one. \"sexton run\" needs them all.\n" +
			"With --rules, print one labelled ClusterRole for each CleanupRule instead.",
		Example: "  sexton rbac --preset ocm | kubectl apply -f -\n  sexton rbac -c sexton.yaml --rules dns.yaml",
	}
	flags := addConfigFlags(cmd, parts).addRulesFlag()
	named := cmd.Flags().String("hub", "", "the hub that the roles are for, if there are several")
	labels := cmd.Flags().StringToString("hub-labels", nil, "the `labels` of that hub, if it is a discovered one: env=prod,...")
	byPart := cmd.Flags().Bool("by-part", false, "with --rules, a role for each part, so that none gets another's rights")
	var options process.RoleOptions
	cmd.Flags().BoolVar(&options.ReadOnly, "read-only", false, "leave out every write, for a dry run")
	cmd.Flags().BoolVar(&options.ListAll, "list-all", false,
		"let a rule that deletes Namespaces or CRDs list every type, Secrets too, to find protected objects in them")
	cmd.Flags().BoolVar(&options.Scan, "scan", false,
		"let the api read every type, Secrets too, so that the console's Stuck page covers the whole hub")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, hubName, err := flags.loadForHub(*named, *labels)
		if err != nil {
			return err
		}
		if !flags.source.WithManifests {
			options.Spec = &c.Spec
			return printRoles(cmd.OutOrStdout(), append(parts.Roles(c.Rules, hubName, options),
				rbac.Discovery(c.Discovery, hubName, options.ReadOnly || flags.source.DryRun)...))
		}
		var roles []rbacv1.ClusterRole
		for _, r := range c.Rules.Objects() {
			switch rules := c.Rules.WithImplied(r); {
			case !r.Reaches(hubName):
				say(cmd.ErrOrStderr(), "The rule %s does not run on hub %s.", r.Name, hubName)
			case *byPart:
				for _, role := range parts.Roles(rules, hubName, options) {
					roles = append(roles, rbac.ForRule(r.Name+":"+rbac.PartOf(role), r.Name, role))
				}
			default:
				roles = append(roles, parts.RuleRole(rules, hubName, options))
			}
		}
		if len(roles) == 0 {
			return errors.New("no rule runs there; name another hub with --hub, and give a discovered one's --hub-labels")
		}
		return printRoles(cmd.OutOrStdout(), roles)
	}
	return cmd
}

// loadForHub takes a hub that the file lacks for a discovered one with these labels. Without a
// file or a hub, the rules of the manifests all run on the hub that it returns.
func (f *configFlags) loadForHub(named string, labels map[string]string) (*config.Config, string, error) {
	file, manifests, err := f.read()
	if err != nil {
		return nil, "", err
	}
	found := discover.Objects{Rules: manifests}
	anyHub := f.source.File == "" && named == "" && len(labels) == 0
	if len(labels) > 0 {
		named = cmp.Or(named, labels[discover.HubLabel], "discovered")
	}
	if named != "" && file.KnownHubs().Open && hub.Named(file.Hubs, named) == nil {
		secret := discover.Secret{Name: named, Labels: map[string]string{discover.HubLabel: named}}
		maps.Copy(secret.Labels, labels)
		found.Secrets = append(found.Secrets, secret)
	} else if len(labels) > 0 {
		return nil, "", errors.New("--hub-labels is for a discovered hub; the file gives the labels of its own")
	}
	c, err := f.resolve(file, found)
	if err != nil {
		return nil, "", err
	}
	if anyHub {
		onEveryHub(c)
	}
	hubName, err := chooseHub(c, named)
	return c, hubName, err
}

func printRoles(out io.Writer, roles []rbacv1.ClusterRole) error {
	for _, role := range roles {
		if err := printManifest(out, role); err != nil {
			return err
		}
	}
	return nil
}

func printManifest[T any](out io.Writer, object T) error {
	encoded, err := text.YAML(object)
	if err == nil {
		_, err = fmt.Fprintf(out, "---\n%s", encoded)
	}
	return err
}
