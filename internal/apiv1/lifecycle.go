package apiv1

// Leftover is a finalizer that owners still carry, although no rule holds it any more.
type Leftover struct {
	Hub       string `json:"hub"`
	Rule      string `json:"rule"`
	Resource  string `json:"resource"`
	Finalizer string `json:"finalizer"`
	Removed   bool   `json:"removed,omitempty"`
	// Owners counts those that carry it, unless Problem says why they could not be counted.
	Owners  int    `json:"owners"`
	Problem string `json:"problem,omitempty"`
}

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
