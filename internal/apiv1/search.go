package apiv1

import (
	"time"

	"github.com/sexton-hq/sexton/events"
)

// EventPage is the answer of GET /v1/events/search.
type EventPage struct {
	// Items are newest first. An event that matches only by its receipts has only the receipts that match.
	Items []events.Event `json:"items"`
	// Continue, if set, is the parameter that goes on with the search. An empty page can have one.
	Continue string `json:"continue,omitempty"`
	// Total counts the log's events between since and until, and Searched those that this page and the earlier ones cover.
	Total    uint64 `json:"total"`
	Searched uint64 `json:"searched"`
	// Reached is the time back to which an unfinished search has looked.
	Reached time.Time `json:"reached,omitzero"`
}
