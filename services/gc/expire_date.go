package gc

import (
	"fmt"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/rule/expiry"
	"github.com/sexton-hq/sexton/internal/rule/expr"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task/action"
)

const expireDefaults = `
trigger: {delete: false}
expire: {notice: 1h}
`

// Expire is the expire section of a rule. This file works out when an owner expires.
type Expire struct {
	After       yamlfile.Duration `yaml:"after" doc:"Delete the owner once it is this old, such as 3d."`
	At          expr.Value        `yaml:"at" doc:"A CEL expression over object that gives the date, as a timestamp or as ISO text. With null or empty text, the owner does not expire."`
	Annotations bool              `yaml:"annotations" doc:"Obey sexton.dev/ttl and sexton.dev/expires on the owner, as annotations or labels. They overrule after and at. Without this key they can only put a deletion off."`
	KubeJanitor bool              `yaml:"kubeJanitor" doc:"Obey kube-janitor's annotations janitor/ttl and janitor/expires in the same way."`
	Notice      yamlfile.Duration `yaml:"notice" doc:"How long before the deletion the notice goes out. Default: 1h."`
	EveryObject bool              `yaml:"everyObject" doc:"Must be true for a rule that would also expire an object which nobody has labelled or marked for it."`
}

func (e *Expire) build(r *rule.Rule, at yamlfile.Place) action.Action {
	e.check(r, at)
	r.Reads = append(r.Reads, rule.BasisOf(e.At.ObjectReads())...)
	r.Reads = append(r.Reads, hub.Annotation(policy.ProtectLabel))
	for _, mark := range slices.Concat(expiry.Own, e.marks()) {
		r.Reads = append(r.Reads, hub.Annotation(mark.Key), hub.Label(mark.Key))
	}
	does := action.Action{
		Run: expire, Withdraw: withdraw, Expiry: e.of, ExpiryNeedsContent: e.At.NeedsContent(), PausesByObject: true,
		Access: []hub.Access{hub.CanRecordEvents()},
	}
	for _, resource := range r.Watch.Resources {
		does.Uses = append(does.Uses, action.Use{Resource: resource, Verbs: []string{"delete"}})
	}
	return does
}

func (e *Expire) check(r *rule.Rule, at yamlfile.Place) {
	byAge := at.Key("after").IsSet()
	switch {
	case byAge && e.At.IsSet():
		at.Errorf("has both after and at; keep one")
	case byAge:
		at.Key("after").Positive(e.After)
	case !e.At.IsSet() && len(e.marks()) == 0:
		at.Errorf("nothing gives a date; set after, at, annotations or kubeJanitor")
	}
	at.Key("notice").Positive(e.Notice)
	r.MayShow(at.Key("at"), e.At)
	if r.Watch.Where.ReadsNow() {
		r.Place.Key("watch").Key("where").Errorf("is evaluated only when an owner changes, so it cannot wait for a time; " +
			"put the date in expire.at")
	}
	for key, set := range map[string]bool{
		"trigger": r.Trigger.Delete || len(r.Trigger.Maintenance) > 0, "delay": r.Delay.Duration > 0,
		"after": len(r.After) > 0, "finalizer": r.Finalizer != "",
	} {
		if set {
			r.Place.Key(key).Errorf("does not go with expire, which only the date starts; " +
				"for work around the deletion, write a second rule for the same owners")
		}
	}
	if !e.EveryObject && e.takesAnyObject(r.Watch) {
		at.Errorf("this would also expire objects that nobody has labelled for it; " +
			"give the rule a watch.selector such as env=preview, or say everyObject: true")
	}
}

// takesAnyObject tries the rule on an object that has only what Kubernetes gives every Namespace.
// So it also catches a selector such as env!=prod.
func (e *Expire) takesAnyObject(watch rule.Watch) bool {
	const name = "any"
	labels := map[string]string{"kubernetes.io/metadata.name": name}
	plain := map[string]any{"status": map[string]any{"phase": "Active"}, "metadata": map[string]any{
		"name": name, "namespace": name, "uid": name, "creationTimestamp": "2020-01-01T00:00:00Z",
		"labels": labels, "annotations": map[string]any{}, "finalizers": []any{}, "ownerReferences": []any{},
	}}
	owner := expr.Owner{Object: events.Object{Ref: events.Ref{Namespace: name, Name: name}, Labels: labels}}
	matches, _ := watch.Where.Holds(owner, plain, time.Time{}) // An error is no match.
	if !matches || !watch.Selector.Matches(labels) {
		return false
	}
	if e.At.IsSet() {
		date, _ := e.At.Text(plain) // An error deletes nothing.
		return date != ""
	}
	return e.After.Duration > 0
}

func (e *Expire) marks() (marks []expiry.Mark) {
	if e.Annotations {
		marks = append(marks, expiry.Own...)
	}
	if e.KubeJanitor {
		marks = append(marks, expiry.Janitor...)
	}
	return marks
}

// of returns when an owner expires.
func (e *Expire) of(owner *hub.Object) policy.Expiry {
	found, marked := byMarks(owner, e.marks())
	if !marked {
		found = e.byRule(owner)
	}
	// A wish to keep an object counts even where the rule does not ask for marks, or in the wrong place.
	if wish, marked := byMarks(owner, expiry.Own); marked && !found.At.IsZero() && (wish.At.IsZero() || wish.At.After(found.At)) {
		found = wish
	}
	if _, misplaced := owner.Annotations[policy.ProtectLabel]; misplaced && !found.At.IsZero() && owner.Labels[policy.ProtectLabel] == "" {
		found = policy.Expiry{Problem: "it has " + policy.ProtectLabel + " as an annotation, which must be a label"}
	}
	// An undo would be in vain if the date that it brings back counted.
	if found.At.IsZero() || owner.Restored && !found.At.After(owner.CreationTimestamp.Time) {
		return policy.Expiry{Problem: found.Problem}
	}
	found.NoticeAt = found.At.Add(-e.Notice.Duration)
	return found
}

// byMarks returns the latest date that the owner's marks give, so that adding one can only keep it longer.
func byMarks(owner *hub.Object, marks []expiry.Mark) (latest policy.Expiry, marked bool) {
	forever := false
	for _, mark := range marks {
		places := []map[string]string{owner.Annotations}
		if slices.Contains(expiry.Own, mark) {
			places = append(places, owner.Labels)
		}
		for _, place := range places {
			value, found := place[mark.Key]
			if !found {
				continue
			}
			at, err := mark.Read(value, owner.CreationTimestamp.Time)
			if err != nil {
				return policy.Expiry{Problem: fmt.Sprintf("its %s cannot be read: %v", mark.Key, err)}, true
			}
			marked, forever = true, forever || at.IsZero()
			if at.After(latest.At) {
				latest = policy.Expiry{At: at, Source: "its " + mark.Key}
			}
		}
	}
	if forever {
		return policy.Expiry{}, true
	}
	return latest, marked
}

func (e *Expire) byRule(owner *hub.Object) policy.Expiry {
	if e.After.Duration > 0 {
		return policy.Expiry{At: owner.CreationTimestamp.Add(e.After.Duration).UTC(), Source: "its age of " + e.After.Days()}
	}
	if !e.At.IsSet() {
		return policy.Expiry{}
	}
	var written string
	var at time.Time
	document, err := owner.Fields()
	if err == nil {
		written, err = e.At.Text(document)
	}
	if err == nil && written != "" {
		at, err = expiry.Mark{}.Read(written, time.Time{})
	}
	if err != nil {
		return policy.Expiry{Problem: "the rule's expire.at gives no date: " + err.Error()}
	}
	return policy.Expiry{At: at, Source: "the rule's expire.at"}
}
