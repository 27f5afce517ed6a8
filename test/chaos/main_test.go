//go:build chaos

// Package chaos runs Sexton as in production while everything around it fails, and
// has the package audit judge what it did. docs/chaos.md describes the run.
package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sexton-hq/sexton/test/chaos/audit"
	"github.com/sexton-hq/sexton/test/lab"
)

// audited is a cluster with an audit log.
type audited struct {
	*lab.Cluster
	name, log string
}

var (
	clusters = []*audited{{name: "eu"}, {name: "us"}}
	// evidence is the folder that is kept if a test fails.
	evidence string
	inUse    sync.Mutex
)

// takeClusters waits until no other test has the clusters, and keeps them until this one ends.
func takeClusters(t *testing.T) {
	inUse.Lock()
	t.Cleanup(inUse.Unlock)
}

func TestMain(m *testing.M) {
	if err := withClusters(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func withClusters(m *testing.M) (err error) {
	// Every process of the run trades memory for time.
	debug.SetGCPercent(400)
	if err := os.Setenv("GOGC", "300"); err != nil {
		return err
	}
	if evidence, err = os.MkdirTemp("", "sexton-chaos-"); err != nil {
		return err
	}
	policy := filepath.Join(evidence, "policy.yaml")
	if err := os.WriteFile(policy, []byte(audit.Policy), 0o600); err != nil {
		return err
	}
	var starting errgroup.Group
	for _, c := range clusters {
		c.log = filepath.Join(evidence, c.name+".audit.log")
		starting.Go(func() (err error) {
			c.Cluster, err = lab.StartRestorableCluster(kinds, "audit-policy-file="+policy, "audit-log-path="+c.log,
				"audit-log-mode=blocking", "audit-log-maxsize=100000", "enable-priority-and-fairness=false",
				// These two keep etcd small.
				"etcd-compaction-interval=1m", "event-ttl=1m")
			return err
		})
	}
	if err = starting.Wait(); err == nil && m.Run() != 0 {
		err = errors.New("the evidence is kept in " + evidence)
	} else {
		err = errors.Join(err, os.RemoveAll(evidence))
	}
	for _, c := range clusters {
		if c.Cluster != nil {
			err = errors.Join(err, c.Stop())
		}
	}
	return err
}

// judge returns a function that checks all that the log has gained since this call.
func (c *audited) judge(t *testing.T) func(audit.Run) audit.Report {
	file, err := os.Open(c.log)
	lab.Check(t, err)
	t.Cleanup(func() { file.Close() })
	position, err := file.Seek(0, io.SeekEnd)
	lab.Check(t, err)
	var log audit.Log
	return func(run audit.Run) audit.Report {
		taken, err := log.Add(io.NewSectionReader(file, position, 1<<60))
		if err != nil {
			t.Error(err)
		}
		position += taken
		return log.Check(run)
	}
}

// setting reads a number from the environment.
func setting(t *testing.T, name string, fallback int) int {
	if os.Getenv(name) == "" {
		return fallback
	}
	value, err := strconv.Atoi(os.Getenv(name))
	if err != nil || value < 0 {
		t.Fatalf("%s must be a whole number, not %q", name, os.Getenv(name))
	}
	return value
}

// upTo returns a random duration.
func upTo(random *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(limit)))
}

func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}

// until tries until it works or ctx ends, as anything may be down at any time.
func until(ctx context.Context, try func() error) error {
	for delay := 50 * time.Millisecond; ; delay = min(delay+delay/4, 500*time.Millisecond) {
		err := try()
		if err == nil || ctx.Err() != nil {
			return err
		}
		sleep(ctx, delay)
	}
}
