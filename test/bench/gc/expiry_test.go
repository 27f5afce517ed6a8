package gc

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/test/lab"
)

// BenchmarkExpiry has 10,000 objects expire at 50 a second, and measures how late each goes.
// Beforehand it measures what they cost at rest, with all their notices out.
func BenchmarkExpiry(b *testing.B) {
	const count, perSecond, lead = 10_000, 50, 4 * time.Minute
	r := newRig(b)
	first := time.Now().Add(lead).Truncate(time.Second)
	date := func(i int) time.Time { return first.Add(time.Duration(i/perSecond) * time.Second) }
	objects := r.CreateMany(lab.ManagedCluster, count, func(i int) (string, []string) {
		return fmt.Sprint("expiring-", i), []string{lab.Annotation("sexton.dev/expires", date(i).Format(time.RFC3339))}
	})
	started := time.Now()
	s := r.startWith("rules: [{preset: ttl, budget: none, watch: {resources: [" + lab.ManagedCluster.String() + "]}}]\n")
	lab.EventuallyWithin(b, patience, "every notice", func() bool {
		time.Sleep(time.Second) // Counting costs more than a usual look.
		return metric(s, "sexton_hub_requests_total", `"get"`) > count && len(s.Tasks("state=pending&limit=1")) == 0
	})
	r.settle(s)
	noticed := time.Since(started)

	const rest = 30 * time.Second
	if time.Until(first) < rest {
		b.Fatalf("the notices took %s, which leaves no time to rest", noticed)
	}
	sent, used := requests(s), cpuSeconds(s)
	time.Sleep(rest)
	sent, used = requests(s)-sent, cpuSeconds(s)-used
	resting := residentMB(s)

	var late []float64
	for i, object := range objects {
		r.waitGone(object)
		r.mu.Lock()
		late = append(late, r.wentAt[object.Name].Sub(date(i)).Seconds())
		r.mu.Unlock()
	}
	slices.Sort(late)
	if late[0] < 0 {
		b.Errorf("an object went %.2f s early", -late[0])
	}
	report(b, map[string]float64{
		"notices-s": noticed.Seconds(), "rest-requests/s": sent / rest.Seconds(), "rest-%core": 100 * used / rest.Seconds(), "rest-MB": resting,
		"late-median-s": late[count/2], "late-p99-s": late[count*99/100], "late-worst-s": late[count-1],
	})
}
