package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/internal/text"
)

// Health is what the evidence says of the controller behind a finalizer.
type Health string

// The verdicts on a controller.
const (
	Alive   Health = "alive"
	Down    Health = "down"
	Gone    Health = "gone"
	Unknown Health = "unknown"
)

// Clause describes the controller, after the name of its finalizer.
func (h Health) Clause() string {
	if h == Unknown {
		return "whose controller's state is unknown"
	}
	return "whose controller seems to be " + string(h)
}

func (h Health) sentence() string {
	if h == Unknown {
		return "whether that runs is unknown"
	}
	return "that seems to be " + string(h)
}

// Controller is the verdict on the controller behind a finalizer, with its grounds.
type Controller struct {
	Health   Health
	Evidence []string
	// stopped holds its workloads that are scaled to zero if it is down, and running the others.
	stopped, running []*workload
}

// recently is how long a write to the object counts as a sign of life.
const recently = 10 * time.Minute

// clues are the facts about one finalizer's controller.
type clues struct {
	// author is the entry of the managed fields that has the finalizer, and lastWrite the latest by that manager.
	author    string
	lastWrite time.Time
	deletedAt time.Time
	// expected holds the names that its workload is known to have.
	expected  []string
	workloads []*workload
	leases    []lease
	// searched is set if every workload of the cluster could be listed.
	searched bool
}

func (c *clues) readManagedFields(entries []metav1.ManagedFieldsEntry, finalizer string) {
	key := fmt.Sprintf(`"v:\"%s\""`, finalizer)
	for _, entry := range entries {
		if entry.FieldsV1 != nil && strings.Contains(string(entry.FieldsV1.GetRawBytes()), key) {
			c.author = entry.Manager
		}
	}
	for _, entry := range entries {
		if entry.Manager == c.author && entry.Time != nil && entry.Time.After(c.lastWrite) {
			c.lastWrite = entry.Time.Time
		}
	}
}

// judge weighs the clues. Only a controller whose names are known can be missed: any other
// may run under any name, or outside the cluster.
func (c clues) judge(now time.Time) (verdict Controller) {
	say := func(format string, args ...any) {
		verdict.Evidence = append(verdict.Evidence, fmt.Sprintf(format, args...))
	}
	wrote := !isTool(c.author) && c.lastWrite.After(c.deletedAt) && now.Sub(c.lastWrite) < recently
	switch {
	case c.author == "":
		say("its managed fields do not say who added the finalizer")
	case wrote:
		say("%s added the finalizer, and wrote to the object %s ago, during its deletion",
			c.author, text.Age(c.lastWrite))
	default:
		say("the finalizer was added by %s", c.author)
	}
	ready, leading := false, false
	for _, w := range c.workloads {
		say("%s", w)
		ready = ready || w.ready > 0
	}
	for _, l := range c.leases {
		say("%s", l.describe(now))
		leading = leading || l.current(now)
	}

	found := len(c.workloads)+len(c.leases) > 0
	missing := len(c.workloads) == 0 && len(c.expected) > 0 && c.searched
	switch {
	case leading || ready && len(c.leases) == 0 || wrote && !found:
		verdict.Health = Alive
	case missing:
		verdict.Health = Gone
		say("no Deployment or StatefulSet in this cluster is named like %s", strings.Join(c.expected, " or "))
	case found:
		verdict.Health = Down
	case c.searched:
		verdict.Health = Unknown
		say("no Deployment, StatefulSet or Lease could be tied to it; it may run elsewhere")
	default:
		verdict.Health = Unknown
		say("the cluster's workloads could not all be read")
	}
	for _, w := range c.workloads {
		if w.desired > 0 {
			verdict.running = append(verdict.running, w)
		} else if verdict.Health == Down && !ready {
			verdict.stopped = append(verdict.stopped, w)
		}
	}
	return verdict
}

// isTool reports whether a field manager writes for people, and so runs no controller.
func isTool(manager string) bool {
	return manager == "" || strings.HasPrefix(manager, "kubectl") ||
		slices.Contains([]string{"helm", "terraform", "oc", "before-first-apply"}, strings.ToLower(manager))
}

// commonWords are parts of names that tell no controller from another.
var commonWords = []string{
	"manager", "controller", "controller-manager", "operator", "main", "app", "apps", "agent", "go-http-client",
	"finalizer", "finalizers", "cleanup", "example", "k8s", "x-k8s", "kubernetes", "cluster", "core", "api",
}

// signature holds the names by which a finalizer's controller may be recognised.
type signature struct {
	// names are known names of its workload, or the name of the program that added the finalizer.
	names []string
	// domain is the finalizer's, and words are its telling parts.
	domain string
	words  []string
}

func signatureOf(finalizer, author string, expected []string) (s signature) {
	if len(expected) > 0 {
		// The author may be a GitOps controller that only applied the finalizer with the rest.
		return signature{names: expected}
	}
	author = strings.ToLower(author)
	applies := slices.Contains([]string{"kustomize-controller", "helm-controller", "argocd-controller"}, author)
	if !isTool(author) && !applies && !slices.Contains(commonWords, author) {
		s.names = []string{author}
	}
	domain, _, _ := strings.Cut(strings.ToLower(finalizer), "/")
	labels := strings.Split(domain, ".")
	for len(labels) > 0 && strings.HasPrefix(labels[0], "finalizer") {
		labels = labels[1:]
	}
	if len(labels) < 2 {
		return s
	}
	for _, word := range labels[:len(labels)-1] {
		if !slices.Contains(commonWords, word) {
			s.domain = strings.Join(labels, ".")
			s.words = append(s.words, word)
		}
	}
	// Further left, the words name the product and not its maker, whose other controllers prove nothing.
	s.words = s.words[:min(len(s.words), 1)]
	return s
}

// fitsWorkload takes a word of the domain only beside a word that says "controller".
func (s signature) fitsWorkload(name string) bool {
	has := func(part string) bool { return strings.Contains("-"+name+"-", "-"+part+"-") }
	if has("webhook") {
		return false
	}
	controls := has("controller") || has("operator") || has("manager") || slices.Contains(s.words, name)
	return slices.ContainsFunc(s.names, has) || controls && slices.ContainsFunc(s.words, has)
}

// fitsLease knows that Kubebuilder names a Lease by a hash and the project's domain.
func (s signature) fitsLease(l lease) bool {
	_, domain, _ := strings.Cut(l.name, ".")
	return s.fitsWorkload(l.name) || s.domain != "" && domain == s.domain
}
