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
	NodeAdvice    NodeKind = "advice"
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
