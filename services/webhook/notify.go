package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/remote"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/text"
)

// maxDelay bounds the wait between tries, and so the lag once a receiver is back.
const maxDelay = 30 * time.Second

// subscription is when a notification was first configured. Older events are history.
type subscription struct {
	Since time.Time `json:"since"`
}

// notifier sends one hub's news to one endpoint. The log is its queue: an event is
// acknowledged only once it is delivered, and the next waits for that.
type notifier struct {
	Notification
	hub     string
	bus     *bus.Bus
	retry   rule.Retry
	pacer   *pacer
	since   time.Time
	results *prometheus.CounterVec
	// delivered is told how each try went. A receiver that is down leaves the process ready.
	delivered func(error)
}

// notificationJobs returns the plan of one job for each notification on each of its hubs.
func notificationJobs(b *bus.Bus, results *prometheus.CounterVec) manager.Plan {
	shared := &pacer{}
	return func(state *manager.State, hubName string) (jobs []manager.Job) {
		for i, settings := range manager.Section[[]Notification](state.Spec, section) {
			if !settings.covers(hubName) {
				continue
			}
			at := state.File.Key(section).Index(i)
			settings.States = settings.states(at)
			n := &notifier{
				Notification: settings, hub: hubName, bus: b, retry: state.Retry, pacer: shared, results: results,
			}
			jobs = append(jobs, manager.Job{
				Hub: hubName, Name: "notification " + n.Name, Digest: fmt.Sprint(at.Digest(), n.retry), BusOnly: true,
				Start: func(ctx context.Context, job *manager.Scope) {
					report := job.Part("notification " + n.Name)
					n.delivered = func(err error) { job.Note("the receiver of notification "+n.Name, err) }
					run := func(ctx context.Context) { n.run(ctx, report) }
					job.Go(func() { wait.UntilWithContext(ctx, run, time.Second) })
				},
			})
		}
		return jobs
	}
}

// run sends the hub's news until ctx ends, unless the subscription cannot be read.
func (n *notifier) run(ctx context.Context, report func(error)) {
	subscriptions := bus.NewTable[subscription](n.bus, bus.State)
	key := events.JoinTokens(n.hub, "notification", n.Name)
	row, err := subscriptions.Update(ctx, key, func(row *bus.Row[subscription]) (bool, error) {
		isNew := row.Value == nil
		if isNew {
			row.Value = &subscription{Since: time.Now().UTC()}
		}
		return isNew, nil
	})
	if err != nil {
		report(err)
		return
	}
	n.since = row.Value.Since
	consumer := bus.Consumer{Hub: n.hub, Worker: n.consumer(), Slots: 1, From: n.since, Health: report}
	n.bus.ConsumeEvents(ctx, consumer, events.TopicTask, n.handle)
}

func (n *notifier) wants(event events.Event) bool {
	t := event.Data.Task
	if t == nil || event.Data.Object == nil || event.Time.Before(n.since) {
		return false
	}
	if len(n.Rules) > 0 && !slices.Contains(n.Rules, t.Rule) {
		return false
	}
	if isNotice(t) && slices.Contains(n.States, expiring) {
		return true
	}
	if event.Type == events.TaskWaiting || event.Type == events.TaskStuck {
		return t.Stuck && slices.Contains(n.States, "stuck") || !t.Stuck && slices.Contains(n.Reasons, t.Reason)
	}
	return slices.Contains(n.States, t.State)
}

// isNotice reports whether a task says when its owner expires, or that this cannot be read.
func isNotice(t *events.Task) bool {
	return !t.Stuck && slices.Contains([]string{policy.Expiring, policy.Postponed, policy.BadExpiry}, t.Reason)
}

func (n *notifier) handle(ctx context.Context, event events.Event) error {
	if !n.wants(event) {
		return nil
	}
	// No pause applies: that a task is held by one is news too.
	g := &guard.Guard{DryRun: event.Data.Task.DryRun}
	return g.Report(ctx, func(ctx context.Context) error { return n.deliver(ctx, event) })
}

// deliver tries for as long as the log keeps the event.
func (n *notifier) deliver(ctx context.Context, event events.Event) error {
	delays := backoff.NewExponentialBackOff(backoff.WithInitialInterval(min(n.retry.Initial.Duration, maxDelay)),
		backoff.WithMaxInterval(min(n.retry.Max.Duration, maxDelay)), backoff.WithMaxElapsedTime(0))
	tries := delivery{made: event.Time}
	err := backoff.Retry(func() error {
		err := n.send(ctx, event)
		if tries.hopeless(err, time.Now()) || time.Since(event.Time) > n.bus.Retention || ctx.Err() != nil {
			return backoff.Permanent(err)
		}
		n.delivered(err)
		if err != nil {
			n.results.WithLabelValues(n.Name, "failed").Inc()
		}
		return err
	}, backoff.WithContext(delays, ctx))
	switch {
	case err == nil:
		n.results.WithLabelValues(n.Name, "sent").Inc()
	case ctx.Err() != nil:
		return ctx.Err()
	default:
		n.results.WithLabelValues(n.Name, "dropped").Inc()
		n.delivered(fmt.Errorf("the latest notification was dropped: %w", err))
		slog.Error("dropping a notification",
			"notification", n.Name, "event", event.ID, "task", event.Data.Task.ID, "error", err)
	}
	return nil
}

func (n *notifier) send(ctx context.Context, event events.Event) error {
	to, err := locate(n.Endpoint)
	if err != nil {
		return err
	}
	contentType, encode, spacing := events.ContentType, event.MarshalJSON, time.Duration(0)
	if n.Format == Slack {
		contentType, spacing = "application/json", slackSpacing
		encode = func() ([]byte, error) { return json.Marshal(slackMessage(event.Data)) }
	}
	body, err := encode()
	if err != nil {
		return err
	}
	if err := n.pacer.await(ctx, to.address.String(), spacing); err != nil {
		return err
	}
	_, err = to.post(ctx, event.ID, contentType, body)
	// The receiver counts from when the call arrived, which may be well after it began.
	n.pacer.pause(to.address.String(), max(spacing, remote.PauseOf(err)))
	return err
}

type slack struct {
	Text        string `json:"text"`
	Markdown    bool   `json:"mrkdwn"`
	UnfurlLinks bool   `json:"unfurl_links"`
}

// slackText keeps text from becoming a link or a mention. Mattermost reads a bare
// "@all" and Markdown links, which a zero-width space breaks.
var slackText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "@", "@\u200b", "](", "]\u200b(")

func slackMessage(data events.Data) slack {
	state := data.Task.State
	if data.Task.Stuck {
		state = "stuck"
	}
	line := fmt.Sprintf("%s on hub %s: %s is %s (%s): %s. Task %s",
		data.Object.Ref, data.Hub, data.Task.Rule, state, data.Task.Reason, data.Task.Message, data.Task.ID)
	if data.Request != nil {
		line += strings.TrimSuffix(", requested by "+data.Actor+", batch "+data.Request.Batch, ", batch ")
	}
	return slack{Text: slackText.Replace(text.Printable(line))}
}
