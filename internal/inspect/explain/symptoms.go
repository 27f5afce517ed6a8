package explain

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/finalizers"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/text"
)

// Bounds on what is quoted of one object.
const (
	maxMessage    = 400
	maxConditions = 4
	maxWarnings   = 3
)

// symptoms returns an object's failing conditions and its latest Warning Events.
func (e *Explainer) symptoms(ctx context.Context, object *hub.Object) (nodes []apiv1.Node) {
	for _, line := range failingConditions(object.Content) {
		if !e.swept[object.UID] || !countsContents.MatchString(line) {
			nodes = append(nodes, Node(apiv1.NodeError, "%s", line))
		}
	}
	warnings, err := object.Warnings(ctx)
	e.Missed(hub.Events, err)
	var recorded []corev1.Event
	for _, warning := range warnings {
		recorded = append(recorded, typed[corev1.Event](warning))
	}
	for _, line := range latestWarnings(recorded) {
		nodes = append(nodes, Node(apiv1.NodeError, "%s", line))
	}
	return nodes
}

var (
	// badWhenTrue matches the types of condition that report trouble by being true.
	badWhenTrue = regexp.MustCompile(`Fail|Error|Degraded|Stalled|Pressure|Unavailable|Blocked|Paused|Suspended|` +
		`Deleting|Remaining|Warning|Disruption`)
	// countsContents matches the conditions in which a Namespace counts what is left in it.
	countsContents = regexp.MustCompile(`^condition Namespace\w+Remaining`)
	// neutral matches those that are no trouble either way.
	neutral = regexp.MustCompile(
		`^(Reconciling|Progressing|Terminating|RollingOut|Scaling|Remediating|Updating|Issuing)`)
)

func failingConditions(content map[string]any) (lines []string) {
	listed, _, _ := unstructured.NestedFieldNoCopy(content, "status", "conditions")
	conditions, _ := listed.([]any)
	for _, condition := range conditions {
		fields, _ := condition.(map[string]any)
		field := func(name string) string {
			value, _ := fields[name].(string)
			return value
		}
		// Argo CD's conditions have no status: they are there or not.
		kind, status := field("type"), cmp.Or(field("status"), "True")
		failing := status != "True"
		if badWhenTrue.MatchString(kind) {
			failing = status == "True" || strings.HasSuffix(field("reason"), "Remaining")
		}
		detail := cmp.Or(field("message"), field("reason"))
		if failing && detail != "" && !neutral.MatchString(kind) && len(lines) < maxConditions {
			lines = append(lines, "condition "+kind+" is "+status+": "+quote(detail))
		}
	}
	return lines
}

// quote fits another program's message on one line.
func quote(message string) string {
	return text.Clip(text.Redact(strings.Join(strings.Fields(message), " ")), maxMessage)
}

func lastSeen(event corev1.Event) time.Time {
	times := []time.Time{event.LastTimestamp.Time, event.EventTime.Time}
	if event.Series != nil {
		times = append(times, event.Series.LastObservedTime.Time)
	}
	return cmp.Or(slices.MaxFunc(times, time.Time.Compare), event.CreationTimestamp.Time)
}

// latestWarnings describes the latest Event of each reason.
func latestWarnings(warnings []corev1.Event) (lines []string) {
	slices.SortStableFunc(warnings, func(a, b corev1.Event) int { return lastSeen(b).Compare(lastSeen(a)) })
	var reasons []string
	for _, event := range warnings {
		if !slices.Contains(reasons, event.Reason) && len(lines) < maxWarnings {
			reasons = append(reasons, event.Reason)
			lines = append(lines, "warning "+event.Reason+", "+text.Age(lastSeen(event))+" ago: "+quote(event.Message))
		}
	}
	return lines
}

// marker is a sign that an object's controller was told to leave it alone.
type marker struct {
	text string
	// lift is the command that takes it off. It is set only where the marker is known to stop a
	// deletion. Flux's suspend does not: it makes Flux skip the uninstall.
	lift []string
}

func (m marker) blocks() bool { return m.lift != nil }

var pausingKey = regexp.MustCompile(`(?i)(^|[/.-])(paused?|suspend(ed)?)($|-)`)

func markersOn(object *hub.Object) (markers []marker) {
	for _, key := range slices.Sorted(maps.Keys(object.Annotations)) {
		value := object.Annotations[key]
		stops, listed := finalizers.IsPause(key, value)
		if stops {
			lift := Kubectl("annotate", object.Ref(), key+"-")
			markers = append(markers, marker{text: "it is paused by the annotation " + key, lift: lift})
		} else if !listed && pausingKey.MatchString(key) && value != "false" {
			markers = append(markers, marker{text: "it has the annotation " + key + "=" + quote(value)})
		}
	}
	for _, field := range []string{"paused", "suspend"} {
		if set, _, _ := unstructured.NestedBool(object.Content, "spec", field); !set {
			continue
		}
		m := marker{text: "it has spec." + field + " set"}
		if field == "paused" && object.Type.Resource.PausesBySpec() {
			m.lift = patchCommand(object.Ref(), "merge", `{"spec":{"paused":false}}`)
		}
		markers = append(markers, m)
	}
	return markers
}

// isMoving reports whether clusterctl is deleting the object because another cluster has taken it over.
func isMoving(object *hub.Object) bool {
	_, moving := object.Annotations[policy.MoveMarker]
	return moving
}
