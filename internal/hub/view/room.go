package view

import "sync/atomic"

// Room bounds the memory of a process's views. A view that finds no room is dropped, and
// its readers list for themselves.
type Room struct {
	// Limit is in bytes.
	Limit int64
	used  atomic.Int64
}

// claim takes room, or with a negative size gives it back. It reports whether the limit still holds.
func (r *Room) claim(size int64) bool { return r.used.Add(size) <= r.Limit }
