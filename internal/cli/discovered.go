package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/discover"
	"github.com/sexton-hq/sexton/internal/hub"
)

// addRulesFlag lets a command take CleanupRules from manifests, in --rules or in place of the configuration.
func (f *configFlags) addRulesFlag() *configFlags {
	f.takesManifests = true
	f.cmd.Flags().StringArrayVar(&f.manifests, "rules", nil, "a file or a folder of CleanupRule manifests (`path`, repeatable)")
	return f
}

// takeArguments takes the first path that holds no manifests for the configuration.
func (f *configFlags) takeArguments(paths []string) {
	i := slices.IndexFunc(paths, func(path string) bool { return !discover.IsManifests(path) })
	if i >= 0 {
		f.source.File, paths = paths[i], slices.Delete(slices.Clone(paths), i, i+1)
	}
	f.manifests = append(f.manifests, paths...)
}

// read returns the file, and the CleanupRules of the manifests.
func (f *configFlags) read() (_ *config.Config, rules []discover.Rule, _ error) {
	if f.takesManifests && discover.IsManifests(f.source.File) {
		f.source.File, f.manifests = "", append(f.manifests, f.source.File)
	}
	rules, unread := discover.ReadManifests(f.manifests)
	f.source.WithManifests = len(f.manifests) > 0
	file, err := f.loadFile()
	if err == nil && f.source.WithManifests && f.source.File != "" && !file.Discovery.Rules {
		say(f.cmd.ErrOrStderr(), "warning: %s lacks discover.rules, so Sexton would read no CleanupRule", f.source.File)
	}
	return file, rules, errors.Join(err, unread)
}

// load returns the file with the manifests' rules. It contacts nothing.
func (f *configFlags) load() (*config.Config, error) {
	file, rules, err := f.read()
	if err != nil {
		return nil, err
	}
	return f.resolve(file, discover.Objects{Rules: rules})
}

// resolve fails if a manifest's rule is refused, and only notes that of a rule on the cluster.
func (f *configFlags) resolve(file *config.Config, found discover.Objects) (*config.Config, error) {
	file.Spec = discover.Resolve(file, found)
	var problems []error
	for _, verdict := range file.Objects {
		isManifest := func(r discover.Rule) bool { return r.Name == verdict.Name && r.Written != nil }
		switch i := slices.IndexFunc(found.Rules, isManifest); {
		case verdict.Problem == "":
		case f.uninstalling && verdict.InForce.Spec != "":
			say(f.cmd.ErrOrStderr(), "Going by the last good version of %s: %s", verdict.Name, verdict.Problem)
		case i >= 0 && verdict.Reason == discover.NameClash:
			problems = append(problems, found.Rules[i].Written.Wrap(errors.New(verdict.Problem)))
		case i >= 0:
			problems = append(problems, errors.New(verdict.Problem))
		default:
			say(f.cmd.ErrOrStderr(), "The CleanupRule %s is not in force as it is written: %s", verdict.Name, verdict.Problem)
		}
	}
	return file, errors.Join(problems...)
}

// loadInForce is load with what the file has Sexton discover, read with the user's own kubeconfig. A manifest
// takes the place of the CleanupRule of its name.
func (f *configFlags) loadInForce(ctx context.Context, hubName string) (*config.Config, error) {
	file, manifests, err := f.read()
	if err != nil {
		return nil, err
	}
	found := discover.Objects{Rules: manifests}
	if f.source.File == "" {
		c, err := f.resolve(file, found)
		onEveryHub(c)
		return c, err
	}
	if file.Discovery.On() {
		if err := f.list(ctx, file, hubName, &found); err != nil {
			return nil, fmt.Errorf("reading what the configuration has Sexton discover: %w", err)
		}
	}
	return f.resolve(file, found)
}

// onEveryHub is for rules that come with no file, where nothing says which hub the user's is.
func onEveryHub(c *config.Config) {
	for _, r := range c.Rules {
		r.Hubs = c.HubNames()
	}
}

func (f *configFlags) list(ctx context.Context, file *config.Config, hubName string, found *discover.Objects) error {
	where, settings := file.Discovery, file.Hubs
	if hubName == where.Hub || hubName == "" && len(settings) == 1 {
		var err error
		if settings, err = f.kube.apply(settings, []string{where.Hub}); err != nil {
			return err
		}
	}
	source, err := hub.NewSet(settings).Get(where.Hub)
	if err != nil {
		return err
	}
	var listed []discover.Rule
	if where.Rules {
		if listed, err = discover.ListRules(ctx, source); err != nil {
			return err
		}
	}
	for _, object := range listed {
		if !slices.ContainsFunc(found.Rules, func(r discover.Rule) bool { return r.Name == object.Name }) {
			object.Accepted = true // It is about to be.
			found.Rules = append(found.Rules, object)
		}
	}
	if where.Namespace == "" {
		return nil
	}
	found.Secrets, err = discover.ListSecrets(ctx, source, where.Namespace)
	ofTheFile := hubName == "" || hub.Named(file.Hubs, hubName) != nil
	if apierrors.IsForbidden(err) && !f.uninstalling && ofTheFile {
		say(f.cmd.ErrOrStderr(), "Left out the discovered hubs: %v", err)
		return nil
	}
	return err
}
