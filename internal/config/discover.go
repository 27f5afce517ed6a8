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
	Hub   string        `yaml:"hub" doc:"The hub on which Sexton looks for these objects. It may be left out if the file has only one hub."`
	Rules bool          `yaml:"rules" doc:"With true, Sexton puts CleanupRule objects in force. Default: false."`
	Hubs  *discoverHubs `yaml:"hubs" doc:"With this key, each Secret that has the label sexton.dev/hub=NAME adds a hub."`
}

type discoverHubs struct {
	Namespace string   `yaml:"namespace" doc:"The namespace that holds those Secrets."`
	Plugins   []Plugin `yaml:"plugins" doc:"The credential plugins that the Secrets' kubeconfigs may run. Default: none."`
}

// Plugin is a credential plugin that a discovered kubeconfig may run.
type Plugin struct {
	Command string            `yaml:"command" doc:"The plugin's program, exactly as the kubeconfig names it."`
	Args    []string          `yaml:"args" doc:"All of the program's arguments. A * stands for a name."`
	Env     map[string]string `yaml:"env" doc:"The program's environment variables. A value with a * takes a name from the kubeconfig."`
	Servers []remote.Pattern  `yaml:"servers" doc:"The API servers that may get the plugin's credentials. A * stands for one label of a host name."`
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
