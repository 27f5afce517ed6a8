package apiv1

// FromFile is the Source of what the configuration file has.
const FromFile = "file"

// Rule is a rule that is in force, or a CleanupRule that is not.
type Rule struct {
	Name string `json:"name"`
	// Source is "file" or "CleanupRule".
	Source string `json:"source"`
	// InForce says that some version of it runs. For a CleanupRule, Generation says which.
	InForce    bool     `json:"inForce"`
	Generation int64    `json:"generation,omitempty"`
	Preset     string   `json:"preset,omitempty"`
	Worker     string   `json:"worker,omitempty"`
	Watches    []string `json:"watches"`
	DryRun     bool     `json:"dryRun,omitempty"`
	// Hubs are those that it runs on, and that the token may see.
	Hubs  []string      `json:"hubs"`
	Tasks map[State]int `json:"tasks"`
	// Loading says that Tasks lacks those of a hub which the api has not read yet.
	Loading bool `json:"loading,omitempty"`
	// Health is "ok", or a word for the first of the Problems.
	Health   string   `json:"health"`
	Problems []string `json:"problems"`
}

// RuleList is the answer of GET /v1/rules.
type RuleList struct {
	Items []Rule `json:"items"`
}

// Hub is a hub that is in force.
type Hub struct {
	Name string `json:"name"`
	// Source is "file", or "Secret NAMESPACE/NAME".
	Source string            `json:"source"`
	Labels map[string]string `json:"labels,omitempty"`
	Rules  []string          `json:"rules"`
	// Health and Problems are as in GET /v1/status.
	Health   string   `json:"health"`
	Problems []string `json:"problems"`
}

// UnusedSecret is a labelled Secret that stands for no hub.
type UnusedSecret struct {
	// Secret is "NAMESPACE/NAME".
	Secret  string `json:"secret"`
	Problem string `json:"problem"`
}

// HubList is the answer of GET /v1/hubs.
type HubList struct {
	Items  []Hub          `json:"items"`
	Unused []UnusedSecret `json:"unused,omitempty"`
}
