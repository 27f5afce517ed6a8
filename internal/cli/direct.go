package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/inspect"
	"github.com/sexton-hq/sexton/internal/inspect/scan"
	"github.com/sexton-hq/sexton/internal/text"
)

// direct is how a command reads hubs itself, with no server.
type direct struct {
	planners []inspect.Planner
	// fits is set when there is no configuration. The rules are then those presets
	// that fit the kubeconfig's hub.
	fits          []scan.Fit
	allNamespaces bool
}

func (f *configFlags) given() bool { return f.source.File != "" || len(f.source.Presets) > 0 }

// direct opens the named hub, or with "" all of them.
func (f *configFlags) direct(ctx context.Context, hubName string) (d direct, err error) {
	c := config.Bare()
	if f.given() {
		c, err = f.load()
		if err != nil {
			return d, err
		}
	}
	hubs, err := chooseHubs(c, strings.Fields(hubName))
	if err != nil {
		return d, err
	}
	c.Hubs, err = f.kube.apply(c.Hubs, hubs)
	if err != nil {
		return d, err
	}
	d.allNamespaces = f.kube.allNamespaces
	clients := hub.NewSet(c.Hubs)
	for _, name := range hubs {
		client, err := clients.Get(name)
		if err != nil {
			return d, err
		}
		d.planners = append(d.planners, inspect.Planner{Spec: c.Spec, Clients: clients, Hub: client})
	}
	if !f.given() {
		d.fits, err = scan.Presets(ctx, f.catalog, d.planners[0].Hub)
	}
	for _, fit := range d.fits {
		if fit.Rule != nil {
			d.planners[0].Rules = append(d.planners[0].Rules, fit.Rule)
		}
	}
	return d, err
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

// find returns the one object that RESOURCE/NAME or RESOURCE NAME stands for. Its
// Live is nil if no hub has it.
func (d direct) find(ctx context.Context, args []string, namespace string) (found inspect.Case, _ error) {
	word, name, _ := strings.Cut(strings.Join(args, "/"), "/")
	if word == "" || name == "" {
		return found, errors.New("name an object as RESOURCE/NAME, such as managedcluster/prod-1")
	}
	var places []string
	var unknown error
	for _, planner := range d.planners {
		resource, err := planner.Hub.LookupServed(ctx, word, planner.Rules.On(planner.Hub.Name).Resources())
		if errors.Is(err, hub.ErrBadName) {
			unknown = err
			continue
		} else if err != nil {
			return found, err
		}
		kind, err := planner.Hub.Resolve(ctx, resource)
		if hub.IsAbsent(err) {
			unknown = err
			continue
		} else if err != nil {
			return found, err
		}
		objects, err := kind.Named(ctx, namespace, name)
		if err != nil {
			return found, err
		}
		if found.Hub == nil {
			found.Planner = planner
			found.Ref = events.Ref{Resource: resource.String(), Kind: kind.Kind, Namespace: namespace, Name: name}
		}
		for _, object := range objects {
			found = inspect.Case{Planner: planner, Ref: object.Ref(), Live: object}
			places = append(places, found.Ref.String()+" on hub "+planner.Hub.Name)
		}
	}
	switch {
	case found.Hub == nil:
		return found, unknown
	case len(places) > 1:
		return found, fmt.Errorf("the name is ambiguous; pass --hub or -n for one of %s", text.List(places, 5))
	}
	return found, nil
}
