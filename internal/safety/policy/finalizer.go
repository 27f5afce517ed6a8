package policy

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// OwnPrefix starts the names of Sexton's own finalizers, labels and annotations.
const OwnPrefix = "sexton.dev/"

// IsOwn reports whether a finalizer is Sexton's to take off an owner that its rule does not
// match. Any other may have been put there by the controller that it is named after.
func IsOwn(finalizer string, addedBySexton bool) bool {
	return addedBySexton || strings.HasPrefix(finalizer, OwnPrefix)
}

// FinalizerFacts is what is known about a rule's own finalizer on one object.
type FinalizerFacts struct {
	// Carried says that the object has the finalizer, and Matches that the rule selects it.
	Carried, Matches bool
	// Own is what IsOwn says.
	Own         bool
	Terminating bool
	DryRun      bool
	// Refused says that the rule does not fit the hub, and Uninstalled that it was taken off it.
	Refused, Uninstalled bool
}

// Finalizer says whether the watcher should add a rule's finalizer or remove it. A
// terminating owner's finalizers belong to its tasks.
func Finalizer(f FinalizerFacts) (add, remove bool) {
	if f.Terminating || f.DryRun {
		return false, false
	}
	return f.Matches && !f.Carried && !f.Refused && !f.Uninstalled, f.Carried && !f.Matches && f.Own
}

// MayLetGo reports whether a task may take its rule's finalizer off the owner. That
// goes last: only once the work is done or does not apply.
func MayLetGo(f OwnerFacts, owner *metav1.ObjectMeta, finalizer string, ended bool) bool {
	if f.ForeignFinalizer != "" && !f.Matches && f.Unknown == nil {
		return false
	}
	return ended && owner.DeletionTimestamp != nil && slices.Contains(owner.Finalizers, finalizer)
}

// UninstallFacts is what is known about an owner that carries an uninstalled rule's finalizer.
type UninstallFacts struct {
	Finalizer              string
	Terminating, Triggered bool
	// HasTask says that a server knows the owner's task. Ended and Skipped describe it.
	HasTask, Ended, Skipped bool
	// CleanedUp says that the task ended for the deletion, under a rule that no longer holds this finalizer.
	CleanedUp      bool
	IncludeAdopted bool
	// Abandoned says that the controller which the finalizer is named after does not remove it.
	Abandoned bool
}

// The reasons for which Uninstall keeps a finalizer.
const (
	Unfinished = "Unfinished"
	Adopted    = "Adopted"
)

// Uninstall decides whether a finalizer may be taken off without its rule's work.
func Uninstall(f UninstallFacts) Decision {
	// A task that ends for a deletion takes the finalizer off itself. So one that
	// reads as ended here has yet to hear of the deletion, unless a person skipped it.
	unfinished := f.Triggered
	if f.HasTask {
		unfinished = !f.Ended || f.Terminating && !f.Skipped && !f.CleanedUp
	}
	switch {
	case unfinished:
		return decide(Keep, Unfinished, "its task is unfinished")
	case !f.IncludeAdopted && !f.Abandoned && !strings.HasPrefix(f.Finalizer, OwnPrefix):
		return decide(Keep, Adopted, "it is named after another controller")
	}
	return allow
}
