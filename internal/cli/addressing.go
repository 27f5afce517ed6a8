package cli

import (
	"slices"
	"strings"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/inspect"
	"github.com/sexton-hq/sexton/internal/inspect/explain"
	"github.com/sexton-hq/sexton/internal/text"
)

// addressing holds the flags that make a printed command reach what this one reached.
type addressing struct {
	program string
	// kubectl is for kubectl, direct for Sexton's commands that read a hub, and server for its others.
	kubectl, direct, server []string
}

// addressingOf takes the planner whose hub was read, or nil.
func addressingOf(flags *clientFlags, configuration *configFlags, planner *inspect.Planner) addressing {
	a := addressing{program: program()}
	pass := func(to *[]string, name, value string) {
		if value != "" {
			*to = append(*to, "--"+name+"="+value)
		}
	}
	pass(&a.server, serverFlag(), text.Redact(flags.server))
	pass(&a.server, "token-file", flags.tokenFile)
	if flags.kubeToken {
		a.server = append(a.server, "--kube-token")
	}
	pass(&a.server, "kube-context", flags.kubeContext)
	pass(&a.server, "ca-file", flags.caFile)
	pass(&a.server, "data-dir", flags.dataDir)
	pass(&a.direct, "config", configuration.source.File)
	for _, path := range configuration.manifests {
		pass(&a.direct, "rules", path)
	}
	pass(&a.direct, "preset", strings.Join(configuration.source.Presets, ","))
	if planner != nil {
		passed := configuration.cmd.Flags().Changed
		for _, settings := range planner.Hubs {
			if settings.Name == planner.Hub.Name && !passed("kubeconfig") {
				pass(&a.kubectl, "kubeconfig", string(settings.Kubeconfig))
			}
			if settings.Name == planner.Hub.Name && !passed("context") {
				pass(&a.kubectl, "context", settings.Context)
			}
		}
		if len(planner.Hubs) > 1 {
			pass(&a.direct, "hub", planner.Hub.Name)
		}
	}
	a.kubectl = append(a.kubectl, configuration.kube.args()...)
	a.direct = append(a.direct, configuration.kube.args()...)
	return a
}

// usesKubeconfig reports whether a command goes to a cluster, and not to a Sexton server.
func usesKubeconfig(command string) bool {
	words := strings.Fields(command)
	return len(words) > 1 && (words[0] == "kubectl" || slices.Contains([]string{"why", "plan", "scan"}, words[1]) ||
		slices.Contains(words, "--direct"))
}

// command completes a command that starts with "kubectl" or "sexton".
func (a addressing) command(command string) string {
	rest, ours := strings.CutPrefix(command, "sexton ")
	flags := a.kubectl
	if ours {
		flags = a.server
		if usesKubeconfig(command) {
			flags = a.direct
		}
		command = a.program + " " + rest
	}
	return strings.TrimSpace(command + " " + explain.Command(flags...))
}

func (a addressing) apply(node apiv1.Node) apiv1.Node {
	if node.Command != "" {
		node.Command = a.command(node.Command)
	}
	for i, child := range node.Children {
		node.Children[i] = a.apply(child)
	}
	return node
}
