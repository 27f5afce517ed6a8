package lab

import (
	"context"
	"net/http"
	"sync"
	"time"
)

// frost stalls the watches that were opened before a time.
type frost struct {
	openedBefore time.Time
	thawed       chan struct{}
}

// Freeze stalls every watch, as a frozen proxy does: it opens and stays open, but delivers
// nothing, not even its end, until thaw is called. Other requests pass.
func (g *Gateway) Freeze() (thaw func()) { return g.freeze(time.Now().Add(24 * time.Hour)) }

// FreezeOpen is Freeze for the watches that are open now, as when a firewall forgets their connections.
func (g *Gateway) FreezeOpen() (thaw func()) { return g.freeze(time.Now()) }

func (g *Gateway) freeze(openedBefore time.Time) (thaw func()) {
	f := &frost{openedBefore, make(chan struct{})}
	g.frost.Store(f)
	thaw = sync.OnceFunc(func() { close(f.thawed) })
	g.t.Cleanup(thaw)
	return thaw
}

// freezable is the answer to a watch.
type freezable struct {
	http.ResponseWriter
	wait func()
}

func (g *Gateway) freezable(ctx context.Context, w http.ResponseWriter) freezable {
	opened := time.Now()
	return freezable{w, func() {
		if f := g.frost.Load(); f != nil && opened.Before(f.openedBefore) {
			select {
			case <-f.thawed:
			case <-ctx.Done():
			}
		}
	}}
}

func (f freezable) Write(data []byte) (int, error) {
	f.wait()
	return f.ResponseWriter.Write(data)
}

// WriteHeader sends the headers at once, since a Write that waits holds the proxy's lock for flushing.
func (f freezable) WriteHeader(status int) {
	f.ResponseWriter.WriteHeader(status)
	f.Flush()
}

func (f freezable) Flush() { _ = http.NewResponseController(f.ResponseWriter).Flush() }
