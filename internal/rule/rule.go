// Package rule is a rule as a plain value: which owners to watch, and the one action to
// take. Compile makes one from what a person wrote. It never changes afterwards.
package rule

import (
	"slices"
	"strings"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule/expr"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// Rule says which owners to watch and the one action to take. Compile fills in Hubs with all that it
// applies to, among which a named one may not have been discovered yet.
type Rule struct {
	Name           string            `yaml:"name" doc:"Tasks belong to the name, so a renamed rule is a new rule. Default: the preset's name."`
	Preset         string            `yaml:"preset" doc:"A rule that ships with Sexton. The other keys are merged over it."`
	Watch          Watch             `yaml:"watch" doc:"Which objects are the rule's owners."`
	Trigger        policy.Trigger    `yaml:"trigger" doc:"What starts a task."`
	Delay          yamlfile.Duration `yaml:"delay" doc:"How long a task waits after its trigger. It is dropped if the name has an owner again by then. Default: no wait."`
	Finalizer      string            `yaml:"finalizer" doc:"A finalizer, such as sexton.dev/tenants, that Sexton keeps on each matching owner until its task has ended."`
	After          []string          `yaml:"after" doc:"Rules whose tasks on the same owner must finish first, if they match it. If one declines, this rule is skipped. If a person skips one, this rule is held."`
	DryRun         bool              `yaml:"dryRun" doc:"Record plans and change nothing, not even finalizers. The flag --dry-run sets this on every rule."`
	Budget         Budget            `yaml:"budget" doc:"How much the rule may destroy on a hub before a person must approve. The word none turns it off."`
	Snapshots      bool              `yaml:"snapshots" doc:"With false, what the rule deletes is not copied and cannot be undone. Default: true."`
	StuckAfter     yamlfile.Duration `yaml:"stuckAfter" doc:"How long a task may wait or fail, or an owner hang after its task, before it counts as stuck. Default: 15m."`
	Retry          Retry             `yaml:"retry" doc:"The delays after a failure. Default: those at the top of the file."`
	OnMissedDelete string            `yaml:"onMissedDelete" doc:"run or hold, for when Sexton did not see how an owner was deleted. By default flux and release hold for an owner that is found gone, and other actions run."`
	Hubs           []string          `yaml:"hubs" doc:"The hubs that the rule runs on, by name. Without this and hubSelector, it runs on every hub of the file."`
	HubSelector    Selector          `yaml:"hubSelector" doc:"A label selector for the hubs that the rule runs on, besides those in hubs."`
	Credentials    string            `yaml:"credentials" doc:"The name of credentials that the file offers under discover.credentials."`

	// Object is nil for a rule of the configuration file.
	Object *Object
	// Worker runs the rule's Action.
	Worker string
	Action action.Action
	// Digest changes whenever anything that is written in the rule does.
	Digest string
	// WorkDigest changes only with what the rule selects and does. An approval is bound to it.
	WorkDigest string
	// Place is where the rule is written, and KnownHubs are the hubs that it may name.
	Place     yamlfile.Place
	KnownHubs hub.Known
	// Warnings say what is allowed but risky, each with its place.
	Warnings []string
	// Reads is what the action reads of an owner, besides what never changes. Whoever builds the action adds to it.
	Reads hub.Basis
	// Parent is set on a rule that nobody wrote, and that a worker implies from another.
	Parent *Rule

	checkAmong func(Set)
	// usedFields are those that the action reads, and visibleSecretKeys those that a field may.
	usedFields, visibleSecretKeys []string
}

// Watch selects a rule's owners.
type Watch struct {
	Resources   []hub.Resource `yaml:"resources" doc:"The owners' types, as plural.group or group/version/plural."`
	Selector    Selector       `yaml:"selector" doc:"A label selector, as for kubectl."`
	Where       expr.Condition `yaml:"where" doc:"A CEL condition on the owner, as object."`
	Fields      expr.Fields    `yaml:"fields" doc:"Values to keep of the owner, each a name and a CEL expression over object. Templates read them as ${owner.fields.NAME}, also after the owner is gone."`
	Maintenance *Maintenance   `yaml:"maintenance" doc:"Where the owner keeps its maintenance state."`
}

// AppliesTo reports whether the rule applies to a hub.
func (r *Rule) AppliesTo(hubName string) bool { return slices.Contains(r.Hubs, hubName) }

// SeveralHubs reports whether the rule has owners on more than one hub, or may come to.
func (r *Rule) SeveralHubs() bool { return len(r.Hubs) > 1 || r.HubSelector.IsSet() }

// OtherHubs returns the hubs on which a rule, which may be nil, has targets for the owners of one.
func (r *Rule) OtherHubs(hubName string) (others []string) {
	if r == nil {
		return nil
	}
	for _, use := range r.Action.Uses {
		if use.Hub != "" && use.Hub != hubName && !slices.Contains(others, use.Hub) {
			others = append(others, use.Hub)
		}
	}
	return others
}

// Reaches reports whether the rule has owners or targets on a hub.
func (r *Rule) Reaches(hubName string) bool {
	return r.AppliesTo(hubName) || slices.Contains(r.OtherHubs(""), hubName)
}

// Watched returns the watched resource that is named "plural.group".
func (r *Rule) Watched(resource string) (hub.Resource, bool) {
	for _, watched := range r.Watch.Resources {
		if watched.String() == resource {
			return watched, true
		}
	}
	return hub.Resource{}, false
}

// Watches reports whether the rule watches the resource that is named "plural.group".
func (r *Rule) Watches(resource string) bool {
	_, watched := r.Watched(resource)
	return watched
}

// Covers reports whether a rule, which may be nil, is still that of a task with this
// hub, worker and type of owner.
func (r *Rule) Covers(hubName, worker, resource string) bool {
	return r != nil && r.Action.Run != nil && r.Worker == worker && r.AppliesTo(hubName) && r.Watches(resource)
}

// Replayable reports whether the rule may be run for a deletion that is long past.
func (r *Rule) Replayable() bool { return r.Trigger.Delete && r.Action.Replayable }

// Expires reports whether a date starts the rule's tasks, which delete the owner itself.
func (r *Rule) Expires() bool { return r.Action.Expiry != nil }

// Ref returns how events name the rule.
func (r *Rule) Ref() events.Rule {
	return events.Rule{Name: r.Name, Worker: r.Worker, DryRun: r.DryRun}
}

// Set is a list of rules with distinct names, the implied ones last.
type Set []*Rule

// Get returns the rule with this name, or nil.
func (s Set) Get(name string) *Rule {
	if i := slices.IndexFunc(s, func(r *Rule) bool { return r.Name == name }); i >= 0 {
		return s[i]
	}
	return nil
}

// Where returns the rules that pass.
func (s Set) Where(passes func(*Rule) bool) Set {
	return slices.DeleteFunc(slices.Clone(s), func(r *Rule) bool { return !passes(r) })
}

// On returns the rules that apply to a hub.
func (s Set) On(hubName string) Set {
	return s.Where(func(r *Rule) bool { return r.AppliesTo(hubName) })
}

// Written returns the rules that are not implied.
func (s Set) Written() Set { return s.Where(func(r *Rule) bool { return r.Parent == nil }) }

// WithImplied returns a rule, and then those of the set that it implies.
func (s Set) WithImplied(r *Rule) Set {
	return append(Set{r}, s.Where(func(other *Rule) bool { return other.Parent == r })...)
}

// WithTasks returns the rules for which the watcher follows owners and opens tasks.
func (s Set) WithTasks() Set {
	return s.Where(func(r *Rule) bool { return r.Parent == nil && r.Action.Run != nil })
}

// Watching returns the rules that watch the resource that is named "plural.group".
func (s Set) Watching(resource string) Set {
	return s.Where(func(r *Rule) bool { return r.Watches(resource) })
}

// Following returns the rules that come after the one with this name.
func (s Set) Following(name string) Set {
	return s.Where(func(r *Rule) bool { return slices.Contains(r.After, name) })
}

// Resources returns each type that the rules watch, as the first of them names it.
func (s Set) Resources() (resources []hub.Resource) {
	seen := map[string]bool{}
	for _, r := range s {
		for _, resource := range r.Watch.Resources {
			if !seen[resource.String()] {
				seen[resource.String()] = true
				resources = append(resources, resource)
			}
		}
	}
	return resources
}

// Names returns the rules' names.
func (s Set) Names() []string {
	names := make([]string, len(s))
	for i, r := range s {
		names[i] = r.Name
	}
	return names
}

// Digest changes whenever one of the rules does, comes or goes.
func (s Set) Digest() string {
	var digest strings.Builder
	for _, r := range s {
		digest.WriteString(r.Digest)
	}
	return digest.String()
}

// Lacks returns those of the names that no rule has.
func (s Set) Lacks(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return s.Get(name) != nil })
}
