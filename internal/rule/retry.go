package rule

import (
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
)

// Retry shapes the delays after a failure.
type Retry struct {
	Initial     yamlfile.Duration `yaml:"initial" doc:"The delay after the first failure. It doubles with each further failure, with some jitter. Default: 1s."`
	Max         yamlfile.Duration `yaml:"max" doc:"The delay stops growing at this length. Default: 5m."`
	GiveUpAfter yamlfile.Duration `yaml:"giveUpAfter" doc:"A task that has kept failing for this long becomes dead, and waits for a person. Default: 24h."`
}

// Delay returns the wait after this many failures in a row. It keeps no state, so a
// delay survives restarts.
func (r Retry) Delay(failures int) (delay time.Duration) {
	delays := backoff.NewExponentialBackOff(backoff.WithInitialInterval(min(r.Initial.Duration, r.Max.Duration)),
		backoff.WithMaxInterval(r.Max.Duration), backoff.WithMultiplier(2), backoff.WithRandomizationFactor(0.25),
		backoff.WithMaxElapsedTime(0))
	for range min(failures, 64) {
		delay = delays.NextBackOff()
	}
	return delay
}
