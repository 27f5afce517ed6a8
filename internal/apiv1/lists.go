package apiv1

import (
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/task"
)

// TaskList is the answer of GET /v1/tasks.
type TaskList struct {
	Items []*task.Task `json:"items"`
	// Total counts the matching tasks on every page.
	Total int `json:"total"`
	// Continue, if set, is the parameter that gets the next page.
	Continue string `json:"continue,omitempty"`
}

// DeadLetterList is the answer of GET /v1/deadletters.
type DeadLetterList struct {
	Items []bus.DeadLetter `json:"items"`
}
