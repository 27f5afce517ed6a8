package discover

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/text"
)

// Bounds on what is discovered. The oldest objects come first.
const (
	maxRules   = 200
	maxHubs    = 1000
	maxSpec    = 64 << 10
	maxProblem = 2048
)

// Objects is all that was found.
type Objects struct {
	Rules   []Rule
	Secrets []Secret
}

// version is one generation of a CleanupRule, compiled.
type version struct {
	*rule.Rule
	source  manager.RuleVersion
	verdict *manager.RuleObject
}

// resolution is the rules that have been admitted so far.
type resolution struct {
	file     *config.Config
	hubs     []hub.Settings
	fromFile rule.Set
	admitted map[string]version
	stopped  []string
}

// Resolve returns what a file and the objects put in force together. It is the same in every process
// that sees the same. What is in force comes before what is new, so a bad edit, a newcomer or a
// bad hub stops only itself.
func Resolve(file *config.Config, found Objects) manager.Spec {
	spec := file.Spec
	spec.Hubs, spec.Unused = hubsOf(file, found.Secrets)
	r := &resolution{file: file, hubs: spec.Hubs, fromFile: file.RulesFor(spec.Hubs), admitted: map[string]version{}}

	older := func(a, b Rule) int { return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.Name, b.Name)) }
	spec.Objects = make([]manager.RuleObject, len(found.Rules))
	var incumbents, newcomers []version
	for i, object := range slices.SortedFunc(slices.Values(found.Rules), older) {
		verdict := &spec.Objects[i]
		*verdict = manager.RuleObject{
			Name: object.Name, UID: object.UID, Generation: object.Generation, Deleted: !object.DeletedAt.IsZero(),
		}
		switch {
		case r.fromFile.Get(object.Name) != nil:
			refuse(verdict, NameClash, "the configuration file has a rule named "+object.Name+", which stays in force")
		case i >= maxRules:
			refuse(verdict, Invalid, fmt.Sprintf("there are %d older CleanupRules, which is the most", maxRules))
		default:
			last, next := r.versions(object, verdict)
			incumbents, newcomers = append(incumbents, last...), append(newcomers, next...)
		}
	}

	r.stopOverlaps(incumbents)
	r.admit(incumbents)
	r.admit(newcomers)
	for _, v := range r.admitted {
		v.verdict.InForce = v.source
	}
	written := r.with(nil)
	written.SettleDeleted()
	spec.Rules, _ = file.Complete(written, r.stopped) // They have passed.
	slices.SortFunc(spec.Objects, func(a, b manager.RuleObject) int { return cmp.Compare(a.Name, b.Name) })
	return spec
}

func refuse(verdict *manager.RuleObject, reason, problem string) {
	verdict.Reason, verdict.Problem = reason, text.Clip(text.Redact(problem), maxProblem)
}

// versions returns an object's last good version and its new one, each if it has one that compiles.
func (r *resolution) versions(object Rule, verdict *manager.RuleObject) (last, next []version) {
	current, good := manager.RuleVersion{Generation: object.Generation, Spec: object.Spec}, object.Status.InForce
	// A deleted rule conflicts with less, which must not let in what was refused.
	if verdict.Deleted && good == nil {
		return nil, nil
	} else if verdict.Deleted {
		current = *good
	}
	if good != nil && good.Spec != current.Spec {
		if v, err := r.compile(object, *good, verdict); err == nil {
			last = append(last, v)
		}
	}
	switch v, err := r.compile(object, current, verdict); {
	case err != nil:
		refuse(verdict, Invalid, err.Error())
	case good != nil && good.Spec == current.Spec:
		last = append(last, v)
	case !object.Accepted && !v.DryRun:
		refuse(verdict, Starting, "waiting for the watcher to put its finalizer on the object")
	default:
		next = append(next, v)
	}
	return last, next
}

func (r *resolution) compile(object Rule, source manager.RuleVersion, verdict *manager.RuleObject) (version, error) {
	at, err := object.place(source)
	if err != nil {
		return version{}, err
	}
	compiled, err := r.file.Compile(at, r.hubs, &rule.Object{
		Name: object.Name, UID: object.UID, Generation: source.Generation, DeletedAt: object.DeletedAt,
	})
	return version{Rule: compiled, source: source, verdict: verdict}, err
}

// stopOverlaps stops each discovered hub whose labels bring rules together that must not meet.
// To drop one of the rules would disturb its other hubs.
func (r *resolution) stopOverlaps(incumbents []version) {
	for name, why := range r.with(incumbents).Overlaps() {
		if settings := hub.Named(r.hubs, name); settings != nil && settings.Secret != "" {
			settings.Refused = cmp.Or(settings.Refused, why)
			r.stopped = append(r.stopped, name)
		}
	}
}

// with returns the written rules as they would be with these versions.
func (r *resolution) with(versions []version) rule.Set {
	all := maps.Clone(r.admitted)
	for _, v := range versions {
		delete(all, v.Name)
	}
	rules := slices.Clone(r.fromFile)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		rules = append(rules, all[name].Rule)
	}
	// A conflict is reported at the later rule.
	for _, v := range versions {
		rules = append(rules, v.Rule)
	}
	return rules
}

// admit takes in all versions at once, or else one by one those that fit. One may need another to be there first.
func (r *resolution) admit(versions []version) {
	try := func(some ...version) error {
		_, err := r.file.Complete(r.with(some), r.stopped)
		for i := 0; err == nil && i < len(some); i++ {
			r.admitted[some[i].Name] = some[i]
		}
		return err
	}
	if try(versions...) == nil {
		return
	}
	for before := -1; before != len(versions); {
		before = len(versions)
		versions = slices.DeleteFunc(versions, func(v version) bool { return try(v) == nil })
	}
	for _, v := range versions {
		if err := try(v); err != nil && v.source.Generation == v.verdict.Generation {
			refuse(v.verdict, Invalid, err.Error())
		}
	}
}
