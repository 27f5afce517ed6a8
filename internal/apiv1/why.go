package apiv1

import "github.com/sexton-hq/sexton/events"

// Why is the answer of GET /v1/why.
type Why struct {
	Hub    string     `json:"hub"`
	Object events.Ref `json:"object"`
	Tree   Node       `json:"tree"`
}

// NodeKind says what a Node is about. A reader should show the text of one that
// it does not know.
type NodeKind string

// The kinds of node.
const (
	NodeObject    NodeKind = "object"
	NodeFinalizer NodeKind = "finalizer"
	NodeTask      NodeKind = "task"
	NodeBlocker   NodeKind = "blocker"
	NodeError     NodeKind = "error"
	NodeNote      NodeKind = "note"
	// The root's last children are of these kinds: what the chains end in, what to do in that
	// order, and what could not be read.
	NodeCause  NodeKind = "cause"
	NodeAdvice NodeKind = "advice"
	NodeUnread NodeKind = "unread"
)

// Node is one line of an explanation. Its text holds users' text, unescaped.
type Node struct {
	Kind NodeKind `json:"kind"`
	Text string   `json:"text"`
	// Task is the ID of a task node's task.
	Task string `json:"task,omitempty"`
	// Command is what an advice node suggests running.
	Command  string `json:"command,omitempty"`
	Children []Node `json:"children,omitempty"`
}

// Work is the answer of GET /v1/work: what Sexton's rules and tasks have to do with one object.
// A client that may read more of the hub than the server builds its own explanation around it.
type Work struct {
	Hub string `json:"hub"`
	// Maintenance is the maintenance state that the object is in by some rule.
	Maintenance string     `json:"maintenance,omitempty"`
	Rules       []RuleWork `json:"rules,omitempty"`
	// Notes has the rest, such as the tasks that wait for the object.
	Notes []Node `json:"notes,omitempty"`
}

// RuleWork is one rule's task for an object, or why it has none.
type RuleWork struct {
	Rule string `json:"rule"`
	// Finalizer is the one that the rule holds.
	Finalizer string `json:"finalizer,omitempty"`
	// Supposed is set if no server was asked, so the rule may not be running.
	Supposed bool `json:"supposed,omitempty"`
	Node     Node `json:"node"`
	// Blockers are what the node's first children are about.
	Blockers []events.Blocker `json:"blockers,omitempty"`
	// BlockerCount counts all that the rule waits for, and Held those of them that each finalizer holds,
	// where that is known.
	BlockerCount int            `json:"blockerCount,omitempty"`
	Held         map[string]int `json:"held,omitempty"`
	// Releasable lists the finalizers that the task could be told to force off its blockers.
	Releasable []string `json:"releasable,omitempty"`
	// Skippable is set if giving the task up is a way out.
	Skippable bool `json:"skippable,omitempty"`
}
