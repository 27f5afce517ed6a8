package cli

import (
	"context"
	"errors"
	"io"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/inspect"
	"github.com/sexton-hq/sexton/internal/inspect/scan"
)

// direct is how a command reads hubs itself, with no server.
type direct struct {
	planners []inspect.Planner
	// fits is set when there is no configuration. The rules are then those presets
	// that fit the kubeconfig's hub.
	fits          []scan.Fit
	allNamespaces bool
	// notes is for remarks that are no part of the answer.
	notes io.Writer
}

func (f *configFlags) given() bool {
	return f.source.File != "" || len(f.source.Presets)+len(f.manifests) > 0
}

// loadOrBare returns the configuration, or without one the kubeconfig's hub and no rules.
func (f *configFlags) loadOrBare(ctx context.Context, hubName string) (*config.Config, error) {
	if !f.given() {
		return config.Bare(), nil
	}
	return f.loadInForce(ctx, hubName)
}

// direct opens the named hub, or with "" all that it can.
func (f *configFlags) direct(ctx context.Context, hubName string) (direct, error) {
	d := direct{allNamespaces: f.kube.allNamespaces, notes: f.cmd.ErrOrStderr()}
	c, err := f.loadOrBare(ctx, hubName)
	if err != nil {
		return d, err
	}
	hubs, err := chooseHubs(c, strings.Fields(hubName))
	if err != nil {
		return d, err
	}
	d.planners, err = f.open(c, hubs)
	if err != nil || f.given() {
		return d, err
	}
	d.fits = scan.Presets(ctx, f.catalog, d.planners[0].Hub)
	for _, fit := range d.fits {
		if fit.Rule != nil {
			d.planners[0].Rules = append(d.planners[0].Rules, fit.Rule)
		}
	}
	return d, nil
}

// directOne opens the named hub, or the only one. It guesses no rules.
func (f *configFlags) directOne(ctx context.Context, hubName string) (inspect.Planner, error) {
	c, err := f.loadOrBare(ctx, hubName)
	if err != nil {
		return inspect.Planner{}, err
	}
	name, err := chooseHub(c, hubName)
	if err != nil {
		return inspect.Planner{}, err
	}
	planners, err := f.open(c, []string{name})
	if err != nil {
		return inspect.Planner{}, err
	}
	return planners[0], nil
}

// open fails only if it can open none of the hubs, since few people hold the credentials of all.
func (f *configFlags) open(c *config.Config, hubs []string) (planners []inspect.Planner, err error) {
	c.Hubs, err = f.kube.apply(c.Hubs, hubs)
	if err != nil {
		return nil, err
	}
	clients := hub.NewSet(c.Hubs)
	var unopened []error
	for _, name := range hubs {
		client, err := clients.Get(name)
		if err != nil {
			unopened = append(unopened, err)
			continue
		}
		planners = append(planners, inspect.Planner{Spec: c.Spec, Clients: clients, Hub: client})
	}
	if len(planners) == 0 {
		return nil, errors.Join(unopened...)
	}
	for _, err := range unopened {
		say(f.cmd.ErrOrStderr(), "Left out: %v", err)
	}
	return planners, nil
}

// scope returns the namespace that a sweep of a hub covers, or "" for all of them. named is
// the value of -n. As a plugin, Sexton stays in the context's namespace as kubectl does, unless
// that is "default": many tools write it into a context without anybody choosing it.
func (d direct) scope(h *hub.Hub, named string) string {
	if named != "" || d.allNamespaces || !isPlugin() || h.ContextNamespace() == metav1.NamespaceDefault {
		return named
	}
	return h.ContextNamespace()
}
