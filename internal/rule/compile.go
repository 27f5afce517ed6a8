package rule

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
)

const defaults = `
trigger: {delete: true}
budget: {tasks: 25, per: 10m}
snapshots: true
stuckAfter: 15m
`

// Context is what a rule is compiled in.
type Context struct {
	Catalog Catalog
	Hubs    hub.Known
	// Offers holds the credentials that a rule may name.
	Offers map[string]Offer
	// VisibleSecretKeys are the keys of Secrets that a rule's fields may read.
	VisibleSecretKeys []string
	// Object is set if the rule is the spec of a CleanupRule.
	Object *Object
	// Defaults is merged under every rule, and DryRun makes each a dry run.
	Defaults yamlfile.Place
	DryRun   bool
	// Overrides holds, by preset, YAML that is merged over the rules that use it.
	Overrides map[string]string
}

// Compile turns what is written at a place into a rule, contacting nothing. The error
// lists every problem with its place. A rule that comes with one is fit only for Set.Check.
func Compile(at yamlfile.Place, in Context) (*Rule, error) {
	at = at.Apart()
	if !at.IsMap() {
		return nil, at.Err()
	}
	written := at
	if in.Object != nil {
		if at.Key("name").IsSet() {
			at.Key("name").Errorf("a CleanupRule's name is its metadata.name")
		}
		at = at.Under(yamlfile.Entry("name", in.Object.Name))
	}
	if preset := at.Key("preset"); preset.IsSet() {
		shipped, err := in.Catalog.preset(preset.Text())
		if err != nil {
			return nil, preset.Wrap(err)
		}
		at = at.Over(shipped.Over(yamlfile.Entry("name", preset.Text())))
		if override, found := in.Overrides[preset.Text()]; found {
			at = at.Under(yamlfile.BuiltIn(override))
		}
	}
	if in.DryRun {
		at = at.Under(yamlfile.BuiltIn("dryRun: true"))
	}

	keys := in.Catalog.keys()
	var present []string
	var chosen kind
	for _, k := range in.Catalog.kinds {
		if at.Key(k.key).IsSet() {
			chosen = k
			present = append(present, k.key)
		}
	}
	at = at.Over(yamlfile.BuiltIn(cmp.Or(chosen.defaults, "{}")).Over(yamlfile.BuiltIn(defaults).Over(in.Defaults)))
	if in.Object != nil {
		at.CheckStrictly(in.Catalog.Schema())
	}
	if len(present) == 1 && at.Err() == nil {
		at = in.withOffer(at, written, chosen)
	}
	if err := at.Err(); err != nil {
		return nil, err
	}
	r := &Rule{Place: at, Digest: at.Digest(), KnownHubs: in.Hubs, Object: in.Object, visibleSecretKeys: in.VisibleSecretKeys}
	tuning := func(key string) bool { return key != "watch" && key != "trigger" && key != chosen.key }
	r.WorkDigest = at.Without(tuning).Digest()
	yamlfile.Decode(at, r, keys...)

	var build func(*Rule)
	switch len(present) {
	case 0:
		at.Errorf("the rule has no action; give it a preset, or one of %s", strings.Join(keys, ", "))
	case 1:
		build = chosen.decode(at.Key(chosen.key))
	default:
		at.Errorf("a rule takes one action, not %s; write two rules, and order them with after",
			strings.Join(present, " and "))
	}
	if err := at.Err(); err != nil {
		return nil, err
	}
	r.check()
	r.chooseHubs()
	if r.Object != nil {
		r.Digest, r.Object.Holds = fmt.Sprint(r.Digest, r.Object.UID, r.Object.Generation), r.Finalizer
	}
	build(r)
	r.resolveFields()
	r.checkStart()
	return r, at.Err()
}

// chooseHubs leaves a discovered hub out unless the rule names or selects it.
func (r *Rule) chooseHubs() {
	everyOfTheFile := len(r.Hubs) == 0 && !r.HubSelector.IsSet()
	for _, h := range r.KnownHubs.Hubs {
		selected := r.HubSelector.IsSet() && r.HubSelector.Matches(h.Labels)
		if (selected || everyOfTheFile && h.Secret == "") && !r.AppliesTo(h.Name) {
			r.Hubs = append(r.Hubs, h.Name)
		}
	}
}
