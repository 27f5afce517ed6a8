package lab

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
)

// onTerminating plays a controller until the test ends: it calls finalize, after a
// delay, for each change to a terminating object of these kinds.
func (h *Hub) onTerminating(kinds []Kind, delay time.Duration, finalize func(context.Context, Kind, *unstructured.Unstructured)) {
	h.t.Helper()
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	h.t.Cleanup(func() {
		stop()
		running.Wait()
	})
	for _, kind := range kinds {
		stream, err := h.Client.Resource(kind.Resource()).Watch(ctx, metav1.ListOptions{ResourceVersion: "0"})
		Check(h.t, err)
		running.Go(func() {
			for event := range stream.ResultChan() {
				object, ok := event.Object.(*unstructured.Unstructured)
				if !ok || event.Type == watch.Deleted || object.GetDeletionTimestamp() == nil {
					continue
				}
				running.Go(func() {
					select {
					case <-ctx.Done():
					case <-time.After(delay):
						finalize(ctx, kind, object)
					}
				})
			}
		})
	}
}
