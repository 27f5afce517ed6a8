package main

import (
	"fmt"
	"strings"

	"github.com/sexton-hq/sexton/test/lab"
)

func init() {
	register(scene{order: 40, name: "metrics", title: "A deleted object's stale series go", kinds: []lab.Kind{lab.Terraform}, play: playMetrics})
}

func playMetrics(s *stage) {
	s.say("A controller exports %d series for each of two Terraforms, and never forgets one.", lab.SeriesPerObject)
	controller := lab.StartLeakyController(s)
	doomed, spared := s.hub.Create(lab.Terraform, "infra/staging"), s.hub.Create(lab.Terraform, "infra/production")
	controller.Reconcile(doomed, spared)

	s.say("sexton run, with the preset flux-metrics and proxy: {tofu: %s}", controller.URL)
	sexton := s.hub.Run(fmt.Sprintf("rules: [{preset: flux-metrics, metrics: {proxy: {tofu: %q}}}]", controller.URL))
	show := func(doomedSeries int) {
		var scrape string
		lab.Eventually(s, "the proxy's answer", func() bool {
			_, scrape = sexton.Fetch("/proxy/tofu/metrics")
			return len(lab.SeriesOf(scrape, doomed)) == doomedSeries && len(lab.SeriesOf(scrape, spared)) == lab.SeriesPerObject
		})
		fmt.Printf("$ curl -s %s/proxy/tofu/metrics | grep Unknown\n", sexton.URL)
		for line := range strings.Lines(scrape) {
			if strings.Contains(line, "Unknown") {
				fmt.Print(line)
			}
		}
	}
	show(lab.SeriesPerObject)

	s.say("kubectl delete terraform -n infra staging")
	doomed.Delete()
	show(0)
	s.say("All the series of staging are gone, so its alert clears. Those of production pass as they were.")
}
