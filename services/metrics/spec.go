package metrics

import (
	"errors"
	"maps"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/rule"
)

// Spec is the metrics section of a rule.
type Spec struct {
	Labels Labels `yaml:"labels"`
	// Families are those that the proxy filters.
	Families []string `yaml:"families"`
	// Proxy holds the upstreams, each served at /proxy/NAME/metrics.
	Proxy        map[string]Endpoint `yaml:"proxy"`
	Pushgateways []Endpoint          `yaml:"pushgateways"`
	// MatchLabels must also be in a group's key for it to be deleted.
	MatchLabels map[string]string `yaml:"matchLabels"`
	// Timeout and MaxSize bound each request to an upstream or a Pushgateway.
	Timeout yamlfile.Duration `yaml:"timeout"`
	MaxSize yamlfile.Size     `yaml:"maxSize"`

	rule *rule.Rule
	at   yamlfile.Place
	// hubsByGateway holds, for each Pushgateway, the hubs of all the rules that use it.
	hubsByGateway map[string]sets.Set[string]
}

// Labels names the labels that identify an object, in a series or a grouping key.
type Labels struct {
	Kind      string `yaml:"kind"`
	Namespace string `yaml:"namespace"`
	Name      string `yaml:"name"`
	// Hub is read from grouping keys only.
	Hub string `yaml:"hub"`
}

var (
	proxyName  = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)
	familyName = regexp.MustCompile(`^[\pL\pN_:.-]+$`)
)

func (s *Spec) check() {
	r, at := s.rule, s.at
	s.Labels.check(r, at.Key("labels"))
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
	}
}

func (l Labels) check(r *rule.Rule, at yamlfile.Place) {
	if l.Name == "" {
		at.Key("name").Errorf("is missing; say which label holds the object's name")
	}
	if l.Kind == "" && len(r.Watch.Resources) > 1 {
		at.Key("kind").Errorf("is missing; with more than one watched type, say which label holds the kind")
	}
	names := []string{l.Kind, l.Namespace, l.Name, l.Hub}
	for i, name := range names {
		if name != "" && slices.Index(names, name) < i {
			at.Errorf("the label %q cannot hold two things", name)
		}
	}
}

func (s *Spec) checkProxy(r *rule.Rule, at yamlfile.Place) {
	if len(r.Hubs) != 1 {
		r.Place.Key("hubs").Errorf("a rule with a proxy names exactly one hub: the one that its controllers run on")
	}
	if len(s.Families) == 0 {
		at.Key("families").Errorf("is missing; list the metric families to filter")
	}
	for i, family := range s.Families {
		if !familyName.MatchString(family) {
			at.Key("families").Index(i).Errorf("%q is not a metric's name; patterns are not supported", family)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Proxy)) {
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
	if _, fixed := s.MatchLabels[s.Labels.Hub]; fixed && len(r.Hubs) > 1 {
		at.Key("matchLabels").Key(s.Labels.Hub).Errorf(
			"this label tells the hubs apart, so only a rule with one hub can fix its value")
	}
}

func (s *Spec) checkAmong(all rule.Set) {
	s.hubsByGateway = map[string]sets.Set[string]{}
	for i, other := range all {
		for _, name := range slices.Sorted(maps.Keys(s.Proxy)) {
			if i < slices.Index(all, s.rule) && slices.Contains(other.Action.Endpoints, proxyPath(name)) {
				s.at.Key("proxy").Key(name).Errorf("rule %q also has a proxy of this name", other.Name)
			}
		}
		for _, endpoint := range other.Action.Endpoints {
			s.hubsByGateway[endpoint] = s.hubsByGateway[endpoint].Union(sets.New(other.Hubs...))
		}
		if len(s.Pushgateways) > 0 && other.Finalizer != "" && slices.Contains(other.After, s.rule.Name) {
			other.Place.Key("after").Errorf(
				"%q waits until the owner is gone, which this rule's finalizer would prevent", s.rule.Name)
		}
	}
}

func (s *Spec) checkScope(namespacedOwner bool) error {
	if namespacedOwner && s.Labels.Namespace == "" {
		return errors.New("the watched type is namespaced, " +
			"so metrics.labels.namespace must say which label holds the namespace")
	}
	return nil
}
