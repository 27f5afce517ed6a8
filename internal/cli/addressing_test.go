package cli

import "testing"

func TestAPrintedCommandGetsTheFlagsThatItTakes(t *testing.T) {
	a := addressing{
		program: "kubectl sexton", kubectl: []string{"--context=my cluster"},
		direct: []string{"--config=s.yaml"}, server: []string{"--data-dir=d"},
	}
	for command, want := range map[string]string{
		"kubectl delete pods/a":                        "kubectl delete pods/a '--context=my cluster'",
		"sexton release pods/a --finalizer f --direct": "kubectl sexton release pods/a --finalizer f --direct --config=s.yaml",
		"sexton why pods/a":                            "kubectl sexton why pods/a --config=s.yaml",
		"sexton release k3vq --finalizer f":            "kubectl sexton release k3vq --finalizer f --data-dir=d",
		"sexton resume --hub eu --rule ocm":            "kubectl sexton resume --hub eu --rule ocm --data-dir=d",
	} {
		if got := a.command(command); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
