package process

import (
	"context"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/manager"
)

func TestAClosedEmbeddedBusFailsLivenessUntilItIsOpenedAgain(t *testing.T) {
	started, mayStop := make(chan Shared), make(chan struct{})
	slowToStop := manager.Job{Hub: "eu", Name: "slow", BusOnly: true, Start: func(ctx context.Context, job *manager.Scope) {
		job.Go(func() {
			<-ctx.Done()
			<-mayStop
		})
	}}
	parts := Parts{Services: []Service{{Name: "test", Start: func(_ context.Context, shared Shared) (manager.Plan, error) {
		started <- shared
		return func(*manager.State, string) []manager.Job { return []manager.Job{slowToStop} }, nil
	}}}}
	loaded := &config.Config{
		Bus:  bus.Settings{Replicas: 1, Retention: yamlfile.Duration{Duration: time.Hour}, MaxLogSize: 1 << 30},
		Spec: manager.Spec{Hubs: []hub.Settings{{Name: "eu", Kubeconfig: os.DevNull}}},
	}
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() {
		ended <- Run(ctx, Options{Build: parts, Run: parts, Config: loaded, Flags: Flags{Listen: "127.0.0.1:0", DataDir: t.TempDir()}})
	}()
	next := func() (shared Shared) {
		select {
		case shared = <-started:
		case err := <-ended:
			t.Fatalf("the process ended with %v", err)
		case <-time.After(time.Minute):
			t.Fatal("the parts were not started")
		}
		return shared
	}
	checkLiveness := func(shared Shared, want int) {
		t.Helper()
		if status, err := answer(probe(t, shared.URL), time.Minute); status != want {
			t.Errorf("/healthz gives %d, %v; want %d", status, err, want)
		}
	}

	first := next()
	check(t, bus.NewTable[int](first.Bus, bus.State).Put(ctx, &bus.Row[int]{Key: "eu.kept", Value: new(7)}))
	checkLiveness(first, http.StatusOK)
	// The server answers so long a request by closing the connection.
	first.Bus.Pulled(ctx, "eu", strings.Repeat("x", 5000))
	checkLiveness(first, http.StatusServiceUnavailable)

	close(mayStop)
	second := next()
	checkLiveness(second, http.StatusOK)
	if row, err := bus.NewTable[int](second.Bus, bus.State).Get(ctx, "eu.kept"); row.Value == nil || *row.Value != 7 {
		t.Errorf("the record has become %v, %v", row.Value, err)
	}
	stop()
	check(t, <-ended)
}
