package metrics

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/rule"
)

// Spec is the metrics section of a rule.
type Spec struct {
	Labels Labels `yaml:"labels" doc:"The labels that identify an object, in a series or a grouping key."`

	Proxy      map[string]Endpoint `yaml:"proxy" doc:"Upstream URLs by name, each served at /proxy/NAME/metrics. ${hub} is the hub's name."`
	Families   []string            `yaml:"families" doc:"The metric families that the proxy filters, for every watched type."`
	FamiliesOf map[string][]string `yaml:"familiesOf" doc:"More families to filter, under the watched type that they describe. Their series need no kind label."`

	Pushgateways         []Endpoint        `yaml:"pushgateways" doc:"The base URLs of Pushgateways. ${hub} is the hub's name."`
	MatchLabels          map[string]string `yaml:"matchLabels" doc:"Labels that must also be in a group's key for it to be deleted."`
	KeysWithoutNamespace bool              `yaml:"keysWithoutNamespace" doc:"Also delete groups whose key has the owner's name and no namespace, unless an object in another namespace has that name."`

	Timeout yamlfile.Duration `yaml:"timeout" doc:"For each request to an upstream or a Pushgateway. Default: 10s."`
	MaxSize yamlfile.Size     `yaml:"maxSize" doc:"The largest answer. Default: 64Mi."`

	rule *rule.Rule
	at   yamlfile.Place
	// users holds the rules by what they call, each with the hub's name as a *.
	users map[string]rule.Set
	// described holds FamiliesOf by family.
	described map[string]typeList
}

// Labels names the labels that identify an object, in a series or a grouping key.
type Labels struct {
	Kind      string `yaml:"kind" doc:"The label that holds the object's kind. Required with several watched types, unless the rule only filters familiesOf."`
	Namespace string `yaml:"namespace" doc:"The label that holds its namespace. Required for a namespaced type, but keysWithoutNamespace takes it to be namespace in a grouping key."`
	Name      string `yaml:"name" doc:"The label that holds its name. Required."`
	Hub       string `yaml:"hub" doc:"The label in a grouping key that holds the hub's name. Default: hub."`
}

var proxyName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)

func (s *Spec) check() {
	r, at := s.rule, s.at
	s.checkLabels(r, at.Key("labels"))
	s.checkFamiliesOf(r, at.Key("familiesOf"))
	at.Key("timeout").Positive(s.Timeout)
	if r.Finalizer != "" {
		r.Place.Key("finalizer").Errorf("metrics go only after the object has, so a finalizer would hold it for ever")
	}
	if len(r.Trigger.Maintenance) > 0 {
		r.Place.Key("trigger").Errorf("metrics go on deletion only")
	}
	if len(s.Proxy) > 0 {
		s.checkProxy(r, at)
	}
	if len(s.Pushgateways) > 0 {
		s.checkPushgateways(r, at)
	} else if s.KeysWithoutNamespace {
		at.Key("keysWithoutNamespace").Errorf("is for the grouping keys of a Pushgateway, and the rule has no pushgateways")
	}
}

func (s *Spec) checkLabels(r *rule.Rule, at yamlfile.Place) {
	l := s.Labels
	if l.Name == "" {
		at.Key("name").Errorf("is missing; say which label holds the object's name")
	}
	if l.Kind == "" && len(r.Watch.Resources) > 1 {
		const missing = "is missing; with more than one watched type, say which label holds the kind"
		if len(s.Pushgateways) > 0 {
			at.Key("kind").Errorf("%s, or write a rule for each type's Pushgateway groups", missing)
		} else if len(s.Families) > 0 || len(s.FamiliesOf) == 0 {
			at.Key("kind").Errorf("%s, or list every family under its type in metrics.familiesOf", missing)
		}
	}
	names := []string{l.Kind, s.namespaceInKeys(), l.Name, l.Hub}
	for i, name := range names {
		if name != "" && slices.Index(names, name) < i {
			at.Errorf("the label %q cannot hold two things", name)
		}
	}
}

func (s *Spec) checkProxy(r *rule.Rule, at yamlfile.Place) {
	if len(s.Families) == 0 && len(s.FamiliesOf) == 0 {
		at.Key("families").Errorf("is missing; list the metric families to filter, here or in familiesOf")
	}
	checkFamilyNames(s.Families, at.Key("families"))
	for _, name := range slices.Sorted(maps.Keys(s.Proxy)) {
		if r.SeveralHubs() && s.Proxy[name].written == "" {
			r.Place.Key("hubs").Errorf("a rule with a proxy names exactly one hub, the one that its controllers run on, "+
				"unless the URL has %s in it", hubVariable)
		}
		if !proxyName.MatchString(name) {
			at.Key("proxy").Key(name).Errorf(
				"a proxy's name is at most 63 letters, digits, dashes, dots and underscores")
		}
	}
}

func (s *Spec) checkPushgateways(r *rule.Rule, at yamlfile.Place) {
	for i, gateway := range s.Pushgateways {
		if gateway.url.RawQuery != "" {
			at.Key("pushgateways").Index(i).Errorf("must be the gateway's base URL, without a query")
		}
		if slices.IndexFunc(s.Pushgateways, gateway.same) < i {
			at.Key("pushgateways").Index(i).Errorf("%s is listed twice", gateway)
		}
	}
	if _, fixed := s.MatchLabels[s.Labels.Hub]; fixed && r.SeveralHubs() {
		at.Key("matchLabels").Key(s.Labels.Hub).Errorf(
			"this label tells the hubs apart, so only a rule with one hub can fix its value")
	}
}

func (s *Spec) checkAmong(all rule.Set) {
	s.users = map[string]rule.Set{}
	for i, other := range all {
		for _, name := range slices.Sorted(maps.Keys(s.Proxy)) {
			if i < slices.Index(all, s.rule) && slices.Contains(other.Action.Endpoints, proxyPath(name)) {
				s.at.Key("proxy").Key(name).Errorf("rule %q also has a proxy of this name", other.Name)
			}
		}
		for _, endpoint := range other.Action.Endpoints {
			s.users[endpoint] = append(s.users[endpoint], other)
		}
		if len(s.Pushgateways) > 0 && other.Finalizer != "" && slices.Contains(other.After, s.rule.Name) {
			other.Place.Key("after").Errorf(
				"%q waits until the owner is gone, which this rule's finalizer would prevent", s.rule.Name)
		}
	}
}

// shared reports whether a hub's Pushgateway also has the groups of another, or may come to.
func (s *Spec) shared(gateway Endpoint, hubName string) bool {
	for endpoint, rules := range s.users {
		for _, r := range rules {
			anothers := func(name string) bool {
				return name != hubName && strings.ReplaceAll(endpoint, "*", name) == gateway.String()
			}
			if slices.ContainsFunc(r.Hubs, anothers) || r.HubSelector.IsSet() && endpoint == gateway.String() {
				return true
			}
		}
	}
	return false
}

// namespaceInKeys returns the label of a grouping key that holds the namespace. A rule for keys
// without one need not name it, and must still leave a key alone that names another namespace.
func (s *Spec) namespaceInKeys() string {
	if s.Labels.Namespace == "" && s.KeysWithoutNamespace {
		return "namespace"
	}
	return s.Labels.Namespace
}

func (s *Spec) checkScope(namespacedOwner bool) error {
	const problem = "the watched type is namespaced, so metrics.labels.namespace must say which label holds the namespace"
	switch {
	case !namespacedOwner || s.Labels.Namespace != "":
		return nil
	case len(s.Proxy) > 0 || len(s.Pushgateways) == 0:
		return errors.New(problem)
	case !s.KeysWithoutNamespace:
		return errors.New(problem + "; if the grouping keys have none, set metrics.keysWithoutNamespace")
	}
	return nil
}
