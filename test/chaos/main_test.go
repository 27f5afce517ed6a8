//go:build chaos

// Package chaos runs Sexton as in production while everything around it fails, and
// has the package audit judge what it did. docs/guarantees.md describes the run.
package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sexton-hq/sexton/test/chaos/audit"
	"github.com/sexton-hq/sexton/test/lab"
)

// rules has one rule with a finalizer, and one that cleans up after the fact.
const rules = `
retry: {initial: 200ms, max: 2s}
rules:
  - {preset: ocm, budget: none}
  - name: tenants
    budget: none
    watch: {resources: [tenants.example.com]}
    gc:
      priorityAnnotation: open-cluster-management.io/cleanup-priority
      targets:
        - {resource: managedclusteraddons.addon.open-cluster-management.io, namespace: "${owner.name}"}
        - {resource: manifestworks.work.open-cluster-management.io, namespace: "${owner.name}"}
`

// audited is a cluster with an audit log.
type audited struct {
	*lab.Cluster
	name, log string
}

var clusters = []*audited{{name: "eu"}, {name: "us"}}

func TestMain(m *testing.M) {
	if err := withClusters(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func withClusters(m *testing.M) (err error) {
	dir, err := os.MkdirTemp("", "sexton-chaos-")
	if err != nil {
		return err
	}
	policy := filepath.Join(dir, "policy.yaml")
	if err := os.WriteFile(policy, []byte(audit.Policy), 0o600); err != nil {
		return err
	}
	var starting errgroup.Group
	for _, c := range clusters {
		c.log = filepath.Join(dir, c.name+".log")
		starting.Go(func() (err error) {
			c.Cluster, err = lab.StartCluster(append(lab.OCM, lab.Tenant), "audit-policy-file="+policy, "audit-log-path="+c.log,
				"audit-log-mode=blocking", "audit-log-maxsize=100000", "enable-priority-and-fairness=false")
			return err
		})
	}
	if err = starting.Wait(); err == nil && m.Run() != 0 {
		err = errors.New("the audit logs are kept in " + dir)
	} else {
		err = errors.Join(err, os.RemoveAll(dir))
	}
	for _, c := range clusters {
		if c.Cluster != nil {
			err = errors.Join(err, c.Stop())
		}
	}
	return err
}

// judge returns a function that checks what the log has gained since this call.
func (c *audited) judge(t *testing.T) func(audit.Run) audit.Report {
	log, err := os.Open(c.log)
	lab.Check(t, err)
	t.Cleanup(func() { log.Close() })
	start, err := log.Seek(0, io.SeekEnd)
	lab.Check(t, err)
	return func(run audit.Run) audit.Report {
		_, err := log.Seek(start, io.SeekStart)
		lab.Check(t, err)
		report, err := audit.Check(log, run)
		lab.Check(t, err)
		return report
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
