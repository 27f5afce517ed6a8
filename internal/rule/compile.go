package rule

import (
	"cmp"
	"strings"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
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
	// Hubs are the names of all hubs.
	Hubs []string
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

	var keys, present []string
	var chosen kind
	for _, k := range in.Catalog.kinds {
		keys = append(keys, k.key)
		if at.Key(k.key).IsSet() {
			chosen = k
			present = append(present, k.key)
		}
	}
	at = at.Over(yamlfile.BuiltIn(cmp.Or(chosen.defaults, "{}")).Over(yamlfile.BuiltIn(defaults).Over(in.Defaults)))
	r := &Rule{Place: at, Digest: at.Digest(), KnownHubs: in.Hubs}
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
	if len(r.Hubs) == 0 {
		r.Hubs = in.Hubs
	}
	build(r)
	return r, at.Err()
}
