package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/text"
)

// stage orders the fixes. Whatever would refuse a later command is repaired first, and
// forcing comes last.
type stage int

const (
	repairing stage = iota
	looking
	deleting
	forcing
	// givingUp is advised only when nothing else is.
	givingUp
)

type fix struct {
	stage         stage
	text, command string
	// A fix that forces a finalizer names it, and either its object or the task that would do it.
	finalizer string
	object    events.Ref
	task      string
}

func (x fix) repeats(earlier fix) bool {
	return earlier.command == x.command && (x.command != "" || earlier.text == x.text)
}

// cause is the end of a chain, with the objects that wait for it directly.
type cause struct {
	what      string
	finalizer string
	first     events.Ref
	count     int
	// more is set if objects that were not looked into may wait for it too.
	more bool
	// total is the most objects that one rule has counted for the finalizer, and shared how many of those are in count.
	total, shared int
}

// findings gathers the causes and the fixes while the chains are followed. It reads nothing.
type findings struct {
	root   events.Ref
	causes []cause
	fixes  []fix
	// spared holds the finalizers that must not be forced wholesale, as some object has a gentler way out.
	spared []string
	// unfinished is set when the fixes may only bring the next cause to light.
	unfinished bool
	// refused is set when a webhook would refuse a deletion or a release until its server is back.
	refused bool
}

// blame records that an object waits for what, which completes "it waits for".
func (f *findings) blame(object *hub.Object, what string) { f.blameFinalizer(object, "", what) }

func (f *findings) blameFinalizer(object *hub.Object, finalizer, what string) {
	i := slices.IndexFunc(f.causes, func(c cause) bool { return c.what == what })
	if i < 0 {
		i = len(f.causes)
		f.causes = append(f.causes, cause{what: what, finalizer: finalizer, first: object.Ref()})
	}
	f.causes[i].count++
}

// blameAlike counts objects that were not looked into, and have these finalizers.
func (f *findings) blameAlike(count int, finalizers []string) {
	for _, name := range finalizers {
		if i := slices.IndexFunc(f.causes, func(c cause) bool { return c.finalizer == name }); i >= 0 {
			f.causes[i].count += count
		}
	}
}

// sampled marks the causes that a group's samples have added to, and that no finalizer ties the others to.
func (f *findings) sampled(before []cause) {
	for i, c := range f.causes {
		if c.finalizer == "" && (i >= len(before) || c.count > before[i].count) {
			f.causes[i].more = true
		}
	}
}

// tally completes the causes that the first of a rule's blockers have added to. held counts
// all of its blockers by finalizer, as far as that is known.
func (f *findings) tally(before []cause, followed []events.Blocker, held map[string]int) {
	for i := range f.causes {
		c := &f.causes[i]
		added := c.count
		if i < len(before) {
			added -= before[i].count
		}
		carrying := 0
		for _, blocker := range followed {
			if slices.Contains(blocker.Finalizers, c.finalizer) {
				carrying++
			}
		}
		switch total := held[c.finalizer]; {
		case added == 0:
		case total == 0 || added < carrying: // Then the finalizer does not tell what the others wait for.
			c.more = true
		case total > c.total:
			c.total, c.shared = total, carrying
		}
	}
}

// Causes returns what the explained objects wait for in the end.
func (f *findings) Causes() (causes []string) {
	for _, c := range f.causes {
		causes = append(causes, c.what)
	}
	return causes
}

func (f *findings) advise(at stage, purpose string, words ...string) {
	f.fixes = append(f.fixes, fix{stage: at, text: purpose, command: Command(words...)})
}

func (f *findings) spare(finalizers ...string) {
	for _, name := range finalizers {
		f.spared = appendNew(f.spared, name)
	}
}

func (f *findings) adviseRelease(object events.Ref, finalizer, purpose string) {
	f.fixes = append(f.fixes, fix{
		stage: forcing, text: purpose, finalizer: finalizer, object: object,
		command: Command(releaseCommand(object, finalizer)...),
	})
}

// releaseTogether replaces the fixes that force a finalizer off a Namespace's contents by one.
// It reports whether there were any, and all of the contents may be treated alike.
func (f *findings) releaseTogether(namespace events.Ref, finalizer string) bool {
	inside := func(x fix) bool { return x.finalizer == finalizer && x.object.Namespace == namespace.Name }
	if slices.Contains(f.spared, finalizer) || !slices.ContainsFunc(f.fixes, inside) {
		return false
	}
	var purposes []string
	for _, x := range f.fixes {
		if inside(x) {
			purposes = appendNew(purposes, x.text)
		}
	}
	f.fixes = append(slices.DeleteFunc(f.fixes, inside), fix{
		stage: forcing, text: mergePurposes(purposes), finalizer: finalizer,
		command: Command(append(releaseCommand(namespace, finalizer), "--contents")...),
	})
	return true
}

// leavesBehind joins the condition of a forcing fix and its price.
const leavesBehind = "; that leaves behind "

// mergePurposes keeps the first one's condition, and the price of each.
func mergePurposes(purposes []string) string {
	condition, _, _ := strings.Cut(purposes[0], leavesBehind)
	var prices []string
	for _, purpose := range purposes {
		_, price, _ := strings.Cut(purpose, leavesBehind)
		prices = appendNew(prices, price)
	}
	return condition + leavesBehind + strings.Join(prices, ", ")
}

// ordered returns the fixes so that each still works after those before it.
func (f *findings) ordered() (fixes []fix) {
	byTask := func(finalizer string) bool {
		return !slices.Contains(f.spared, finalizer) &&
			slices.ContainsFunc(f.fixes, func(x fix) bool { return x.task != "" && x.finalizer == finalizer })
	}
	for _, x := range f.fixes {
		switch {
		case slices.ContainsFunc(fixes, x.repeats):
		case f.refused && x.stage >= deleting:
		case x.task != "" && !byTask(x.finalizer):
		case x.task == "" && x.finalizer != "" && x.object != f.root && byTask(x.finalizer):
			// The task does it, and keeps a record.
		default:
			fixes = append(fixes, x)
		}
	}
	slices.SortStableFunc(fixes, func(a, b fix) int { return cmp.Compare(a.stage, b.stage) })
	if i := slices.IndexFunc(fixes, func(x fix) bool { return x.stage == givingUp }); i > 0 {
		return fixes[:i]
	}
	return fixes
}

func (f *findings) conclusion() (nodes []apiv1.Node) {
	for _, c := range f.causes {
		subject := c.first.String() + " waits"
		// Objects that were reached in another way may or may not be among a rule's.
		count, more := max(c.count, c.total), c.more || c.total > 0 && c.count > c.shared
		if count > 1 {
			subject = text.Count(count, "object") + " wait"
		}
		if more {
			subject = "at least " + subject
		}
		nodes = append(nodes, Node(apiv1.NodeCause, "%s for %s", subject, c.what))
	}
	fixes := f.ordered()
	for _, x := range fixes {
		nodes = append(nodes, apiv1.Node{Kind: apiv1.NodeAdvice, Text: x.text, Command: x.command})
	}
	if (f.unfinished || f.refused) && len(fixes) > 0 {
		nodes = append(nodes, Node(apiv1.NodeAdvice, "if it is still there after that, ask again"))
	}
	return nodes
}

// Command quotes a command's words, so that it is safe to paste into a shell.
func Command(words ...string) string {
	quoted := slices.Clone(words)
	for i, word := range words {
		quoted[i] = text.ShellWord(word)
	}
	return strings.Join(quoted, " ")
}

// Naming returns the words by which kubectl and sexton take an object.
func Naming(object events.Ref) []string {
	words := []string{object.Resource + "/" + object.Name}
	if object.Namespace != "" {
		words = append(words, "-n", object.Namespace)
	}
	return words
}

// Kubectl returns the words of a kubectl command on an object.
func Kubectl(verb string, object events.Ref, more ...string) []string {
	return slices.Concat([]string{"kubectl", verb}, Naming(object), more)
}

// deleteCommand does not wait, as a later command may be what lets the object go.
func deleteCommand(object *hub.Object, more ...string) []string {
	return Kubectl("delete", object.Ref(), append(more, "--wait=false", "--ignore-not-found")...)
}

func releaseCommand(object events.Ref, finalizer string) []string {
	return slices.Concat([]string{"sexton", "release"}, Naming(object), []string{"--finalizer", finalizer, "--direct"})
}

func patchCommand(object events.Ref, kind, format string, args ...any) []string {
	return Kubectl("patch", object, "--type="+kind, "-p", fmt.Sprintf(format, args...))
}
