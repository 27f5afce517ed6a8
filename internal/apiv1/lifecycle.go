package apiv1

import "github.com/sexton-hq/sexton/internal/hub/inventory"

// Leftover is a finalizer that owners still carry, although no rule holds it any more.
type Leftover = inventory.Hold

// LeftoverList is the answer of GET /v1/leftovers.
type LeftoverList struct {
	Items []Leftover `json:"items"`
}

// Rebound is the answer of POST /v1/rebind.
type Rebound struct {
	// Tasks and Owners count what was dropped.
	Tasks  int `json:"tasks"`
	Owners int `json:"owners"`
}
