package hub

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"reflect"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	clienttransport "k8s.io/client-go/transport"
	"k8s.io/client-go/util/connrotation"

	"github.com/sexton-hq/sexton/internal/remote"
)

// failurePause is how long a plugin's failure answers every request, before it is run again.
const failurePause = time.Second

// plugin gets a hub's credentials from the program that its kubeconfig names. client-go can do
// that too, but it can neither stop the program nor stop waiting for it.
type plugin struct {
	program
	report func(error)
	dialer *connrotation.Dialer

	mu sync.Mutex
	// latest is the run that is under way, or else the last one.
	latest *pluginRun
	// certificate is what new connections present.
	certificate *tls.Certificate
}

// pluginRun is one run of the program, which all requests share.
type pluginRun struct {
	cancel context.CancelFunc
	done   chan struct{}
	// The plugin's lock guards the rest. It is final once done is closed.
	waiters int
	credentials
	err     error
	endedAt time.Time
}

// httpClient returns the client for a configuration, and its plugin if it uses one.
func httpClient(client *rest.Config, report func(error)) (*http.Client, *plugin, error) {
	plain := rest.CopyConfig(client)
	plain.ExecProvider = nil
	config, err := plain.TransportConfig()
	if err != nil {
		return nil, nil, err
	}
	var p *plugin
	// As in kubectl, any other credential comes first.
	if client.ExecProvider != nil && !config.HasTokenAuth() && !config.HasBasicAuth() && !config.HasCertAuth() {
		runs, err := newProgram(client)
		if err != nil {
			return nil, nil, err
		}
		p = &plugin{
			program: runs, report: report,
			dialer: connrotation.NewDialer((&net.Dialer{Timeout: requestTimeout}).DialContext),
		}
		config.TLS.GetCertHolder = &clienttransport.GetCertHolder{GetCert: p.clientCertificate}
		config.DialHolder = &clienttransport.DialHolder{Dial: p.dialer.DialContext}
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return authenticated{plugin: p, next: next} })
	}
	carrier, err := clienttransport.New(config)
	return &http.Client{Transport: carrier, Timeout: client.Timeout}, p, err
}

func (p *plugin) clientCertificate() (*tls.Certificate, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.certificate, nil
}

type authenticated struct {
	plugin *plugin
	next   http.RoundTripper
}

func (a authenticated) RoundTrip(request *http.Request) (*http.Response, error) {
	run, err := a.plugin.await(request.Context())
	if err != nil {
		return nil, err
	}
	if run.token != "" {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+run.token)
	}
	response, err := a.next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		a.plugin.forget(run)
	}
	return response, err
}

func (p *plugin) forget(run *pluginRun) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.latest == run {
		p.latest = nil
	}
}

// await returns a run that has given credentials, and starts one if need be. The last
// caller to give up on a run ends it, so no program outlasts the process.
func (p *plugin) await(ctx context.Context) (*pluginRun, error) {
	defer remote.Call(ctx)()
	p.mu.Lock()
	if p.latest == nil || p.latest.outdated() {
		p.latest = p.start(context.WithoutCancel(ctx))
	}
	run := p.latest
	run.waiters++
	p.mu.Unlock()
	select {
	case <-run.done:
	case <-ctx.Done():
	}
	p.mu.Lock()
	run.waiters--
	ended := !run.endedAt.IsZero()
	abandoned := !ended && run.waiters == 0
	if abandoned {
		p.latest = nil
	}
	p.mu.Unlock()
	if abandoned {
		run.cancel()
		<-run.done
	}
	if !ended {
		return nil, fmt.Errorf("waiting for the credential plugin %s: %w", p.config.Command, ctx.Err())
	}
	return run, run.err
}

func (r *pluginRun) outdated() bool {
	if r.err != nil {
		return time.Since(r.endedAt) > failurePause
	}
	return !r.expires.IsZero() && time.Now().After(r.expires)
}

func (p *plugin) start(ctx context.Context) *pluginRun {
	ctx, cancel := context.WithCancel(ctx)
	run := &pluginRun{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(run.done)
		defer cancel()
		got, err := p.run(ctx, p.report)
		if ctx.Err() == nil {
			p.report(err)
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		run.credentials, run.err, run.endedAt = got, err, time.Now()
		if err == nil && !reflect.DeepEqual(p.certificate, got.certificate) {
			p.certificate = got.certificate
			p.dialer.CloseAll() // They stay signed in with the old one.
		}
	}()
	return run
}
