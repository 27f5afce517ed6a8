package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/process/health"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/service"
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
	config.Notification
	env     *service.Env
	since   time.Time
	results *prometheus.CounterVec
	// log reports an outage once. A receiver that is down leaves the process ready.
	log health.Board
}

func startNotifications(ctx context.Context, env *service.Env) error {
	results := promauto.With(env.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "sexton_notifications_total", Help: "Tries to send a notification: sent, failed and to be repeated, or dropped.",
	}, []string{"notification", "result"})
	subscriptions := bus.NewTable[subscription](env.Bus, bus.State)
	for _, settings := range env.Config.Notifications {
		for _, hub := range env.Hubs {
			if len(settings.Hubs) > 0 && !slices.Contains(settings.Hubs, hub) {
				continue
			}
			row, err := subscriptions.Update(ctx, events.JoinTokens(hub, "notification", settings.Name), func(row *bus.Row[subscription]) (bool, error) {
				if row.Value != nil {
					return false, nil
				}
				row.Value = &subscription{Since: time.Now().UTC()}
				return true, nil
			})
			if err != nil {
				return fmt.Errorf("%w: starting the notification %s: %w", bus.ErrUnavailable, settings.Name, err)
			}
			n := &notifier{Notification: settings, env: env, since: row.Value.Since, results: results}
			consumer := bus.Consumer{
				// A consumer's name can hold no dot, and the "_" in it comes before the hub.
				Hub: hub, Worker: "notify-" + strings.ReplaceAll(settings.Name, ".", "="), Slots: 1,
				Health: env.Part("hub " + hub + ": notification " + settings.Name),
			}
			env.Loop(func() { env.Bus.ConsumeEvents(ctx, consumer, events.TopicTask, n.handle) })
		}
	}
	return nil
}

func (n *notifier) wants(event events.Event) bool {
	t := event.Data.Task
	if t == nil || event.Data.Object == nil || event.Time.Before(n.since) || len(n.Rules) > 0 && !slices.Contains(n.Rules, t.Rule) {
		return false
	}
	if event.Type == events.TaskWaiting {
		return t.Stuck && slices.Contains(n.States, "stuck") || !t.Stuck && slices.Contains(n.Reasons, t.Reason)
	}
	return slices.Contains(n.States, t.State)
}

func (n *notifier) handle(ctx context.Context, event events.Event) error {
	if !n.wants(event) {
		return nil
	}
	// No pause applies: that a task is held by one is news too.
	return (&guard.Guard{DryRun: event.Data.Task.DryRun}).Report(ctx, func(ctx context.Context) error { return n.deliver(ctx, event) })
}

// deliver tries for as long as the log keeps the event.
func (n *notifier) deliver(ctx context.Context, event events.Event) error {
	delays := backoff.NewExponentialBackOff(backoff.WithInitialInterval(min(n.env.Config.Retry.Initial.Duration, maxDelay)),
		backoff.WithMaxInterval(min(n.env.Config.Retry.Max.Duration, maxDelay)), backoff.WithMaxElapsedTime(0))
	err := backoff.Retry(func() error {
		err := n.send(ctx, event)
		// A wrong credential is the setup's fault and not the event's, so the event waits.
		refused, answered := errors.AsType[refusal](err)
		if answered && refused.permanent() && refused != http.StatusUnauthorized && refused != http.StatusForbidden ||
			time.Since(event.Time) > n.env.Bus.Retention || ctx.Err() != nil {
			return backoff.Permanent(err)
		}
		if n.log.Set("hub "+event.Data.Hub+": notification "+n.Name, err); err != nil {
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
		slog.Error("dropping a notification", "notification", n.Name, "event", event.ID, "task", event.Data.Task.ID, "error", err)
	}
	return nil
}

func (n *notifier) send(ctx context.Context, event events.Event) error {
	to, err := locate(n.Endpoint)
	if err != nil {
		return err
	}
	contentType, encode := events.ContentType, event.MarshalJSON
	if n.Format == config.Slack {
		contentType, encode = "application/json", func() ([]byte, error) { return json.Marshal(slackMessage(event.Data)) }
	}
	body, err := encode()
	if err == nil {
		_, err = to.post(ctx, event.ID, contentType, body)
	}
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
	line := fmt.Sprintf("%s on hub %s: %s is %s (%s): %s. Task %s", data.Object.Ref, data.Hub, data.Task.Rule, state, data.Task.Reason, data.Task.Message, data.Task.ID)
	if data.Request != nil {
		line += strings.TrimSuffix(", requested by "+data.Actor+", batch "+data.Request.Batch, ", batch ")
	}
	return slack{Text: slackText.Replace(text.Printable(line))}
}
