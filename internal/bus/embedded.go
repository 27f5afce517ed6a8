package bus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"k8s.io/apimachinery/pkg/util/sets"
)

// embedded is a NATS server inside this process. It is also that server's logger,
// since the log is where the server reports a disk that it cannot write.
type embedded struct {
	server *server.Server
	folder *folder
	failed atomic.Pointer[string]
}

// startEmbedded starts the server. It passes over a stream whose settings it cannot read, so
// those are removed, and the stream is created again over its blocks.
func startEmbedded(dir string, streams []string) (*embedded, error) {
	f, err := openFolder(dir)
	if err != nil {
		return nil, fmt.Errorf("checking the data folder: %w", err)
	}
	unsealed := f.unsealed()
	e, err := launch(f)
	if err != nil {
		return e, err
	}
	for _, stream := range e.unopened(streams) {
		f.remove(stream, "meta.inf")
		f.remove(stream, "meta.sum")
	}
	// The server has cut off whatever it could not read of these.
	cut := unsealed.check(dir, true, func(string, block) bool { return false })
	for stream, harm := range cut {
		cut[stream] = Harm{What: harm.What, Doubtful: true} // A crash can tear a write.
	}
	return e, f.note(cut)
}

// unopened returns the streams that the server does not have.
func (e *embedded) unopened(streams []string) []string {
	opened := sets.New[string]()
	if report, err := e.server.Jsz(&server.JSzOptions{Accounts: true, Streams: true}); err == nil {
		for _, account := range report.AccountDetails {
			for _, stream := range account.Streams {
				opened.Insert(stream.Name)
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(streams), opened.Has)
}

func launch(f *folder) (*embedded, error) {
	started, err := server.NewServer(&server.Options{
		ServerName: "sexton", DontListen: true, NoSigs: true,
		JetStream: true, StoreDir: f.dir, SyncAlways: true,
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
	e := &embedded{server: started, folder: f}
	started.SetLogger(e, false, false)
	started.Start()
	if e.failure() != nil || !started.ReadyForConnections(time.Minute) {
		return e, errors.New("the embedded bus did not start")
	}
	return e, nil
}

// explain says how to go on without a stream that cannot be set up.
func (e *embedded) explain(stream string, err error) error {
	if e.failure() != nil || !e.folder.has(stream) {
		return err
	}
	return fmt.Errorf("%w; put a backup of the data folder back, or move %s out of the data folder, "+
		"and Sexton rebuilds what it can from the rest", err, e.folder.path(stream))
}

var errDamaged = fmt.Errorf("%w: the data folder has a damaged file, and is being mended", ErrUnavailable)

// monitor renews the seal, and returns errDamaged when it finds damage. It also ends the process's work when the
// store has failed. The server does not recover from that by itself, and a restart loses nothing that it acknowledged.
func (e *embedded) monitor(ctx context.Context) error {
	ticker, sealing, scrubbing := time.NewTicker(250*time.Millisecond), time.NewTicker(time.Second), time.NewTicker(time.Hour)
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-sealing.C:
			if e.folder.renew(false) {
				return errDamaged
			}
		case <-scrubbing.C:
			if e.folder.scrub() {
				return errDamaged
			}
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
	return e.folder.unwritable(errors.New(*e.failed.Load()))
}

func (e *embedded) stop() {
	e.server.Shutdown()
	e.server.WaitForShutdown()
	e.folder.renew(true)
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
