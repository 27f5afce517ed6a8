package lab

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Touch is Patch for another goroutine, and for an object that may have gone.
func (o Object) Touch(part string, subresource ...string) {
	if err := ignoreNotFound(o.patch(part, subresource...)); err != nil {
		o.hub.t.Errorf("writing to %s: %v", o, err)
	}
}

// Heat writes to the object 50 times a second until the test ends. format is YAML with a %d for a counter.
func (o Object) Heat(format string, subresource ...string) {
	ctx, stop := context.WithCancel(context.Background())
	var writing sync.WaitGroup
	o.hub.t.Cleanup(func() {
		stop()
		writing.Wait()
	})
	count := 0
	writing.Go(func() {
		wait.NonSlidingUntilWithContext(ctx, func(context.Context) {
			count++
			o.Touch(fmt.Sprintf(format, count), subresource...)
		}, 20*time.Millisecond)
	})
}
