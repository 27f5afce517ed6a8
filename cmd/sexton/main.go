// Sexton finishes what a deletion starts. See "sexton --help".
package main

import (
	"os"

	"github.com/sexton-hq/sexton/internal/cli"
	"github.com/sexton-hq/sexton/internal/service"
	"github.com/sexton-hq/sexton/services/api"
	"github.com/sexton-hq/sexton/services/gc"
	"github.com/sexton-hq/sexton/services/watcher"
)

var parts = cli.Parts{
	Watcher: watcher.Service,
	API:     api.Service,
	Workers: []service.Service{
		gc.Worker,
	},
}

func main() { os.Exit(cli.Main(parts)) }
