package webhook

import (
	"slices"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/manager"
)

// Endpoint is where a webhook is sent. Its files are read for every call, so
// they can be rotated.
type Endpoint struct {
	URL     yamlfile.SecretURL `yaml:"url"`
	URLFile yamlfile.Path      `yaml:"urlFile"`
	// SecretFile holds Standard Webhooks secrets, one to a line.
	SecretFile yamlfile.Path `yaml:"secretFile"`
	// TokenFile holds a bearer token.
	TokenFile yamlfile.Path `yaml:"tokenFile"`
	CAFile    yamlfile.Path `yaml:"caFile"`
	// Timeout bounds one call. Zero is the default.
	Timeout yamlfile.Duration `yaml:"timeout"`
}

// Check reports what is wrong with the endpoint, reading none of its files.
func (e Endpoint) Check(at yamlfile.Place, signed bool) {
	if _, err := e.URL.Parse(); (e.URL == "") == (e.URLFile == "") {
		at.Errorf("needs exactly one of url and urlFile")
	} else if e.URL != "" && err != nil {
		at.Key("url").Errorf("%w", err)
	}
	if signed && e.SecretFile == "" {
		at.Key("secretFile").Errorf(
			"is missing; calls are signed with a secret such as \"openssl rand -base64 32\" makes")
	}
	if at.Key("timeout").IsSet() {
		at.Key("timeout").Positive(e.Timeout)
	}
}

// section is the top-level key of the notifications.
const section = "notifications"

// Slack is the format of a Slack-compatible incoming webhook.
const Slack = "slack"

// Notification sends news of tasks to one endpoint.
type Notification struct {
	Name     string `yaml:"name"`
	Endpoint `yaml:",inline"`
	// Format is Slack, or else signed CloudEvents.
	Format string `yaml:"format"`
	// States may include "stuck". Reasons are those of waiting tasks.
	States  []string `yaml:"states"`
	Reasons []string `yaml:"reasons"`
	Rules   []string `yaml:"rules"`
	Hubs    []string `yaml:"hubs"`
}

// states returns the states to send, which have a default.
func (n Notification) states(at yamlfile.Place) []string {
	if !at.Key("states").IsSet() {
		return []string{"done", "held", "stuck", "dead"}
	}
	return n.States
}

func checkNotifications(list yamlfile.Place, spec manager.Spec) {
	var all []Notification
	yamlfile.Decode(list, &all)
	if list.Err() != nil {
		return
	}
	for i, n := range all {
		n.check(list.Index(i), spec)
		if slices.ContainsFunc(all[:i], func(earlier Notification) bool { return earlier.Name == n.Name }) {
			list.Index(i).Key("name").Errorf("two notifications are named %q", n.Name)
		}
	}
}

func (n Notification) check(at yamlfile.Place, spec manager.Spec) {
	at.Key("name").Name(n.Name)
	if n.Format != "" {
		at.Key("format").OneOf(n.Format, "cloudevents", Slack)
	}
	n.Check(at, n.Format != Slack)
	for i, state := range n.States {
		at.Key("states").Index(i).OneOf(state, "done", "held", "stuck", "dead", "skipped")
	}
	if len(n.states(at))+len(n.Reasons) == 0 {
		at.Key("states").Errorf("nothing would be sent; list a state, or some reasons")
	}
	at.Key("rules").Limit(n.Rules, "rule", spec.Rules.Names())
	at.Key("hubs").Limit(n.Hubs, "hub", spec.HubNames())
}
