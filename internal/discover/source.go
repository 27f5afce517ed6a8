package discover

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/process/health"
	"github.com/sexton-hq/sexton/internal/rule"
)

// settle is how long a change waits for the others of the same apply.
const settle = 100 * time.Millisecond

// Source feeds a manager with the configuration file, and with what that has it discover.
type Source struct {
	Manager *manager.Manager

	where   manager.Discovery
	changed chan struct{}

	// applying is held from reading the inputs until their spec is in force. It guards the next three.
	applying sync.Mutex
	file     *config.Config
	applied  inputs
	// good holds, by UID, the version in force, which the object's status may not have yet.
	good map[string]manager.RuleVersion

	mu sync.Mutex
	// rules and secrets hold the objects by name. Each is nil until a list has been complete.
	rules   map[string]Rule
	secrets map[string]Secret
	// failures holds, by type, why it is not being followed.
	failures map[string]error
}

// inputs is all that a spec was resolved from.
type inputs struct {
	file    *config.Config
	rules   map[string]string
	secrets map[string]Secret
}

// NewSource returns a source with a new manager. only, if set, names the only hubs to serve.
func NewSource(file *config.Config, only []string) *Source {
	s := &Source{where: file.Discovery, file: file, changed: make(chan struct{}, 1), failures: map[string]error{}}
	spec := file.Spec
	if s.where.On() {
		spec.Unlisted = health.ErrStarting
	}
	if !s.where.Rules {
		s.rules = map[string]Rule{}
	}
	if s.where.Namespace == "" {
		s.secrets = map[string]Secret{}
	}
	s.Manager = manager.New(spec, only)
	return s
}

// SetFile puts a new version of the file in force.
func (s *Source) SetFile(file *config.Config) error {
	if file.Discovery != s.where {
		return errors.New("discover.hub, discover.rules and discover.hubs.namespace change only at a restart")
	}
	s.applying.Lock()
	defer s.applying.Unlock()
	s.file = file
	spec := file.Spec
	spec.Unlisted = s.Manager.Current().Unlisted
	if spec.Unlisted == nil && s.where.On() {
		found, from := s.found()
		s.put(Resolve(file, found), from)
		return nil
	}
	s.Manager.Apply(spec)
	return nil
}

// Rules returns the CleanupRules as they were last seen.
func (s *Source) Rules() map[string]Rule {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.rules)
}

// Hooks are what following needs of a process that has a bus.
type Hooks struct {
	// Verify must refuse another cluster, whose objects are not this installation's.
	Verify func(context.Context, *hub.Hub) error
	// First is given the rules before any come into force.
	First  func(context.Context, rule.Set) error
	Health *health.Board
}

const part = "discovery"

// Start follows the objects until ctx ends, and returns the function that waits for that. What
// was last listed stays in force while the hub cannot be read.
func (s *Source) Start(ctx context.Context, hooks Hooks) (waitForEnd func()) {
	var following sync.WaitGroup
	if !s.where.On() {
		return following.Wait
	}
	hooks.Health.Set(part, health.ErrStarting)
	if s.where.Rules {
		following.Go(func() { follow(ctx, s, hooks, CleanupRules, hub.Selection{}, &s.rules, ruleOf) })
	}
	if s.where.Namespace != "" {
		following.Go(func() { follow(ctx, s, hooks, hub.Secrets, labelledIn(s.where.Namespace), &s.secrets, secretOf) })
	}
	following.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-s.changed:
			}
			time.Sleep(settle)
			// A process that is ready can be told to pause, so a problem here is only a fault.
			if err := s.apply(ctx, hooks); !errors.Is(err, health.ErrStarting) {
				hooks.Health.Note(part, err)
			}
		}
	})
	return following.Wait
}

// follow keeps the objects of one type in a map of the source's.
func follow[T any](
	ctx context.Context, s *Source, hooks Hooks, resource hub.Resource, within hub.Selection,
	into *map[string]T, read func(*hub.Object) T,
) {
	status := func(err error) {
		s.change(func() {
			if hub.IsAbsent(err) {
				*into = map[string]T{}
				err = fmt.Errorf("%w; \"sexton crds\" prints its CRD", err)
			}
			s.failures[resource.String()] = err
		})
	}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		h, err := s.Manager.Clients.Get(s.where.Hub)
		if err != nil {
			status(err)
			return
		}
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		defer context.AfterFunc(wait.ContextForChannel(h.Retired()), stop)()
		h.Follow(ctx, hub.Follower{
			Resource: resource, Within: within, Content: true, Status: status,
			Verify: func(ctx context.Context) error { return hooks.Verify(ctx, h) },
			Sync: func(ctx context.Context, kind *hub.Type) (string, error) {
				listed := map[string]T{}
				version, err := kind.List(ctx, within, true, func(object *hub.Object) error {
					listed[object.Name] = read(object)
					return nil
				})
				if err == nil {
					err = hooks.Verify(ctx, h) // The connection may have moved since it was checked.
				}
				if err == nil {
					s.change(func() { *into = listed })
				}
				return version, err
			},
			Changed: func(object *hub.Object, deleted bool) {
				s.change(func() {
					if deleted {
						delete(*into, object.Name)
					} else {
						(*into)[object.Name] = read(object)
					}
				})
			},
		})
	}, time.Second)
}

func (s *Source) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// trouble returns whether both types have been listed, and why either is not being followed.
func (s *Source) trouble() (listed bool, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var causes []string
	for _, err := range s.failures {
		if err != nil {
			causes = append(causes, err.Error())
		}
	}
	listed = s.rules != nil && s.secrets != nil
	if len(causes) == 0 {
		return listed, nil
	}
	slices.Sort(causes)
	return listed, errors.New(strings.Join(slices.Compact(causes), "; "))
}

// apply puts what has been seen in force, and returns what is wrong with the discovery.
func (s *Source) apply(ctx context.Context, hooks Hooks) error {
	s.applying.Lock()
	defer s.applying.Unlock()
	listed, trouble := s.trouble()
	if !listed && trouble == nil {
		return health.ErrStarting
	}
	if !listed {
		return s.stop(trouble)
	}
	found, from := s.found()
	if s.applied.file == from.file && maps.Equal(s.applied.rules, from.rules) &&
		reflect.DeepEqual(s.applied.secrets, from.secrets) {
		return trouble
	}
	spec := Resolve(s.file, found)
	if s.Manager.Current().Unlisted != nil {
		if err := hooks.First(ctx, spec.Rules); err != nil {
			time.AfterFunc(time.Second, func() { s.change(func() {}) })
			return s.stop(err)
		}
	}
	s.put(spec, from)
	return trouble
}

// stop says why nothing is in force yet.
func (s *Source) stop(cause error) error {
	spec := s.file.Spec
	spec.Unlisted = fmt.Errorf("no rule runs until the discovery on hub %s has worked once: %w", s.where.Hub, cause)
	s.Manager.Apply(spec)
	return spec.Unlisted
}

func (s *Source) found() (found Objects, from inputs) {
	s.mu.Lock()
	defer s.mu.Unlock()
	from = inputs{file: s.file, rules: map[string]string{}, secrets: maps.Clone(s.secrets)}
	for name, r := range s.rules {
		// Once a watcher has judged this generation, its word counts, so that all processes agree.
		if good, known := s.good[r.UID]; known && r.Status.ObservedGeneration != r.Generation {
			r.Status.InForce = &good
		}
		found.Rules, from.rules[name] = append(found.Rules, r), s.rules[name].inputs()
	}
	found.Secrets = slices.Collect(maps.Values(s.secrets))
	return found, from
}

func (s *Source) put(spec manager.Spec, from inputs) {
	before := s.Manager.Current()
	s.applied, s.good = from, map[string]manager.RuleVersion{}
	for _, object := range spec.Objects {
		if object.InForce.Spec != "" {
			s.good[object.UID] = object.InForce
		}
	}
	s.Manager.Apply(spec)
	for _, name := range before.HubNames() {
		if gone := hub.Named(before.Hubs, name); gone.Secret != "" && hub.Named(spec.Hubs, name) == nil {
			slog.Warn("a hub's Secret has gone; its finalizers stay, and its tasks rest until it is back", "hub", name)
		}
	}
	if before.Unlisted != nil || before.Rules.Versions() != spec.Rules.Versions() ||
		!slices.Equal(before.HubNames(), spec.HubNames()) {
		slog.Info("discovered rules and hubs", "hubs", spec.HubNames(), "rules", spec.Rules.Written().Names())
	}
}
