package bus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// embedded is a NATS server inside this process. It is also that server's logger,
// since the log is where the server reports a disk that it cannot write.
type embedded struct {
	server *server.Server
	dir    string
	failed atomic.Pointer[string]
}

func startEmbedded(dir string) (*embedded, error) {
	started, err := server.NewServer(&server.Options{
		ServerName: "sexton", DontListen: true, NoSigs: true,
		JetStream: true, StoreDir: dir, SyncAlways: true,
		// Each stream has its own bound. The server's default would refuse to start
		// on a disk that is smaller than their sum.
		JetStreamMaxStore: math.MaxInt64 / 4, JetStreamMaxMemory: 64 << 20,
		// The defaults guard a server against strangers. Here they would only limit the hubs: each has
		// its workers' consumers, and their slots, which may all be sent a large message at once.
		JetStreamLimits: server.JSLimitOpts{DefaultMaxConsumers: -1}, MaxPending: 256 << 20,
	})
	if err != nil {
		return nil, fmt.Errorf("starting the embedded bus: %w", err)
	}
	e := &embedded{server: started, dir: dir}
	started.SetLogger(e, false, false)
	started.Start()
	if e.failure() != nil || !started.ReadyForConnections(time.Minute) {
		return e, errors.New("the embedded bus did not start")
	}
	return e, nil
}

// monitor ends the process's work when the store has failed. The server does not
// recover from that by itself, and a restart loses nothing that it acknowledged.
func (e *embedded) monitor(ctx context.Context) error {
	ticker := time.NewTicker(250 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		if !e.server.JetStreamEnabled() {
			e.Fatalf("JetStream has stopped")
		}
		if err := e.failure(); err != nil {
			return err
		}
	}
}

func (e *embedded) failure() error {
	if e == nil || e.failed.Load() == nil {
		return nil
	}
	return fmt.Errorf("cannot write to the data folder %s: %s; make room or repair it, then start again",
		e.dir, *e.failed.Load())
}

func (e *embedded) stop() {
	e.server.Shutdown()
	e.server.WaitForShutdown()
}

func (e *embedded) Fatalf(format string, args ...any) {
	e.failed.CompareAndSwap(nil, new(fmt.Sprintf(format, args...)))
}

// Errorf looks for a disk's error in the text, which is all that the server gives. Its
// health check knows only of failed writes to a stream that exists, a failed write gets
// no reply, and the reply to a failed creation leaves the cause out.
func (e *embedded) Errorf(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	slog.Warn("embedded bus", "message", message)
	for _, cause := range []syscall.Errno{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG, syscall.EROFS, syscall.EIO} {
		if strings.Contains(message, cause.Error()) {
			e.Fatalf("%s", cause)
		}
	}
}

func (e *embedded) Warnf(format string, args ...any) { e.Errorf(format, args...) }
func (*embedded) Noticef(string, ...any)             {}
func (*embedded) Debugf(string, ...any)              {}
func (*embedded) Tracef(string, ...any)              {}
