package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/sexton-hq/sexton/test/lab"
)

const keepFor = time.Hour

var consoleScene = scene{
	order: 1000, name: "console", title: "The console shows what is done, stuck and held", kinds: lab.OCM,
	play: func(s *stage) {
		playConsole(s)
		s.say(`"make demo KEEP=1" leaves this open in the console.`)
	},
}

func init() { register(consoleScene) }

// keptConsoleScene goes on until the viewer has seen enough.
func keptConsoleScene() scene {
	kept := consoleScene
	kept.play = func(s *stage) {
		sexton := playConsole(s)
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		s.say("Approve edge-3, and release the finalizer that blocks edge-2. Ctrl-C stops the demo, and so does an hour.")
		fmt.Printf("\n  Console: %s/console/\n  Token:   %s\n", sexton.URL, sexton.API().Token)
		select {
		case <-ctx.Done():
		case <-time.After(keepFor):
		}
		// A terminal's Ctrl-C may also have reached the hub, whose data is thrown away anyway.
		s.hub.Abandon()
	}
	return kept
}

func playConsole(s *stage) *lab.Sexton {
	s.say("sexton run, with the ocm preset, a budget of 2 tasks, and stuckAfter: 1s")
	sexton := s.hub.Run(lab.TroubleRules)
	s.say("Three clusters are deleted. The agent of edge-2 is dead, and edge-3 is one more than the budget allows.")
	s.hub.MakeTrouble(sexton, "edge-")
	s.command(sexton, "tasks")
	if status, _ := sexton.Fetch("/console/"); status != http.StatusOK {
		s.Errorf("the console answers %d", status)
	}
	return sexton
}
