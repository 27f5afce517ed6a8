package api

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sexton-hq/sexton/internal/manager"
)

// warnFrom is the share of the log's room, or a bucket's, from which status warns.
const warnFrom = 0.8

// roomJob has status tell of a bus that is filling up. The api stays ready
// even when it is full, since operators need it then.
func (a *api) roomJob(hubName string) manager.Job {
	start := func(ctx context.Context, job *manager.Scope) {
		look := func(context.Context) {
			var warnings []string
			for _, fill := range a.Bus.Fills() {
				var full error
				switch {
				case fill.Ratio >= 1:
					full = fmt.Errorf("%s is full; %s", fill.Name, fill.Cure)
				case fill.Ratio >= warnFrom:
					// Each new wording is logged, so it goes in steps of a tenth.
					warnings = append(warnings, fmt.Sprintf("%s is over %d0%% full, and work stops when it is full; %s",
						fill.Name, int(10*fill.Ratio), fill.Cure))
				}
				job.Note("room in "+fill.Name, full)
			}
			job.Warn(warnings...)
		}
		job.Go(func() { wait.UntilWithContext(ctx, look, time.Second) })
	}
	return manager.Job{Hub: hubName, Name: "room on the bus", BusOnly: true, Start: start}
}
