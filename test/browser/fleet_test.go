//go:build browser

package browser

import (
	"testing"

	"github.com/sexton-hq/sexton/internal/discover"
	"github.com/sexton-hq/sexton/test/lab"
)

func TestTheRulesAndTheHubsAreShownWithTheirSources(t *testing.T) {
	h, s, _ := start(t, ocm+"discover: {rules: true, hubs: {namespace: hubs}}")
	h.Create(lab.CleanupRule, "typo", `spec: {preset: ocm, "<img src=x>": 1}`)
	h.Create(lab.Secret, "hubs/eu", lab.Label(discover.HubLabel, "eu"), lab.Label("env", "prod"))
	b := open(t, s.URL).signIn(viewer)

	b.press("nav", "Rules")
	b.see(card("Rules"), "ocm", "Watches managedclusters", "file", "refused", "typo", "spec.<img src=x>: unknown key", "CleanupRule")
	b.count("main img", 0)
	b.look("rules")

	b.visit("/console/hubs")
	b.see(card("Hubs"), "default", "Runs ocm", "away", "eu", "env=prod", "has no kubeconfig under", "Secret hubs/eu")
	b.look("hubs")
}
