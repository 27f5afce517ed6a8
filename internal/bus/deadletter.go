package bus

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/text"
)

// DeadLetter describes a message that could not be read. Its body is not
// copied, as nobody knows what it holds; the log keeps it under Sequence.
type DeadLetter struct {
	Hub      string    `json:"hub"`
	Stream   string    `json:"stream"`
	Sequence uint64    `json:"sequence"`
	Subject  string    `json:"subject"`
	Time     time.Time `json:"time"`
	Error    string    `json:"error"`
}

func (b *Bus) deadLetter(ctx context.Context, hub string, msg jetstream.Msg, cause error) error {
	meta, err := msg.Metadata()
	if err != nil {
		return fmt.Errorf("setting a message aside: %w", err)
	}
	letter := DeadLetter{
		Hub: hub, Stream: meta.Stream, Sequence: meta.Sequence.Stream, Subject: msg.Subject(),
		Time: meta.Timestamp.UTC(), Error: text.Clip(cause.Error(), 500),
	}
	encoded, err := json.Marshal(letter)
	if err != nil {
		return fmt.Errorf("setting a message aside: %w", err)
	}
	// Every worker reads the log, and the ID makes one letter of their copies.
	ack, err := b.publish(ctx, &nats.Msg{Subject: deadPrefix + events.EncodeToken(hub), Data: encoded},
		jetstream.WithMsgID(fmt.Sprint(letter.Stream, "/", letter.Sequence)))
	if err != nil {
		return fmt.Errorf("setting a message aside: %w", err)
	}
	if !ack.Duplicate {
		b.deadLetters.WithLabelValues(hub).Inc()
		slog.Error("set an unreadable message aside",
			"stream", letter.Stream, "sequence", letter.Sequence, "error", letter.Error)
	}
	return nil
}

// DeadLetters returns the messages that were set aside, oldest first.
func (b *Bus) DeadLetters(ctx context.Context) ([]DeadLetter, error) {
	letters := []DeadLetter{}
	r := reader{bus: b, subject: deadPrefix + ">", visit: func(data []byte, _ time.Time) error {
		var letter DeadLetter
		if json.Unmarshal(data, &letter) == nil {
			letters = append(letters, letter)
		}
		return nil
	}}
	err := r.read(ctx, deadStream, time.Time{})
	return letters, err
}
