package config

import (
	"slices"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/remote"
)

// discover is the file's key "discover". It also has "credentials", which only the catalog can read.
type discover struct {
	Hub   string        `yaml:"hub" doc:"The hub to look on. By default the only one."`
	Rules bool          `yaml:"rules" doc:"Put CleanupRule objects in force."`
	Hubs  *discoverHubs `yaml:"hubs" doc:"Take each Secret with the label sexton.dev/hub=NAME for a hub."`
}

type discoverHubs struct {
	Namespace string   `yaml:"namespace" doc:"The namespace of the Secrets."`
	Plugins   []Plugin `yaml:"plugins" doc:"The credential plugins that their kubeconfigs may run."`
}

// Plugin is a credential plugin that a discovered kubeconfig may run.
type Plugin struct {
	Command string            `yaml:"command" doc:"The program, exactly as the kubeconfig names it."`
	Args    []string          `yaml:"args" doc:"All of its arguments. A * stands for a name."`
	Env     map[string]string `yaml:"env" doc:"Its variables. One with a * takes a name from the kubeconfig."`
	Servers []remote.Pattern  `yaml:"servers" doc:"The API servers that may get its credentials. A * is one label."`
}

// readDiscover returns where to look, and the plugins.
func readDiscover(at yamlfile.Place, hubs []string) (where manager.Discovery, _ []Plugin) {
	var written discover
	yamlfile.Decode(at, &written, "credentials")
	if written.Hubs == nil {
		written.Hubs = &discoverHubs{}
	} else {
		at.Key("hubs").Key("namespace").Name(written.Hubs.Namespace)
	}
	for i, plugin := range written.Hubs.Plugins {
		plugin.check(at.Key("hubs").Key("plugins").Index(i))
	}
	where = manager.Discovery{Hub: written.Hub, Rules: written.Rules, Namespace: written.Hubs.Namespace}
	switch {
	case where.Hub != "":
		at.Key("hub").OneOf(where.Hub, hubs...)
	case len(hubs) == 1:
		where.Hub = hubs[0]
	case where.On():
		at.Key("hub").Errorf("is missing; say which of the hubs to look on")
	}
	if !where.On() {
		return manager.Discovery{}, nil
	}
	return where, written.Hubs.Plugins
}

func (p Plugin) check(at yamlfile.Place) {
	if p.Command == "" {
		at.Key("command").Errorf("is missing")
	}
	if len(p.Servers) == 0 {
		at.Key("servers").Errorf("is missing; list the API servers that may get the plugin's credentials")
	}
	if i := slices.IndexFunc(p.Servers, func(server remote.Pattern) bool { return !server.Secure() }); i >= 0 {
		at.Key("servers").Index(i).Errorf("must start with https://")
	}
}

// NewHub returns the default settings of a hub.
func NewHub(name string) hub.Settings {
	settings := hub.Settings{Name: name}
	yamlfile.Decode(yamlfile.BuiltIn(hubDefaults), &settings)
	return settings
}
