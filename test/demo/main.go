// The demo starts a real API server on loopback, and plays one scene for each kind
// of cleanup on it. It exits with 0 only if every scene ends as it should.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/sexton-hq/sexton/test/lab"
)

// scene is one story. Each has a file of its own, which registers it.
type scene struct {
	// order places it among the others.
	order       int
	name, title string
	kinds       []lab.Kind
	play        func(*stage)
}

var scenes []scene

func register(s scene) { scenes = append(scenes, s) }

func main() {
	only := flag.String("scene", "", "play only this scene")
	keep := flag.Bool("keep", false, "afterwards, leave the console open until Ctrl-C, or for an hour")
	flag.Parse()
	slices.SortFunc(scenes, func(a, b scene) int { return a.order - b.order })
	scenes = slices.DeleteFunc(scenes, func(s scene) bool { return !strings.HasPrefix(s.name, *only) })
	if *keep {
		scenes = append(slices.DeleteFunc(scenes, func(s scene) bool { return s.name == consoleScene.name }), keptConsoleScene())
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
	fmt.Println("\nEvery scene ended as it should.")
}

func run() error {
	if len(scenes) == 0 {
		return errors.New("there is no such scene")
	}
	var kinds []lab.Kind
	for _, s := range scenes {
		for _, kind := range s.kinds {
			if !slices.ContainsFunc(kinds, func(known lab.Kind) bool { return known.String() == kind.String() }) {
				kinds = append(kinds, kind)
			}
		}
	}
	fmt.Println("Building sexton, and starting kube-apiserver and etcd on 127.0.0.1...")
	if _, err := lab.Binary(); err != nil {
		return err
	}
	cluster, err := lab.StartCluster(kinds)
	if err != nil {
		return err
	}
	defer func() { _ = cluster.Stop() }() // The servers end with this process anyway.
	for i, s := range scenes {
		fmt.Printf("\n== %d/%d: %s ==\n", i+1, len(scenes), s.title)
		if !perform(cluster, s.play) {
			return fmt.Errorf("the scene %q failed", s.name)
		}
	}
	return nil
}
