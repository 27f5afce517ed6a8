// Sexton finishes what a deletion starts. See "sexton --help".
package main

import (
	"os"

	"github.com/sexton-hq/sexton/internal/cli"
	"github.com/sexton-hq/sexton/internal/process"
	"github.com/sexton-hq/sexton/services/api"
	"github.com/sexton-hq/sexton/services/counts"
	"github.com/sexton-hq/sexton/services/finalizer"
	"github.com/sexton-hq/sexton/services/gc"
	"github.com/sexton-hq/sexton/services/hypervisor"
	"github.com/sexton-hq/sexton/services/maintenance"
	"github.com/sexton-hq/sexton/services/metrics"
	"github.com/sexton-hq/sexton/services/watcher"
	"github.com/sexton-hq/sexton/services/webhook"
)

var parts = process.Parts{
	Services: []process.Service{watcher.Service, api.Service},
	Workers: []process.Worker{
		gc.Worker(),
		finalizer.Worker(),
		hypervisor.Worker(),
		metrics.Worker(),
		counts.Worker(),
		maintenance.Worker(),
		webhook.Worker(),
	},
}

func main() { os.Exit(cli.Main(parts)) }
