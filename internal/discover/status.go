package discover

import "github.com/sexton-hq/sexton/internal/manager"

// Status is the status of a CleanupRule.
type Status struct {
	ObservedGeneration int64                `json:"observedGeneration" doc:"The generation that this status describes."`
	Conditions         []Condition          `json:"conditions" doc:"Ready says whether that generation is in force and can work."`
	InForce            *manager.RuleVersion `json:"inForce,omitempty" doc:"The last good version. It stays in force after a bad edit."`
	Hubs               []string             `json:"hubs,omitempty" doc:"The hubs that the rule runs on."`
	Tasks              Tasks                `json:"tasks" doc:"The rule's tasks on those hubs."`
	MissingRights      []MissingRights      `json:"missingRights,omitempty" doc:"What Sexton needs for the rule and may not do."`
}

// Condition is a condition as Kubernetes has them.
type Condition struct {
	Type               string `json:"type" doc:"Ready."`
	Status             string `json:"status" doc:"True or False."`
	Reason             string `json:"reason" doc:"A word for the cause."`
	Message            string `json:"message" doc:"The cause. A mistake comes with its place in the spec."`
	ObservedGeneration int64  `json:"observedGeneration" doc:"The generation that it describes."`
	LastTransitionTime string `json:"lastTransitionTime" doc:"When the status last changed."`
}

// Tasks counts a rule's tasks.
type Tasks struct {
	Open    int `json:"open" doc:"Those that are pending, waiting or retrying."`
	Held    int `json:"held" doc:"Those that need a person's approval."`
	Dead    int `json:"dead" doc:"Those that were given up on."`
	Done    int `json:"done" doc:"Those that have finished, for as long as they are kept."`
	Skipped int `json:"skipped" doc:"Those that ended with their work undone."`
}

// MissingRights is what Sexton lacks on some hubs.
type MissingRights struct {
	Hubs   []string `json:"hubs" doc:"The hubs that refuse them."`
	Rights []string `json:"rights" doc:"The verbs and the types."`
	Role   string   `json:"role" doc:"A ClusterRole that grants them, to apply on those hubs."`
}

// The reasons of the condition Ready.
const (
	InForce      = "InForce"
	Starting     = "Starting"
	Invalid      = "Invalid"
	NameClash    = "NameClash"
	NoHub        = "NoHub"
	NoWorker     = "NoWorker"
	LacksRights  = "MissingRights"
	DoesNotFit   = "DoesNotFit"
	NotWatching  = "NotWatching"
	BeingDeleted = "Deleting"
)

// Ready returns the condition of that type, or the zero value.
func (s Status) Ready() Condition {
	for _, condition := range s.Conditions {
		if condition.Type == "Ready" {
			return condition
		}
	}
	return Condition{}
}
