package webhook

import (
	"slices"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/manager"
)

// Endpoint is where a webhook is sent. Its files are read for every call, so
// they can be rotated.
type Endpoint struct {
	URL        yamlfile.SecretURL `yaml:"url" doc:"The URL to post to. Only its host appears in logs, tasks and receipts. Give either this or urlFile."`
	URLFile    yamlfile.Path      `yaml:"urlFile" doc:"A file that holds the URL, in place of url."`
	SecretFile yamlfile.Path      `yaml:"secretFile" doc:"A file of Standard Webhooks signing secrets in base64, one to a line. Each line adds a signature, which lets you rotate them."`
	TokenFile  yamlfile.Path      `yaml:"tokenFile" doc:"A file that holds a bearer token to send with each call."`
	CAFile     yamlfile.Path      `yaml:"caFile" doc:"A PEM file with the authorities to trust, in place of the system's."`
	Timeout    yamlfile.Duration  `yaml:"timeout" doc:"The time allowed for one call. Default: 10s."`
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

// expiring stands, among a notification's states, for the notices of rules that expire their owners.
const expiring = "expiring"

// Notification sends news of tasks to one endpoint.
type Notification struct {
	Name     string `yaml:"name" doc:"The name under which Sexton remembers what it has sent. A name that is removed and comes back goes on where it stopped."`
	Endpoint `yaml:",inline"`
	Format   string   `yaml:"format" doc:"cloudevents sends the task's event, signed. slack sends a line of text, and needs no secret. Default: cloudevents."`
	States   []string `yaml:"states" doc:"The states to report, out of done, held, stuck, dead, skipped and expiring, which is the notice of an expire rule. Default: all but skipped."`
	Reasons  []string `yaml:"reasons" doc:"Also report waiting tasks that have one of these reasons, such as Drained."`
	Rules    []string `yaml:"rules" doc:"Report only the tasks of these rules. Default: all rules."`
	Hubs     []string `yaml:"hubs" doc:"Report only the tasks on these hubs. Default: all hubs."`
}

// states returns the states to send, which have a default.
func (n Notification) states(at yamlfile.Place) []string {
	if !at.Key("states").IsSet() {
		return []string{"done", "held", "stuck", "dead", expiring}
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
		at.Key("states").Index(i).OneOf(state, "done", "held", "stuck", "dead", "skipped", expiring)
	}
	if len(n.states(at))+len(n.Reasons) == 0 {
		at.Key("states").Errorf("nothing would be sent; list a state, or some reasons")
	}
	known := spec.Rules.Names()
	if spec.Discovery.Rules {
		known = n.Rules
	}
	at.Key("rules").Limit(n.Rules, "rule", known)
	spec.KnownHubs().Limit(at.Key("hubs"), n.Hubs)
}
