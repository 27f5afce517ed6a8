package text

import (
	"encoding/json"
	"iter"
)

// Size returns how many bytes a value takes as JSON, where one character may take six.
func Size[T any](value T) int {
	encoded, _ := json.Marshal(value) // What cannot be encoded is not stored either.
	return len(encoded)
}

// Fitting returns how many of the first items fit both limits. The first always does.
func Fitting[T any](items []T, count, bytes int, size func(T) int) int {
	for i, item := range items {
		if bytes -= size(item); i == count || i > 0 && bytes < 0 {
			return i
		}
	}
	return len(items)
}

// Chunks is slices.Chunk with a limit in bytes as well.
func Chunks[T any](items []T, count, bytes int, size func(T) int) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for len(items) > 0 {
			n := Fitting(items, count, bytes, size)
			if !yield(items[:n:n]) {
				return
			}
			items = items[n:]
		}
	}
}
