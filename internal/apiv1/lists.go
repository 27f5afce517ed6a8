package apiv1

import "time"

// TaskList is the answer of GET /v1/tasks.
type TaskList struct {
	Items []*Task `json:"items"`
	// Total counts the matching tasks on every page.
	Total int `json:"total"`
	// Continue, if set, is the parameter that gets the next page.
	Continue string `json:"continue,omitempty"`
	// Offset counts the matching tasks before this page.
	Offset int `json:"offset,omitempty"`
	// Previous is the continue that gets the page before. The first page needs none.
	Previous string `json:"previous,omitempty"`
}

// DeadLetterList is the answer of GET /v1/deadletters.
type DeadLetterList struct {
	Items []DeadLetter `json:"items"`
}

// DeadLetter describes a message that could not be read.
type DeadLetter struct {
	Hub      string    `json:"hub"`
	Stream   string    `json:"stream"`
	Sequence uint64    `json:"sequence"`
	Subject  string    `json:"subject"`
	Time     time.Time `json:"time"`
	Error    string    `json:"error"`
}
